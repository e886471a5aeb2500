//! Each mode keeps its promise, whatever the network does.

use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed};
use tickwire::{Channel, Counter, Mode, Resend, SendError};

use crate::pair::{CLIENT, Pair, delay, rough};
use crate::support::{assert_keeps_promise, ms, numbered, secs, small};

fn resend_policies() -> impl Strategy<Value = Resend> {
    prop_oneof![Just(Resend::OnLoss), Just(Resend::Adaptive), Just(Resend::EveryTick { max_bytes: 1000 })]
}

proptest! {
    #![proptest_config(Runs { cases: 100, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Runs::default() })]

    #[test]
    fn every_mode_keeps_its_promise_under_loss_reordering_and_duplication(
        seed: u64,
        loss in prop_oneof![Just(0.3), 0.0..0.3],
        resend in resend_policies(),
        ticks in prop::collection::vec(prop::collection::vec(prop_oneof![4 => 4..100usize, 1 => 4..5000usize], 0..4), 1..60),
    ) {
        let channel = Mode::ALL.iter().fold(Channel::default().resend(resend), |channel, &mode| channel.max_message_size(mode, 5000));
        let mut pair = Pair::connected(seed, rough(loss), small().all_channels(channel));
        let mut sent = 0;
        for sizes in ticks {
            for size in sizes {
                for &mode in Mode::ALL {
                    pair.client.send(mode, &numbered(sent, size)).unwrap();
                    pair.server.send(pair.id(), mode.on(31), &numbered(sent, size)).unwrap();
                }
                sent += 1;
            }
            pair.step(ms(16));
        }
        pair.drain(secs(120));
        for &mode in Mode::ALL {
            assert_keeps_promise(mode, sent, &pair.at_server.numbers_in(mode));
            assert_keeps_promise(mode, sent, &pair.at_client.numbers_in(mode));
        }
    }
}

#[test]
fn message_ids_wrap_under_loss_while_another_channel_is_silent() {
    const COUNT: u32 = 140_000;
    let mut pair = Pair::connected(3, rough(0.1), small());
    Mode::ALL.iter().for_each(|mode| pair.client.send(mode.on(1), &numbered(0, 4)).unwrap());
    let modes = [Mode::Reliable, Mode::ReliableOrdered];
    for (number, mode) in (0..COUNT).flat_map(|number| modes.map(|mode| (number, mode))) {
        while pair.client.send(mode, &numbered(number, 4)) == Err(SendError::Full) {
            pair.step(ms(20));
        }
    }
    pair.drain(secs(300));
    pair.at_server.messages.retain(|message| message.delivery.channel() == 0);
    modes.iter().for_each(|&mode| assert_keeps_promise(mode, COUNT, &pair.at_server.numbers_in(mode)));

    pair.at_server.messages.clear();
    pair.sim.set_link(CLIENT, delay(10));
    Mode::ALL.iter().for_each(|mode| pair.client.send(mode.on(1), &numbered(1, 4)).unwrap());
    pair.drain(secs(5));
    assert_eq!(pair.at_server.numbers(), [1; 5]);
}

#[test]
fn sizes_around_every_limit_are_delivered_or_refused_at_send() {
    for datagram in [548, 1472] {
        let mut pair = Pair::settled(small().pin_datagram_size(datagram));
        let unsplit = pair.client.stats().unwrap().unsplit_size();
        let edges = [0, 16, 64, 128, 256, unsplit, unsplit + 6, 1340, 4064, 4096, 16_384, 65_536, 1 << 20];
        for &mode in Mode::ALL {
            let limit = if mode == Mode::ReliableOrdered { 1 << 20 } else { 1340 };
            for size in edges.iter().flat_map(|&edge: &usize| edge.saturating_sub(2)..=edge + 2) {
                let message = numbered(size as u32, size);
                match pair.client.send(mode, &message) {
                    Err(SendError::TooLarge { size: told, limit: told_limit, .. }) => {
                        assert!(size > limit && (told, told_limit) == (size, limit));
                    }
                    sent => {
                        assert!(sent.is_ok() && size <= limit);
                        pair.run_until(secs(10), |pair| !pair.at_server.messages.is_empty());
                        let received = pair.at_server.messages.pop().unwrap();
                        assert!(
                            received.bytes == message && received.delivery.mode() == mode,
                            "{mode} {size}"
                        );
                    }
                }
            }
        }
        pair.drain(secs(1));
    }
}

#[test]
fn ten_thousand_messages_in_one_tick_arrive_once_without_resends() {
    for (&mode, size) in Mode::ALL.iter().flat_map(|mode| [(mode, 4), (mode, 30)]) {
        let mut pair = Pair::plain();
        (0..10_000).for_each(|number| pair.client.send(mode, &numbered(number, size)).unwrap());
        pair.drain(secs(5));
        assert!(pair.at_server.numbers().into_iter().eq(0..10_000), "{mode}: {}", pair.describe());
        assert_eq!(pair.at_client(Counter::Resends) + pair.at_client(Counter::Repeats), 0, "{mode}");
    }
}

#[test]
fn a_receiver_that_never_sends_still_acknowledges() {
    let mut pair = Pair::plain();
    pair.client.send(Mode::Reliable, b"one").unwrap();
    pair.run(ms(70));
    assert_eq!((pair.client.queued_bytes(), pair.at_client(Counter::Resends)), (0, 0));
}

#[test]
fn acks_that_waited_through_a_pause_are_read_before_any_timer_fires() {
    use tickwire::Protocol::{Native, Radon, RakNet};
    let server = crate::pair::SERVER;
    let ends = [(CLIENT, server), (server, CLIENT)];
    for (protocol, (paused, peer)) in
        [Native, RakNet, Radon].into_iter().flat_map(|it| ends.map(|end| (it, end)))
    {
        // With junk, the acks are behind several batches of other datagrams.
        for junk in [0, 500, 3000] {
            let config = small().protocol(protocol);
            let mut pair =
                Pair::dialling(1, delay(10), config.clone(), config, &tickwire::Credentials::trust_anyone());
            pair.run(ms(500));
            pair.client.send(Mode::Reliable, &[0xFE]).unwrap();
            pair.run(ms(500));
            for _ in 0..4 {
                pair.client.send(Mode::Reliable, &[0xFE; 700]).unwrap();
                pair.server.send(pair.id(), Mode::Reliable, &[0xFE; 700]).unwrap();
            }
            pair.step(ms(5));
            pair.sim.freeze(paused, true);
            (0..junk).for_each(|_| pair.sim.inject(peer, paused, b"junk"));
            pair.run(secs(3));
            pair.sim.freeze(paused, false);
            pair.run(secs(1));
            let counters = if paused == CLIENT { pair.client.counters() } else { pair.server.counters() };
            let needless = [Counter::Resends, Counter::PacketsLost].map(|counter| counters.get(counter));
            assert_eq!(needless, [0, 0], "{protocol}, {paused}, {junk}");
        }
    }
}

#[test]
fn a_loss_on_one_stream_holds_up_no_other() {
    let mut pair = Pair::plain();
    pair.sim.set_link(CLIENT, delay(10).loss(1.0));
    pair.client.send(Mode::ReliableOrdered, &numbered(0, 8)).unwrap();
    pair.step(ms(1));
    pair.sim.set_link(CLIENT, delay(10));
    pair.client.send(Mode::ReliableOrdered, &numbered(1, 8)).unwrap();
    pair.client.send(Mode::ReliableOrdered.on(1), &numbered(2, 8)).unwrap();
    pair.client.send(Mode::ReliableSequenced, &numbered(3, 8)).unwrap();
    pair.drain(secs(1));
    assert_eq!(pair.at_server.numbers(), [2, 3, 0, 1]);
}

#[test]
fn a_tick_of_small_messages_and_its_acks_share_one_datagram_each_way() {
    let mut pair = Pair::plain();
    pair.sim.capture();
    for _ in 0..30 {
        for &mode in Mode::ALL {
            pair.client.send(mode, &[0; 20]).unwrap();
            pair.server.send(pair.id(), mode.on(2), &[0; 20]).unwrap();
        }
        pair.step(ms(33));
    }
    let sizes: Vec<usize> = pair.sim.capture().iter().map(|datagram| datagram.bytes.len()).collect();
    // A skipped packet number draws one ack of its own.
    assert_eq!(sizes.iter().filter(|&&size| size > 33).count(), 60);
    assert!(sizes.len() <= 62);
    // The header and tag, two frames of two bytes and three of four, and the payloads.
    assert_eq!(sizes.iter().filter(|&&size| size > 33).min(), Some(&(33 + 16 + 100)));
}

#[test]
fn bad_arguments_to_send_are_errors() {
    let mut pair = Pair::settled(small().channel(1, Channel::default().keys(3)));
    assert_eq!(pair.client.send(Mode::Reliable.on(32), b""), Err(SendError::NoSuchChannel(32)));
    assert_eq!(pair.client.send(Mode::Reliable.on(1).with_key(0), b""), Err(SendError::NoSuchKey(0)));
    assert_eq!(
        pair.client.send(Mode::ReliableSequenced.on(1).with_key(3), b""),
        Err(SendError::NoSuchKey(3))
    );
    assert_eq!(pair.client.send(Mode::ReliableSequenced.on(1).with_key(2), b""), Ok(()));
    let invented = tickwire::ConnectionId::from_bits(u64::MAX);
    assert_eq!(pair.server.send(invented, Mode::Reliable, b""), Err(SendError::NotConnected));
}
