//! A slow reader slows its senders, and nobody else.

use tickwire::{Counter, Credentials, DisconnectReason, Error, Mode, SendError};

use crate::pair::{Pair, SERVER, client_address, rough};
use crate::support::{Log, assert_keeps_promise, ms, numbered, roomy, secs, small};

/// Sends to the first client until the answer is "full". Returns the next number.
fn fill(pair: &mut Pair, mut number: u32, size: usize) -> u32 {
    while pair.server.send(pair.id(), Mode::ReliableOrdered, &numbered(number, size)).is_ok() {
        number += 1;
    }
    number
}

#[test]
fn a_peer_that_never_reads_causes_full_harms_nobody_and_is_closed() {
    for size in [100, 20_000, 1 << 20] {
        let mut pair = Pair::settled(roomy());
        let mut other = pair.join(client_address(1), &Credentials::trust_anyone(), small()).unwrap();
        let (other_id, mut heard) = (pair.at_server.connected[1], 0);
        pair.client_reads = false;
        let mut number = 0;
        for _ in 0..29 {
            number = fill(&mut pair, number, size);
            pair.server.send(other_id, Mode::ReliableOrdered, &numbered(0, size)).unwrap();
            pair.run(secs(1));
            heard += other.poll().unwrap().iter().count();
        }
        assert_eq!(
            pair.server.send(pair.id(), Mode::ReliableOrdered, &numbered(0, size)),
            Err(SendError::Full)
        );
        assert!(number as usize * size < 8 << 20);
        assert_eq!((heard, pair.at_server.disconnected.len()), (29, 0), "{size}");
        pair.run(secs(5));
        assert_eq!(pair.at_server.disconnected, [(pair.id(), DisconnectReason::Stalled)]);
    }
}

#[test]
fn a_game_that_stalls_for_fifteen_seconds_loses_no_connection_and_no_reliable_message() {
    let mut pair = Pair::connected(4, rough(0.05), small().max_queued_messages(2000));
    pair.server_reads = false;
    let mut sent = 0;
    for _ in 0..900 {
        for _ in 0..10 {
            sent += u32::from(pair.client.send(Mode::ReliableOrdered, &numbered(sent, 100)).is_ok());
            let _ = pair.client.send(Mode::Unreliable, &[0; 100]);
        }
        pair.step(ms(17));
    }
    assert!(sent < 9000 && pair.at_server(Counter::DroppedNoRoom) > 0);
    pair.server_reads = true;
    pair.drain(secs(30));
    assert_keeps_promise(Mode::ReliableOrdered, sent, &pair.at_server.numbers_in(Mode::ReliableOrdered));
    assert!(pair.client.is_connected());
}

#[test]
fn pausing_holds_a_sender_to_one_window_until_it_is_resumed() {
    let mut pair = Pair::settled(small().receive_window(10_000));
    pair.client.pause_receiving(true).unwrap();
    (0..100).for_each(|number| pair.server.send(pair.id(), Mode::Reliable, &numbered(number, 936)).unwrap());
    pair.run(secs(2));
    assert_eq!(pair.at_client.messages.len(), 10);
    pair.client.pause_receiving(false).unwrap();
    pair.drain(secs(2));
    assert_eq!(pair.at_client.messages.len(), 100);
}

#[test]
fn more_large_messages_than_the_arena_holds_take_turns_without_resends() {
    let mut pair = Pair::settled(small().max_connections(41).large_message_pool(3 << 20));
    let config = small().max_connections(40).large_message_pool(64 << 20);
    let (mut swarm, mut log) = (pair.sim.swarm(client_address(1), SERVER, config).unwrap(), Log::default());
    (0..40).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
    while log.connected.len() < 40 {
        pair.step(ms(5));
        log.take(swarm.poll().unwrap());
    }
    let message = numbered(7, 1 << 20);
    log.connected.iter().for_each(|&id| swarm.send(id, Mode::ReliableOrdered, &message).unwrap());
    swarm.flush();
    pair.run_until(secs(20), |pair| pair.at_server.messages.len() == 40);
    assert!(pair.at_server.messages.iter().all(|received| received.bytes == message));
    assert_eq!(swarm.counters().get(Counter::Resends), 0);
}

#[test]
fn one_payload_goes_to_many_without_copies_and_names_who_was_full() {
    // The pool has room for one copy of the payload, and four clients get it.
    let mut pair = Pair::settled(small().large_message_pool(1_400_000).send_queue_limit(1000));
    let mut others: Vec<_> = (1..5)
        .map(|n| pair.join(client_address(n), &Credentials::trust_anyone(), small()).unwrap())
        .collect();
    pair.server.send(pair.id(), Mode::ReliableOrdered, &[0; 5000]).unwrap();
    let (payload, mut failures) = (numbered(9, 1 << 20), Vec::new());
    let sent = pair.server.broadcast(Mode::ReliableOrdered, &payload, |id, error| failures.push((id, error)));
    assert_eq!((sent, failures), (Ok(4), vec![(pair.id(), SendError::Full)]));
    pair.run(secs(3));
    for client in &mut others {
        let events = client.poll().unwrap();
        assert!(
            matches!(events.iter().next(), Some(tickwire::Event::Message(message)) if message.bytes() == payload)
        );
    }
    let two = pair.at_server.connected[1..3].to_vec();
    assert_eq!(
        pair.server.send_to_many(two, Mode::ReliableOrdered, &payload, |_, error| panic!("{error}")),
        Ok(2)
    );
}

#[test]
fn polling_while_events_are_held_is_an_error() {
    let mut pair = Pair::plain();
    let held = pair.server.poll().unwrap();
    assert!(matches!(pair.server.poll(), Err(Error::EventsHeld)));
    drop(held);
    assert!(pair.server.poll().is_ok());
}

#[test]
fn every_connection_can_be_accepted_and_closed_while_the_command_queue_is_full() {
    let config = small().max_connections(2).max_queued_messages(64).require_approval(true);
    let mut sim = tickwire::sim::Simulator::new(3);
    let (mut server, mut log) = (sim.server(SERVER, config).unwrap(), Log::default());
    let (mut swarm, mut heard) = (sim.swarm(client_address(0), SERVER, small()).unwrap(), Log::default());
    // The game polls three times between the shard's passes, and keeps the queue full all along.
    for step in 0..600 {
        if step % 30 == 0 && step < 570 {
            swarm.connect(&Credentials::trust_anyone()).unwrap();
        }
        for _ in 0..3 {
            let (requests, connected) = (log.requests.len(), log.connected.len());
            log.take(server.poll().unwrap());
            while server.set_admitting(true).is_ok() {}
            log.requests[requests..].iter().for_each(|(id, _)| server.accept(*id));
            log.connected[connected..].iter().for_each(|&id| server.close(id, 3));
        }
        heard.take(swarm.poll().unwrap());
        sim.advance(ms(5));
    }
    assert_eq!(heard.reasons(), [DisconnectReason::ClosedByPeer(3); 19]);
}

#[test]
fn a_panic_in_the_game_while_it_writes_a_message_leaks_nothing() {
    let mut pair = Pair::settled(small().max_queued_messages(64).small_message_pool(64 << 10));
    for _ in 0..100 {
        let write = |_: &mut [u8]| std::panic::resume_unwind(Box::new(()));
        let send = || pair.client.send_with(Mode::Reliable.with_receipt(1), 1300, write);
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(send)).is_err());
    }
    pair.client.send(Mode::Reliable.with_receipt(2), &numbered(5, 1300)).unwrap();
    pair.drain(secs(1));
    assert_eq!((pair.at_server.numbers(), &pair.at_client.delivered[..]), (vec![5], &[2][..]));
}

#[test]
fn a_game_that_fills_the_command_queue_before_every_poll_still_gets_its_events() {
    let mut pair = Pair::settled(small().max_queued_messages(64));
    let mut other = pair.join(client_address(1), &Credentials::trust_anyone(), small()).unwrap();
    let id = pair.id();
    pair.server.close(id, 0);
    for number in 0..100 {
        other.send(Mode::ReliableOrdered, &numbered(number, 4)).unwrap();
        other.flush();
        pair.sim.advance(ms(5));
        while pair.server.set_admitting(true).is_ok() {}
        pair.at_server.take(pair.server.poll().unwrap());
    }
    assert!(pair.at_server.disconnected.len() == 1 && pair.at_server.messages.len() > 95);
}
