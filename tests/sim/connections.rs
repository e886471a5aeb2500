//! How connections begin and end.

use tickwire::sim::Simulator;
use tickwire::{Counter, Credentials, DenyReason, DisconnectReason, Mode, Security, SendError};

use crate::pair::{CLIENT, Pair, SERVER, client_address, delay, rough};
use crate::support::{Log, ms, numbered, roomy, secs, small};

const BOTH: [Security; 2] = [Security::Encrypted, Security::Checksum];

fn anyone() -> Credentials {
    Credentials::trust_anyone()
}

#[test]
fn each_denial_has_its_reason() {
    let mut pair = Pair::settled(small().max_connections(1));
    let mut denial = |config| pair.join(client_address(1), &anyone(), config).unwrap_err();
    assert_eq!(denial(small()), DisconnectReason::Denied(DenyReason::Full));
    assert_eq!(denial(small().protocol_id(1)), DisconnectReason::Denied(DenyReason::WrongProtocolId));
    assert_eq!(
        denial(small().security(Security::Checksum)),
        DisconnectReason::Denied(DenyReason::WrongSecurity)
    );
    pair.server.set_admitting(false).unwrap();
    pair.server.flush();
    assert_eq!(
        pair.join(client_address(1), &anyone(), small()).unwrap_err(),
        DisconnectReason::Denied(DenyReason::Draining)
    );

    assert_eq!(pair.at_server.connected.len(), 1);
}

#[test]
fn the_game_sees_the_hello_and_accepts_or_refuses() {
    for (seed, security) in (0..10).zip(BOTH.into_iter().cycle()) {
        let config = small().security(security);
        let server = config.clone().require_approval(true).max_connections(1);
        let mut pair = Pair::dialling(seed, rough(0.2), server, config.clone(), &anyone().hello(b"mallory"));
        pair.run_until(secs(10), |pair| !pair.at_server.requests.is_empty());
        let (request, hello) = pair.at_server.requests.remove(0);
        assert_eq!(hello, b"mallory");
        assert_eq!(pair.server.send(request, Mode::Reliable, b""), Err(SendError::NotConnected));
        pair.server.refuse(request, 403);
        pair.run_until(secs(10), |pair| !pair.at_client.disconnected.is_empty());
        assert_eq!(pair.at_client.reasons(), [DisconnectReason::Denied(DenyReason::Refused(403))]);

        let mut client =
            pair.sim.client(client_address(1), SERVER, &anyone().hello(&[7; 128]), config).unwrap();
        pair.run_until(secs(1), |pair| !pair.at_server.requests.is_empty());
        pair.server.accept(pair.at_server.requests[0].0);
        pair.run(ms(100));
        assert_eq!(client.poll().unwrap().iter().count(), 1);
        assert!(client.is_connected() && pair.at_server.disconnected.is_empty());
        assert_eq!(pair.at_server.hellos, [[7; 128]]);
    }
}

#[test]
fn a_request_that_the_game_ignores_frees_its_slot() {
    let mut pair = Pair::dialling(
        1,
        delay(5),
        small().require_approval(true).max_connections(1),
        small(),
        &anyone().hello(b"?"),
    );
    pair.run(secs(11));
    assert_eq!(pair.at_client.reasons(), [DisconnectReason::NoAnswer]);
    assert_eq!(pair.sim.resources_in_use(), 0);
    let _second = pair.sim.client(client_address(1), SERVER, &anyone(), small()).unwrap();
    pair.run_until(secs(1), |pair| pair.at_server.requests.len() == 2);
}

#[test]
fn an_idle_client_pings_every_two_seconds_and_the_server_only_answers() {
    let mut pair = Pair::plain();
    pair.sim.capture();
    pair.run(secs(21));
    let datagrams = pair.sim.capture();
    assert!((20..=24).contains(&datagrams.len()));
    for exchange in datagrams.chunks(2) {
        assert_eq!((exchange[0].from, exchange[1].from), (CLIENT, SERVER));
        assert_eq!(exchange[1].sent_at - exchange[0].sent_at, ms(10));
    }
}

#[test]
fn silence_ends_a_connection_after_ten_seconds_of_quicker_pings() {
    let mut pair = Pair::plain();
    pair.sim.set_link(CLIENT, delay(10).loss(1.0));
    pair.sim.capture();
    pair.run(ms(9700));
    assert!(pair.client.is_connected() && pair.at_server.disconnected.is_empty());
    pair.run(ms(300));
    assert_eq!([pair.at_client.reasons(), pair.at_server.reasons()], [[DisconnectReason::TimedOut]; 2]);
    assert!((30..50).contains(&pair.sim.capture().len()), "a ping and a reset probe, twice a second");
    assert_eq!(pair.server.send(pair.id(), Mode::Reliable, b""), Err(SendError::NotConnected));
}

#[test]
fn messages_and_the_reason_arrive_before_the_disconnect_at_20_percent_loss() {
    for seed in 0..40 {
        let mut pair = Pair::connected(seed, rough(0.2), small());
        (0..20).for_each(|number| {
            pair.server.send(pair.id(), Mode::ReliableOrdered, &numbered(number, 900)).unwrap()
        });
        pair.server.close(pair.at_server.connected[0], 42);
        assert_eq!(pair.server.send(pair.id(), Mode::Reliable, b"late"), Err(SendError::NotConnected));
        pair.run_until(secs(10), |pair| !pair.client.is_connected() && pair.server.connections().is_empty());
        assert!(pair.at_client.numbers().into_iter().eq(0..20));
        assert_eq!(pair.at_client.reasons(), [DisconnectReason::ClosedByPeer(42)]);
        assert_eq!(pair.at_server.reasons(), [DisconnectReason::Closed(42)]);
    }
}

#[test]
fn a_close_that_cannot_finish_says_so() {
    let mut pair = Pair::settled(roomy().close_timeout(secs(1)));
    pair.client_reads = false;
    (0..1000).for_each(|_| pair.server.send(pair.id(), Mode::Reliable, &[0; 1000]).unwrap());
    pair.server.close(pair.at_server.connected[0], 5);
    pair.run(secs(2));
    assert_eq!(pair.at_server.reasons(), [DisconnectReason::CloseTimedOut]);
}

#[test]
fn dropping_a_host_tells_its_peers() {
    let Pair { mut sim, server, mut client, mut at_client, .. } = Pair::plain();
    drop(server);
    sim.advance(ms(20));
    at_client.take(client.poll().unwrap());
    assert_eq!(at_client.reasons(), [DisconnectReason::PeerShutDown]);
}

#[test]
fn a_crashed_client_is_back_at_once_and_a_replayed_handshake_evicts_nobody() {
    for security in BOTH {
        let config = small().security(security).max_connections(1);
        let mut pair = Pair::dialling(1, delay(10), config.clone(), config.clone(), &anyone());
        pair.sim.capture();
        pair.run(ms(200));
        pair.sim.crash(CLIENT);
        let crashed_at = pair.sim.now();
        let mut reborn = pair.join(CLIENT, &anyone(), config).unwrap();
        assert!(pair.sim.now() - crashed_at < ms(300));
        assert_eq!(pair.at_server.disconnected, [(pair.id(), DisconnectReason::Replaced)]);
        assert_eq!(pair.server.send(pair.id(), Mode::Reliable, b"stale"), Err(SendError::NotConnected));

        for datagram in pair.sim.capture().iter().filter(|datagram| datagram.to == SERVER) {
            for from in [CLIENT, client_address(9)] {
                pair.sim.inject(from, SERVER, &datagram.bytes);
                pair.step(ms(1));
            }
        }
        reborn.send(Mode::Reliable, &numbered(1, 4)).unwrap();
        reborn.flush();
        pair.run(secs(1));
        assert_eq!((pair.at_server.connected.len(), pair.at_server.disconnected.len()), (2, 1));
        assert_eq!(pair.at_server.numbers(), [1]);
    }
}

#[test]
fn a_client_that_starts_before_its_server_connects() {
    let mut sim = Simulator::new(1);
    let mut client = sim.client(CLIENT, SERVER, &anyone(), small()).unwrap();
    sim.advance(secs(5));
    let _server = sim.server(SERVER, small()).unwrap();
    sim.advance(ms(400));
    assert!(!client.poll().unwrap().is_empty() && client.is_connected());
}

#[test]
fn a_server_that_restarts_in_mid_handshake_is_dialled_again() {
    let mut pair = Pair::dialling(1, delay(10), small(), small(), &anyone());
    pair.step(ms(15));
    pair.sim.crash(SERVER);
    pair.server = pair.sim.server(SERVER, small()).unwrap();
    pair.run_until(secs(1), |pair| pair.client.is_connected());
    assert_eq!(pair.at_server(Counter::DroppedBadCookie), 1);
}

#[test]
fn a_step_of_the_wall_clock_ends_no_connection() {
    let mut pair = Pair::plain();
    let year = secs(365 * 86_400);
    for (number, time) in [pair.sim.wall_clock() + year, pair.sim.wall_clock() - year].into_iter().enumerate()
    {
        pair.sim.set_wall_clock(time);
        pair.client.send(Mode::Reliable, &numbered(number as u32, 4)).unwrap();
        pair.run(secs(12));
    }
    assert!(pair.client.is_connected());
    assert_eq!(pair.at_server.numbers(), [0, 1]);
}

#[test]
fn a_crowd_that_joins_at_once_and_vanishes_at_once_gives_one_event_each() {
    const CLIENTS: usize = 1500;
    let config =
        small().max_connections(CLIENTS).security(Security::Checksum).max_connections_per_source(5000);
    let mut sim = Simulator::new(1);
    let mut server = sim.server(SERVER, config.clone().max_handshakes_per_source(5000)).unwrap();
    let mut swarm = sim.swarm(CLIENT, SERVER, config).unwrap();
    (0..CLIENTS).for_each(|_| _ = swarm.connect(&anyone()).unwrap());
    swarm.flush();
    let mut log = Log::default();
    for tick in 0..400 {
        if tick == 30 {
            assert_eq!(server.connections().len(), CLIENTS);
            sim.crash(CLIENT);
        }
        sim.advance(ms(33));
        log.take(server.poll().unwrap());
        server.broadcast(Mode::ReliableOrdered, &[0; 16], |_, _| {}).unwrap();
    }
    assert_eq!((log.connected.len(), log.reasons()), (CLIENTS, vec![DisconnectReason::TimedOut; CLIENTS]));
    assert_eq!(sim.resources_in_use(), 0);
}

#[test]
fn slots_are_reused_oldest_first_and_only_after_their_disconnect_is_consumed() {
    let mut pair = Pair::settled(small().max_connections(3));
    for number in 1..6 {
        drop(pair.join(client_address(number), &anyone(), small()).unwrap());
        pair.run(ms(20));
    }
    assert!(pair.at_server.connected.iter().map(|id| id.index()).eq([0, 1, 2, 1, 2, 1]));

    pair.server_reads = false;
    (6..8).for_each(|number| drop(pair.join(client_address(number), &anyone(), small()).unwrap()));
    let mut waiting = pair.sim.client(client_address(8), SERVER, &anyone(), small()).unwrap();
    pair.run(secs(1));
    assert!(waiting.poll().unwrap().is_empty());
    pair.server_reads = true;
    pair.run(secs(1));
    assert!(!waiting.poll().unwrap().is_empty() && waiting.is_connected());
}

#[test]
fn a_close_that_cut_messages_off_does_not_look_clean_to_the_peer() {
    let mut pair = Pair::settled(small().max_send_rate(10_000));
    (0..500).for_each(|number| pair.client.send(Mode::ReliableOrdered, &numbered(number, 1000)).unwrap());
    pair.client.close(0);
    pair.run(secs(12));
    assert_eq!([pair.at_server.reasons(), pair.at_client.reasons()], [[DisconnectReason::CloseTimedOut]; 2]);
}

#[test]
fn a_drain_admits_nobody_finishes_what_it_can_and_keeps_its_deadline() {
    let mut pair = Pair::connected(1, crate::pair::rough(0.2), roomy());
    let _deaf = pair.join(crate::pair::client_address(1), &Credentials::trust_anyone(), small()).unwrap();
    for number in 0..500 {
        pair.server
            .broadcast(Mode::ReliableOrdered, &numbered(number, 600), |_, error| panic!("{error}"))
            .unwrap();
    }
    pair.server.begin_drain(7, secs(5)).unwrap();
    assert!(pair.server.set_admitting(true).is_err());
    assert_eq!(pair.server.send(pair.id(), Mode::Reliable, b"late"), Err(tickwire::SendError::NotConnected));
    let refusal = pair.join(crate::pair::client_address(2), &Credentials::trust_anyone(), small()).err();
    assert_eq!(refusal, Some(DisconnectReason::Denied(tickwire::DenyReason::Draining)));
    pair.run_until(secs(6), |pair| pair.server.is_drained());
    assert!(pair.at_client.numbers().into_iter().eq(0..500));
    assert_eq!(pair.at_server.reasons(), [DisconnectReason::Closed(7), DisconnectReason::CloseTimedOut]);
}

#[test]
fn any_two_timeouts_keep_an_idle_connection_and_each_end_notices_a_crash_in_its_own() {
    let timeouts = [ms(1), ms(25), ms(150), secs(1), secs(2), secs(10)];
    let cases = timeouts.into_iter().flat_map(|server| timeouts.map(|client| (server, client)));
    for ((server, client), crashed) in cases.flat_map(|case| [(case, SERVER), (case, CLIENT)]) {
        // The round trip is longer than the shortest timeouts.
        let mut pair =
            Pair::dialling(1, delay(30), small().timeout(server), small().timeout(client), &anyone());
        pair.run(5 * server.max(client).clamp(secs(1), secs(3)));
        assert!(
            pair.client.is_connected() && pair.at_server.disconnected.is_empty(),
            "{server:?}, {client:?}"
        );
        pair.sim.crash(crashed);
        pair.run_until(if crashed == SERVER { client } else { server } + ms(45), |pair| {
            [&pair.at_client, &pair.at_server].iter().any(|log| log.reasons() == [DisconnectReason::TimedOut])
        });
    }
}

#[test]
fn a_short_timeout_holds_under_loss_and_while_only_one_end_sends() {
    for (seed, sender) in (0..12).zip([None, Some(SERVER), Some(CLIENT)].into_iter().cycle()) {
        let (link, server) = (delay(20).loss(0.1), small().timeout(secs(1)));
        let mut pair = Pair::dialling(seed, link, server, small(), &anyone());
        pair.run_until(secs(5), |pair| pair.client.is_connected());
        for _ in 0..600 {
            match sender {
                Some(SERVER) => pair.server.send(pair.id(), Mode::Unreliable, b"snapshot").unwrap(),
                Some(_) => pair.client.send(Mode::Unreliable, b"input").unwrap(),
                None => {}
            }
            pair.step(ms(50));
        }
        assert!(pair.client.is_connected() && pair.at_server.disconnected.is_empty());
    }
}

#[derive(Debug, Clone, Copy)]
enum GiveUp {
    Close,
    Drop,
    Crash,
}

#[test]
fn a_client_that_gives_up_at_any_moment_of_its_handshake_leaves_no_ghost() {
    let ways = [GiveUp::Close, GiveUp::Drop, GiveUp::Crash];
    let cases = ways.into_iter().flat_map(|way| [(way, false), (way, true)]);
    for ((way, needs_approval), security) in cases.flat_map(|case| BOTH.map(|security| (case, security))) {
        for after in [10, 60, 110, 160, 190] {
            let config = small().security(security);
            let server = config.clone().max_connections(1).require_approval(needs_approval);
            let mut pair = Pair::dialling(1, delay(50), server, config.clone(), &anyone().hello(b"?"));
            pair.step(ms(after));
            match way {
                GiveUp::Close => pair.client.close(9),
                GiveUp::Drop => {
                    pair.client = pair.sim.client(client_address(7), CLIENT, &anyone(), small()).unwrap()
                }
                GiveUp::Crash => pair.sim.crash(CLIENT),
            }
            pair.run(if matches!(way, GiveUp::Crash) { secs(3) } else { ms(100) });
            let expected = match way {
                GiveUp::Close => DisconnectReason::ClosedByPeer(9),
                GiveUp::Drop => DisconnectReason::PeerShutDown,
                GiveUp::Crash => DisconnectReason::TimedOut,
            };
            assert_eq!(pair.at_server.reasons(), vec![expected; pair.at_server.connected.len()]);

            let arrivals = |pair: &Pair| pair.at_server.requests.len() + pair.at_server.connected.len();
            let before = arrivals(&pair);
            let _next = pair.sim.client(client_address(1), SERVER, &anyone(), config).unwrap();
            pair.run(ms(20));
            assert_eq!(arrivals(&pair), before + 1, "{way:?} after {after} ms, {needs_approval}");
        }
    }
}

#[test]
fn a_request_waits_for_a_slow_game_while_its_client_does() {
    let mut pair = Pair::dialling(1, delay(10), small().require_approval(true), small(), &anyone());
    pair.run(secs(8));
    pair.server.accept(pair.at_server.requests[0].0);
    pair.run(ms(100));
    assert!(pair.client.is_connected() && pair.at_server.requests.len() == 1);
}
