//! Small messages that travel as one are still the game's own, one by one.

use tickwire::{Channel, Counter, Credentials, Mode, SendError};

use crate::pair::{CLIENT, Pair, delay, rough};
use crate::support::{ms, numbered, secs, small};

#[test]
fn any_mix_of_sizes_and_options_keeps_its_order_and_its_counts() {
    let (mut pair, mut rng) = (Pair::connected(3, rough(0.1), small()), fastrand::Rng::with_seed(3));
    let mut sent = Vec::new();
    for _ in 0..100 {
        let (messages, bytes) = (pair.server.queued_messages(pair.id()), pair.server.queued_bytes(pair.id()));
        let batch: Vec<_> =
            (0..30).map(|_| numbered(rng.u32(..), [0, 1, 64, 254, 255, 256][rng.usize(..6)])).collect();
        for message in &batch {
            match rng.u8(..10) {
                0 => assert_eq!(pair.server.broadcast(Mode::ReliableOrdered, message, |_, _| {}), Ok(1)),
                1 => {
                    pair.server.send(pair.id(), Mode::ReliableOrdered.on(0).with_receipt(0), message).unwrap()
                }
                _ => pair.server.send(pair.id(), Mode::ReliableOrdered, message).unwrap(),
            }
        }
        assert_eq!(pair.server.queued_messages(pair.id()), messages.map(|before| before + 30));
        assert_eq!(pair.server.queued_bytes(pair.id()), bytes.map(|before| before + batch.concat().len()));
        sent.extend(batch);
        pair.step(ms(33));
    }
    pair.drain(secs(30));
    assert!(pair.at_client.messages.iter().map(|message| &message.bytes).eq(&sent));
    assert_eq!([pair.at_server(Counter::MessagesSent), pair.at_client(Counter::MessagesReceived)], [3000; 2]);
    assert_eq!(pair.server.queued_bytes(pair.id()), Some(0));
}

#[test]
fn a_bundled_message_takes_one_byte_more_on_the_wire() {
    for &mode in Mode::ALL {
        let mut pair = Pair::plain();
        pair.run(secs(1));
        pair.sim.capture();
        (0..90).for_each(|number| pair.client.send(mode, &numbered(number, 4)).unwrap());
        pair.step(ms(1));
        let sizes: Vec<_> = pair.sim.capture().iter().map(|datagram| datagram.bytes.len()).collect();
        assert!(matches!(sizes[..], [only] if only <= 33 + 11 + 90 * 5), "{mode}: {sizes:?}");
        pair.run(ms(20));
        assert!(pair.at_server.numbers().into_iter().eq(0..90), "{mode}");
    }
}

#[test]
fn a_size_limit_applies_to_each_message_and_not_to_their_bundle() {
    let limited = Channel::default().max_message_size(Mode::Reliable, 20);
    let mut pair = Pair::settled(small().all_channels(limited).max_received_size(10));
    (0..9).for_each(|number| pair.client.send(Mode::Reliable, &numbered(number, 10)).unwrap());
    pair.run(ms(50));
    assert_eq!(pair.at_server.messages.len(), 9);
}

/// Sends 20 messages of 60 bytes, as one bundle, just as the path stops carrying it.
fn overfill(mode: Mode) -> Pair {
    let mut pair =
        Pair::dialling(1, delay(10), small().max_received_size(60), small(), &Credentials::trust_anyone());
    pair.run(secs(1));
    pair.sim.set_link(CLIENT, delay(10).max_datagram(548));
    (0..20).for_each(|number| pair.client.send(mode, &numbered(number, 60)).unwrap());
    pair.run(secs(9));
    pair
}

#[test]
fn a_bundle_that_the_path_has_become_too_narrow_for_is_split() {
    for mode in [Mode::Reliable, Mode::ReliableOrdered, Mode::ReliableSequenced] {
        let pair = overfill(mode);
        assert!(pair.at_server.numbers().into_iter().eq(0..20), "{mode}: {}", pair.describe());
        assert!(pair.at_client(Counter::Resends) > 0 && pair.at_server(Counter::MessagesReceived) == 20);
        assert_eq!(pair.sim.resources_in_use(), 0);
    }
}

#[test]
fn a_superseded_bundle_breaks_no_size_limit() {
    let limited = Channel::default().max_message_size(Mode::ReliableSequenced, 20);
    let mut pair = Pair::settled(small().all_channels(limited));
    pair.sim.set_link(CLIENT, delay(10).loss(1.0));
    (0..9).for_each(|number| pair.client.send(Mode::ReliableSequenced, &numbered(number, 10)).unwrap());
    pair.step(ms(1));
    pair.sim.set_link(CLIENT, delay(10));
    pair.client.send(Mode::ReliableSequenced, &numbered(9, 10)).unwrap();
    pair.drain(secs(5));
    assert!(pair.at_server.numbers() == [9] && pair.at_server.reasons().is_empty());
}

#[test]
fn a_message_is_checked_however_many_like_it_went_just_before() {
    let limited = Channel::default().max_message_size(Mode::Reliable, 20);
    let mut pair = Pair::settled(small().all_channels(limited));
    let id = pair.id();
    (0..5).for_each(|number| pair.server.send(id, Mode::Reliable, &numbered(number, 20)).unwrap());
    let too_large = pair.server.send(id, Mode::Reliable, &numbered(5, 21));
    assert!(matches!(too_large, Err(SendError::TooLarge { size: 21, limit: 20, .. })));
    pair.server.close(id, 0);
    assert_eq!(pair.server.send(id, Mode::Reliable, &numbered(5, 20)), Err(SendError::NotConnected));
    pair.run(ms(100));
    assert!(pair.at_client.numbers().into_iter().eq(0..5));
}
