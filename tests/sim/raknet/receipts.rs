//! What a sender may conclude from an ack.

use tickwire::sim::Link;
use tickwire::{Counter, Credentials, DisconnectReason, Mode, SendError};

use super::{Bench, config, message};
use crate::pair::{CLIENT, Pair, delay};
use crate::support::raknet::listed;
use crate::support::{ms, secs};

/// The client is connected, and its confirmation, which is first in channel 0's order, was lost.
fn unconfirmed() -> Pair {
    let mut pair = Pair::dialling(1, delay(10), config(), config(), &Credentials::trust_anyone());
    pair.run(ms(50));
    pair.sim.set_links(CLIENT, Link::default().loss(1.0), delay(10));
    pair.run_until(secs(1), |pair| pair.client.is_connected());
    pair.sim.set_link(CLIENT, delay(10));
    assert!(pair.at_server.connected.is_empty());
    pair
}

#[test]
fn a_close_leaves_no_message_behind_a_lost_confirmation() {
    for mode in [Mode::ReliableOrdered, Mode::ReliableSequenced, Mode::Unreliable] {
        let mut pair = unconfirmed();
        pair.client.send(mode, &message(0, 9)).unwrap();
        pair.client.close(7);
        pair.run(secs(15));
        assert_eq!(pair.at_server.messages.len(), 1, "{mode}");
        assert_eq!(
            [pair.at_client.reasons(), pair.at_server.reasons()],
            [[DisconnectReason::Closed(7)], [DisconnectReason::ClosedByPeer(0)]]
        );
    }
}

#[test]
fn a_message_behind_a_lost_confirmation_has_no_receipt_before_it_is_delivered() {
    let mut pair = unconfirmed();
    pair.client.send(Mode::ReliableOrdered.on(0).with_receipt(1), &message(0, 9)).unwrap();
    pair.run_until(secs(5), |pair| !pair.at_client.delivered.is_empty());
    assert_eq!(pair.at_server.messages.len(), 1);
}

#[test]
fn nor_when_the_server_closes_before_the_confirmation_comes() {
    let mut pair = unconfirmed();
    pair.client.send(Mode::ReliableOrdered.on(0).with_receipt(1), &message(0, 9)).unwrap();
    pair.run_until(secs(1), |pair| !pair.at_server.connected.is_empty());
    // The server's disconnect is lost, so the client goes on.
    pair.sim.set_links(CLIENT, delay(10), Link::default().loss(1.0));
    pair.server.close(pair.at_server.connected[0], 0);
    pair.step(ms(5));
    pair.sim.set_link(CLIENT, delay(10));
    pair.run(secs(15));
    assert!(pair.at_server.messages.is_empty() && pair.at_client.delivered.is_empty());
}

#[test]
fn a_receipt_that_an_ack_cannot_vouch_for_is_refused() {
    let raised = tickwire::Channel::default().max_message_size(Mode::Unreliable, 5000);
    let mut pair = Pair::settled(config().all_channels(raised));
    let cases = [(Mode::UnreliableSequenced, 9), (Mode::ReliableSequenced, 9), (Mode::Unreliable, 1341)];
    for (mode, len) in cases {
        let (delivery, bytes) = (mode.on(0).with_receipt(1), message(0, len));
        assert!(matches!(pair.client.send(delivery, &bytes), Err(SendError::Unsupported(_))), "{mode}");
        let mut refusals = Vec::new();
        let outcome = pair.server.broadcast(delivery, &bytes, |_, error| refusals.push(error));
        refusals.extend(outcome.err());
        assert!(matches!(refusals[..], [SendError::Unsupported(_)]), "{mode}");
        pair.client.send(mode, &bytes).unwrap();
    }
    for (mode, len) in [(Mode::Unreliable, 1340), (Mode::Reliable, 9), (Mode::ReliableOrdered, 5000)] {
        pair.client.send(mode.on(0).with_receipt(1), &message(0, len)).unwrap();
    }
    pair.drain(secs(5));
    assert_eq!((pair.at_client.delivered.len(), pair.at_server.messages.len()), (3, 6));
}

#[test]
fn an_unreliable_message_that_finds_no_room_is_reported_lost() {
    for link in [delay(10), delay(10).duplication(1.0)] {
        let mut pair = Pair::connected(1, link, config().receive_window(1024));
        pair.server_reads = false;
        for number in 0..40 {
            pair.client
                .send(Mode::Unreliable.on(0).with_receipt(number.into()), &message(number, 999))
                .unwrap();
            pair.step(ms(20));
        }
        pair.run(secs(3));
        pair.server_reads = true;
        pair.drain(secs(5));
        let arrived = pair.at_server.messages.len();
        assert!(pair.at_server(Counter::DroppedNoRoom) > 0);
        assert_eq!((pair.at_client.delivered.len(), pair.at_client.lost.len()), (arrived, 40 - arrived));
    }
}

#[test]
fn an_unreliable_message_that_comes_during_a_close_is_not_acknowledged() {
    let mut bench = Bench::connected(config());
    bench.server.close(bench.log.connected[0], 0);
    bench.poll();
    bench.exchange(&[]);
    let (frame, number) = (bench.raw.frame(0).with(&[0xFE, 1]), bench.raw.next_number);
    assert!(!listed(0xC0, &bench.send(&frame)).contains(&number) && bench.take_marks().is_empty());
}

#[test]
fn an_ordered_message_has_no_receipt_while_it_waits_for_an_earlier_one() {
    for config in [config(), crate::support::small()] {
        let mut pair = Pair::settled(config);
        pair.sim.set_links(CLIENT, Link::default().loss(1.0), delay(10));
        pair.client.send(Mode::ReliableOrdered, &message(0, 999)).unwrap();
        pair.step(ms(1));
        pair.sim.set_link(CLIENT, delay(10));
        for tag in 1..=2 {
            pair.client.send(Mode::ReliableOrdered.on(0).with_receipt(tag), &message(1, 9)).unwrap();
        }
        while pair.at_client.delivered.is_empty() {
            assert!(pair.sim.now() < secs(5));
            pair.step(ms(1));
        }
        assert_eq!(pair.at_server.messages.len(), 3);
        pair.drain(secs(1));
        assert_eq!(pair.at_client.delivered, [1, 2]);
    }
}
