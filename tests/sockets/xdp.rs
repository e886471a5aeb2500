//! What only XDP has: queues, a program to detach, and datagrams that must take the kernel's way.

use std::net::{SocketAddr, UdpSocket};

use tickwire::{Config, Counter, Credentials, Error, IoBackend, Mode, Pinning, Server, Swarm};

use crate::support::live::{connect, run};
use crate::support::veth::{INTERFACE, SERVER_V4, SERVER_V6, Veth, shell};
use crate::support::{Log, numbered, roomy};

fn config() -> Config {
    roomy().pinning(Pinning::Off)
}

fn bind(veth: &Veth, ip: &str, config: Config) -> Result<Server, Error> {
    veth.on_server(|| Server::bind((ip, 0), config.io(IoBackend::Xdp).interface(INTERFACE)))
}

/// How many datagrams the kernel's UDP has received and sent in this thread's namespace.
fn kernel_datagrams() -> [u64; 2] {
    let [v4, v6] = ["snmp", "snmp6"]
        .map(|file| std::fs::read_to_string(format!("/proc/thread-self/net/{file}")).unwrap());
    let v4: Vec<u64> =
        v4.lines().rfind(|line| line.starts_with("Udp:")).unwrap().split(' ').flat_map(str::parse).collect();
    let v6 = |name| v6.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap();
    [v4[0] + v6("Udp6InDatagrams"), v4[3] + v6("Udp6OutDatagrams")]
}

fn exchange(server: &mut Server, address: SocketAddr, config: Config, clients: usize, size: usize) {
    let (mut swarm, mut logs) =
        (Swarm::new(address, config.max_connections(clients)).unwrap(), <[Log; 2]>::default());
    (0..clients).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
    run([server, &mut swarm], &mut logs, |server, swarm| {
        server.connected.len() + swarm.connected.len() == 2 * clients
    });
    for (host, log) in [&mut **server, &mut *swarm].into_iter().zip(&logs) {
        log.connected
            .iter()
            .for_each(|&id| host.send(id, Mode::ReliableOrdered, &numbered(1, size)).unwrap());
    }
    run([server, &mut swarm], &mut logs, |server, swarm| {
        server.messages.len() + swarm.messages.len() == 2 * clients
    });
    assert!(logs.iter().all(|log| log.numbers() == vec![1; clients] && log.moves.is_empty()));
}

#[test]
fn each_connection_is_on_the_shard_of_its_queue_and_no_datagram_takes_the_kernels_way() {
    for (queues, shards, ip) in [(2, 2, SERVER_V4), (4, 2, SERVER_V6), (3, 1, SERVER_V4)] {
        let Some(veth) = Veth::enter(queues) else { return };
        let mut server = bind(&veth, ip, config().shards(shards).max_connections(400)).unwrap();
        let address = server.local_addr();
        exchange(&mut server, address, config(), 40, 1000);
        assert_eq!((server.io_backend(), veth.on_server(kernel_datagrams)), (Some(IoBackend::Xdp), [0, 0]));
        assert!(server.monitor().shards().all(|shard| shard.counters().get(Counter::Connects) > 0));
    }
}

#[test]
fn a_connection_that_its_queues_shard_has_no_room_for_is_served_by_another() {
    let Some(veth) = Veth::enter(1) else { return };
    let mut server = bind(&veth, SERVER_V4, config().shards(3).max_connections(30)).unwrap();
    let address = server.local_addr();
    exchange(&mut server, address, config(), 30, 1000);
    assert!(veth.on_server(kernel_datagrams)[0] >= 20);
}

#[test]
fn loopback_and_jumbo_datagrams_take_the_ordinary_socket_and_other_ports_are_untouched() {
    let Some(veth) = Veth::enter(1) else { return };
    shell("ip link set players mtu 3000");
    veth.on_server(|| shell("ip link set game mtu 3000"));
    let jumbo = config().link_mtu(3000).pin_datagram_size(2900);
    let mut server = bind(&veth, "0.0.0.0", jumbo.clone()).unwrap();
    let port = server.local_addr().port();
    exchange(&mut server, SocketAddr::new(SERVER_V4.parse().unwrap(), port), jumbo, 1, 2500);
    assert!(veth.on_server(kernel_datagrams).iter().all(|&count| count > 0));
    veth.on_server(|| connect(&mut server, ([127, 0, 0, 1], port).into(), config()));

    let other = veth.on_server(|| UdpSocket::bind((SERVER_V4, 0))).unwrap();
    UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"other", other.local_addr().unwrap()).unwrap();
    assert_eq!(other.recv(&mut [0; 9]).unwrap(), 5);
}

#[test]
fn a_datagram_that_arrives_in_fragments_is_part_of_its_connection() {
    let Some(veth) = Veth::enter(1) else { return };
    shell(&format!("ip route add {SERVER_V4}/32 dev players mtu lock 600"));
    let mut server = bind(&veth, SERVER_V4, config()).unwrap();
    // A client never lets its datagrams be fragmented, so a relay that does stands for the router.
    let (inside, outside) = (UdpSocket::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("0.0.0.0:0").unwrap());
    [&inside, &outside].into_iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let pinned = config().pin_datagram_size(1200);
    let mut client =
        tickwire::Client::connect(inside.local_addr().unwrap(), &Credentials::trust_anyone(), pinned)
            .unwrap();
    let (mut log, mut buffer, mut from, mut sent) = (Log::default(), [0; 1500], None, 0);
    assert!((0..60_000).any(|_| {
        while let Ok((len, source)) = inside.recv_from(&mut buffer) {
            from = outside.send_to(&buffer[..len], server.local_addr()).map(|_| source).ok();
        }
        while let Ok(len) = outside.recv(&mut buffer) {
            inside.send_to(&buffer[..len], from.unwrap()).unwrap();
        }
        if sent == log.messages.len() {
            sent += usize::from(
                client.send(Mode::ReliableOrdered, &numbered(sent as u32, [10, 1000][sent % 2])).is_ok(),
            );
        }
        drop(client.poll().unwrap());
        log.take(server.wait(crate::support::ms(1)).unwrap());
        log.messages.len() == 6
    }));
    assert!(veth.on_server(kernel_datagrams)[0] >= 3);
    assert_eq!(
        [Counter::Moves, Counter::DroppedWrongAddress].map(|counter| server.counters().get(counter)),
        [0, 0]
    );
}

#[test]
fn what_stands_in_the_way_is_named_and_auto_goes_on_without_xdp() {
    let Some(veth) = Veth::enter(1) else { return };
    let problem = |ip: &str, interface: &str| {
        let bind = |io| veth.on_server(|| Server::bind((ip, 0), config().io(io).interface(interface)));
        assert_ne!(bind(IoBackend::Auto).unwrap().io_backend(), Some(IoBackend::Xdp));
        bind(IoBackend::Xdp).unwrap_err().to_string()
    };
    assert!(problem(SERVER_V4, "eth9").contains("on eth9: cannot find it"));
    assert!(problem("127.0.0.1", "lo").contains("not an Ethernet interface"));
    assert!(problem("127.0.0.1", INTERFACE).contains("no address that 127.0.0.1"));
    let _first = bind(&veth, SERVER_V4, config()).unwrap();
    assert!(problem(SERVER_V4, INTERFACE).contains("another AF_XDP program"));
    assert!(config().io(IoBackend::Xdp).validate().unwrap_err().to_string().contains("needs an `interface`"));
    assert!(Swarm::new("127.0.0.1:9", config().io(IoBackend::Xdp).interface("lo")).is_err());
}
