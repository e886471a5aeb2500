//! The native protocol against `client.py`, which was written from `docs/protocol.md` alone.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tickwire::{Config, DisconnectReason, Event, Security, Server};

/// Enough for packet numbers and message ids to wrap, for the keys to change, and for numbers to be skipped.
const LINES: usize = 600;

fn echoes(security: Security, flags: &str) {
    let mut server =
        Server::bind("127.0.0.1:0", Config::default().max_connections(4).security(security)).unwrap();
    let mut client = Command::new("python3")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/client.py"))
        .arg(server.local_addr().port().to_string())
        .args(flags.replace("KEY", &server.public_key().to_string()).split_whitespace())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    // They fit a pipe's buffer, so neither process waits for the other.
    let lines: String = (0..LINES).map(|number| format!("{number:0width$}\n", width = number % 90)).collect();
    client.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    let (give_up_at, mut reason) = (Instant::now() + Duration::from_secs(120), None);
    while reason.is_none() && Instant::now() < give_up_at {
        for event in &server.wait(Duration::from_millis(100)).unwrap() {
            match event {
                Event::Message(message) => {
                    server.send(message.connection(), message.delivery(), message.bytes()).unwrap()
                }
                Event::Disconnected(_, why) => reason = Some(why),
                _ => {}
            }
        }
    }
    let mut echoed = String::new();
    client.stdout.take().unwrap().read_to_string(&mut echoed).unwrap();
    assert!(client.wait().unwrap().success() && echoed == lines, "{flags}");
    assert_eq!(reason, Some(DisconnectReason::ClosedByPeer(42)));
}

#[test]
fn a_client_written_from_the_specification_connects_and_echoes() {
    for flags in ["", "--chacha --bare", "--server-key KEY", "--server-key KEY --chacha"] {
        echoes(Security::Encrypted, flags);
    }
    echoes(Security::Checksum, "--checksum");
}
