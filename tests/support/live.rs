//! Hosts on real sockets. Deadlines here only end a test that has hung.

use std::cell::OnceCell;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Instant;

use tickwire::{Config, Credentials, Error, Host, IoBackend, Pinning, Server};

use super::veth::{INTERFACE, SERVER_V4, SERVER_V6, Veth};
use super::{Log, ms, roomy, secs};

thread_local!(static VETH: OnceCell<Option<Veth>> = const { OnceCell::new() });

/// A configuration for each back end, to be used with [`bind`]. The thread moves to a network namespace of its own.
pub fn backends() -> Vec<Config> {
    let has_veth = VETH.with(|veth| veth.get_or_init(|| Veth::enter(1)).is_some());
    let xdp = has_veth.then(|| roomy().interface(INTERFACE).pinning(Pinning::Off));
    loopback_backends().into_iter().chain(xdp).collect()
}

/// Runs `bind` with `listen`, or for XDP across the veth pair with the address there of the same family.
pub fn bind_with<T>(
    listen: impl ToSocketAddrs,
    config: Config,
    bind: impl FnOnce(SocketAddr, Config) -> T,
) -> T {
    let mut listen = listen.to_socket_addrs().unwrap().next().unwrap();
    if config.interface_name().is_none() {
        return bind(listen, config);
    }
    listen.set_ip(if listen.is_ipv4() { SERVER_V4 } else { SERVER_V6 }.parse().unwrap());
    VETH.with(|veth| {
        veth.get().unwrap().as_ref().unwrap().on_server(|| bind(listen, config.io(IoBackend::Xdp)))
    })
}

pub fn bind(listen: impl ToSocketAddrs, config: Config) -> Result<Server, Error> {
    bind_with(listen, config, Server::bind)
}

/// The back ends that serve loopback themselves. Only outside CI may io_uring be missing.
pub fn loopback_backends() -> Vec<Config> {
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
