//! Downloads to a peer that acknowledges only on a timer, as go-raknet does.

use std::collections::VecDeque;
use std::time::Duration;

use tickwire::{Counter, Mode};

use super::{Bench, config};
use crate::pair::{CLIENT, SERVER};
use crate::support::{ms, secs};

/// Bytes per second that the link carries.
const RATE: u64 = 2_500_000;

fn ack(numbers: &[u32]) -> Vec<u8> {
    let runs: Vec<&[u32]> = numbers.chunk_by(|one, next| one + 1 == *next).collect();
    let record =
        |run: &&[u32]| [&[0], &run[0].to_le_bytes()[..3], &run[run.len() - 1].to_le_bytes()[..3]].concat();
    [vec![0xC0, 0, runs.len() as u8], runs.iter().flat_map(record).collect()].concat()
}

/// Returns the share of the link that it fills in its last 10 s, the average queue then, and the resends.
fn download(period: u64, round_trip: Duration, per_ack: usize) -> (f64, Duration, u64) {
    let mut bench = Bench::connected(config().small_message_pool(8 << 20).max_queued_messages(8192));
    let (id, mut free_at) = (bench.log.connected[0], Duration::ZERO);
    let (mut arriving, mut bytes, mut queues) = (VecDeque::new(), 0, Vec::new());
    for millisecond in 0..18_000 {
        // Play comes first, in which an ack now and then leaves right after its packet has come.
        if millisecond < 3000 && millisecond % 7 == 0 {
            bench.server.send(id, Mode::ReliableOrdered, &[0xFE; 100]).unwrap();
        }
        while millisecond >= 3000 && bench.server.send(id, Mode::ReliableOrdered, &[0xFE; 1300]).is_ok() {}
        bench.poll();
        bench.sim.advance(ms(1));
        for datagram in bench
            .sim
            .capture()
            .into_iter()
            .filter(|datagram| datagram.to == CLIENT && datagram.bytes[0] == 0x84)
        {
            let (now, len) = (bench.sim.now(), datagram.bytes.len() as u64);
            free_at = free_at.max(now) + secs(len) / RATE as u32;
            arriving.push_back((
                free_at + round_trip,
                u32::from_le_bytes([datagram.bytes[1], datagram.bytes[2], datagram.bytes[3], 0]),
            ));
            if millisecond >= 8000 {
                bytes += len;
                queues.push(free_at - now);
            }
        }
        if millisecond % period == 0 {
            let arrived = std::iter::from_fn(|| arriving.pop_front_if(|(at, _)| *at <= bench.sim.now()));
            let numbers: Vec<u32> = arrived.map(|(_, number)| number).collect();
            numbers.chunks(per_ack).for_each(|numbers| bench.sim.inject(CLIENT, SERVER, &ack(numbers)));
        }
    }
    let queue = queues.iter().sum::<Duration>() / queues.len() as u32;
    (bytes as f64 / (10 * RATE) as f64, queue, bench.server.counters().get(Counter::Resends))
}

#[test]
fn a_download_fills_the_link_though_the_peer_acknowledges_seldom() {
    for period in [10, 50, 100, 200] {
        for (round_trip, per_ack) in [(1, usize::MAX), (40, usize::MAX), (150, usize::MAX), (40, 4)] {
            let (share, queue, resends) = download(period, ms(round_trip), per_ack);
            let case =
                format!("every {period} ms at {round_trip} ms: {share:.2}, {queue:?}, {resends} resends");
            let least = if period <= 100 { 0.8 } else { 0.5 };
            assert!(share > least && queue < ms(period + 30) && resends == 0, "{case}");
        }
    }
}
