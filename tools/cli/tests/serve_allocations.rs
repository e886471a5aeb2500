//! The whole `serve` process allocates nothing once it is ready, except to answer an HTTP request.
//!
//! The test runs itself as the command, under a counting allocator, with one more thread that
//! answers each line of standard input with the count.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../../../tests/support/counting.rs"]
mod counting;
mod support;

use std::io::{Read, Write};
use std::process::{Command, ExitCode};
use std::sync::atomic::Ordering::SeqCst;

use support::{Daemon, load};

fn serve_and_count() -> ExitCode {
    std::thread::spawn(|| {
        while std::io::stdin().read_exact(&mut [0]).is_ok() {
            println!("{}", counting::CALLS.load(SeqCst));
        }
    });
    tickwire_cli::run(std::env::args_os())
}

fn count(server: &mut Daemon) -> String {
    server.child.stdin.as_ref().unwrap().write_all(b"?").unwrap();
    server.line()
}

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("serve") => return serve_and_count(),
        Some("--list") => return ExitCode::SUCCESS,
        _ => {}
    }
    let echoes = ["echo --mode unreliable", "echo --mode reliable-sequenced --size 1340", "bulk", "churn"];
    for (flags, scenarios) in
        [("--app echo", &echoes[..]), ("--app world --shards 2 --io mmsg", &["tick", "idle"])]
    {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["serve", "--max-connections", "64", "--metrics", "0"]).args(flags.split(' '));
        let mut server = Daemon::spawn(command);
        let (before, metrics) = (count(&mut server), server.logged("metrics on http://"));
        let relay = Daemon::start(&format!("relay {} --loss 3% --corrupt 1%", server.address));
        for scenario in scenarios {
            load(&relay.address, &format!("--clients 4 --duration 400ms --scenario {scenario}"));
        }
        assert_eq!(count(&mut server), before, "allocations in serve {flags}");
        assert!(support::scrape(&metrics).contains("tickwire_healthy 1"));
    }
    println!("serve_allocations: 1 passed, 0 failed");
    ExitCode::SUCCESS
}
