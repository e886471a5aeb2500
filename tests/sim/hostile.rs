//! Datagrams that no honest peer sends.

use tickwire::{Config, Counter, DisconnectReason, Mode, Security};

use crate::pair::{CLIENT, Pair, SERVER, client_address};
use crate::support::raw::{DATA, FIRST_ID, FIRST_PACKET, RawClient, bundle, fragment, offer, whole};
use crate::support::{ms, numbered, roomy, secs, small};

const ORDERED: u8 = 4;

fn split_bundle(total: u32, bytes: &[u8]) -> Vec<u8> {
    let mut frame = fragment(ORDERED, 0, FIRST_ID, 0, total, bytes);
    frame[1] |= 0x10;
    frame
}

/// An honest pair, and a peer that has connected beside it.
fn intrude(config: Config) -> (Pair, RawClient) {
    let mut pair = Pair::settled(config.security(Security::Checksum));
    let mut raw = RawClient::new(client_address(1), SERVER, 1).connect(&mut pair.sim);
    raw.send(&mut pair.sim, &[]);
    (pair, raw)
}

fn assert_honest_client_is_served(pair: &mut Pair) {
    pair.at_server.messages.clear();
    for size in [100, 3000, 60_000, 1 << 20] {
        pair.client.send(Mode::ReliableOrdered, &numbered(0, size)).unwrap();
    }
    pair.run_until(secs(2), |pair| pair.at_server.messages.len() == 4);
}

fn drops(pair: &Pair) -> u64 {
    pair.server
        .counters()
        .iter()
        .filter(|(counter, _)| counter.name().starts_with("dropped"))
        .map(|(_, count)| count)
        .sum()
}

#[test]
fn every_malformed_datagram_is_dropped_and_counted() {
    for security in [Security::Checksum, Security::Encrypted] {
        let mut pair = Pair::settled(small().security(security));
        let (mut rng, before) = (fastrand::Rng::with_seed(1), drops(&pair));
        for _ in 0..5000 {
            let longest = if rng.bool() { 100 } else { 2000 };
            let mut junk = vec![0; rng.usize(..longest)];
            if rng.bool() {
                rng.fill(&mut junk);
            }
            junk.iter_mut().take(1).for_each(|first| *first = 0x20 | rng.u8(..16));
            pair.sim.inject(CLIENT, SERVER, &junk);
            pair.sim.inject(SERVER, CLIENT, &junk);
        }
        pair.step(ms(1));
        assert_eq!(drops(&pair) - before, 5000);
        assert!(pair.at_server.messages.is_empty() && pair.at_client.messages.is_empty());
        assert_honest_client_is_served(&mut pair);
    }
}

#[test]
fn a_genuine_packet_from_another_address_is_dropped_by_both_sides() {
    let mut pair = Pair::settled(small().security(Security::Checksum));
    pair.sim.set_link(CLIENT, crate::pair::delay(10).loss(1.0));
    pair.sim.capture();
    pair.client.send(Mode::Unreliable, b"up").unwrap();
    pair.server.send(pair.id(), Mode::Unreliable, b"down").unwrap();
    pair.step(ms(1));
    pair.sim.set_link(CLIENT, crate::pair::delay(0));
    pair.sim
        .capture()
        .iter()
        .for_each(|datagram| pair.sim.inject(client_address(5), datagram.to, &datagram.bytes));
    pair.run(ms(100));
    assert!(pair.at_server.messages.is_empty() && pair.at_client.messages.is_empty());
    assert_eq!(
        [pair.at_server(Counter::DroppedWrongAddress), pair.at_client(Counter::DroppedWrongAddress)],
        [1, 1]
    );
}

#[test]
fn a_channel_that_is_silent_for_whole_packet_number_spaces_still_delivers() {
    for silence in [1 << 23, 1 << 24, (1 << 24) + 5, 1 << 32] {
        let (mut pair, mut raw) = intrude(small());
        let one_in_each_mode = |number: u32| {
            (1..=5).flat_map(move |mode| whole(mode, 0, FIRST_ID + number as u16, &numbered(number, 4)))
        };
        raw.send(&mut pair.sim, &one_in_each_mode(0).collect::<Vec<_>>());
        while raw.next_number < FIRST_PACKET + silence {
            raw.next_number = (raw.next_number + (1 << 22)).min(FIRST_PACKET + silence - 1);
            raw.send(&mut pair.sim, &[]);
        }
        raw.send(&mut pair.sim, &one_in_each_mode(1).collect::<Vec<_>>());
        pair.step(ms(1));
        assert_eq!(pair.at_server.numbers(), [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]);
    }
}

#[test]
fn fragments_in_any_order_repeated_and_cut_differently_reassemble_intact() {
    let (mut pair, mut raw) = intrude(small());
    let mut rng = fastrand::Rng::with_seed(2);
    for number in 0..40u16 {
        let message = numbered(number.into(), rng.usize(600..20_000));
        let cut =
            |size: usize| message.chunks(size).enumerate().map(move |(index, bytes)| (index * size, bytes));
        let mut pieces: Vec<_> =
            cut(512).chain(cut(160).filter(|_| rng.bool())).chain(cut(512).take(3)).collect();
        rng.shuffle(&mut pieces);
        for (offset, bytes) in pieces {
            raw.send(
                &mut pair.sim,
                &fragment(
                    ORDERED,
                    0,
                    FIRST_ID.wrapping_add(number),
                    offset as u32,
                    message.len() as u32,
                    bytes,
                ),
            );
        }
        pair.step(ms(1));
    }
    assert!(pair.at_server.numbers().into_iter().eq(0..40));
}

#[test]
fn huge_and_conflicting_fragments_end_only_their_own_connection() {
    use DisconnectReason::{LimitExceeded, ProtocolViolation};
    let piece = |offset, total, len| fragment(ORDERED, 0, FIRST_ID, offset, total, &vec![1; len]);
    let cases = [
        (piece(0, (1 << 28) - 1, 16), LimitExceeded),
        (offer(ORDERED, 0, FIRST_ID, 64 << 20), LimitExceeded),
        (piece(0, 1 << 20, 16), ProtocolViolation),
        ([piece(0, 2000, 16), piece(16, 3000, 16)].concat(), ProtocolViolation),
        ([piece(0, 2000, 16), whole(ORDERED, 0, FIRST_ID, b"short")].concat(), ProtocolViolation),
        (piece(1984, 2000, 32), ProtocolViolation),
        (piece(u32::MAX - 15, 2000, 32), ProtocolViolation),
        (piece(0, 2000, 15), ProtocolViolation),
        (piece(0, 0, 0), ProtocolViolation),
        (bundle(ORDERED, 0, FIRST_ID, &[1, 7, 2, 7]), ProtocolViolation),
        (bundle(ORDERED, 0, FIRST_ID, &[]), ProtocolViolation),
        (split_bundle(2049, &[0; 16]), ProtocolViolation),
        (split_bundle(4, &[1, 7, 2, 7]), ProtocolViolation),
        ([piece(0, 32, 16), bundle(ORDERED, 0, FIRST_ID, &[0; 32])].concat(), ProtocolViolation),
    ];
    for (frames, reason) in cases {
        let (mut pair, mut raw) = intrude(small());
        raw.send(&mut pair.sim, &frames);
        pair.run(secs(3));
        assert_eq!(pair.at_server.disconnected, [(pair.at_server.connected[1], reason)], "{frames:02x?}");
        assert!(pair.at_server.messages.is_empty());
        assert_eq!(pair.sim.resources_in_use(), 0);
    }
}

#[test]
fn a_successor_is_the_next_message_of_its_stream_and_needs_a_plain_reliable_one_before_it() {
    let (mut pair, mut raw) = intrude(small());
    let successor = |number| [&[0x0A][..], &numbered(number, 4)].concat();
    let first = whole(ORDERED, 3, FIRST_ID, &numbered(0, 4));
    raw.send(&mut pair.sim, &[first, successor(1), vec![1], successor(2)].concat());
    for before in [vec![], whole(1, 0, 0, &numbered(3, 4)), bundle(ORDERED, 3, FIRST_ID, &[3, 0, 0, 0])] {
        raw.send(&mut pair.sim, &[before, successor(9)].concat());
    }
    pair.step(ms(1));
    assert_eq!((pair.at_server.numbers(), pair.at_server(Counter::DroppedMalformed)), (vec![0, 1, 2, 3], 3));
}

#[test]
fn a_bundle_with_a_message_over_the_announced_limit_ends_the_connection() {
    let members = [&[1, 7, 11][..], &[7; 11]].concat();
    for frames in [bundle(ORDERED, 0, FIRST_ID, &members), split_bundle(14, &members)] {
        let (mut pair, mut raw) = intrude(small().max_received_size(10));
        raw.send(&mut pair.sim, &frames);
        pair.run(secs(3));
        assert_eq!(pair.at_server.reasons(), [DisconnectReason::LimitExceeded]);
        assert!(pair.at_server.messages.is_empty() && pair.sim.resources_in_use() == 0);
    }
}

#[test]
fn messages_that_are_never_finished_stay_in_their_budget_and_end_their_connection() {
    let (mut pair, mut raw) = intrude(small());
    for channel in 0..32 {
        raw.send(&mut pair.sim, &offer(ORDERED, channel, FIRST_ID, 1 << 20));
        (1..=2).for_each(|mode| _ = raw.send(&mut pair.sim, &fragment(mode, channel, 0, 0, 1340, &[0; 16])));
    }
    (1..4).for_each(|ahead| {
        _ = raw.send(&mut pair.sim, &fragment(ORDERED, 0, FIRST_ID + ahead, 0, 65_536, &[0; 16]))
    });
    assert_honest_client_is_served(&mut pair);
    // A trickle of new bytes does not count as progress.
    for second in 0..35 {
        raw.send(&mut pair.sim, &fragment(ORDERED, 0, FIRST_ID, 16 * second, 1 << 20, &[0; 16]));
        pair.run(secs(1));
    }
    assert_eq!(pair.at_server.reasons(), [DisconnectReason::Stalled]);
    assert_eq!((pair.at_server(Counter::DroppedIncomplete), pair.sim.resources_in_use()), (64, 0));
}

#[test]
fn a_peer_that_ignores_its_credit_is_closed() {
    let (mut pair, mut raw) = intrude(roomy());
    (1..400).for_each(|ahead| {
        _ = raw.send(&mut pair.sim, &whole(ORDERED, 0, FIRST_ID.wrapping_add(ahead), &[0; 1000]))
    });
    pair.run(secs(3));
    assert_eq!(pair.at_server.reasons(), [DisconnectReason::ProtocolViolation]);
}

#[test]
fn held_messages_never_take_the_room_of_the_one_that_releases_them() {
    let (mut pair, mut raw) = intrude(small().small_message_pool(64 << 10));
    let send = |pair: &mut Pair, raw: &mut RawClient, number: u16| {
        raw.send(
            &mut pair.sim,
            &whole(ORDERED, 0, FIRST_ID.wrapping_add(number), &numbered(number.into(), 1000)),
        );
    };
    (1..100).for_each(|number| send(&mut pair, &mut raw, number));
    let deferred = pair.at_server(Counter::Deferred) as u32;
    assert!(deferred > 0);
    send(&mut pair, &mut raw, 0);
    pair.step(ms(1));
    assert!(pair.at_server.numbers().into_iter().eq(0..100 - deferred));
}

#[test]
fn an_ack_of_a_packet_that_is_still_to_be_sent_ends_the_connection() {
    let (mut pair, mut raw) = intrude(small());
    raw.ack = (FIRST_PACKET + 1000, u32::MAX);
    raw.send(&mut pair.sim, &[]);
    pair.run(secs(3));
    assert_eq!(pair.at_server.reasons(), [DisconnectReason::ProtocolViolation]);
}

/// Acknowledges each of the server's packets, and from the packet `cheats_from` on, all before it too.
/// Returns how many came before the server closed the connection, if it did.
fn acknowledge(cheats_from: usize) -> Option<usize> {
    let (mut pair, mut raw) = intrude(small());
    pair.step(ms(1));
    let (id, mut packets) = (pair.at_server.connected[1], 0);
    while packets < 5000 {
        while pair.server.send(id, Mode::Unreliable, &[0; 400]).is_ok() {}
        pair.step(ms(1));
        for bytes in
            pair.sim.capture().into_iter().filter(|sent| sent.to == client_address(1)).map(|sent| sent.bytes)
        {
            if bytes[0] & !1 == DATA && bytes[17..19] == [5, 4] {
                return Some(packets);
            }
            packets += 1;
            let number = u32::from_be_bytes([0, bytes[5], bytes[6], bytes[7]]);
            raw.ack = (number.into(), if packets >= cheats_from { 1 } else { 0 });
            let ack = raw.packet(&[]);
            pair.sim.inject(raw.address, SERVER, &ack);
        }
    }
    None
}

#[test]
fn a_peer_that_acknowledges_what_it_never_got_is_found_out_and_closed() {
    assert_eq!(acknowledge(usize::MAX), None);
    assert!(acknowledge(0).is_some_and(|packets| packets < 50));
    assert!(acknowledge(2000).is_some_and(|packets| (2000..3600).contains(&packets)));
}

#[test]
fn small_messages_on_another_channel_do_not_keep_an_unused_grant_alive() {
    let (mut pair, mut raw) = intrude(small());
    raw.send(&mut pair.sim, &offer(ORDERED, 0, FIRST_ID, 1 << 20));
    for second in 0..35 {
        raw.send(&mut pair.sim, &whole(ORDERED, 1, FIRST_ID.wrapping_add(second), b"still here"));
        pair.run(secs(1));
    }
    assert_eq!(pair.at_server.reasons(), [DisconnectReason::Stalled]);
}

#[test]
fn acks_of_small_messages_do_not_keep_an_ungranted_download_queued() {
    let mut pair = Pair::plain();
    pair.client.pause_receiving(true).unwrap();
    pair.server.send(pair.id(), Mode::ReliableOrdered, &numbered(0, 1 << 20)).unwrap();
    // The client's own watch on the offer is kept quiet by traffic that needs no ack.
    for _ in 0..35 {
        let _ = pair.server.send(pair.id(), Mode::Reliable, b"small");
        let _ = pair.server.send(pair.id(), Mode::Unreliable, &[0; 1000]);
        pair.run(secs(1));
    }
    assert_eq!(pair.at_server.reasons(), [DisconnectReason::Stalled]);
}

#[test]
fn a_crowd_that_only_begins_messages_leaves_room_for_the_others() {
    let (mut pair, _) = intrude(small().max_connections(64));
    for number in 2..50 {
        let mut raw = RawClient::new(client_address(number), SERVER, 1).connect(&mut pair.sim);
        for (mode, channel) in (3..=5).flat_map(|mode| (0..32).map(move |channel| (mode, channel))) {
            raw.send(&mut pair.sim, &fragment(mode, channel, FIRST_ID, 0, 1025, &[0; 16]));
        }
    }
    pair.client.send(Mode::Unreliable, b"input").unwrap();
    pair.run(ms(50));
    assert_eq!(pair.at_server.messages.len(), 1);
    assert_honest_client_is_served(&mut pair);
}

#[test]
fn a_peer_that_stretches_its_round_trip_cannot_delay_its_own_close() {
    let (mut pair, mut raw) = intrude(small());
    // It takes two slow samples, since one could be that of a frozen machine.
    for _ in 0..2 {
        pair.sim.capture();
        pair.run(secs(1));
        let probe = pair.sim.capture().into_iter().rfind(|sent| sent.to == client_address(1)).unwrap().bytes;
        pair.run(ms(2500));
        raw.send(&mut pair.sim, &[]);
        raw.ack = (u32::from_be_bytes([0, probe[5], probe[6], probe[7]]).into(), 0);
        let mut header = raw.header();
        header[15..].fill(0);
        raw.exchange(&mut pair.sim, &crate::support::raw::with_checksum(&raw.salt(), &[&header]));
    }
    let id = pair.at_server.connected[1];
    assert!(pair.server.stats(id).unwrap().rtt() > secs(2));
    pair.server.close(id, 1);
    pair.run_until(secs(11), |pair| !pair.at_server.disconnected.is_empty());
}
