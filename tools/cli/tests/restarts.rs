//! The commands against a server that is killed, or whose channels differ.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use support::{Daemon, fail, scratch, succeed, tickwire};

#[test]
fn clients_of_every_shard_hear_that_a_killed_server_is_back_with_fewer_shards() {
    let key = scratch("restart.key", format!("tickwire-server-key:{}", "ab".repeat(32)));
    let serve = |shards: usize| {
        tickwire(&format!("serve --key {key} --max-connections 6 --shards {shards} --pinning off --io mmsg"))
    };
    // No other test uses this address, so its port stays free between the two servers.
    let first = Daemon::spawn_at(serve(3), "127.0.0.77:0");
    let address = first.address.clone();
    let clients = [(); 6].map(|()| {
        let mut command = tickwire(&format!("cat {address}"));
        let mut cat =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        cat.stdin.as_mut().unwrap().write_all(b"hello\n").unwrap();
        assert_eq!(BufReader::new(cat.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "hello");
        cat
    });
    drop(first);
    let _second = Daemon::spawn_at(serve(2), &address);
    for mut cat in clients {
        let _input_stays_open = cat.stdin.take();
        let errors = String::from_utf8(cat.wait_with_output().unwrap().stderr).unwrap();
        assert!(errors.contains("reset by the server"), "{errors}");
    }
}

#[test]
fn cat_is_told_which_channels_keys_differ_and_can_be_given_them() {
    let config = scratch("keys.toml", "[channel.2]\nkeys = 100\n");
    let server = Daemon::start(&format!("serve --max-connections 4 --config {config}"));
    fail(&format!("cat {}", server.address), b"hello\n", 1, "channel 2 has 100 keys on the server");
    assert_eq!(succeed(&format!("cat {} --keys 2=100 --linger 2s", server.address), b"hello\n"), b"hello\n");
    fail(&format!("cat {} --keys 2", server.address), b"", 2, "such as 2=100");
}
