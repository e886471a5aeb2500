//! What strangers can make a server do.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tickwire::sim::Simulator;
use tickwire::{Channel, Counter, Credentials, DenyReason, DisconnectReason, IpPrefix, Mode, Security};

use crate::pair::{CLIENT, Pair, SERVER, client_address, delay};
use crate::support::raw::{COOKIE, DENY, PROTOCOL_ID, REPLY, RESET_PROBE, RawClient, with_checksum};
use crate::support::{address, ms, secs, small};

fn join(pair: &mut Pair, from: &str) -> Result<tickwire::Client, DisconnectReason> {
    pair.join(address(from), &Credentials::trust_anyone(), small().connect_timeout(secs(2)))
}

/// Proves an address, and makes a key offer that will never be followed up.
fn key_offer(pair: &mut Pair, raw: &RawClient) -> Vec<u8> {
    let answer = raw.exchange(&mut pair.sim, &raw.bare_request(2, 1)).remove(0);
    raw.offer(&answer[13..29])
}

fn forged(number: u32) -> RawClient {
    RawClient::new(SocketAddr::from(((0x0A00_0000 + number).to_be_bytes(), 1)), SERVER, 1)
}

#[test]
fn an_address_that_has_not_echoed_a_cookie_gets_no_more_bytes_than_it_sent() {
    let many_channels =
        (0..32).fold(small(), |config, index| config.channel(index, Channel::default().keys(index.into())));
    for (security, config) in [Security::Encrypted, Security::Checksum]
        .into_iter()
        .flat_map(|security| [(security, small()), (security, many_channels.clone())])
    {
        let mut pair = Pair::settled(config.security(security));
        let mut raw = RawClient::new(client_address(1), SERVER, 1);
        let probe = with_checksum(&PROTOCOL_ID, &[&[RESET_PROBE], &[0; 60]]);
        let offer = [&[0][..], &[9; 32]].concat();
        let requests = [0, 1].map(|security| raw.request(security, &[0; 16], &offer, 700));
        let others = [raw.bare_request(9, 1), raw.offer(&[7; 16]), raw.join(&[0; 16]), probe];
        let mut answered = 0;
        // From the longest down, so that a short request follows one whose reply is there to repeat.
        for packet in requests.into_iter().chain(others) {
            for len in (4..=packet.len()).rev() {
                let answers =
                    raw.exchange(&mut pair.sim, &with_checksum(&PROTOCOL_ID, &[&packet[..len - 4]])).concat();
                assert!(answers.len() <= len);
                answered += answers.len();
            }
            raw.nonce[0] += 1;
        }
        pair.run(secs(1));
        assert!(answered > 0 && pair.sim.capture().iter().all(|datagram| datagram.to != raw.address));
        assert_eq!(pair.at_server.connected.len(), 1);
    }
}

/// Dials over a round trip of 100 ms, while `flood` requests come from forged addresses in each millisecond.
/// Returns how long it took, and how many key agreements the flood got.
fn connect_under(security: Security, flood: u32) -> (Duration, usize) {
    let config = small().security(security).max_connections(2);
    let mut pair = Pair::settled(config.clone());
    let mut sent = 0..;
    let mut step = |pair: &mut Pair| {
        for raw in sent.by_ref().take(flood as usize).map(forged) {
            pair.sim.inject(raw.address, SERVER, &raw.offer(&[0; 16]));
        }
        pair.step(ms(1));
    };
    pair.sim.capture();
    (0..1000).for_each(|_| step(&mut pair));
    pair.sim.set_link(client_address(1), delay(50));
    let mut client =
        pair.sim.client(client_address(1), SERVER, &Credentials::trust_anyone(), config).unwrap();
    let started = pair.sim.now();
    while client.poll().unwrap().is_empty() {
        step(&mut pair);
    }
    assert!(client.is_connected() && pair.at_server.connected.len() == 2);
    let replies =
        pair.sim.capture().into_iter().filter(|answer| answer.to.port() == 1 && answer.bytes[0] == REPLY);
    (pair.sim.now() - started, replies.count())
}

#[test]
fn connecting_takes_two_round_trips_and_three_under_a_flood() {
    assert_eq!(connect_under(Security::Encrypted, 0), (ms(200), 0));
    assert_eq!(connect_under(Security::Checksum, 0).0, ms(200));
    let (time, agreements) = connect_under(Security::Encrypted, 20);
    assert!(time <= ms(300) && (200..280).contains(&agreements), "{time:?}, {agreements}");
}

#[test]
fn logins_that_finish_do_not_spend_the_budget_for_unproved_addresses() {
    let mut pair = Pair::settled(small().max_connections(500));
    let mut swarm = pair.sim.swarm(client_address(1), SERVER, small().max_connections(400)).unwrap();
    pair.sim.capture();
    for _ in 0..400 {
        swarm.connect(&Credentials::trust_anyone()).unwrap();
        swarm.flush();
        pair.step(ms(2));
    }
    assert_eq!(pair.at_server.connected.len(), 401);
    assert!(pair.sim.capture().iter().all(|datagram| datagram.bytes[0] != COOKIE));
}

#[test]
fn forged_requests_do_not_use_up_the_rate_of_the_address_that_they_name() {
    let mut pair = Pair::settled(small().max_handshakes_per_source(1));
    for raw in (0..20).map(|nonce| RawClient::new(client_address(1), SERVER, nonce)) {
        raw.exchange(&mut pair.sim, &raw.offer(&[0; 16]));
    }
    let started = pair.sim.now();
    assert!(join(&mut pair, "198.51.100.2:1").is_ok() && pair.sim.now() - started < ms(20));
    assert!(join(&mut pair, "198.51.100.2:2").is_ok() && join(&mut pair, "198.51.100.2:3").is_ok());
    assert!(pair.sim.now() - started > secs(1), "its real handshakes are limited");
}

#[test]
fn a_tick_does_not_wait_behind_a_rush_of_logins() {
    let config = small().max_connections(1000);
    let mut sim = Simulator::new(1);
    let mut server = sim.server(SERVER, config.clone()).unwrap();
    let mut swarm = sim.swarm(address("127.0.0.1:1000"), SERVER, config).unwrap();
    (0..900).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
    swarm.flush();
    sim.advance(secs(1));
    drop(server.poll().unwrap());

    sim.freeze(SERVER, true);
    (0..2000).map(forged).for_each(|raw| sim.inject(raw.address, SERVER, &raw.bare_request(2, 1)));
    sim.advance(ms(2));
    server.broadcast(Mode::Unreliable, &[0; 200], |_, error| panic!("{error}")).unwrap();
    server.flush();
    sim.capture();
    sim.freeze(SERVER, false);
    sim.advance(ms(2));
    let sent: Vec<_> = sim.capture().into_iter().filter(|datagram| datagram.from == SERVER).collect();
    let cookies = |datagrams: &[tickwire::sim::Datagram]| {
        datagrams.iter().filter(|sent| sent.bytes[0] == COOKIE).count()
    };
    let last_snapshot = sent.iter().rposition(|datagram| datagram.bytes.len() > 200).unwrap();
    assert!(
        cookies(&sent) > 1000 && cookies(&sent[..last_snapshot]) <= 64,
        "{}",
        cookies(&sent[..last_snapshot])
    );
}

#[test]
fn a_login_storm_of_ten_thousand_completes() {
    let config = small().max_connections(10_000);
    let mut sim = Simulator::new(1);
    let server = sim.server(SERVER, config.clone()).unwrap();
    sim.set_link(SERVER, delay(50).loss(0.01));
    let mut swarm = sim.swarm(address("127.0.0.1:1000"), SERVER, config).unwrap();
    (0..10_000).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
    swarm.flush();
    sim.advance(secs(3));
    drop(swarm.poll().unwrap());
    let counted = [Counter::Connects, Counter::Disconnects].map(|counter| server.counters().get(counter));
    assert_eq!((swarm.connections().len(), counted), (10_000, [10_000, 0]));
}

#[test]
fn a_cookie_works_only_for_its_own_address_and_for_ten_seconds() {
    let mut pair = Pair::plain();
    let raw = RawClient::new(client_address(1), SERVER, 1);
    let offer = key_offer(&mut pair, &raw);
    assert_eq!(RawClient::new(client_address(2), SERVER, 1).exchange(&mut pair.sim, &offer)[0][0], DENY);
    assert_eq!(raw.exchange(&mut pair.sim, &offer)[0][0], REPLY);
    pair.run(secs(10));
    assert_eq!(raw.exchange(&mut pair.sim, &offer)[0][0], DENY);
    assert_eq!(pair.at_server(Counter::DroppedBadCookie), 2);
}

#[test]
fn unfinished_handshakes_take_no_slots_and_real_clients_still_join() {
    let mut pair = Pair::settled(small().max_connections(2));
    // More than the table of key exchanges holds, at 2,000 a second.
    for number in 0..9000u32 {
        let raw = forged(number);
        let offer = key_offer(&mut pair, &raw);
        assert_eq!(raw.exchange(&mut pair.sim, &offer)[0][0], REPLY);
        pair.sim.advance(ms(1) / 2);
    }
    let started = pair.sim.now();
    assert!(join(&mut pair, "203.0.113.1:1").is_ok() && pair.sim.now() - started < ms(50));
    assert_eq!(pair.at_server.connected.len(), 2);
}

#[test]
fn a_login_storm_does_not_hold_up_those_already_playing() {
    let mut pair = Pair::plain();
    let raws: Vec<_> = (1..=60).map(|number| RawClient::new(client_address(number), SERVER, 1)).collect();
    let offers: Vec<_> = raws.iter().map(|raw| key_offer(&mut pair, raw)).collect();
    raws.iter().zip(&offers).for_each(|(raw, offer)| pair.sim.inject(raw.address, SERVER, offer));
    pair.server.send(pair.id(), Mode::Unreliable, b"snapshot").unwrap();
    pair.step(ms(1));
    let sent = pair.sim.capture();
    assert_eq!((sent.iter().position(|datagram| datagram.to == CLIENT), sent.len()), (Some(0), 61));
}

#[test]
fn a_source_is_an_ipv4_address_or_an_ipv6_64() {
    let mut pair = Pair::settled(small().max_connections_per_source(2));
    let limited = Some(DisconnectReason::Denied(DenyReason::SourceLimit));
    let sources = [
        "198.51.100.1:2",
        "198.51.100.1:3",
        "198.51.100.2:1",
        "[2001:db8::1]:1",
        "[2001:db8::2]:1",
        "[2001:db8::3]:1",
        "[2001:db8:0:1::1]:1",
    ];
    let mut joined = Vec::from(sources.map(|from| join(&mut pair, from)));
    assert!(
        joined
            .iter()
            .map(|client| client.as_ref().err().copied())
            .eq([None, limited, None, None, None, limited, None])
    );
    drop(joined.remove(0));
    assert!(join(&mut pair, "198.51.100.1:4").is_ok());
}

#[test]
fn handshakes_from_one_source_are_rate_limited() {
    let mut pair = Pair::settled(small().max_handshakes_per_source(10));
    for nonce in 0..30 {
        let raw = RawClient::new(client_address(1), SERVER, nonce);
        let offer = key_offer(&mut pair, &raw);
        raw.exchange(&mut pair.sim, &offer);
    }
    assert_eq!(pair.at_server(Counter::DroppedRateLimited), 19);
    assert!(join(&mut pair, "203.0.113.1:1").is_ok());
}

#[test]
fn a_connection_over_its_packet_rate_loses_the_excess() {
    let mut pair = Pair::settled(small().max_packet_rate(100));
    for _ in 0..400 {
        pair.client.send(Mode::Unreliable, b"spam").unwrap();
        pair.step(ms(5));
    }
    assert!(
        (150..=215).contains(
            &pair
                .at_server(Counter::DatagramsReceived)
                .saturating_sub(pair.at_server(Counter::DroppedRateLimited))
        )
    );
    assert!(pair.at_server(Counter::DroppedRateLimited) > 100 && pair.client.is_connected());
}

#[test]
fn the_block_list_changes_at_run_time_and_stops_roaming_too() {
    let mut pair = Pair::settled(small().max_blocked(2));
    let network: IpPrefix = "203.0.113.0/24".parse().unwrap();
    pair.server.block(network).unwrap();
    pair.server.block("2001:db8::5".parse::<IpAddr>().unwrap()).unwrap();
    assert!(pair.server.block(CLIENT.ip()).is_err());
    pair.sim.capture();
    for from in ["203.0.113.9:1", "[2001:db8::6]:1"] {
        assert_eq!(join(&mut pair, from).unwrap_err(), DisconnectReason::NoAnswer);
        assert!(pair.sim.capture().iter().all(|datagram| datagram.to != address(from)));
    }
    assert!(join(&mut pair, "203.0.114.9:1").is_ok());

    pair.sim.rebind(CLIENT, address("203.0.113.7:1"));
    pair.run(secs(3));
    assert!(pair.at_server.moves.is_empty());
    pair.server.unblock(network).unwrap();
    assert!(join(&mut pair, "203.0.113.9:1").is_ok());
    pair.run_until(secs(1), |pair| !pair.at_server.moves.is_empty());
}

#[test]
fn networks_read_and_show_in_cidr_form() {
    for (text, shown) in [
        ("10.1.2.3", "10.1.2.3/32"),
        ("10.1.2.3/8", "10.0.0.0/8"),
        ("0.0.0.0/0", "0.0.0.0/0"),
        ("2001:db8::1", "2001:db8::/64"),
        ("::/0", "::/0"),
    ] {
        assert_eq!(text.parse::<IpPrefix>().unwrap().to_string(), shown);
    }
    assert!(
        ["10.0.0.0/33", "::/129", "10.0.0.0/200", "nonsense", "1.2.3.4/"]
            .iter()
            .all(|text| text.parse::<IpPrefix>().is_err())
    );
}

#[test]
fn one_source_cannot_fill_the_table_of_unfinished_handshakes() {
    let mut pair = Pair::settled(small().max_handshakes_per_source(100_000));
    let answers = (0..1000).filter(|&port| {
        let raw = RawClient::new(SocketAddr::from(([10, 0, 0, 1], 1000 + port)), SERVER, 1);
        let offer = key_offer(&mut pair, &raw);
        !raw.exchange(&mut pair.sim, &offer).is_empty()
    });
    assert!((100..256).contains(&answers.count()));
    let started = pair.sim.now();
    assert!(join(&mut pair, "203.0.113.1:1").is_ok() && pair.sim.now() - started < ms(50));
}
