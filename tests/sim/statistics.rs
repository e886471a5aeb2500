//! What the game can read about a connection.

use std::time::Duration;

use tickwire::{Counter, LinkQuality, Mode};

use crate::pair::{CLIENT, Pair, SERVER, delay};
use crate::support::{ms, numbered, secs, small};

fn chat(pair: &mut Pair, span: Duration) {
    for _ in 0..span.as_millis() / 33 {
        pair.client.send(Mode::Unreliable, &[0; 32]).unwrap();
        pair.server.send(pair.id(), Mode::Unreliable, &[0; 200]).unwrap();
        pair.step(ms(33));
    }
}

#[test]
fn the_round_trip_leaves_out_the_time_that_acks_were_held() {
    let mut pair = Pair::connected(1, delay(40), small());
    chat(&mut pair, secs(3));
    for stats in [pair.client.stats().unwrap(), pair.server.stats(pair.id()).unwrap()] {
        assert!(
            stats.rtt().abs_diff(ms(80)) < Duration::from_micros(300) && stats.jitter() < ms(1),
            "{stats:?}"
        );
    }
}

#[test]
fn jitter_and_loss_follow_the_link() {
    let mut pair = Pair::connected(1, delay(40), small());
    pair.sim.set_links(CLIENT, delay(40).jitter(ms(20)).loss(0.1), delay(40));
    chat(&mut pair, secs(20));
    let (up, down) = (pair.client.stats().unwrap(), pair.server.stats(pair.id()).unwrap());
    assert!((0.05..0.15).contains(&up.loss()) && down.loss() == 0.0, "{up:?} {down:?}");
    assert!((ms(2)..ms(10)).contains(&up.jitter()) && (ms(84)..ms(96)).contains(&up.rtt()), "{up:?}");
}

#[test]
fn a_connection_counts_its_own_lost_packets_and_resends() {
    let mut pair = Pair::connected(1, delay(40).loss(0.2), small());
    for number in 0..100 {
        pair.client.send(Mode::Reliable, &numbered(number, 1000)).unwrap();
        pair.step(ms(33));
    }
    let (stats, counters) = (pair.client.stats().unwrap(), pair.client.counters());
    let own = [stats.packets_lost(), stats.resends()];
    assert_eq!(own, [Counter::PacketsLost, Counter::Resends].map(|counter| counters.get(counter)));
    assert!(own[0] > 0 && own[1] > 0, "{stats:?}");
}

#[test]
fn traffic_counts_udp_payloads_in_total_and_in_the_last_tick() {
    let mut pair = Pair::plain();
    let before = pair.client.stats().unwrap();
    pair.sim.capture();
    chat(&mut pair, secs(1));
    pair.client.flush();
    let after = pair.client.stats().unwrap();
    let wire = pair.sim.capture();
    for (from, before, after) in
        [(CLIENT, before.sent(), after.sent()), (SERVER, before.received(), after.received())]
    {
        let sizes =
            wire.iter().filter(|datagram| datagram.from == from).map(|datagram| datagram.bytes.len() as u64);
        let on_the_wire = (sizes.clone().count() as u64, sizes.sum());
        assert_eq!((after.packets() - before.packets(), after.bytes() - before.bytes()), on_the_wire);
    }
    assert_eq!((after.sent_last_tick().packets(), after.sent_last_tick().bytes()), (1, 33 + 2 + 32));
    assert_eq!((after.received_last_tick().packets(), after.received_last_tick().bytes()), (1, 33 + 3 + 200));
    pair.client.flush();
    assert_eq!(pair.client.stats().unwrap().sent_last_tick().packets(), 0);
}

#[test]
fn a_link_turns_bad_at_250_ms_and_good_after_its_penalty() {
    let mut pair = Pair::plain();
    let state = |pair: &Pair| {
        pair.server.stats(pair.id()).map(|stats| (stats.quality(), stats.suggested_send_rate())).unwrap()
    };
    for (one_way, span, expected) in
        [(120, 4, 30), (130, 3, 10), (20, 3, 10), (20, 2, 30), (130, 3, 10), (20, 7, 10), (20, 2, 30)]
    {
        pair.sim.set_link(CLIENT, delay(one_way));
        chat(&mut pair, secs(span));
        assert_eq!(
            state(&pair),
            (if expected == 30 { LinkQuality::Good } else { LinkQuality::Bad }, expected)
        );
    }
    assert_eq!(pair.at_server.qualities, [LinkQuality::Bad, LinkQuality::Good].repeat(2));
}

#[test]
fn a_server_that_only_listens_still_sees_the_round_trip_change() {
    let mut pair = Pair::plain();
    pair.sim.set_link(CLIENT, delay(200));
    for _ in 0..1000 {
        pair.client.send(Mode::Unreliable, &[0; 32]).unwrap();
        pair.step(ms(33));
    }
    assert_eq!(pair.at_server.qualities, [LinkQuality::Bad]);
}

#[test]
fn only_events_that_stay_unread_past_the_stall_timeout_make_a_server_unhealthy() {
    let mut pair = Pair::plain();
    let monitor = pair.server.monitor();
    pair.server_reads = false;
    pair.run(secs(60));
    assert!(monitor.is_healthy(), "there was nothing to read");
    let mut health_after = |seconds, server_reads| {
        pair.server_reads = server_reads;
        for _ in 0..seconds {
            pair.client.send(Mode::Unreliable, &numbered(0, 8)).unwrap();
            pair.run(secs(1));
        }
        monitor.is_healthy()
    };
    let spells = [(29, false), (1, true), (29, false), (3, false), (2, true), (60, true)];
    assert_eq!(
        spells.map(|(seconds, reads)| health_after(seconds, reads)),
        [true, true, true, false, true, true]
    );
}

#[test]
fn a_stall_of_either_end_or_of_the_link_is_not_taken_for_the_round_trip() {
    let protocols = [tickwire::Protocol::Native, tickwire::Protocol::RakNet];
    for (protocol, stalled) in
        protocols.into_iter().flat_map(|it| [Some(CLIENT), Some(SERVER), None].map(|who| (it, who)))
    {
        let mut pair = Pair::settled(small().protocol(protocol));
        let at = |rate| delay(10).bandwidth(rate, tickwire::sim::Buffer::Bytes(1 << 20));
        for tick in 0..240 {
            match stalled {
                Some(address) => pair.sim.freeze(address, (30..120).contains(&tick)),
                None if tick == 30 => {
                    pair.sim.set_link(CLIENT, at(1).then(pair.sim.now() + secs(3), at(100_000_000)))
                }
                None => {}
            }
            pair.client.send(Mode::Reliable, &[0xFE; 32]).unwrap();
            pair.server.send(pair.id(), Mode::Reliable, &[0xFE; 200]).unwrap();
            pair.step(ms(33));
            for stats in [pair.client.stats(), pair.server.stats(pair.id())] {
                assert!(stats.unwrap().rtt() < ms(250), "{protocol}, {stalled:?}, tick {tick}");
            }
        }
        assert!(pair.at_client.qualities.is_empty() && pair.at_server.qualities.is_empty());
        assert!(pair.at_client.messages.len() > 235 && pair.at_server.messages.len() > 235);
    }
}
