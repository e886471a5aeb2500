//! What a server makes of each kind of frame, and the frames that it writes.

use tickwire::{Counter, DisconnectReason, Mode};

use super::{Bench, config, message};
use crate::support::raknet::{Frame, listed};
use crate::support::{ms, secs};

impl Bench {
    /// Sends a marked message on channel 5.
    fn mark(&mut self, mode: u8, (order, sequence): (u32, u32), mark: u8) {
        let frame = Frame { order, sequence, channel: 5, ..self.raw.frame(mode) };
        self.send(&frame.with(&[0xFE, mark]));
    }

    fn piece(&mut self, mode: u8, split: (u32, u16, u32), bytes: &[u8]) -> Vec<Vec<u8>> {
        let frame = Frame { split: Some(split), channel: 5, ..self.raw.frame(mode) };
        self.send(&frame.with(bytes))
    }

    fn output(&mut self) -> Vec<Vec<u8>> {
        self.server.flush();
        self.exchange(&[])
    }
}

#[test]
fn sequenced_and_ordered_messages_share_one_order() {
    let mut bench = Bench::connected(config());
    bench.mark(1, (0, 1), 1);
    bench.mark(4, (0, 0), 99);
    // These wait for the ordered message with index 0.
    bench.mark(3, (1, 0), 5);
    bench.mark(1, (1, 7), 4);
    bench.mark(4, (1, 2), 3);
    bench.mark(1, (2, 0), 6);
    assert_eq!(bench.take_marks(), [1]);
    bench.mark(3, (0, 0), 2);
    assert_eq!(bench.take_marks(), [2, 3, 4, 5, 6]);
    bench.mark(1, (1, 9), 99);
    bench.mark(1, (2, 0), 99);
    bench.mark(1, (2, 1), 7);
    assert_eq!((bench.take_marks(), bench.server.counters().get(Counter::DroppedStale)), (vec![7], 3));
}

#[test]
fn it_numbers_its_own_frames_by_the_same_rules() {
    let mut bench = Bench::connected(config());
    let modes = [
        Mode::UnreliableSequenced,
        Mode::ReliableSequenced,
        Mode::ReliableOrdered,
        Mode::ReliableOrdered,
        Mode::UnreliableSequenced,
    ];
    modes
        .into_iter()
        .for_each(|mode| bench.server.send(bench.log.connected[0], mode.on(5), &[0x86]).unwrap());
    // The acceptance has had reliable index 0.
    let expected = [(1, 0, 0, 0), (4, 1, 0, 1), (3, 2, 0, 0), (3, 3, 1, 0), (1, 0, 2, 0)].map(
        |(mode, index, order, sequence)| {
            Frame { mode, index, order, sequence, channel: 5, split: None }.with(&[0x86])
        },
    );
    assert_eq!(bench.output()[0][4..], expected.concat());
}

#[test]
fn a_nack_brings_the_same_frame_under_a_new_number() {
    let mut bench = Bench::connected(config());
    bench.server.send(bench.log.connected[0], Mode::Reliable, &message(1, 300)).unwrap();
    let first = bench.output().remove(0);
    let again = bench.exchange(&[0xA0, 0, 1, 1, first[1], 0, 0]).remove(0);
    assert!(again[4..] == first[4..] && again[1] > first[1]);
    // An ack with a rate, and a range far beyond what was sent.
    bench.exchange(&[0xE0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0xFE, 0xFF, 0x7F]);
    bench.poll();
    assert_eq!(bench.server.queued_messages(bench.log.connected[0]), Some(0));
}

#[test]
fn gaps_are_asked_for_once_and_duplicates_are_acknowledged_and_dropped() {
    let mut bench = Bench::connected(config());
    let frames = [bench.raw.frame(2).with(&[0xFE, 1]), bench.raw.frame(0).with(&[0xFE, 2])].concat();
    bench.raw.next_number = 6;
    let answers = bench.send(&frames);
    assert_eq!((listed(0xA0, &answers), listed(0xC0, &answers)), (vec![2, 3, 4, 5], vec![0, 1, 6]));
    bench.raw.next_number = 6;
    let answers = bench.send(&frames);
    assert!(listed(0xA0, &answers).is_empty() && listed(0xC0, &answers).contains(&6));
    assert_eq!(bench.take_marks(), [1, 2]);
    bench.raw.next_number = 60_000;
    assert!(listed(0xC0, &bench.send(&frames)).is_empty());
}

#[test]
fn frames_before_a_malformed_one_stand() {
    let mut bench = Bench::connected(config());
    let bad = [
        vec![0; 9],
        vec![0x40, 0, 16, 9],
        Frame { mode: 1, channel: 32, ..Frame::default() }.with(&[0xFE]),
        Frame { split: Some((2, 0, 2)), ..Frame::default() }.with(&[0xFE]),
        vec![0xA0, 0, 8, 0xFE],
    ];
    for (mark, bad) in (1..).zip(bad) {
        let frames = [bench.raw.frame(2).with(&[0xFE, mark]), bad].concat();
        assert!(listed(0xC0, &bench.send(&frames)).contains(&(u32::from(mark) + 1)));
        assert_eq!(bench.take_marks(), [mark]);
    }
    assert_eq!(bench.server.counters().get(Counter::DroppedMalformed), 4, "padding is no fault");
}

#[test]
fn pieces_of_any_size_and_order_reassemble_in_every_mode() {
    let (whole, mut rng) = (message(3, 5000), fastrand::Rng::with_seed(1));
    for mode in (0..5).cycle().take(40) {
        let (mut bench, mut rest) = (Bench::connected(config()), &whole[..]);
        let most = rng.usize(100..1300);
        let pieces: Vec<&[u8]> = std::iter::from_fn(|| {
            (!rest.is_empty()).then(|| rest.split_off(..rng.usize(1..most).min(rest.len())))?
        })
        .collect();
        let mut order: Vec<usize> = (1..pieces.len()).chain([1, 2]).collect();
        rng.shuffle(&mut order);
        for index in order.into_iter().chain([0]) {
            bench.piece(mode, (pieces.len() as u32, 9, index as u32), pieces[index]);
        }
        let [received] = &bench.poll().messages[..] else {
            panic!("mode {mode}: {:?}", bench.server.counters())
        };
        assert!(received.bytes == whole && received.delivery.mode() == Mode::ALL[usize::from(mode)]);
    }
}

#[test]
fn huge_conflicting_and_unfinished_splits_end_their_connection_and_leak_nothing() {
    let cases = [
        (&[(u32::MAX, 0, 0)][..], DisconnectReason::LimitExceeded),
        (&[(3, 0, 0), (4, 0, 1)], DisconnectReason::ProtocolViolation),
        (&[(3, 0, 0)], DisconnectReason::Stalled),
    ];
    for (pieces, reason) in cases {
        let mut bench = Bench::connected(config().timeout(secs(100)));
        pieces.iter().for_each(|&split| _ = bench.piece(2, split, &[0xFE; 1000]));
        bench.sim.advance(secs(50));
        assert_eq!(bench.poll().reasons(), [reason]);
        assert_eq!(bench.sim.resources_in_use(), 0);
    }
}

#[test]
fn other_traffic_does_not_keep_an_unfinished_split_alive() {
    for (mode, reasons) in [(0, &[][..]), (2, &[DisconnectReason::Stalled])] {
        let mut bench = Bench::connected(config());
        bench.piece(mode, (500, 0, 0), &[0xFE; 1000]);
        for _ in 0..3000 {
            let frame = bench.raw.frame(0).with(&[0xFE; 1000]);
            let pings = bench.send(&frame).into_iter().filter(|datagram| datagram[0] == 0x84);
            pings.for_each(|ping| _ = bench.exchange(&[&[0xC0, 0, 1, 1], &ping[1..4]].concat()));
            bench.take_marks();
        }
        assert_eq!(bench.poll().reasons(), reasons);
        assert_eq!(bench.server.monitor().snapshot().used(tickwire::Resource::LargeReceivePool), 0);
    }
}

#[test]
fn open_splits_are_bounded_and_what_is_not_kept_is_not_acknowledged() {
    let mut bench = Bench::connected(config());
    let acknowledged = (0..40)
        .filter(|&id| listed(0xC0, &bench.piece(2, (2, id, 0), &[0xFE; 100])).contains(&(u32::from(id) + 2)));
    assert_eq!(acknowledged.count(), 32);
    (100..140).for_each(|id| _ = bench.piece(0, (2, id, 0), &[0xFE; 100]));
    assert_eq!(bench.sim.resources_in_use(), 64);
    bench.sim.advance(secs(2));
    assert_eq!(
        (bench.sim.resources_in_use(), bench.server.counters().get(Counter::DroppedIncomplete)),
        (32, 40)
    );
}

#[test]
fn pings_are_echoed_and_reserved_ids_are_kept_from_the_game() {
    let mut bench = Bench::connected(config());
    let frames = [&[0, 1, 2, 3, 4, 5, 6, 7, 8][..], &[4], &[0x1A, 1], &[0x1B, 2], &[0x86, 3]]
        .map(|bytes| bench.raw.frame(2).with(bytes));
    assert_eq!(bench.send(&frames.concat())[0][4..16], [0, 0, 0x88, 3, 1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(bench.take_marks(), [2, 3]);
}

#[test]
fn a_disconnect_waits_for_its_turn_and_is_acknowledged() {
    let mut bench = Bench::connected(config());
    let (last, disconnect) = (
        Frame { order: 1, ..bench.raw.frame(3) }.with(&[0xFE, 1]),
        Frame { order: 2, ..bench.raw.frame(3) }.with(&[0x15]),
    );
    bench.send(&disconnect);
    bench.sim.advance(ms(100));
    assert!(bench.poll().disconnected.is_empty());
    bench.send(&last);
    assert_eq!((bench.take_marks(), bench.log.reasons()), (vec![1], vec![DisconnectReason::ClosedByPeer(0)]));
    assert!(listed(0xC0, &bench.send(&disconnect)).contains(&4));

    let mut bench = Bench::connected(config());
    bench.exchange(&[0x15]);
    assert_eq!(bench.poll().reasons(), [DisconnectReason::ClosedByPeer(0)]);
}

#[test]
fn a_disconnect_waits_for_the_reliable_messages_of_other_channels() {
    let mut bench = Bench::connected(config());
    let [first, second] = [1, 2].map(|mark| bench.raw.frame(2).with(&[0xFE, mark]));
    let disconnect = Frame { order: 1, ..bench.raw.frame(3) }.with(&[0x15]);
    bench.send(&disconnect);
    assert!(bench.poll().disconnected.is_empty());
    bench.send(&[first, second].concat());
    assert_eq!(
        (bench.take_marks(), bench.log.reasons()),
        (vec![1, 2], vec![DisconnectReason::ClosedByPeer(0)])
    );
}

#[test]
fn a_message_that_names_no_channel_has_the_highest_limit_of_any() {
    let raised = tickwire::Channel::default().max_message_size(Mode::Reliable, 2 << 20);
    let mut pair = crate::pair::Pair::settled(config().channel(1, raised));
    pair.client.send(Mode::Reliable.on(1), &message(1, 1_500_000)).unwrap();
    pair.drain(secs(20));
    assert_eq!(pair.at_server.messages[0].bytes.len(), 1_500_000);
}
