//! Pings, the handshake and its refusals.

use tickwire::sim::Link;
use tickwire::{
    Channel, Config, Counter, Credentials, DenyReason, DisconnectReason, Error, Protocol, Security,
    ServerKey, TokenKey,
};

use super::{Bench, GUID, config};
use crate::pair::{CLIENT, Pair, client_address, delay};
use crate::support::raknet::{MAGIC, RawClient, listed, request_1, request_2};
use crate::support::{address, ms, secs, small};

fn offline(id: u8, rest: &[u8]) -> Vec<Vec<u8>> {
    vec![[&[id], &MAGIC[..], &GUID.to_be_bytes(), rest].concat()]
}

#[test]
fn a_ping_gets_the_applications_own_reply() {
    let mut bench = Bench::new(config().raknet_ping_reply(b"first").max_connections(1));
    let ping = |id: u8| [&[id], &[9; 8][..], &MAGIC].concat();
    let pong = |reply: &[u8]| [[&[0x1C], &[9; 8][..], &GUID.to_be_bytes(), &MAGIC, reply].concat()];
    assert_eq!(bench.exchange(&ping(2)), pong(b"first"));
    for reply in [&[7; 512][..], &[8; 28]] {
        bench.server.set_ping_reply(reply).unwrap();
        bench.server.flush();
        assert_eq!(bench.exchange(&ping(1)), pong(reply));
    }
    bench.server.set_ping_reply(&[]).unwrap();
    bench.server.flush();
    let unset = Bench::new(config()).exchange(&ping(1));
    assert_eq!(bench.exchange(&ping(1)), unset);
    assert_eq!(unset, pong(&[0, 0]), "go-raknet refuses a pong without a length");
    assert!(bench.server.set_ping_reply(&[0; 513]).is_err());
    RawClient::new(client_address(1), bench.raw.server).connect(&mut bench.sim, 2);
    assert_eq!((bench.exchange(&ping(1)).len(), bench.exchange(&ping(2)).len()), (1, 0), "it is full");
}

#[test]
fn pings_are_limited_for_each_source() {
    let mut bench = Bench::new(config().max_handshakes_per_source(10));
    let answers: usize = (0..50).map(|_| bench.exchange(&[&[1], &[0; 8][..], &MAGIC].concat()).len()).sum();
    assert!((10..=16).contains(&answers), "{answers}");
}

#[test]
fn the_handshake_has_these_bytes() {
    let mut bench = Bench::new(config());
    for version in [6, 10, 11] {
        assert_eq!(bench.exchange(&request_1(version, 1492)), offline(6, &[0, 0x05, 0x78]));
    }
    assert_eq!(bench.exchange(&request_1(11, 576)), offline(6, &[0, 0x02, 0x40]));
    assert_eq!(
        bench.exchange(&request_1(9, 1492)),
        [[&[0x19, 11], &MAGIC[..], &GUID.to_be_bytes()].concat()]
    );
    assert!(bench.exchange(&request_1(11, 511)).is_empty());
    let client = [4, !198, !51, !100, !1, 0x0F, 0xA0];
    for _ in 0..2 {
        assert_eq!(
            bench.exchange(&request_2(&[], 9000, 5)),
            offline(8, &[&client[..], &[0x05, 0x78, 0]].concat())
        );
    }
    let answers = bench.raw.request(&mut bench.sim, 5, b"sesame");
    let nobody = [4, 0xFF, 0xFF, 0xFF, 0xFF, 0, 0].repeat(10);
    let accepted = [
        &[0x84, 0, 0, 0, 0x60, 0x03, 0x00, 0, 0, 0, 0, 0, 0, 0, 0x10][..],
        &client,
        &[0, 0],
        &nobody,
        &77_u64.to_be_bytes(),
    ]
    .concat();
    assert_eq!(answers[0][..answers[0].len() - 8], accepted);
    assert_eq!(answers[1], [0xC0, 0, 1, 1, 0, 0, 0]);
    assert!(bench.poll().connected.is_empty(), "the client has yet to confirm");
    bench.raw.confirm(&mut bench.sim);
    assert_eq!(bench.poll().hellos, [b"sesame"]);
}

#[test]
fn a_message_stands_for_a_confirmation_that_was_lost() {
    let mut bench = Bench::new(config());
    bench.exchange(&request_2(&[], 1400, 5));
    bench.raw.request(&mut bench.sim, 5, b"");
    let frame = bench.raw.frame(2).with(&[0xFE, 1]);
    assert!(listed(0xC0, &bench.send(&frame)).contains(&1));
    assert_eq!(bench.take_marks(), [1]);
}

#[test]
fn a_guid_that_another_address_has_is_refused() {
    let mut bench = Bench::new(config());
    let other = RawClient::new(client_address(1), bench.raw.server);
    bench.exchange(&request_2(&[], 1400, 5));
    for _ in ["invited", "connected"] {
        assert_eq!(other.exchange(&mut bench.sim, &request_2(&[], 1400, 5))[..1], offline(0x12, &[]));
        bench.raw.request(&mut bench.sim, 5, b"");
    }
}

#[test]
fn without_cookies_a_client_gets_back_in_and_a_replay_evicts_nobody() {
    for (seed, crash_after) in [30, 50, 70, 1000, 2500].into_iter().enumerate() {
        let link = delay(10).loss(if crash_after > 2000 { 0.1 } else { 0.0 });
        let mut pair = Pair::dialling(
            seed as u64,
            link,
            config().max_connections(2),
            config(),
            &Credentials::trust_anyone(),
        );
        pair.sim.capture();
        pair.run(ms(crash_after));
        let (first, crashed_at) = (pair.sim.capture(), pair.sim.now());
        pair.sim.crash(CLIENT);
        let _second = pair.join(CLIENT, &Credentials::trust_anyone(), config()).unwrap();
        assert!(pair.sim.now() < crashed_at + secs(3), "{crash_after}: {:?}", pair.sim.now() - crashed_at);
        pair.run(secs(1));
        let ended = pair.at_server.reasons();
        for _ in 0..50 {
            let offline = first.iter().filter(|datagram| datagram.bytes[0] == 7);
            offline.for_each(|datagram| pair.sim.inject(CLIENT, datagram.to, &datagram.bytes));
            pair.run(ms(100));
        }
        assert!(pair.server.connections().len() == 1 && pair.at_server.reasons() == ended);
        assert!(ended.iter().all(|&reason| reason == DisconnectReason::Replaced));
    }
}

#[test]
fn so_does_one_that_keeps_its_guid() {
    for cookies in [false, true] {
        let mut bench = Bench::new(config().raknet_cookies(cookies));
        for _ in 0..2 {
            bench.raw = RawClient::new(CLIENT, bench.raw.server);
            let answer = |bench: &mut Bench, request: &[u8], id: u8| {
                bench.exchange(request).into_iter().find(|answer| answer[0] == id)
            };
            assert!((0..6).any(|_| {
                bench.sim.advance(ms(500));
                let reply = answer(&mut bench, &request_1(11, 1400), 6).unwrap();
                let cookie = if cookies { [&reply[26..30], &[0]].concat() } else { Vec::new() };
                answer(&mut bench, &request_2(&cookie, 1400, 5), 8).is_some()
            }));
            bench.raw.request(&mut bench.sim, 5, b"");
            bench.raw.confirm(&mut bench.sim);
        }
        assert_eq!(
            (bench.poll().connected.len(), bench.log.reasons()),
            (2, vec![DisconnectReason::Replaced])
        );
    }
}

#[test]
fn a_client_that_gives_up_while_it_connects_leaves_no_ghost() {
    let anyone = Credentials::trust_anyone();
    for (needs_approval, closes) in [(false, false), (false, true), (true, false), (true, true)] {
        for after in [10, 110, 210, 260, 290, 310] {
            let server = config().max_connections(1).require_approval(needs_approval);
            let mut pair = Pair::dialling(1, delay(50), server, config(), &anyone);
            pair.step(ms(after));
            if closes {
                pair.client.close(0);
            } else {
                pair.client = pair.sim.client(client_address(7), CLIENT, &anyone, config()).unwrap();
            }
            pair.run(ms(200));
            let arrivals = |pair: &Pair| pair.at_server.requests.len() + pair.at_server.connected.len();
            let before = arrivals(&pair);
            let _next = pair.sim.client(client_address(1), crate::pair::SERVER, &anyone, config()).unwrap();
            pair.run(ms(50));
            assert_eq!(arrivals(&pair), before + 1, "after {after} ms, {needs_approval}, {closes}");
        }
    }
}

#[test]
fn unfinished_handshakes_take_no_slot_or_give_it_back() {
    let mut bench = Bench::new(config().max_connections(1));
    for number in 1..100 {
        let raw = RawClient::new(client_address(number), bench.raw.server);
        assert_eq!(raw.exchange(&mut bench.sim, &request_2(&[], 1400, number.into()))[0][0], 8);
    }
    RawClient::new(client_address(1), bench.raw.server).request(&mut bench.sim, 1, b"");
    assert_eq!(bench.exchange(&request_2(&[], 1400, 500)), offline(0x14, &[]));
    bench.sim.advance(secs(11));
    assert!(bench.poll().disconnected.is_empty());
    bench.raw.connect(&mut bench.sim, 500);
    assert_eq!(bench.poll().connected.len(), 1);
}

#[test]
fn with_cookies_a_crashed_client_comes_back_and_a_replay_evicts_nobody() {
    let mut pair =
        Pair::dialling(1, delay(10), config().raknet_cookies(true), config(), &Credentials::trust_anyone());
    pair.sim.capture();
    pair.run(ms(300));
    let first = pair.sim.capture();
    pair.sim.crash(CLIENT);
    let _second = pair.join(CLIENT, &Credentials::trust_anyone(), config()).unwrap();
    first
        .iter()
        .filter(|datagram| datagram.bytes[0] == 7)
        .for_each(|datagram| pair.sim.inject(CLIENT, datagram.to, &datagram.bytes));
    pair.run(secs(1));
    assert_eq!(
        (pair.at_server.reasons(), pair.at_server.connected.len()),
        (vec![DisconnectReason::Replaced], 2)
    );
    assert_eq!(pair.at_server(Counter::DroppedBadCookie), 1);
}

#[test]
fn a_client_learns_why_it_is_refused() {
    let denied = |server: Config, client: Config, from| {
        let mut pair = Pair::connected(1, delay(10), server);
        pair.sim.crash(CLIENT);
        pair.join(from, &Credentials::trust_anyone(), client).err()
    };
    let (other, neighbour) = (client_address(1), address("198.51.100.1:4001"));
    let cases = [
        (denied(config().max_connections(1), config(), other), DenyReason::Full),
        (denied(config().max_connections_per_source(1), config(), neighbour), DenyReason::SourceLimit),
        (denied(config().raknet_version(6), config().raknet_version(10), other), DenyReason::WrongVersion),
    ];
    cases
        .into_iter()
        .for_each(|(outcome, reason)| assert_eq!(outcome, Some(DisconnectReason::Denied(reason))));
    assert_eq!(
        denied(config().raknet_version(6), config(), other),
        None,
        "it steps down to the server's version"
    );
}

#[test]
fn the_game_sees_the_password_and_its_verdict_survives_loss() {
    for seed in 0..20 {
        let credentials = Credentials::trust_anyone().hello(b"sesame");
        let mut pair = Pair::dialling(
            seed,
            delay(10).loss(0.2),
            config().require_approval(true),
            config(),
            &credentials,
        );
        pair.run_until(secs(10), |pair| !pair.at_server.requests.is_empty());
        let (request, password) = pair.at_server.requests[0].clone();
        assert_eq!(password, b"sesame");
        pair.run(ms(500));
        if seed % 2 == 0 {
            pair.server.accept(request);
            pair.run_until(secs(10), |pair| {
                pair.client.is_connected() && pair.at_server.connected == [request]
            });
        } else {
            pair.server.refuse(request, 9);
            pair.run(secs(4));
            assert_eq!(pair.at_client.reasons(), [DisconnectReason::Denied(DenyReason::Refused(0x18))]);
        }
        pair.run(ms(100));
        assert_eq!(pair.sim.resources_in_use(), 0);
    }
}

#[test]
fn the_mtu_is_the_largest_that_both_ends_and_the_path_take() {
    for (path, server, expected) in
        [(9000, 1400, 1340), (9000, 1000, 940), (1300, 1400, 1140), (600, 1400, 516)]
    {
        let link = Link::default().max_datagram(path);
        let mut pair =
            Pair::dialling(1, link, config().raknet_mtu(server), config(), &Credentials::trust_anyone());
        pair.run(secs(4));
        let sizes =
            [pair.client.stats(), pair.server.stats(pair.id())].map(|stats| stats.unwrap().unsplit_size());
        assert_eq!(sizes, [expected; 2]);
    }
}

#[test]
fn asking_for_what_a_protocol_lacks_is_a_configuration_error() {
    for protocol in [Protocol::RakNet, Protocol::Radon] {
        let cases = [
            (small().security(Security::Encrypted), "security"),
            (small().security(Security::Checksum), "security"),
            (small().server_key(ServerKey::generate().unwrap()), "server_key"),
            (small().require_tokens([TokenKey::generate().unwrap()]), "require_tokens"),
            (small().protocol_id(7), "protocol_id"),
            (small().channel(3, Channel::default().keys(2)), "keys"),
        ];
        for (config, culprit) in cases {
            assert!(config.validate().is_ok());
            assert!(
                matches!(config.protocol(protocol).validate(), Err(Error::Config { setting, .. }) if setting == culprit),
                "{protocol}: {culprit}"
            );
        }
        let pinned = Credentials::trust_key(ServerKey::generate().unwrap().public_key());
        assert!(
            tickwire::sim::Simulator::new(1)
                .client(CLIENT, CLIENT, &pinned, small().protocol(protocol))
                .is_err()
        );
    }
    assert!(
        config().raknet_version(9).validate().is_err() && small().raknet_ping_reply(b"x").validate().is_err()
    );
}
