//! What the game can read about a connection.

use std::time::Duration;

use tickwire::{Counter, LinkQuality, Mode, Protocol, Verdict};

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
    assert!((down.inbound_loss() - up.loss()).abs() < 0.02 && up.inbound_loss() == 0.0, "{up:?} {down:?}");
    assert!(
        (ms(80)..ms(82)).contains(&up.min_rtt()) && (ms(80)..ms(101)).contains(&up.latest_rtt()),
        "{up:?}"
    );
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
        for (address, log) in [(CLIENT, &pair.at_client), (SERVER, &pair.at_server)] {
            let outage: &[_] =
                if stalled == Some(address) { &[] } else { &[LinkQuality::Bad, LinkQuality::Good] };
            assert_eq!(log.qualities, outage, "{protocol}, {stalled:?}");
        }
        assert!(pair.at_client.messages.len() > 235 && pair.at_server.messages.len() > 235);
    }
}

#[test]
fn both_ends_see_heavy_loss_in_the_direction_that_has_it_on_every_protocol() {
    for protocol in [Protocol::Native, Protocol::RakNet, Protocol::Radon] {
        let config = small().protocol(protocol);
        let mut pair =
            Pair::dialling(1, delay(20), config.clone(), config, &tickwire::Credentials::trust_anyone());
        pair.run(ms(500));
        pair.sim.set_links(CLIENT, delay(20).loss(0.32), delay(20));
        for _ in 0..300 {
            pair.client.send(Mode::Reliable, &[0xFE; 32]).unwrap();
            pair.step(ms(33));
        }
        let (up, down) = (pair.client.stats().unwrap(), pair.server.stats(pair.id()).unwrap());
        assert!(
            [up.loss(), down.inbound_loss()].iter().all(|loss| (0.22..0.42).contains(loss)),
            "{up:?} {down:?}"
        );
        assert_eq!([up.inbound_loss(), down.loss()], [0.0; 2], "{protocol}");
    }
}

#[test]
fn quality_turns_bad_within_a_second_of_an_outage_and_good_as_fast_whoever_is_sending() {
    let senders = [[true, true], [true, false], [false, true]];
    for (protocol, [client_sends, server_sends], one_way, tick) in [Protocol::Native, Protocol::RakNet]
        .into_iter()
        .flat_map(|protocol| senders.map(|who| (protocol, who)))
        .flat_map(|(protocol, who)| {
            [(2, 16), (40, 33), (100, 50)].map(|(way, tick)| (protocol, who, way, tick))
        })
    {
        let mut pair = Pair::connected(1, delay(one_way), small().protocol(protocol));
        let (bad, good) = (LinkQuality::Bad, LinkQuality::Good);
        for (loss, seconds, quality) in
            [(0.0, 3, good), (1.0, 1, bad), (1.0, 2, bad), (0.0, 1, good), (0.0, 3, good)]
        {
            pair.sim.set_link(CLIENT, delay(one_way).loss(loss));
            for _ in 0..1000 * seconds / tick {
                client_sends.then(|| pair.client.send(Mode::Unreliable, &[0xFE; 32]));
                server_sends.then(|| pair.server.send(pair.id(), Mode::Unreliable, &[0xFE; 200]));
                pair.step(ms(tick));
            }
            for stats in [pair.client.stats().unwrap(), pair.server.stats(pair.id()).unwrap()] {
                let case = format!("{protocol} {client_sends} {server_sends} {one_way} {seconds}: {stats:?}");
                assert_eq!(stats.quality(), quality, "{case}");
                assert_eq!(
                    stats.verdict(),
                    if quality == bad { Verdict::Silent } else { Verdict::Healthy },
                    "{case}"
                );
                assert_eq!([stats.loss(), stats.inbound_loss()], [loss as f32; 2], "{case}");
                assert_eq!(stats.since_heard() > ms(800), quality == bad, "{case}");
            }
        }
        assert_eq!([&pair.at_client.qualities, &pair.at_server.qualities], [&[bad, good]; 2]);
    }
}

#[test]
fn a_peer_that_only_goes_quiet_is_no_outage_and_an_idle_one_that_vanishes_gets_three_pings() {
    let mut pair = Pair::plain();
    for _ in 0..5 {
        chat(&mut pair, secs(1));
        pair.run(secs(5));
    }
    assert!(pair.at_client.qualities.is_empty() && pair.at_server.qualities.is_empty());
    pair.sim.crash(CLIENT);
    pair.sim.capture();
    pair.run(secs(5));
    assert_eq!(pair.server.stats(pair.id()).unwrap().verdict(), Verdict::Silent);
    pair.run(secs(6));
    assert_eq!(pair.sim.capture().len(), 3);
}

#[test]
fn each_channel_counts_its_own_bytes_resends_drops_and_queue() {
    let mut pair = Pair::connected(1, delay(20).loss(0.2), small());
    for number in 0..100 {
        pair.client.send(Mode::Reliable.on(3), &numbered(number, 1000)).unwrap();
        (0..3).for_each(|_| pair.client.send(Mode::ReliableOrdered.on(31), &[7; 10]).unwrap());
        pair.step(ms(33));
    }
    pair.drain(secs(10));
    pair.client.cap_send_rate(Some(1000)).unwrap();
    for _ in 0..30 {
        pair.client.send(Mode::UnreliableSequenced.on(5), &[0; 500]).unwrap();
        pair.step(ms(33));
    }
    let sent = [3, 31, 5, 0].map(|channel| pair.client.channel_stats(channel).unwrap());
    let received =
        [3, 31].map(|channel| pair.server.channel_stats(pair.id(), channel).unwrap().received_bytes());
    assert_eq!((sent.map(|one| one.sent_bytes()), received), ([100_000, 3000, 15_000, 0], [100_000, 3000]));
    assert!(
        sent[0].resends() > 10 && sent[0].resends() + sent[1].resends() == pair.at_client(Counter::Resends)
    );
    assert_eq!(sent.map(|one| one.dropped_outgoing()), [0, 0, pair.at_client(Counter::DroppedSuperseded), 0]);
    assert!(sent[2].dropped_outgoing() > 20 && sent[2].queued_bytes() == 500, "{sent:?}");
    assert!(
        pair.client.stats().unwrap().send_queue_delay() >= ms(400) && pair.client.channel_stats(32).is_none()
    );
}

#[test]
fn a_monitor_lists_who_is_connected_and_a_slot_starts_afresh() {
    let mut pair = Pair::settled(small().max_connections(1));
    let (monitor, first, moved) = (pair.server.monitor(), pair.id(), "[2001:db8::7]:9".parse().unwrap());
    let listed =
        || -> Vec<_> { monitor.connections().map(|one| (one.id(), one.address(), one.user_id())).collect() };
    pair.server.set_user_id(first, 77);
    assert_eq!(listed(), [(first, CLIENT, Some(77))]);
    pair.sim.rebind(CLIENT, moved);
    chat(&mut pair, secs(2));
    assert_eq!(listed(), [(first, moved, Some(77))]);
    assert!(monitor.connection(first).unwrap().channel_stats(0).unwrap().sent_bytes() > 10_000);
    pair.client.close(0);
    pair.run(secs(1));
    assert_eq!(listed(), []);
    let _next = pair.join(CLIENT, &tickwire::Credentials::trust_anyone(), small()).unwrap();
    let second = pair.at_server.connected[1];
    assert_eq!((listed(), monitor.connection(first).is_none()), (vec![(second, CLIENT, None)], true));
    assert_eq!(pair.server.channel_stats(second, 0), Some(Default::default()));
}
