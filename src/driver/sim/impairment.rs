//! Decides the fate of each datagram on a link.

use std::time::Duration;

use arrayvec::ArrayVec;

use super::bottleneck::Bottleneck;
use super::link::Link;
use crate::base::time::{Micros, micros};

/// What IP and UDP add to a datagram on IPv4, which a bottleneck carries too.
const HEADERS: u64 = 28;

/// A [`Link`] at work: it decides the fate of each datagram, and keeps what one fate means for
/// the next. It does no I/O, so it serves real sockets too.
#[derive(Debug, Clone)]
pub struct Impairment {
    link: Link,
    bottleneck: Bottleneck,
    wire: Wire,
}

impl Impairment {
    /// The same seed and datagrams give the same fates.
    pub fn new(link: Link, seed: u64) -> Self {
        let wire = Wire { rng: fastrand::Rng::with_seed(seed), in_burst: false, last_arrival: 0 };
        Self { link, bottleneck: Bottleneck::new(!seed), wire }
    }

    /// Changes the link for the datagrams to come. Those in the bottleneck have been told when they
    /// arrive, so only a change planned with [`Link::then`] applies to them.
    pub fn set_link(&mut self, link: Link) {
        self.link = link;
    }

    /// Takes a datagram that enters at `now` on the link's clock, and may corrupt it. Returns when each
    /// copy of it arrives: none if it is lost, two if it is duplicated.
    pub fn apply(&mut self, now: Duration, datagram: &mut [u8]) -> impl Iterator<Item = Duration> + use<> {
        let (now, size) = (micros(now), datagram.len() as u64 + HEADERS);
        let fits = self.link.stage_at(now).0.max_datagram.is_none_or(|largest| datagram.len() <= largest);
        let departure = fits.then(|| self.bottleneck.pass(&self.link, now, size)).flatten();
        let arrivals = departure.map(|at| self.wire.carry(self.link.stage_at(at).0, at, datagram));
        arrivals.into_iter().flatten().map(Duration::from_micros)
    }
}

/// What follows the bottleneck: everything that is left to chance.
#[derive(Debug, Clone)]
struct Wire {
    rng: fastrand::Rng,
    in_burst: bool,
    last_arrival: Micros,
}

impl Wire {
    fn carry(&mut self, link: &Link, departure: Micros, datagram: &mut [u8]) -> ArrayVec<Micros, 2> {
        let mut arrivals = ArrayVec::new();
        if self.is_lost(link) {
            return arrivals;
        }
        if self.happens(link.corruption) && !datagram.is_empty() {
            datagram[self.rng.usize(..datagram.len())] ^= 1 << self.rng.u8(..8);
        }
        self.last_arrival = self.last_arrival.max(departure + link.delay + self.rng.u64(..=link.jitter));
        for _ in 0..=usize::from(self.happens(link.duplication)) {
            let held = if self.happens(link.reordering) { self.rng.u64(..=link.reorder_delay) } else { 0 };
            arrivals.push(self.last_arrival + held);
        }
        arrivals
    }

    fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.f64() < chance
    }

    /// Bursts follow Gilbert's model: two states, of which one loses everything.
    fn is_lost(&mut self, link: &Link) -> bool {
        let Link { burst_loss, burst_length, .. } = *link;
        self.in_burst = burst_loss > 0.0
            && match self.in_burst {
                true => burst_loss == 1.0 || !self.happens(1.0 / burst_length),
                false => self.happens(burst_loss / (burst_length * (1.0 - burst_loss))),
            };
        self.happens(link.loss) || self.in_burst
    }
}
