//! Drives the controller alone, against one queue.

use std::collections::VecDeque;

use super::*;

const PACKET: u32 = 1200;

struct Bottleneck {
    controller: Controller,
    now: Micros,
    bytes_per_second: u64,
    one_way: Micros,
    /// How far the peer's clock is ahead, and how many millionths it runs fast.
    clock: (Micros, i64),
    busy_until: Micros,
    /// With when each one's ack comes.
    in_flight: VecDeque<(Micros, Sample)>,
    sent: u64,
}

impl Bottleneck {
    fn new(bytes_per_second: u64, one_way: Micros, clock: (Micros, i64)) -> Self {
        let (controller, in_flight) = Default::default();
        Self { controller, now: 0, bytes_per_second, one_way, clock, busy_until: 0, in_flight, sent: 0 }
    }

    fn send(&mut self) {
        self.busy_until = self.busy_until.max(self.now) + u64::from(PACKET) * SECOND / self.bytes_per_second;
        self.sent += 1;
        let (arrived_at, offset) = (self.busy_until + self.one_way, self.clock.0);
        let on_peers_clock =
            (arrived_at + offset).saturating_add_signed(arrived_at as i64 * self.clock.1 / 1_000_000);
        let sample = Sample {
            number: self.sent,
            sent_at: self.now,
            in_flight: (self.in_flight.len() as u32 + 1) * PACKET,
            transit: on_peers_clock - self.now,
            size: PACKET,
        };
        self.in_flight.push_back((arrived_at + self.one_way, sample));
        self.controller.on_sent(self.sent);
    }

    /// Returns the share of the link that was used, and the average queue in milliseconds.
    fn run(&mut self, seconds: u64) -> (f64, u64) {
        let (end, before, mut queued) = (self.now + seconds * SECOND, self.sent, 0);
        while self.now < end {
            while (self.in_flight.len() as u32) * PACKET < self.controller.window() {
                queued += self.busy_until.saturating_sub(self.now);
                self.send();
            }
            let (acked_at, sample) = self.in_flight.pop_front().unwrap();
            self.now = self.now.max(acked_at);
            self.controller.on_acked(sample.number, sample.sent_at, PACKET);
            self.controller.on_sample(self.now, &sample, 5 * MILLISECOND);
        }
        let sent = self.sent - before;
        (
            (sent * u64::from(PACKET)) as f64 / (self.bytes_per_second * seconds) as f64,
            queued / sent / MILLISECOND,
        )
    }
}

#[test]
fn it_fills_any_link_with_a_short_queue() {
    for (rate, one_way) in
        [50_000, 1_000_000, 10_000_000].into_iter().flat_map(|rate| [1, 20, 150].map(|ms| (rate, ms)))
    {
        let mut link = Bottleneck::new(rate, one_way * MILLISECOND, (0, 0));
        link.run(10);
        let (share, queue) = link.run(20);
        assert!(
            share > 0.85 && queue < 12 + 4_000_000 / rate.min(200_000),
            "{rate} B/s, {one_way} ms: {share}, {queue} ms"
        );
    }
}

#[test]
fn the_peers_clock_may_have_any_offset_and_drift() {
    for clock in [(crate::delivery::ARRIVAL_PERIOD - 25_000, 0), (1 << 40, 500), (1 << 40, -500)] {
        let mut link = Bottleneck::new(500_000, 20 * MILLISECOND, clock);
        link.run(300);
        let (share, queue) = link.run(20);
        assert!(share > 0.95 && queue < 35, "{clock:?}: {share}, {queue} ms");
    }
}

#[test]
fn it_follows_changes_of_rate_and_of_route_either_way() {
    let mut link = Bottleneck::new(2_000_000, 10 * MILLISECOND, (0, 0));
    for (rate, one_way) in [(2_000_000, 10), (2_000_000, 120), (100_000, 120), (100_000, 10), (4_000_000, 50)]
    {
        (link.bytes_per_second, link.one_way) = (rate, one_way * MILLISECOND);
        link.run(12);
        let (share, queue) = link.run(8);
        assert!(share > 0.85 && queue < 50, "{rate} B/s, {one_way} ms: {share}, {queue} ms");
    }
}
