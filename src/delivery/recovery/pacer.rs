//! Spreads packets over time, by the congestion controller and by the game's own cap.

use crate::base::time::{MILLISECOND, Micros, SECOND};

/// A sender may run this far ahead of its pace, since timers only fire once per millisecond...
const BURST_TIME: Micros = 5 * MILLISECOND / 4;
/// ...and by this many bytes, so that an ordinary tick leaves at once, if they take no longer than this.
const BURST_BYTES: u64 = 6000;
const MAX_BURST_TIME: Micros = 10 * MILLISECOND;
/// The bytes per second of urgent messages that go whatever the window and the pace, and how far ahead of that they may run.
pub(super) const URGENT_RATE: u64 = 8000;
const URGENT_BURST: Micros = 100 * MILLISECOND;

/// Three virtual clocks. Each packet moves a clock on by the time that it takes at that clock's
/// rate, and the next may leave once real time has caught up.
pub(super) struct Pacer {
    paced_until: Micros,
    urgent_until: Micros,
    /// When the last urgent packet left, and how long it takes at the urgent rate.
    urgent_sent_at: Micros,
    urgent_time: u32,
    capped_until: Micros,
    /// Bytes per second; zero for no cap.
    cap: u32,
}

impl Pacer {
    pub fn new(cap: Option<u64>, now: Micros) -> Self {
        Self {
            paced_until: 0,
            urgent_until: 0,
            urgent_sent_at: 0,
            urgent_time: 0,
            capped_until: now,
            cap: cap.map_or(0, |cap| cap.max(1).try_into().unwrap_or(u32::MAX)),
        }
    }

    pub fn cap(&self) -> Option<u64> {
        (self.cap > 0).then_some(self.cap.into())
    }

    pub fn set_cap(&mut self, cap: Option<u64>) {
        (self.cap, self.capped_until) = (Self::new(cap, 0).cap, 0);
    }

    #[inline]
    pub fn next_time(&self) -> Micros {
        self.paced_until.max(self.capped_until)
    }

    /// At the urgent rate, halved this many times.
    pub fn next_urgent_time(&self, halvings: u8) -> Micros {
        let (sent_at, time) = (self.urgent_sent_at, Micros::from(self.urgent_time));
        let slowed_until = if halvings == 0 { 0 } else { sent_at + (time << halvings) };
        self.urgent_until.max(self.capped_until).max(slowed_until)
    }

    /// `pace` is in bytes per second.
    #[inline]
    pub fn spend(&mut self, now: Micros, bytes: u64, pace: u64) {
        let time_for = |bytes: u64| bytes * SECOND / pace.max(1);
        let earliest = now.saturating_sub(time_for(BURST_BYTES).clamp(BURST_TIME, MAX_BURST_TIME));
        // Urgent packets and probes do not wait, and must not run up a debt without end.
        self.paced_until = self.paced_until.clamp(earliest, now + URGENT_BURST) + time_for(bytes);
    }

    pub fn spend_urgent(&mut self, now: Micros, bytes: u64) {
        let time = bytes * SECOND / URGENT_RATE;
        (self.urgent_sent_at, self.urgent_time) = (now, time as u32);
        self.urgent_until = self.urgent_until.max(now.saturating_sub(URGENT_BURST)) + time;
    }

    /// The cap lets a tick's worth leave together.
    #[inline]
    pub fn spend_cap(&mut self, now: Micros, bytes: u64, tick: Micros) {
        if self.cap > 0 {
            self.capped_until =
                self.capped_until.max(now.saturating_sub(tick)) + (bytes * SECOND).div_ceil(self.cap.into());
        }
    }
}
