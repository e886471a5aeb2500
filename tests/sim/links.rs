//! The simulator itself does what it is told.

use std::time::Duration;

use tickwire::sim::{Buffer, Impairment, Link, Tcp, Trace, TraceError};
use tickwire::{Event, Mode};

use crate::pair::{CLIENT, Pair, delay, rough};
use crate::support::{ms, secs, small};

const COUNT: u64 = 20_000;

/// For one datagram in each millisecond: the delay of each copy, and whether it was changed.
fn fates(link: Link) -> Vec<(Vec<Duration>, bool)> {
    let mut impairment = Impairment::new(link, 1);
    let fate = |sent| {
        let mut datagram = [0; 97];
        (impairment.apply(ms(sent), &mut datagram).map(|at| at - ms(sent)).collect(), datagram != [0; 97])
    };
    (0..COUNT).map(fate).collect()
}

fn assert_share(link: Link, expected: f64, holds: impl Fn(&(Vec<Duration>, bool)) -> bool) {
    let share = fates(link).iter().filter(|fate| holds(fate)).count() as f64 / COUNT as f64;
    assert!((share - expected).abs() < 0.02, "{share} for {expected}");
}

#[test]
fn each_impairment_has_its_stated_share() {
    assert_share(delay(0).loss(0.2), 0.2, |(copies, _)| copies.is_empty());
    assert_share(delay(0).burst_loss(0.2, 5.0), 0.2, |(copies, _)| copies.is_empty());
    assert_share(delay(0).duplication(0.3), 0.3, |(copies, _)| copies.len() == 2);
    assert_share(delay(0).corruption(0.4), 0.4, |&(_, changed)| changed);
    assert_share(delay(5).reordering(0.1, ms(9)), 0.1, |(copies, _)| copies[0] > ms(5));
    assert_share(delay(5).jitter(ms(3)), 1.0, |(copies, _)| (ms(5)..=ms(8)).contains(&copies[0]));
    assert_share(delay(0).max_datagram(96), 1.0, |(copies, _)| copies.is_empty());
    // Each datagram is 1,000 bits, so twice as many come as fit.
    assert_share(delay(0).bandwidth(500_000, ms(50)), 0.5, |(copies, _)| {
        copies.first().is_some_and(|&wait| wait > ms(48))
    });
}

#[test]
fn bursts_have_their_stated_length() {
    let lost: Vec<bool> =
        fates(delay(0).burst_loss(0.1, 4.0)).iter().map(|(copies, _)| copies.is_empty()).collect();
    let bursts: Vec<usize> = lost.chunk_by(|a, b| a == b).filter(|run| run[0]).map(<[_]>::len).collect();
    assert!((bursts.iter().sum::<usize>() as f64 / bursts.len() as f64 - 4.0).abs() < 0.4);
}

#[test]
fn added_links_lie_in_series_and_their_clock_starts_when_they_are_added() {
    let mut pair = Pair::connected(1, delay(10), small());
    let transit = |pair: &mut Pair| {
        pair.client.send(Mode::Unreliable, &[0]).unwrap();
        pair.client.flush();
        (1..200).find(|_| {
            pair.sim.advance(ms(1));
            pair.server.poll().unwrap().iter().any(|event| matches!(event, Event::Message(_)))
        })
    };
    pair.step(secs(5));
    pair.sim.add_links(CLIENT, delay(20).then(secs(1), delay(50)), delay(0));
    let before_change = transit(&mut pair);
    pair.step(secs(1));
    let after_change = transit(&mut pair);
    pair.sim.remove_links(CLIENT);
    assert_eq!([before_change, after_change, transit(&mut pair)], [30, 60, 1].map(Some));
}

#[test]
fn a_seed_repeats_a_run_to_the_byte() {
    let run = |seed| {
        let mut pair = Pair::connected(seed, rough(0.2).corruption(0.05), small());
        pair.sim.capture();
        pair.client.send(Mode::ReliableOrdered, &[1; 30_000]).unwrap();
        pair.drain(secs(20));
        pair.sim.capture()
    };
    assert!(run(1) == run(1) && run(1) != run(2));
}

/// When datagrams arrive, in milliseconds, given when each enters and its size with headers.
fn arrivals(link: Link, datagrams: impl IntoIterator<Item = (u64, usize)>) -> Vec<Option<u64>> {
    let mut impairment = Impairment::new(link, 1);
    let arrival = |(sent, size)| impairment.apply(ms(sent), &mut vec![0; size - 28]).next();
    datagrams.into_iter().map(arrival).map(|at| at.map(|at| at.as_millis() as u64)).collect()
}

const ROOMY: Buffer = Buffer::Bytes(1 << 20);

fn following(trace: &str) -> Link {
    delay(0).trace(trace.parse().unwrap(), ROOMY)
}

#[test]
fn a_trace_carries_1500_bytes_at_each_of_its_times_and_repeats() {
    let link = following("0\n10\n10\n30");
    assert_eq!(arrivals(link.clone(), [(0, 1500); 8]), [0, 10, 10, 30, 30, 40, 40, 60].map(Some));
    assert_eq!(arrivals(link.clone(), [(1, 1000); 5]), [10, 10, 10, 30, 30].map(Some));
    // What is left of an opportunity is not kept for later.
    assert_eq!(arrivals(link.clone(), [(1, 100), (11, 100), (3001, 4000)]), [10, 30, 3030].map(Some));
    assert_eq!(link.capacity(ms(30)..ms(90)), Some(12_000));
}

#[test]
fn a_trace_is_read_from_any_editor_and_a_bad_line_is_named() {
    assert_eq!("\u{FEFF}1\r\n\r\n 1 \r\n7".parse(), Trace::new([1, 1, 7].map(ms)));
    for (text, error) in [
        ("1\n\n2.5", TraceError::NotATime(3)),
        ("-1", TraceError::NotATime(1)),
        ("5\n4", TraceError::OutOfOrder(2)),
        ("1\n86400001", TraceError::TooLate(2)),
        ("0\n0", TraceError::Empty),
        ("\n", TraceError::Empty),
    ] {
        assert_eq!(text.parse::<Trace>(), Err(error), "{text:?}");
    }
    assert_eq!(Trace::new(std::iter::repeat(ms(1))), Err(TraceError::TooLong));
}

#[test]
fn a_buffer_in_bytes_holds_that_many() {
    let link = delay(0).bandwidth(800_000, Buffer::Bytes(3000));
    let datagrams = [(0, 1000), (0, 1000), (0, 1000), (0, 100), (10, 1000), (10, 100), (50, 4000)];
    assert_eq!(arrivals(link, datagrams), [Some(10), Some(20), Some(30), None, Some(40), None, Some(90)]);
}

#[test]
fn a_policer_passes_its_bucket_and_then_its_rate_without_delay() {
    let link = delay(0).policer(800_000, 30_000);
    let passed: Vec<_> =
        arrivals(link.clone(), (0..=1000).map(|at| (at, 1000))).into_iter().flatten().collect();
    assert_eq!((passed.len(), passed[32], passed[33], passed[34]), (130, 32, 40, 50));
    assert_eq!(arrivals(link.clone(), [(60_000, 1000); 50]).iter().flatten().count(), 30);
    assert_eq!(link.clone().bandwidth(8_000_000, ROOMY).capacity(secs(1)..secs(3)), Some(200_000));
    assert_eq!(link.then(secs(2), delay(0)).capacity(secs(1)..secs(3)), None);
}

#[test]
fn what_is_queued_at_a_change_leaves_at_the_new_rate_with_the_new_delay() {
    let (fast, slow) = (delay(0).bandwidth(800_000, ROOMY), delay(0).bandwidth(80_000, ROOMY));
    let after = |next| arrivals(fast.clone().then(ms(15), next), [(0, 1000); 3]);
    // Half of the second datagram is sent before the change.
    assert_eq!(after(slow.clone()), [10, 65, 165].map(Some));
    assert_eq!(after(delay(100)), [10, 115, 115].map(Some));
    assert_eq!(after(following("50")), [10, 50, 50].map(Some));
    assert_eq!(after(slow.clone().then(ms(10), fast.clone())), [10, 29, 39].map(Some));
    assert_eq!(arrivals(following("10").then(ms(15), slow), [(0, 1000); 3]), [10, 65, 165].map(Some));
}

#[test]
fn a_delay_steps_at_its_time_and_keeps_the_order() {
    let link = delay(10).then(ms(900), delay(999)).then(ms(100), delay(50)).then(ms(200), delay(10));
    let sent = [99, 100, 199, 200, 900].map(|at| (at, 100));
    assert_eq!(arrivals(link, sent), [109, 150, 249, 249, 910].map(Some));
}

/// The wait of a small datagram every 10 ms, for a minute after the first 20 s.
fn waits_beside(tcp: Tcp) -> Vec<u64> {
    // The path holds 40 packets, and so does the buffer.
    let link = delay(0).bandwidth(12_000_000, ms(40)).competing_flow(tcp, ms(40));
    let sent = (0..8000).map(|number| number * 10);
    let arrivals = arrivals(link, sent.clone().map(|at| (at, 28)));
    sent.zip(arrivals).skip(2000).filter_map(|(sent, arrival)| Some(arrival? - sent)).collect()
}

#[test]
fn a_competing_flow_fills_the_buffer_and_backs_off_as_its_kind_does() {
    // Half of 80 packets leaves none in the queue, and 70% leaves 16.
    for (tcp, troughs, cycles) in [(Tcp::Reno, 0..=2, 21..=25), (Tcp::Cubic, 13..=17, 14..=20)] {
        let waits = waits_beside(tcp);
        let (least, most) = (*waits.iter().min().unwrap(), *waits.iter().max().unwrap());
        assert!(troughs.contains(&least) && most == 40, "{tcp:?}: {least} to {most} ms");
        let mut extremes: Vec<_> = waits.iter().filter(|wait| !(22..38).contains(*wait)).collect();
        extremes.dedup_by_key(|wait| **wait > 30);
        assert!(cycles.contains(&(extremes.len() / 2)), "{tcp:?}: {} cycles", extremes.len() / 2);
    }
}

#[test]
fn a_competing_flow_comes_and_goes_with_the_link_and_survives_a_long_silence() {
    let quiet = delay(0).bandwidth(12_000_000, ms(200));
    let busy = quiet.clone().competing_flow(Tcp::Cubic, ms(40));
    let link = quiet.clone().then(secs(1), busy.clone()).then(secs(9), quiet).then(secs(20), busy);
    let sent = [999, 5000, 9300, 1 << 36];
    let waits =
        sent.iter().zip(arrivals(link, sent.map(|at| (at, 28)))).map(|(sent, at)| at.map(|at| at - sent));
    assert_eq!(
        waits.map(|wait| wait.is_none_or(|wait| wait > 100)).collect::<Vec<_>>(),
        [false, true, false, true]
    );
}
