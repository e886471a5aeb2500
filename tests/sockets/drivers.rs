//! The other ways to run a host: polled, in the background, async, on the shards, and on workers.

use std::net::{SocketAddr, UdpSocket};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use tickwire::{
    Async, Client, Counter, Credentials, DisconnectReason, Error, Event, HandlerServer, IoBackend, Mode,
    Server, Swarm,
};

use crate::support::live::{backends, bind, bind_with, connect, loopback_backends, run};
use crate::support::zones::{Transfers, Zone};
use crate::support::{Log, ms, numbered, roomy, secs, small};

#[track_caller]
fn until(mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < secs(60));
    }
}

#[test]
fn a_polled_server_and_a_portable_client_carry_every_mode() {
    for (listen, dial) in [("127.0.0.1:0", "127.0.0.1"), ("[::]:0", "127.0.0.1"), ("[::]:0", "::1")] {
        let mut server = Server::polled(listen, small()).unwrap();
        let address = SocketAddr::new(dial.parse().unwrap(), server.local_addr().port());
        let (mut client, mut logs) = connect(&mut server, address, small().io(IoBackend::Std));
        Mode::ALL.iter().for_each(|&mode| client.send(mode, &numbered(mode as u32, 1300)).unwrap());
        server.send(logs[0].connected[0], Mode::ReliableOrdered, &numbered(9, 1 << 20)).unwrap();
        run([&mut server, client.as_host()], &mut logs, |server, client| {
            server.messages.len() == 5 && client.numbers() == [9]
        });
        assert!(logs[0].messages.iter().all(|message| message.number() == message.delivery.mode() as u32));
    }
}

#[test]
fn a_client_tries_each_address_of_either_family() {
    let silent = ["[::1]:0", "127.0.0.1:0"].map(|address| UdpSocket::bind(address).unwrap());
    for (listen, io) in
        [("127.0.0.1:0", IoBackend::Auto), ("[::1]:0", IoBackend::Auto), ("127.0.0.1:0", IoBackend::Std)]
    {
        let mut server = Server::polled(listen, small()).unwrap();
        let addresses =
            [silent[0].local_addr().unwrap(), silent[1].local_addr().unwrap(), server.local_addr()];
        let mut client =
            Client::connect(&addresses[..], &Credentials::trust_anyone(), small().io(io)).unwrap();
        let mut logs = [Log::default(), Log::default()];
        run([&mut server, client.as_host()], &mut logs, |_, client| !client.connected.is_empty());
        assert_eq!(client.as_host().peer_address(logs[1].connected[0]), Some(addresses[2]));
    }
}

#[test]
fn a_background_client_outlasts_a_game_that_stalls_for_longer_than_the_timeout() {
    let config = roomy().timeout(secs(3));
    let mut server = Server::bind("127.0.0.1:0", config.clone()).unwrap();
    let mut client =
        Client::connect_in_background(server.local_addr(), &Credentials::trust_anyone(), config).unwrap();
    let mut logs = [Log::default(), Log::default()];
    run([client.as_host(), &mut server], &mut logs, |client, server| {
        !client.connected.is_empty() && !server.connected.is_empty()
    });
    (0..500).for_each(|number| {
        server.send(logs[1].connected[0], Mode::ReliableOrdered, &numbered(number, 1000)).unwrap()
    });
    server.flush();
    std::thread::sleep(secs(4));
    until(|| {
        logs[0].take(client.wait(secs(1)).unwrap());
        logs[0].numbers().into_iter().eq(0..500)
    });
    drop(client);
    until(|| {
        logs[1].take(server.wait(secs(1)).unwrap());
        logs[1].reasons() == [DisconnectReason::PeerShutDown]
    });
}

#[test]
fn a_cancelled_recv_loses_nothing() {
    let mut server = Server::bind("127.0.0.1:0", small()).unwrap();
    let address = server.local_addr();
    let (mut client, [mut log, _]) = connect(&mut server, address, small());
    let (server, mut sent) = (Async::new(server).unwrap(), 0..2000);
    until(|| {
        if let Some(number) = sent.next() {
            client.send(Mode::ReliableOrdered, &numbered(number, 8)).unwrap();
        }
        drop(client.poll());
        if let Poll::Ready(events) = pin!(server.recv()).poll(&mut Context::from_waker(Waker::noop())) {
            log.take(events.unwrap());
        }
        log.messages.len() == 2000
    });
    assert!(log.numbers().into_iter().eq(0..2000));
    assert!(
        matches!(Async::new(client), Err(Error::Config { .. })),
        "a polled client has nobody to wake a task"
    );
}

fn connect_swarm(server: SocketAddr, clients: usize) -> (Swarm, Log) {
    let (mut swarm, mut log) =
        (Swarm::new(server, roomy().max_connections(clients)).unwrap(), Log::default());
    (0..clients).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
    until(|| {
        log.take(swarm.wait(ms(10)).unwrap());
        log.connected.len() == clients
    });
    (swarm, log)
}

/// Has each client send `count` ordered messages, some at a time, and checks the echoes.
fn exchange((mut swarm, mut log): (Swarm, Log), count: u32) {
    for number in 0..count {
        log.connected.iter().for_each(|&id| {
            swarm.send(id, Mode::ReliableOrdered, &numbered(number, 40 + number as usize % 400)).unwrap()
        });
        let awaited = if number + 1 == count { count } else { number.saturating_sub(20) };
        until(|| {
            log.take(swarm.wait(ms(1)).unwrap());
            log.messages.len() >= log.connected.len() * awaited as usize
        });
    }
    for &id in &log.connected {
        assert!(
            log.messages
                .iter()
                .filter(|message| message.connection == id)
                .map(|message| message.number())
                .eq(0..count)
        );
    }
}

#[test]
fn handlers_answer_on_their_own_shards_and_a_panic_in_one_is_reported() {
    for config in loopback_backends() {
        let echo = |shard: usize| {
            move |server: &mut Server, event: Event| {
                assert_eq!(event.connection().shard(), shard);
                if let Event::Message(message) = event {
                    assert!(message.mode() != Mode::Reliable, "planted");
                    server.send(message.connection(), message.delivery(), message.bytes()).unwrap();
                }
            }
        };
        let server = HandlerServer::bind("127.0.0.1:0", config.max_connections(16).shards(2), echo).unwrap();
        exchange(connect_swarm(server.local_addr(), 10), 200);
        assert!(server.monitor().shards().all(|shard| shard.counters().get(Counter::MessagesSent) > 0));
        let (mut swarm, log) = connect_swarm(server.local_addr(), 1);
        swarm.send(log.connected[0], Mode::Reliable, b"").unwrap();
        swarm.flush();
        until(|| !server.monitor().is_healthy());
        assert!(server.wait_for_failure().to_string().ends_with("it panicked: planted"));
    }
}

#[test]
fn connections_move_between_workers_under_load_with_nothing_lost_or_reordered() {
    for config in backends() {
        let mut server = bind("127.0.0.1:0", config.max_connections(32).shards(2).workers(3)).unwrap();
        let (address, mut workers, transfers, stop) =
            (server.local_addr(), server.take_workers(), Transfers::default(), AtomicBool::new(false));
        let serve = |host: &mut tickwire::Host| {
            let mut zone = Zone::default();
            until(|| {
                zone.serve(host, 3, &transfers);
                stop.load(Ordering::Relaxed)
            });
            zone.arrivals
        };
        std::thread::scope(|scope| {
            let hosts = [&mut *server].into_iter().chain(workers.iter_mut().map(|worker| &mut **worker));
            let zones: Vec<_> = hosts.map(|host| scope.spawn(move || serve(host))).collect();
            exchange(connect_swarm(address, 32), 1000);
            stop.store(true, Ordering::Relaxed);
            assert!(zones.into_iter().all(|zone| zone.join().unwrap() > 50));
        });
        drop(server);
        drop(workers[0].poll());
        assert!(matches!(workers[0].poll(), Err(Error::ShardFailed { .. })));
    }
}

#[test]
fn a_handler_server_drains_every_shard_and_counts_the_client_that_is_gone() {
    for config in backends() {
        let greet = |server: &mut Server, event: Event| {
            if let Event::Connected(peer) = event {
                server.send(peer.connection(), Mode::ReliableOrdered, &numbered(1, 200_000)).unwrap();
            }
        };
        let server = bind_with("127.0.0.1:0", config.max_connections(16).shards(2), |address, config| {
            HandlerServer::bind(address, config, |_| greet)
        })
        .unwrap();
        let (mut swarm, mut log) = connect_swarm(server.local_addr(), 10);
        let mut absent = Client::connect(server.local_addr(), &Credentials::trust_anyone(), small()).unwrap();
        until(|| absent.wait(ms(1)).is_ok() && absent.is_connected());
        // It is not polled again, so it never acknowledges its greeting.
        assert_eq!(server.drain(9, secs(5)).unwrap(), 1);
        until(|| {
            log.take(swarm.wait(ms(10)).unwrap());
            log.disconnected.len() == 10
        });
        assert_eq!(
            (log.numbers(), log.reasons()),
            (vec![1; 10], vec![DisconnectReason::ClosedByPeer(9); 10])
        );
    }
}

#[test]
fn a_worker_and_a_swarm_can_be_async() {
    let mut server = Server::bind("127.0.0.1:0", small().workers(2)).unwrap();
    let worker = Async::new(server.take_workers().remove(0)).unwrap();
    let (swarm, log) = connect_swarm(server.local_addr(), 1);
    let swarm = Async::new(swarm).unwrap();
    until(|| server.wait(ms(1)).is_ok() && !server.connections().is_empty());
    let id = server.connections()[0];
    server.hand_over(id, 1).unwrap();
    until(|| server.wait(ms(1)).is_ok() && server.connections().is_empty());
    server.flush();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let exchange = async {
        assert!(matches!(worker.recv().await.unwrap().iter().next(), Some(Event::Arrived(_))));
        swarm.send(log.connected[0], Mode::Reliable, b"ping").await.unwrap();
        for event in &worker.recv().await.unwrap() {
            let Event::Message(message) = event else { panic!("{event:?}") };
            worker.send(id, message.delivery(), message.bytes()).await.unwrap();
        }
        matches!(swarm.recv().await.unwrap().iter().next(), Some(Event::Message(echo)) if echo.bytes() == b"ping")
    };
    assert!(runtime.block_on(async { tokio::time::timeout(secs(60), exchange).await.unwrap() }));
}

#[test]
fn a_polled_client_that_waits_on_its_descriptor_and_timeout_resends_its_request() {
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let config = small().connect_timeout(secs(1));
    let mut client =
        Client::connect(silent.local_addr().unwrap(), &Credentials::trust_anyone(), config).unwrap();
    let (mut log, mut polls) = (Log::default(), 0);
    while log.disconnected.is_empty() {
        let timeout = client.next_timeout().expect("nothing else would end this wait");
        let mut watched = [PollFd::from_borrowed_fd(client.event_fd().unwrap(), PollFlags::IN)];
        poll(&mut watched, Some(&timeout.try_into().unwrap())).unwrap();
        log.take(client.poll().unwrap());
        polls += 1;
    }
    assert!(log.reasons() == [DisconnectReason::NoAnswer] && polls < 100, "{polls} polls");
    assert_eq!(Server::bind("127.0.0.1:0", small()).unwrap().next_timeout(), None);
}

#[test]
fn a_polled_client_has_arrival_times_from_the_kernel() {
    let mut server = Server::polled("127.0.0.1:0", small()).unwrap();
    let address = server.local_addr();
    let (mut client, mut logs) = connect(&mut server, address, small());
    // The kernel turns its timestamps on in the background, so the first datagrams may have none.
    until(|| {
        server.send(logs[0].connected[0], Mode::Reliable, b"now").unwrap();
        server.flush();
        std::thread::sleep(ms(50));
        let (polled_at, count) = (client.clock(), logs[1].messages.len());
        run([&mut server, client.as_host()], &mut logs, |_, client| client.messages.len() > count);
        logs[1].messages[count].arrived_at + ms(25) < polled_at
    });
}

#[test]
fn a_worker_gets_its_last_events_after_the_server_is_dropped() {
    let mut server = Server::bind("127.0.0.1:0", small().workers(2)).unwrap();
    let mut worker = server.take_workers().remove(0);
    let (mut swarm, log) = connect_swarm(server.local_addr(), 1);
    until(|| server.wait(ms(1)).is_ok() && !server.connections().is_empty());
    let id = server.connections()[0];
    server.hand_over(id, 1).unwrap();
    until(|| server.wait(ms(1)).is_ok() && worker.poll().is_ok() && !worker.connections().is_empty());
    swarm.send(log.connected[0], Mode::Reliable, b"last").unwrap();
    swarm.close(log.connected[0], 4);
    swarm.flush();
    until(|| server.is_drained());
    drop(server);
    assert!(matches!(
        worker.poll().unwrap().iter().collect::<Vec<_>>()[..],
        [Event::Message(_), Event::Disconnected(_, DisconnectReason::ClosedByPeer(4))]
    ));
    assert!(matches!(worker.poll(), Err(Error::ShardFailed { .. })));
}
