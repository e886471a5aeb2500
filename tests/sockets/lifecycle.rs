//! Hosts that come and go around each other.

use std::net::{SocketAddr, UdpSocket};

use rustix::event::{PollFd, PollFlags, poll};
use tickwire::{Client, Counter, Credentials, DisconnectReason, Error, Mode, Security, Server};

use crate::support::live::{backends, bind, connect, loopback_backends, run};
use crate::support::raw::{REPLY, RawClient};
use crate::support::{Log, ms, numbered, secs};

/// A free port on a loopback address that no other test uses, so that it stays free.
fn private_address(last_byte: u8) -> SocketAddr {
    let [.., high, low] = std::process::id().to_be_bytes();
    UdpSocket::bind(SocketAddr::from(([127, 200 | high, low, last_byte], 0))).unwrap().local_addr().unwrap()
}

#[test]
fn a_second_server_on_a_port_is_refused_and_takes_none_of_its_traffic() {
    for (config, shards) in
        loopback_backends().into_iter().flat_map(|config| [(config.clone(), 1), (config, 2)])
    {
        let mut first = Server::bind("127.0.0.1:0", config.clone().shards(shards)).unwrap();
        let address = first.local_addr();
        for shards in [1, 2] {
            let error = Server::bind(address, config.clone().shards(shards)).unwrap_err();
            assert!(matches!(error, Error::Bind { .. }));
            assert!(
                error.to_string().contains(&format!("{address}: Address already in use"))
                    && error.to_string().contains("choose another")
            );
        }
        connect(&mut first, address, config);
    }
}

#[test]
fn a_client_that_starts_before_its_server_connects_in_spite_of_icmp_errors() {
    for config in loopback_backends() {
        let address = private_address(2);
        let mut client =
            Client::connect(address, &Credentials::trust_anyone(), config.clone().connect_timeout(secs(60)))
                .unwrap();
        while client.counters().get(Counter::DatagramsSent) < 3 {
            assert!(client.wait(ms(50)).unwrap().is_empty());
        }
        let mut server = Server::bind(address, config).unwrap();
        run([&mut server, client.as_host()], &mut [Log::default(), Log::default()], |_, client| {
            !client.connected.is_empty()
        });
        assert_eq!(client.counters().get(Counter::SendErrors), 0);
    }
}

#[test]
fn icmp_errors_from_a_dead_peer_harm_nobody_else() {
    for config in loopback_backends() {
        let config = config.security(Security::Checksum);
        let mut server = Server::bind("127.0.0.1:0", config.clone()).unwrap();
        let address = server.local_addr();
        let (mut client, mut logs) = connect(&mut server, address, config);

        let (socket, raw, mut cookie) =
            (UdpSocket::bind(private_address(3)).unwrap(), RawClient::new(address, address, 1), [0; 100]);
        socket.send_to(&raw.bare_request(2, 0), address).and_then(|_| socket.recv(&mut cookie)).unwrap();
        socket.send_to(&raw.join(&cookie[13..29]), address).unwrap();
        drop(socket);
        run([&mut server, client.as_host()], &mut logs, |server, _| server.connected.len() == 2);

        for number in 0..100 {
            server.broadcast(Mode::ReliableOrdered, &numbered(number, 50), |_, _| {}).unwrap();
            run([&mut server, client.as_host()], &mut logs, |_, client| {
                client.messages.len() > number as usize
            });
        }
        assert_eq!(server.counters().get(Counter::SendErrors), 0);
    }
}

#[test]
fn dropping_either_end_sends_what_was_queued_and_tells_the_other() {
    for config in backends() {
        let mut server = bind("127.0.0.1:0", config.clone()).unwrap();
        let address = server.local_addr();
        let (mut leaver, [mut log, _]) = connect(&mut server, address, config.clone());
        leaver.send(Mode::Reliable, &numbered(1, 4)).unwrap();
        drop(leaver);
        while log.disconnected.is_empty() {
            log.take(server.wait(secs(1)).unwrap());
        }
        assert_eq!((log.numbers(), log.reasons()), (vec![1], vec![DisconnectReason::PeerShutDown]));

        let (mut client, [_, mut log]) = connect(&mut server, address, config);
        drop(server);
        while log.disconnected.is_empty() {
            log.take(client.wait(secs(1)).unwrap());
        }
        assert_eq!(log.reasons(), [DisconnectReason::PeerShutDown]);
    }
}

#[test]
fn a_restart_with_the_same_key_repeats_no_handshake_and_so_no_packet_key() {
    let (address, mut replies) = (private_address(4), std::collections::HashSet::new());
    let (socket, raw) = (UdpSocket::bind("127.0.0.1:0").unwrap(), RawClient::new(address, address, 1));
    let ask = |packet: &[u8]| {
        let mut answer = [0; 200];
        socket.send_to(packet, address).and_then(|_| socket.recv(&mut answer)).unwrap();
        answer
    };
    for config in loopback_backends().iter().cycle().take(6) {
        let _server =
            Server::bind(address, config.clone().server_key(tickwire::ServerKey::from_bytes([1; 32])))
                .unwrap();
        let reply = ask(&raw.offer(&[0; 16]));
        assert!(reply[0] == REPLY && replies.insert(reply[13..45].to_vec()), "the same ephemeral key twice");
    }
}

#[test]
fn the_descriptor_stays_readable_while_events_wait() {
    for config in backends() {
        let mut server = bind("127.0.0.1:0", config.clone()).unwrap();
        let address = server.local_addr();
        let (mut client, logs) = connect(&mut server, address, config);
        let id = logs[0].connected[0];
        server.event_fd().and(client.as_host().event_fd()).unwrap();

        server.send(id, Mode::Reliable, b"down").and(client.send(Mode::Reliable, b"up")).unwrap();
        assert!((0..10_000).any(|_| {
            [&mut *server, client.as_host()].map(|host| {
                host.wait_for_room(ms(1)).is_ok() && host.counters().get(Counter::MessagesReceived) == 1
            }) == [true; 2]
        }));
        for host in [&mut *server, client.as_host()] {
            host.wait_for_room(ms(1)).unwrap();
            let mut watched = [PollFd::from_borrowed_fd(host.event_fd().unwrap(), PollFlags::IN)];
            assert_eq!(poll(&mut watched, Some(&secs(10).try_into().unwrap())), Ok(1));
        }
    }
}
