//! The round-trip time and its variation, smoothed as in RFC 6298.

use crate::base::saved::{Restored, StateReader, StateWriter, require};
use crate::base::time::{MILLISECOND, Micros};
use crate::delivery::ack::MAX_ACK_DELAY;

/// What timers assume until the first sample.
const INITIAL: Micros = 100 * MILLISECOND;
const TIMER_GRANULARITY: Micros = MILLISECOND;
/// A sample that is this much longer than expected may have measured a frozen machine, and not the path.
const SUSPECT: Micros = 200 * MILLISECOND;
const SUSPECT_FIRST: Micros = 1000 * MILLISECOND;
/// An ack that was held for longer than this shows a hitch, and not the length of the peer's frames.
const MAX_HOLD: Micros = 250 * MILLISECOND;
/// Nine minutes, so that the weighted sums fit.
const MAX_SAMPLE: Micros = u32::MAX as Micros / 8;

/// The spans are microseconds, in 32 bits to keep a connection small.
#[derive(Default)]
pub(crate) struct Rtt {
    /// Zero until the first sample.
    smoothed: u32,
    variation: u32,
    latest: u32,
    least: u32,
    /// The longest that the peer has lately held an ack.
    hold: u32,
    /// When a suspect sample came, or zero once a later one has settled it.
    suspect_at: Micros,
}

impl Rtt {
    /// A freeze delays only the packets that were sent before it ended. So a suspect sample counts only
    /// if a packet that was sent after it is as slow. Returns whether this one counts.
    #[inline]
    pub fn update(&mut self, sample: Micros, sent_at: Micros, now: Micros) -> bool {
        let is_suspect = sample > if self.smoothed == 0 { SUSPECT_FIRST } else { self.timeout() + SUSPECT };
        if is_suspect && self.suspect_at == 0 {
            self.suspect_at = now;
        }
        if is_suspect && sent_at < self.suspect_at {
            return false;
        }
        // A jump that has been confirmed, either way, makes the old average useless.
        self.suspect_at = 0;
        let has_fallen = 2 * sample + 4 * SUSPECT < self.measured();
        let sample = sample.min(MAX_SAMPLE) as u32;
        if self.smoothed == 0 || is_suspect || has_fallen {
            (self.smoothed, self.variation) = (sample, sample / 2);
        } else {
            self.variation = (3 * self.variation + self.smoothed.abs_diff(sample)) / 4;
            self.smoothed = (7 * self.smoothed + sample).div_ceil(8);
        }
        (self.latest, self.least) = (sample, if self.least == 0 { sample } else { self.least.min(sample) });
        true
    }

    pub fn save(&self, out: &mut StateWriter) {
        out.put((self.smoothed, self.variation, self.latest, self.least, self.hold));
    }

    pub fn restore(&mut self, input: &mut StateReader) -> Restored {
        (self.smoothed, self.variation, self.latest, self.least, self.hold) = input.get()?;
        let longest = self.smoothed.max(self.variation).max(self.latest).max(self.hold);
        require(Micros::from(longest) <= MAX_SAMPLE && self.least <= self.latest)
    }

    #[inline]
    pub fn on_ack_delay(&mut self, delay: Micros) {
        self.hold = (self.hold - self.hold / 64).max(if delay > MAX_HOLD { 0 } else { delay as u32 });
    }

    /// The longest that an ack should take. A polled peer may hold one for two of its frames.
    pub fn ack_timeout(&self) -> Micros {
        self.timeout() + MAX_ACK_DELAY.max((self.hold + self.hold / 4).into())
    }

    pub fn measured(&self) -> Micros {
        self.smoothed.into()
    }

    pub fn smoothed(&self) -> Micros {
        if self.smoothed == 0 { INITIAL } else { self.measured() }
    }

    pub fn latest(&self) -> Micros {
        self.latest.into()
    }

    pub fn least(&self) -> Micros {
        self.least.into()
    }

    pub fn jitter(&self) -> Micros {
        self.variation.into()
    }

    /// The longest that a round trip should take.
    pub fn timeout(&self) -> Micros {
        if self.smoothed == 0 {
            2 * INITIAL
        } else {
            self.measured() + (4 * self.jitter()).max(TIMER_GRANULARITY)
        }
    }

    /// How long after its sending a packet that later ones have overtaken is declared lost.
    pub fn loss_delay(&self) -> Micros {
        let rtt = self.smoothed().max(self.latest.into());
        rtt + (rtt / 8).max(2 * self.jitter()).max(TIMER_GRANULARITY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_waits_for_the_peers_frames_but_not_for_its_hitches() {
        for (held, wait) in [(5, 40), (64, 80), (3000, 40)] {
            let mut rtt = Rtt::default();
            rtt.on_ack_delay(held * MILLISECOND);
            assert_eq!(rtt.ack_timeout() - rtt.timeout(), wait * MILLISECOND, "held for {held} ms");
        }
    }
}
