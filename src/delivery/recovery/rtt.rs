//! The round-trip time and its variation, smoothed as in RFC 6298.

use crate::base::time::{MILLISECOND, Micros, SECOND};

/// What timers assume until the first sample.
const INITIAL: Micros = 100 * MILLISECOND;
const TIMER_GRANULARITY: Micros = MILLISECOND;
/// An average this long has probably measured a frozen machine, and not the path. Every timer waits for
/// it, so samples would come too slowly to correct it. One that is far shorter replaces it instead.
const SUSPECT: Micros = SECOND;

#[derive(Default)]
pub(crate) struct Rtt {
    /// Zero until the first sample.
    smoothed: Micros,
    variation: Micros,
    latest: Micros,
}

impl Rtt {
    pub fn update(&mut self, sample: Micros) {
        if self.smoothed == 0 || (self.smoothed > SUSPECT && sample < self.smoothed / 8) {
            (self.smoothed, self.variation) = (sample, sample / 2);
        } else {
            self.variation = (3 * self.variation + self.smoothed.abs_diff(sample)) / 4;
            self.smoothed = (7 * self.smoothed + sample).div_ceil(8);
        }
        self.latest = sample;
    }

    pub fn measured(&self) -> Micros {
        self.smoothed
    }

    pub fn smoothed(&self) -> Micros {
        if self.smoothed == 0 { INITIAL } else { self.smoothed }
    }

    pub fn jitter(&self) -> Micros {
        self.variation
    }

    /// The longest that a round trip should take.
    pub fn timeout(&self) -> Micros {
        if self.smoothed == 0 {
            2 * INITIAL
        } else {
            self.smoothed + (4 * self.variation).max(TIMER_GRANULARITY)
        }
    }

    /// How long after its sending a packet that later ones have overtaken is declared lost.
    pub fn loss_delay(&self) -> Micros {
        let rtt = self.smoothed().max(self.latest);
        rtt + (rtt / 8).max(2 * self.variation).max(TIMER_GRANULARITY)
    }
}
