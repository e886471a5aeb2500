//! Detects stalls: times in which the clients waited for answers and none of them received anything.
//!
//! Percentiles cannot show these: clients that wait for answers send nothing meanwhile, so a stall
//! of seconds is a few samples among millions.

use std::time::Duration;

use tickwire::Mode;

use crate::report::Stalls;

/// A shorter silence is not a stall, and shows only in the latency.
const MIN_STALL: Duration = Duration::from_millis(500);
/// The weight of unanswered requests at which a silence is a stall and no longer likely to be packet
/// loss. An unreliable message weighs 1, and a reliable one this much.
const STALL_WEIGHT: u32 = 16;
/// A datagram sent this soon after one was received may be only an ack, which gets no answer.
const ACK_WINDOW: Duration = Duration::from_millis(250);

/// Measures the time from a request to the next answer.
#[derive(Default)]
struct SilenceTracker {
    /// When the first request since the last answer was made, and the weight of all of them.
    open: Option<(Duration, u32)>,
    lengths: Vec<Duration>,
}

impl SilenceTracker {
    fn on_request(&mut self, now: Duration, weight: u32) {
        let (_, sum) = self.open.get_or_insert((now, 0));
        *sum = sum.saturating_add(weight);
    }

    fn since(&self) -> Option<Duration> {
        self.open.filter(|&(_, weight)| weight >= STALL_WEIGHT).map(|(since, _)| since)
    }

    fn on_answer(&mut self, now: Duration) {
        let length = self.since().map(|since| now.saturating_sub(since));
        self.lengths.extend(length.filter(|&length| length >= MIN_STALL));
        self.open = None;
    }

    fn into_stalls(mut self, end: Duration, round_trip: Duration) -> Stalls {
        self.on_answer(end);
        let beyond = self.lengths.iter().map(|length| length.saturating_sub(round_trip));
        let stalls = beyond.filter(|&length| length >= MIN_STALL).map(|length| length.as_secs_f64());
        Stalls { longest: stalls.clone().fold(0.0, f64::max), total: stalls.fold(0.0, |sum, one| sum + one) }
    }
}

/// What the sockets of all clients did since the last sample.
#[derive(Clone, Copy, Default)]
pub struct TrafficSample {
    pub has_sent: bool,
    pub has_received: bool,
    /// The fragments of large messages are moving.
    pub is_transferring: bool,
    pub has_connections: bool,
}

/// Watches both messages and datagrams. Messages stop when only the server's game thread hangs, and an
/// idle client receives nothing but datagrams. Clients that are still connecting have only their handshakes.
#[derive(Default)]
pub struct StallDetector {
    messages: SilenceTracker,
    datagrams: SilenceTracker,
    handshakes: SilenceTracker,
    connecting: u32,
    received_at: Duration,
}

impl StallDetector {
    pub fn on_expected(&mut self, now: Duration, mode: Mode) {
        self.messages.on_request(now, if mode.is_reliable() { STALL_WEIGHT } else { 1 });
    }

    pub fn on_message(&mut self, arrived_at: Duration) {
        self.messages.on_answer(arrived_at);
    }

    pub fn on_dial(&mut self, now: Duration) {
        self.connecting += 1;
        self.handshakes.on_request(now, 1);
    }

    pub fn on_handshake_end(&mut self, now: Duration) {
        self.connecting -= 1;
        self.handshakes.on_answer(now);
        if self.connecting > 0 {
            self.handshakes.on_request(now, self.connecting);
        }
    }

    pub fn on_sample(&mut self, now: Duration, sample: TrafficSample) {
        if sample.has_received {
            self.datagrams.on_answer(now);
            self.received_at = now;
        } else if sample.has_sent && now > self.received_at + ACK_WINDOW {
            // A lost ping is soon repeated, so it takes three unanswered ones to make a stall.
            self.datagrams.on_request(now, STALL_WEIGHT.div_ceil(3));
        }
        if !sample.has_connections {
            self.messages.on_answer(now);
        } else if sample.is_transferring
            && let Some((_, weight)) = self.messages.open
        {
            self.messages.on_answer(now);
            self.messages.on_request(now, weight);
        }
    }

    /// Whether answers are outstanding, and nothing has arrived since they were requested.
    pub fn is_silent(&self) -> bool {
        self.messages.since().or(self.datagrams.since()).is_some()
    }

    /// A silence that never ended counts up to `end`. The `round_trip`, or the time of an unhindered `handshake`,
    /// is subtracted from each stall.
    pub fn finish(self, end: Duration, round_trip: Duration, handshake: Duration) -> Stalls {
        // Some handshakes come before the first stage, so their total could be more than the test's length.
        let longest = self.handshakes.into_stalls(end, handshake).longest;
        let traffic =
            self.messages.into_stalls(end, round_trip).max(self.datagrams.into_stalls(end, round_trip));
        traffic.max(Stalls { longest, total: longest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDLE: TrafficSample =
        TrafficSample { has_sent: false, has_received: false, is_transferring: false, has_connections: true };

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn stalls(round_trip: u64, script: impl FnOnce(&mut StallDetector)) -> (f64, f64) {
        let mut detector = StallDetector::default();
        script(&mut detector);
        let stalls = detector.finish(ms(10_000), ms(round_trip), ms(2 * round_trip));
        (stalls.longest, stalls.total)
    }

    #[test]
    fn a_wait_is_a_stall_for_as_long_as_it_exceeds_the_round_trip() {
        let script = |detector: &mut StallDetector| {
            for (asked, answered) in [(0, 1000), (1000, 5000), (5000, 5100)] {
                detector.on_expected(ms(asked), Mode::Reliable);
                detector.on_message(ms(answered));
            }
        };
        assert_eq!([stalls(0, script), stalls(1000, script)], [(4.0, 5.0), (3.0, 3.0)]);
        assert_eq!(stalls(0, |detector| detector.on_expected(ms(8000), Mode::Reliable)), (2.0, 2.0));
    }

    #[test]
    fn a_few_lost_messages_at_a_low_rate_are_no_stall() {
        let lose = |count: u64| {
            stalls(0, |detector| {
                (0..count).for_each(|step| detector.on_expected(ms(500 * step), Mode::Unreliable))
            })
        };
        assert_eq!([lose(15).0, lose(16).0], [0.0, 10.0]);
    }

    #[test]
    fn handshakes_are_a_stall_while_many_wait_and_none_ends() {
        let dial = |count: u64| {
            stalls(500, |detector| {
                (0..count).for_each(|_| detector.on_dial(ms(0)));
                (0..count).for_each(|step| detector.on_handshake_end(ms(if step < 4 { 1000 } else { 5000 })));
            })
        };
        assert_eq!([dial(19).0, dial(20).0], [0.0, 3.0]);
    }

    #[test]
    fn a_slow_transfer_is_no_stall_until_it_stops() {
        let script = |detector: &mut StallDetector| {
            detector.on_expected(ms(0), Mode::ReliableOrdered);
            let sample = TrafficSample { has_received: true, is_transferring: true, ..IDLE };
            (1..=70).for_each(|step| detector.on_sample(ms(100 * step), sample));
        };
        assert_eq!(stalls(0, script), (3.0, 3.0));
    }

    #[test]
    fn pings_are_a_stall_only_if_several_go_unanswered() {
        let ping = |times: &[u64]| {
            stalls(0, |detector| {
                detector.on_sample(ms(1000), TrafficSample { has_received: true, ..IDLE });
                times
                    .iter()
                    .for_each(|&time| detector.on_sample(ms(time), TrafficSample { has_sent: true, ..IDLE }));
                detector.on_sample(ms(5000), TrafficSample { has_received: true, ..IDLE });
            })
        };
        assert_eq!([ping(&[1100, 3000, 4900]).0, ping(&[1100, 3000, 3100, 3300]).0], [0.0, 2.0]);
    }
}
