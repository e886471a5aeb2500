//! Machines with several addresses, names with several, broadcasts, and links with a small MTU.

use std::net::{SocketAddr, UdpSocket};

use tickwire::radon::{self, Options};
use tickwire::{
    Client, Config, Counter, Credentials, Host, IoBackend, Mode, Protocol, Server, Swarm, find_server, raknet,
};

use crate::support::live::{connect, loopback_backends, run};
use crate::support::raknet::MAGIC;
use crate::support::veth::{INTERFACE, SERVER_V4, SERVER_V6, Veth, shell};
use crate::support::{Log, address, ms, numbered, roomy, secs, small};

fn with_ip(address: SocketAddr, ip: &str) -> SocketAddr {
    SocketAddr::new(ip.parse().unwrap(), address.port())
}

/// A server on each back end that the kernel's sockets serve, and a polled one.
fn servers(listen: &str, protocol: Protocol) -> Vec<Server> {
    let bind = |config: Config| Server::bind(listen, config.protocol(protocol)).unwrap();
    let polled = Server::polled(listen, roomy().protocol(protocol)).unwrap();
    loopback_backends().into_iter().map(bind).chain([polled]).collect()
}

/// The client speaks first, and gets many datagrams back.
fn exchange(server: &mut Server, client: &mut Host) {
    let mut logs = [Log::default(), Log::default()];
    run([server, client], &mut logs, |_, client| !client.connected.is_empty());
    client.send(logs[1].connected[0], Mode::Reliable, &[0xFE]).unwrap();
    run([server, client], &mut logs, |server, _| !server.messages.is_empty());
    let id = *logs[0].connected.last().unwrap();
    (0..20).for_each(|_| server.send(id, Mode::Reliable, &[0xFE; 1000]).unwrap());
    run([server, client], &mut logs, |_, client| client.messages.len() == 20);
}

fn assert_answers_from(server: &mut Server, ip: &str) {
    let (dialled, config) = (with_ip(server.local_addr(), ip), small().protocol(server.protocol()));
    let mut client = Client::connect(dialled, &Credentials::trust_anyone(), config).unwrap();
    exchange(server, client.as_host());
    assert_eq!(client.counters().get(Counter::DroppedWrongAddress), 0, "{ip}");
    assert_eq!(
        server.peer_address(*server.connections().last().unwrap()).unwrap().is_ipv4(),
        dialled.is_ipv4()
    );
}

#[test]
fn a_server_on_a_wildcard_replies_from_the_address_that_was_dialled() {
    for protocol in [Protocol::Native, Protocol::RakNet, Protocol::Radon] {
        for (listen, dialled) in
            [("0.0.0.0:0", &["127.0.0.1", "127.9.8.7"][..]), ("[::]:0", &["::1", "127.0.0.1", "127.9.8.7"])]
        {
            for mut server in servers(listen, protocol) {
                dialled.iter().for_each(|ip| assert_answers_from(&mut server, ip));
            }
        }
    }
}

#[test]
fn so_it_does_with_two_ipv6_addresses() {
    let Some(veth) = Veth::enter(1) else { return };
    veth.on_server(|| shell(&format!("ip address add fd00:18::99/64 dev {INTERFACE} nodad")));
    for mut server in veth.on_server(|| servers("[::]:0", Protocol::Native)) {
        [SERVER_V6, "fd00:18::99"].into_iter().for_each(|ip| assert_answers_from(&mut server, ip));
    }
}

#[test]
fn so_does_the_radon_socket() {
    let [mut server, mut client] =
        ["0.0.0.0:0", "127.0.0.1:0"].map(|listen| radon::Socket::bind(listen, Options::default()).unwrap());
    let dialled = with_ip(server.local_addr(), "127.9.8.7");
    client.send(dialled, 0, b"hello").unwrap();
    assert!((0..10_000).any(|_| {
        std::thread::sleep(ms(1));
        [&mut server, &mut client].into_iter().for_each(|socket| socket.update(ms(0)));
        client.is_idle()
    }));
    assert!(client.peers().eq([dialled]));
}

#[test]
fn a_ping_to_everybody_is_answered_from_the_interfaces_own_address() {
    let Some(veth) = Veth::enter(1) else { return };
    shell("ip route add default dev players");
    let all_nodes = format!("[ff02::1%{}]", shell("ip -o link show players | cut -d: -f1").trim());
    let ipv4 = ["255.255.255.255", "198.18.0.255", "224.0.0.1"].map(|ip| (ip, "0.0.0.0:0", SERVER_V4));
    for listen in ["0.0.0.0:0", "[::]:0"] {
        let ipv6 = (listen == "[::]:0").then_some((&*all_nodes, "[fd00:18::2]:0", SERVER_V6));
        let xdp = small().protocol(Protocol::RakNet).io(IoBackend::Xdp).interface(INTERFACE);
        let start =
            || servers(listen, Protocol::RakNet).into_iter().chain([Server::bind(listen, xdp).unwrap()]);
        for mut server in veth.on_server(start) {
            // The kernel gives an IPv6 socket no IPv4 multicasts.
            for (target, local, own) in [ipv4[0], ipv4[1], ipv6.unwrap_or(ipv4[2])] {
                let (socket, port) = (UdpSocket::bind(local).unwrap(), server.local_addr().port());
                socket.set_broadcast(true).and(socket.set_read_timeout(Some(ms(10)))).unwrap();
                let answer = (0..500).find_map(|_| {
                    socket
                        .send_to(&[&[1; 9][..], &MAGIC].concat(), address(&format!("{target}:{port}")))
                        .unwrap();
                    drop(server.poll());
                    socket.recv_from(&mut [0; 100]).ok()
                });
                let from = answer.map(|(_, from)| from.ip().to_string());
                assert_eq!(from.as_deref(), Some(own), "{target} to {listen} on {:?}", server.io_backend());
            }
        }
    }
}

#[test]
fn every_kind_of_client_finds_the_one_address_of_a_name_that_listens() {
    let anyone = Credentials::trust_anyone();
    for protocol in [Protocol::Native, Protocol::RakNet, Protocol::Radon] {
        for listen in ["[::1]:0", "127.0.0.1:0"] {
            let config = small().protocol(protocol);
            let mut server = Server::bind(listen, config.clone()).unwrap();
            let name = ["::1", "127.0.0.1"].map(|ip| with_ip(server.local_addr(), ip));
            assert_eq!(find_server(&name[..], &config).unwrap(), server.local_addr());
            for connect in [Client::connect, Client::connect_in_background] {
                exchange(&mut server, connect(&name[..], &anyone, config.clone()).unwrap().as_host());
            }
            let mut swarm = Swarm::new(&name[..], config).unwrap();
            swarm.connect(&anyone).unwrap();
            exchange(&mut server, &mut swarm);
            assert!(protocol != Protocol::RakNet || raknet::ping(&name[..], secs(60)).is_ok());
        }
    }
}

#[test]
fn an_address_that_is_silent_is_passed_over() {
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut server = Server::bind("[::1]:0", small()).unwrap();
    let mut swarm = Swarm::new(&[silent.local_addr().unwrap(), server.local_addr()][..], small()).unwrap();
    swarm.connect(&Credentials::trust_anyone()).unwrap();
    exchange(&mut server, &mut swarm);
}

#[test]
fn a_swarm_that_starts_before_its_server_tries_every_address() {
    let Some(_private) = Veth::enter(1) else { return };
    let mut swarm = Swarm::new(&["127.0.0.1:7777", "[::1]:7777"].map(address)[..], small()).unwrap();
    swarm.connect(&Credentials::trust_anyone()).unwrap();
    exchange(&mut Server::bind("[::1]:7777", small()).unwrap(), &mut swarm);
}

#[test]
fn a_link_local_address_works_with_a_scope_and_is_refused_without() {
    let (bare, anyone) = ("[fe80::1]:7777", Credentials::trust_anyone());
    let errors = [
        Client::connect(bare, &anyone, small()).err(),
        Client::connect_in_background(bare, &anyone, small()).err(),
        Swarm::new(bare, small()).err(),
        Server::bind(bare, small()).err(),
        raknet::ping(bare, secs(60)).err(),
    ];
    errors.into_iter().for_each(|error| assert!(error.unwrap().to_string().contains("needs a scope")));
    let mut socket = radon::Socket::bind("[::1]:0", Options::default()).unwrap();
    assert!(socket.send(address(bare), 0, b"x").unwrap_err().to_string().contains("scope"));

    let Some(veth) = Veth::enter(1) else { return };
    veth.on_server(|| shell(&format!("ip address add fe80::1/64 dev {INTERFACE} nodad")));
    let scope = shell("ip address add fe80::2/64 dev players nodad; ip -o link show players | cut -d: -f1");
    let mut server = veth.on_server(|| Server::bind("[::]:7777", small()).unwrap());
    for ip in ["fe80::1", SERVER_V6] {
        connect(&mut server, address(&format!("[{ip}%{}]:7777", scope.trim())), small());
    }
}

#[test]
fn every_kind_of_host_finds_a_small_mtu_and_its_probes_cost_no_other_datagram() {
    for mtu in [1280, 1450] {
        let Some(_private) = Veth::enter(1) else { return };
        shell(&format!("ip link set lo mtu {mtu}"));
        let polled = Client::connect as fn(SocketAddr, &Credentials, Config) -> _;
        let clients = [
            (polled, IoBackend::Auto),
            (Client::connect_in_background, IoBackend::Auto),
            (polled, IoBackend::Std),
        ];
        for (mut server, (connect, io)) in servers("127.0.0.1:0", Protocol::Native).into_iter().zip(clients) {
            let mut client =
                connect(server.local_addr(), &Credentials::trust_anyone(), roomy().io(io)).unwrap();
            let mut logs = [Log::default(), Log::default()];
            run([&mut server, client.as_host()], &mut logs, |one, other| {
                one.connected.len() + other.connected.len() == 2
            });
            let id = logs[0].connected[0];
            let sizes = |server: &Server, client: &Client| {
                [server.stats(id), client.stats()].map(|stats| stats.unwrap().datagram_size())
            };
            for count in 1..2000 {
                // An unreliable message that shared a send with a refused probe would never come.
                for _ in 0..8 {
                    server.send(id, Mode::Unreliable.with_deadline(secs(60)), &numbered(0, 450)).unwrap();
                    client.send(Mode::Unreliable.with_deadline(secs(60)), &numbered(0, 450)).unwrap();
                }
                run([&mut server, client.as_host()], &mut logs, |one, other| {
                    one.messages.len() + other.messages.len() == 16 * count
                });
                if count > 100 && sizes(&server, &client).iter().all(|&size| size > mtu - 100) {
                    break;
                }
            }
            let found = sizes(&server, &client);
            assert!(
                found.iter().all(|size| (mtu - 100..=mtu - 28).contains(size)),
                "{found:?} of {mtu} on {io:?}"
            );
        }
    }
}
