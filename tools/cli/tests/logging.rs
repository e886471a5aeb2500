//! A server goes on whatever becomes of its standard error.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use rustix::process::{Pid, Signal, kill_process};
use support::{Daemon, succeed, tickwire};

/// A socket whose buffer is full, and its other end, which nobody reads.
fn full_socket() -> (Stdio, impl Sized) {
    let (mut writer, reader) = std::os::unix::net::UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(&[b'.'; 4096]).is_ok() {}
    writer.set_nonblocking(false).unwrap();
    (std::os::fd::OwnedFd::from(writer).into(), reader)
}

fn serves_and_stops(stderr: Stdio) {
    let mut command = tickwire("serve --listen 127.0.0.1:0 --max-connections 8");
    let mut child = command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
    let (pid, output) = (Pid::from_child(&child), BufReader::new(child.stdout.take().unwrap()));
    let (finished, watchdog) = crossbeam_channel::bounded::<()>(0);
    std::thread::spawn(move || {
        if watchdog.recv_timeout(Duration::from_secs(30)) == Err(RecvTimeoutError::Timeout) {
            kill_process(pid, Signal::KILL).unwrap();
        }
    });
    let mut server = Daemon { child, output, address: String::new() };
    let ready = (&mut server.output).lines().next().expect("it never became ready").unwrap();
    let address = ready.strip_prefix("listening on ").unwrap();
    assert_eq!(succeed(&format!("cat {address}"), b"alive\n"), b"alive\n");
    kill_process(pid, Signal::TERM).unwrap();
    assert!(server.child.wait().unwrap().success());
    drop(finished);
}

#[test]
fn a_closed_standard_error_stops_no_server() {
    let (_, closed) = std::io::pipe().unwrap();
    serves_and_stops(closed.into());
}

#[test]
fn a_full_disk_stops_no_server() {
    serves_and_stops(std::fs::File::create("/dev/full").unwrap().into());
}

#[test]
fn a_standard_error_that_nobody_reads_blocks_no_server() {
    let (stderr, _reader) = full_socket();
    serves_and_stops(stderr);
}

#[test]
fn a_failure_keeps_its_exit_status_without_a_standard_error() {
    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(tickwire("config --shards 0").stderr(closed).status().unwrap().code(), Some(2));
}
