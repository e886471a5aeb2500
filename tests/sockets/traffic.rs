//! Messages between real hosts.

use std::collections::HashSet;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use tickwire::{Counter, Credentials, DisconnectReason, Mode, Server, Swarm};

use crate::support::live::{backends, bind, connect, loopback_backends, run};
use crate::support::{Log, assert_keeps_promise, ms, numbered, secs};

#[test]
fn all_modes_and_a_large_message_cross_in_both_directions() {
    for (config, listen) in
        backends().into_iter().flat_map(|config| [(config.clone(), "127.0.0.1:0"), (config, "[::1]:0")])
    {
        let mut server = bind(listen, config.clone().unreliable_expiry(secs(60))).unwrap();
        let address = server.local_addr();
        let (mut client, mut logs) = connect(&mut server, address, config.unreliable_expiry(secs(60)));
        let id = logs[0].connected[0];
        for (number, &mode) in (0..21).flat_map(|number| Mode::ALL.iter().map(move |mode| (number, mode))) {
            let size = if number == 10 && mode == Mode::ReliableOrdered {
                1 << 20
            } else {
                4 + 60 * number as usize
            };
            client.send(mode, &numbered(number, size)).unwrap();
            server.send(id, mode, &numbered(number, size)).unwrap();
        }
        let has_all = |log: &Log| {
            Mode::ALL[2..].iter().all(|&mode| log.numbers_in(mode).contains(&20))
                && log.numbers_in(Mode::Reliable).len() == 21
        };
        run([&mut server, client.as_host()], &mut logs, |server, client| has_all(server) && has_all(client));
        client.close(9);
        run([&mut server, client.as_host()], &mut logs, |server, client| {
            server.disconnected.len() + client.disconnected.len() == 2
        });
        for (log, &mode) in logs.iter().flat_map(|log| Mode::ALL.iter().map(move |mode| (log, mode))) {
            assert_keeps_promise(mode, 21, &log.numbers_in(mode));
            assert!(!log.numbers_in(mode).is_empty());
        }
        assert_eq!(
            logs.map(|log| log.reasons()),
            [[DisconnectReason::ClosedByPeer(9)], [DisconnectReason::Closed(9)]]
        );
    }
}

#[test]
fn shards_share_the_clients_and_each_client_has_an_address_of_its_own() {
    const CLIENTS: usize = 90;
    for (config, listen) in loopback_backends()
        .into_iter()
        .flat_map(|config| [(config.clone(), "127.0.0.1:0"), (config, "[::1]:0")])
    {
        let config = config.max_connections(CLIENTS);
        let mut server = Server::bind(listen, config.clone().shards(3)).unwrap();
        let mut swarm = Swarm::new(server.local_addr(), config.shards(2)).unwrap();
        (0..CLIENTS).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
        assert!(swarm.connect(&Credentials::trust_anyone()).is_err());
        let mut logs = [Log::default(), Log::default()];
        run([&mut server, &mut swarm], &mut logs, |server, swarm| {
            server.connected.len() + swarm.connected.len() == 2 * CLIENTS
        });

        assert_eq!(
            server.broadcast(Mode::Reliable, &numbered(1, 3), |_, error| panic!("{error}")),
            Ok(CLIENTS)
        );
        assert_eq!(
            swarm.broadcast(Mode::Reliable, &numbered(2, 1000), |_, error| panic!("{error}")),
            Ok(CLIENTS)
        );
        run([&mut server, &mut swarm], &mut logs, |server, swarm| {
            server.messages.len() + swarm.messages.len() == 2 * CLIENTS
        });
        assert!(server.monitor().shards().all(|shard| shard.counters().get(Counter::MessagesReceived) == 30));
        let distinct =
            |ids: &[_]| ids.iter().map(|&id| server.peer_address(id)).collect::<HashSet<_>>().len();
        assert_eq!(distinct(server.connections()), CLIENTS);
        assert_eq!(
            server.connections().iter().map(|id| id.index()).collect::<HashSet<_>>(),
            (0..CLIENTS).collect()
        );
    }
}

#[test]
fn a_client_behind_a_nat_that_changes_its_port_stays_on_its_shard() {
    for config in backends() {
        let mut server = bind("127.0.0.1:0", config.clone().shards(4)).unwrap();
        let socket = |ip: &str| {
            UdpSocket::bind((ip, 0)).and_then(|socket| socket.set_nonblocking(true).map(|()| socket)).unwrap()
        };
        let (inside, outsides) = (socket("127.0.0.1"), [(); 6].map(|()| socket("0.0.0.0")));
        let mut client =
            tickwire::Client::connect(inside.local_addr().unwrap(), &Credentials::trust_anyone(), config)
                .unwrap();
        let (mut log, mut buffer, mut client_address) = (Log::default(), [0; 1500], None);
        for (number, outside) in outsides.iter().enumerate() {
            let mut sent = false;
            for _ in 0..20_000 {
                while let Ok((len, from)) = inside.recv_from(&mut buffer) {
                    client_address = Some(from);
                    outside.send_to(&buffer[..len], server.local_addr()).unwrap();
                }
                while let Ok(len) = outside.recv(&mut buffer) {
                    inside.send_to(&buffer[..len], client_address.unwrap()).unwrap();
                }
                drop(client.poll().unwrap());
                sent = sent || client.send(Mode::ReliableOrdered, &numbered(number as u32, 4)).is_ok();
                log.take(server.wait(ms(1)).unwrap());
                if log.messages.len() > number && log.moves.len() == number {
                    break;
                }
            }
        }
        assert_eq!((log.numbers(), log.connected.len()), (vec![0, 1, 2, 3, 4, 5], 1));
        let ports = outsides[1..].iter().map(|outside| outside.local_addr().unwrap().port());
        assert!(log.moves.iter().map(SocketAddr::port).eq(ports));
    }
}

#[test]
fn a_game_thread_that_stalls_beyond_the_timeout_loses_nothing() {
    for config in backends() {
        let config = config.timeout(secs(2));
        let mut server = bind("127.0.0.1:0", config.clone()).unwrap();
        let mut swarm = Swarm::new(server.local_addr(), config).unwrap();
        let (id, mut logs) =
            (swarm.connect(&Credentials::trust_anyone()).unwrap(), [Log::default(), Log::default()]);
        run([&mut server, &mut swarm], &mut logs, |_, swarm| !swarm.connected.is_empty());
        (0..1000).for_each(|number| swarm.send(id, Mode::ReliableOrdered, &numbered(number, 1000)).unwrap());
        swarm.flush();
        std::thread::sleep(secs(3));
        run([&mut server, &mut swarm], &mut logs, |server, _| server.messages.len() == 1000);
        assert!(logs[0].numbers().into_iter().eq(0..1000) && logs[0].disconnected.is_empty());
    }
}

#[test]
#[allow(unsafe_code)]
fn the_event_descriptor_is_readable_when_there_are_events() {
    let is_readable = |server: &mut Server, timeout| {
        let mut watch =
            libc::pollfd { fd: server.event_fd().unwrap().as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one live `pollfd`.
        unsafe { libc::poll(&raw mut watch, 1, timeout) == 1 }
    };
    for config in backends() {
        let mut server = bind("127.0.0.1:0", config.clone()).unwrap();
        let address = server.local_addr();
        let (mut client, _) = connect(&mut server, address, config);
        server.event_fd();
        for _ in 0..20 {
            // A ring for events that have already been polled may still be on its way.
            assert!((0..100).any(|_| server.poll().unwrap().is_empty() && !is_readable(&mut server, 0)));
            client.send(Mode::Reliable, b"wake up").unwrap();
            client.flush();
            assert!((0..100).any(|_| is_readable(&mut server, 30_000) && !server.poll().unwrap().is_empty()));
            drop(client.poll());
        }
    }
}
