//! What a sender may conclude from an ack.

use tickwire::sim::Link;
use tickwire::{Credentials, DisconnectReason, Mode};

use super::{config, message};
use crate::pair::{CLIENT, Pair, delay};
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
