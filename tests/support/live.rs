//! Hosts on real loopback sockets. Deadlines here only end a test that has hung.

use std::net::SocketAddr;
use std::time::Instant;

use tickwire::{Config, Credentials, Error, Host, IoBackend, Pinning, Server};

use super::{Log, ms, roomy, secs};

/// A configuration for each back end. Only outside CI may io_uring be missing.
pub fn backends() -> Vec<Config> {
    let on = |io| roomy().io(io).pinning(Pinning::Off);
    match Server::bind("127.0.0.1:0", on(IoBackend::Uring)) {
        Err(error @ Error::Uring(_)) => {
            assert!(std::env::var_os("CI").is_none(), "CI needs io_uring: {error}");
            vec![on(IoBackend::Mmsg)]
        }
        _ => vec![on(IoBackend::Uring), on(IoBackend::Mmsg)],
    }
}

/// Polls both hosts until `done` holds for their logs.
#[track_caller]
pub fn run(hosts: [&mut Host; 2], logs: &mut [Log; 2], done: impl Fn(&Log, &Log) -> bool) {
    let (started, [first, second]) = (Instant::now(), hosts);
    while !done(&logs[0], &logs[1]) {
        assert!(
            started.elapsed() < secs(60),
            "{:?} {:?} {:?} {:?}",
            logs[0].reasons(),
            logs[1].reasons(),
            first.counters(),
            second.counters()
        );
        logs[0].take(first.poll().unwrap());
        logs[1].take(second.wait(ms(1)).unwrap());
    }
}

/// A client that has connected, and the logs of the server and of it.
#[track_caller]
pub fn connect(server: &mut Server, address: SocketAddr, config: Config) -> (tickwire::Client, [Log; 2]) {
    let mut client = tickwire::Client::connect(address, &Credentials::trust_anyone(), config).unwrap();
    let mut logs = [Log::default(), Log::default()];
    run([server, client.as_host()], &mut logs, |server, client| {
        !server.connected.is_empty() && !client.connected.is_empty()
    });
    (client, logs)
}
