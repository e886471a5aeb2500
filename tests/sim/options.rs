//! Receipts, deadlines, resend limits and sequencing keys.

use std::collections::BTreeSet;

use tickwire::{Channel, Counter, Mode, SendError};

use crate::pair::{CLIENT, Pair, delay, rough};
use crate::support::{ms, numbered, secs, small};

#[test]
fn every_receipt_is_answered_once_and_delivered_means_delivered() {
    for (seed, &mode) in (0..20).zip(Mode::ALL.iter().cycle()) {
        let mut pair = Pair::connected(seed, rough(0.2), small().pin_datagram_size(548));
        for number in 0..200 {
            let size = if number % 5 == 0 { 1300 } else { 20 };
            pair.client.send(mode.on(0).with_receipt(number.into()), &numbered(number, size)).unwrap();
            pair.step(ms(16));
        }
        pair.drain(secs(30));
        let arrived: BTreeSet<u64> = pair.at_server.numbers().into_iter().map(u64::from).collect();
        let log = &pair.at_client;
        assert!(log.delivered.iter().all(|tag| arrived.contains(tag)), "{mode}");
        assert!(
            log.delivered.len() * 10 >= arrived.len() * 7,
            "{mode}: {} of {}",
            log.delivered.len(),
            arrived.len()
        );
        let mut answered: Vec<u64> = log.lost.iter().flatten().chain(&log.delivered).copied().collect();
        answered.sort_unstable();
        assert!(answered.into_iter().eq(0..200), "{mode}");
    }
}

#[test]
fn a_message_that_is_given_up_is_reported_and_its_ordered_channel_moves_on() {
    let ordered = Mode::ReliableOrdered.on(0);
    let bounds = [ordered.with_deadline(ms(100)), ordered.with_max_resends(0), ordered.with_max_resends(2)];
    for (bounded, size) in
        bounds.into_iter().flat_map(|bounded| [(bounded, 8), (bounded, 1200)]).chain([(bounds[0], 100_000)])
    {
        let mut pair = Pair::settled(small().pin_datagram_size(548));
        pair.sim.set_link(CLIENT, delay(10).loss(1.0));
        pair.client.send(bounded, &numbered(0, size)).unwrap();
        pair.client.send(ordered, &numbered(1, 8)).unwrap();
        pair.run_until(secs(8), |pair| !pair.at_client.lost.is_empty());
        pair.sim.set_link(CLIENT, delay(10));
        pair.drain(secs(2));
        assert_eq!(
            (pair.at_server.numbers(), &pair.at_client.lost[..]),
            (vec![1], &[None][..]),
            "{bounded:?} {size}"
        );
    }
}

#[test]
fn a_deadline_is_reported_on_time_even_when_nothing_can_be_sent() {
    let mut pair = Pair::plain();
    pair.sim.set_link(CLIENT, delay(10).loss(1.0));
    pair.client.send(Mode::Reliable.on(0).with_deadline(ms(700)).with_receipt(5), b"soon").unwrap();
    pair.run(ms(690));
    assert!(pair.at_client.lost.is_empty());
    pair.run(ms(20));
    assert_eq!(pair.at_client.lost, [Some(5)]);
}

#[test]
fn a_sequenced_message_that_was_held_back_gives_way_to_a_newer_one() {
    for mode in [Mode::UnreliableSequenced, Mode::ReliableSequenced] {
        let mut pair = Pair::settled(small().max_send_rate(3000));
        let start = pair.server.clock();
        for number in 0..100 {
            pair.client.send(mode, &numbered(number, 500)).unwrap();
            pair.step(ms(33));
        }
        pair.drain(secs(1));
        let ages = pair
            .at_server
            .messages
            .iter()
            .map(|message| message.arrived_at - start - ms(33) * message.number());
        assert!(ages.rev().skip(1).all(|age| age <= ms(44)), "{mode}");
        assert_eq!(pair.at_server.numbers().last(), Some(&99));
        assert_eq!(pair.at_client(Counter::DroppedSuperseded), 100 - pair.at_server.messages.len() as u64);
    }
}

#[test]
fn each_key_is_sequenced_on_its_own_and_none_starves_on_a_full_link() {
    let config = small().channel(0, Channel::default().keys(50)).max_send_rate(20_000);
    let mut pair = Pair::connected(2, rough(0.1), config);
    for tick in 0..100 {
        (0..50).for_each(|key| {
            pair.client.send(Mode::ReliableSequenced.on(0).with_key(key), &numbered(tick, 100)).unwrap()
        });
        pair.step(ms(33));
    }
    pair.drain(secs(10));
    for key in 0..50 {
        let of_key = pair.at_server.messages.iter().filter(|message| message.delivery.key() == Some(key));
        let numbers: Vec<u32> = of_key.map(|message| message.number()).collect();
        crate::support::assert_keeps_promise(Mode::ReliableSequenced, 100, &numbers);
        assert!(numbers.len() >= 4, "key {key}: {numbers:?}");
    }
}

#[test]
fn an_unreliable_message_does_not_wait_for_ever() {
    let mut pair = Pair::settled(small().max_send_rate(10_000));
    (0..100).for_each(|number| pair.client.send(Mode::Unreliable, &numbered(number, 1000)).unwrap());
    pair.drain(ms(1200));
    assert_eq!(pair.at_client(Counter::DroppedExpired) + pair.at_server.messages.len() as u64, 100);
    assert!(pair.at_server.messages.len() < 15);
}

#[test]
fn a_channel_can_refuse_to_split() {
    let mut pair =
        Pair::settled(small().pin_datagram_size(600).all_channels(Channel::default().split(false).keys(1)));
    assert_eq!(pair.client.stats().unwrap().unsplit_size(), 559);
    assert!(matches!(
        pair.client.send(Mode::Unreliable, &[0; 560]),
        Err(SendError::TooLarge { limit: 559, .. })
    ));
    pair.sim.capture();
    pair.client.send(Mode::ReliableSequenced.on(0).with_key(0).with_receipt(1), &[0; 559]).unwrap();
    pair.step(ms(1));
    assert_eq!(pair.sim.capture().iter().map(|datagram| datagram.bytes.len()).max(), Some(600));
}

#[test]
fn a_stream_is_served_after_a_packet_that_turned_out_empty() {
    let mut pair = Pair::settled(small().max_send_rate(10_000));
    pair.run(secs(1));
    // The first keeps its stream open until its ack, and the second expires behind the cap.
    pair.client.send(Mode::Unreliable.on(0).with_receipt(1), &numbered(0, 1000)).unwrap();
    pair.sim.set_links(CLIENT, delay(10), delay(10).loss(1.0));
    pair.client.send(Mode::Unreliable.on(0).with_deadline(ms(66)), &numbered(1, 1000)).unwrap();
    for number in 2..30 {
        pair.step(ms(70));
        pair.client.send(Mode::Unreliable, &numbered(number, 8)).unwrap();
        pair.step(ms(12));
        assert_eq!(pair.at_server.numbers().last(), Some(&number));
        pair.sim.set_link(CLIENT, delay(10));
    }
}
