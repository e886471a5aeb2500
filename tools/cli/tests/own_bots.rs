//! A program that calls `tickwire_cli::load` has the command's flags and exit status. This test is that program too.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::process::{Command, ExitCode};
use std::time::Duration;

use support::Daemon;
use tickwire::{Config, Message, Mode};
use tickwire_load::{Bot, Context, Group, LoadTest, Operation};

const AS_PROGRAM: &str = "OWN_BOTS_PROGRAM";
const AS_LIBRARY: &str = "OWN_BOTS_LIBRARY";

struct Pinger(Option<Operation>);

impl Bot for Pinger {
    fn wake(&mut self, cx: &mut Context) {
        self.0 = Some(cx.start("ping", Duration::from_secs(60)));
        cx.send(Mode::Reliable, b"ping");
    }

    fn message(&mut self, cx: &mut Context, _: &Message) {
        cx.end(self.0.unwrap());
    }
}

fn main() -> ExitCode {
    if std::env::var_os(AS_PROGRAM).is_some() {
        return tickwire_cli::load(
            Config::default().protocol_id(7),
            [Group::new("pingers", || Pinger(None))],
        );
    } else if let Ok(address) = std::env::var(AS_LIBRARY) {
        let test = LoadTest::new(address)
            .config(Config::default().protocol_id(7))
            .group(Group::new("pingers", || Pinger(None)));
        let test = test.clients(1).stage(Duration::from_millis(10), 1);
        [&test, &test, &test.clone().trust_anyone()].into_iter().for_each(|test| _ = test.run().unwrap());
        return ExitCode::SUCCESS;
    } else if std::env::args().any(|argument| argument == "--list") {
        return ExitCode::SUCCESS;
    }
    let server = Daemon::start("serve --max-connections 64 --protocol-id 7");
    let cases = [
        ("--threshold ping.count==3 --json", 0, r#""ping":{"count":3,"failed":0"#),
        ("--threshold pingers.ping.max<1ns", 3, "missed: pingers.ping.max<1ns"),
        ("--protocol-id 8", 1, "another protocol id"),
        ("--bot other.so", 2, "a bot of its own"),
        ("--help", 0, "--baseline"),
    ];
    for (flags, status, words) in cases {
        let arguments = format!("{} --clients 3 --duration 1s --threshold stall<1m {flags}", server.address);
        let mut program = Command::new(std::env::current_exe().unwrap());
        let output = program.env(AS_PROGRAM, "1").args(arguments.split(' ')).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(status) && text.contains(words), "{flags}: {text}");
    }
    let log = Command::new(std::env::current_exe().unwrap())
        .env(AS_LIBRARY, &server.address)
        .output()
        .unwrap()
        .stderr;
    assert_eq!(String::from_utf8(log).unwrap().matches("trusting any server key").count(), 1);
    println!("own_bots: 1 passed, 0 failed");
    ExitCode::SUCCESS
}
