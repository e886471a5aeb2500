//! The modes, the limits of `send`, and back-pressure.

use tickwire::{Channel, Counter, DisconnectReason, Mode, SendError};

use super::{config, message};
use crate::pair::{CLIENT, Pair, delay, rough};
use crate::support::{Log, assert_keeps_promise, ms, secs};

fn numbers(log: &Log) -> Vec<u32> {
    let number = |bytes: &[u8]| {
        Some(u32::from_le_bytes(*bytes[1..].first_chunk()?))
            .filter(|&number| bytes == message(number, bytes.len()))
    };
    log.messages.iter().map(|received| number(&received.bytes).unwrap()).collect()
}

#[test]
fn each_mode_keeps_its_promise_on_a_rough_link() {
    for (&mode, seed) in Mode::ALL.iter().zip(1..) {
        let mut pair = Pair::connected(seed, rough(0.2), config());
        for number in 0..1000 {
            pair.client.send(mode.on(31), &message(number, 5 + number as usize % 400)).unwrap();
            if number % 3 == 0 {
                pair.step(ms(16));
            }
        }
        pair.drain(secs(60));
        assert_keeps_promise(mode, 1000, &numbers(&pair.at_server));
        assert!(pair.at_server.messages.len() > 300, "{mode}");
    }
}

#[test]
fn ten_thousand_messages_in_a_tick_need_no_resend() {
    let mut pair = Pair::settled(config());
    (0..10_000).for_each(|number| pair.client.send(Mode::ReliableOrdered, &message(number, 20)).unwrap());
    pair.drain(secs(5));
    assert_keeps_promise(Mode::ReliableOrdered, 10_000, &numbers(&pair.at_server));
    assert_eq!(pair.at_client(Counter::Resends), 0);
}

#[test]
fn only_ordered_messages_are_split_unless_a_limit_is_raised() {
    let raised =
        Mode::ALL.iter().fold(Channel::default(), |channel, &mode| channel.max_message_size(mode, 5000));
    let mut pair = Pair::settled(config().channel(1, raised));
    for &mode in Mode::ALL {
        pair.client.send(mode, &message(0, 1340)).unwrap();
        let outcome = pair.client.send(mode, &message(0, 1341));
        assert_eq!(
            matches!(outcome, Err(SendError::TooLarge { size: 1341, limit: 1340, .. })),
            mode != Mode::ReliableOrdered
        );
        pair.client.send(mode.on(1), &message(0, 5000)).unwrap();
        pair.drain(secs(5));
        assert!(
            pair.at_server
                .messages
                .last()
                .is_some_and(|last| last.delivery.mode() == mode && last.bytes.len() == 5000)
        );
    }
    assert_eq!(numbers(&pair.at_server).len(), 11);
}

#[test]
fn a_megabyte_crosses_the_smallest_mtu_under_loss_beside_a_quick_channel() {
    let mut pair = Pair::connected(1, delay(10).loss(0.1), config().raknet_mtu(512));
    pair.client.send(Mode::ReliableOrdered, &message(1, 1 << 20)).unwrap();
    pair.run(ms(100));
    pair.client.send(Mode::ReliableOrdered.on(1), &message(0, 9)).unwrap();
    pair.drain(secs(30));
    assert_eq!(numbers(&pair.at_server), [0, 1]);
}

#[test]
fn send_refuses_what_the_wire_cannot_carry() {
    let mut pair = Pair::settled(config());
    assert_eq!(pair.client.send(Mode::Reliable, b""), Err(SendError::Empty));
    for first in [0, 0x15, 0x85] {
        assert_eq!(pair.client.send(Mode::Reliable, &[first]), Err(SendError::ReservedByte(first)));
        assert_eq!(
            pair.client.send_with(Mode::Reliable, 999, |bytes| {
                bytes[0] = first;
                999
            }),
            Err(SendError::ReservedByte(first))
        );
        assert_eq!(
            pair.server.broadcast(Mode::Reliable, &[first], |_, _| {}),
            Err(SendError::ReservedByte(first))
        );
    }
    for delivery in
        [Mode::Reliable.on(0).with_deadline(ms(5)), Mode::ReliableOrdered.on(0).with_max_resends(1)]
    {
        assert!(matches!(pair.client.send(delivery, &[0x86]), Err(SendError::Unsupported(_))));
    }
    pair.client.send(Mode::Reliable.on(0).with_receipt(7), &[0x86]).unwrap();
    pair.drain(secs(1));
    assert!(pair.at_server.messages[0].bytes == [0x86] && pair.at_client.delivered == [7]);
}

#[test]
fn a_game_that_stalls_slows_its_peer_and_loses_nothing() {
    let mut pair = Pair::settled(config());
    pair.server_reads = false;
    let mut sent = 0;
    for _ in 0..150 {
        while pair.client.send(Mode::ReliableOrdered, &message(sent, 1000)).is_ok() {
            sent += 1;
        }
        pair.step(ms(100));
    }
    assert!(sent < 2500 && pair.at_server(Counter::Deferred) > 0, "{sent}");
    pair.server_reads = true;
    pair.drain(secs(30));
    assert_keeps_promise(Mode::ReliableOrdered, sent, &numbers(&pair.at_server));
}

#[test]
fn an_idle_connection_lives_and_a_dead_one_times_out() {
    let mut pair = Pair::connected(1, delay(10).loss(0.2), config());
    pair.run(secs(60));
    assert!(pair.client.server_clock().unwrap().abs_diff(pair.server.clock()) < ms(2));
    assert!(pair.client.is_connected() && pair.client.stats().unwrap().rtt().abs_diff(ms(20)) < ms(2));
    pair.sim.crash(CLIENT);
    pair.run(secs(11));
    assert_eq!(pair.at_server.reasons(), [DisconnectReason::TimedOut]);
}

#[test]
fn messages_arrive_before_the_close_under_loss() {
    for seed in 0..20 {
        let mut pair = Pair::connected(seed, rough(0.2), config());
        (0..20)
            .for_each(|number| pair.client.send(Mode::ReliableOrdered.on(4), &message(number, 500)).unwrap());
        pair.client.close(7);
        pair.run(secs(10));
        assert_keeps_promise(Mode::ReliableOrdered, 20, &numbers(&pair.at_server));
        assert_eq!(
            [pair.at_client.reasons(), pair.at_server.reasons()],
            [[DisconnectReason::Closed(7)], [DisconnectReason::ClosedByPeer(0)]]
        );
    }
}
