//! One direction of a bad network.

use std::time::Duration;

use arrayvec::ArrayVec;

use crate::base::time::{Micros, SECOND, micros};

/// What IP and UDP add to a datagram on IPv4, which a bottleneck carries too.
const HEADERS: u64 = 28;

/// How one direction of a link treats datagrams. The default delivers everything at once.
///
/// Chances go from 0 to 1, and values outside that range are clamped.
#[derive(Debug, Clone, Default, PartialEq)]
#[must_use]
pub struct Link {
    loss: f64,
    burst_loss: f64,
    burst_length: f64,
    delay: Micros,
    jitter: Micros,
    reordering: f64,
    reorder_delay: Micros,
    duplication: f64,
    corruption: f64,
    bits_per_second: u64,
    buffer: Micros,
    max_datagram: Option<usize>,
}

fn chance(value: f64) -> f64 {
    if value.is_nan() { 0.0 } else { value.clamp(0.0, 1.0) }
}

impl Link {
    /// Loses each datagram with this chance, independently.
    pub fn loss(self, loss: f64) -> Self {
        Self { loss: chance(loss), ..self }
    }

    /// Loses this share of datagrams in runs whose average length is `length`.
    pub fn burst_loss(self, loss: f64, length: f64) -> Self {
        Self { burst_loss: chance(loss), burst_length: length.max(1.0), ..self }
    }

    /// Delays every datagram.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay: micros(delay), ..self }
    }

    /// Delays each datagram by up to this much more, evenly spread, and keeps their order.
    pub fn jitter(self, jitter: Duration) -> Self {
        Self { jitter: micros(jitter), ..self }
    }

    /// With this chance, holds a datagram back for up to `by` while later ones pass it.
    pub fn reordering(self, reordering: f64, by: Duration) -> Self {
        Self { reordering: chance(reordering), reorder_delay: micros(by), ..self }
    }

    /// Delivers a datagram twice with this chance.
    pub fn duplication(self, duplication: f64) -> Self {
        Self { duplication: chance(duplication), ..self }
    }

    /// Flips one bit of a datagram with this chance.
    pub fn corruption(self, corruption: f64) -> Self {
        Self { corruption: chance(corruption), ..self }
    }

    /// Adds a bottleneck, which counts 28 bytes of headers on each datagram and drops those that
    /// would wait longer than `buffer`. A rate of zero means none.
    pub fn bandwidth(self, bits_per_second: u64, buffer: Duration) -> Self {
        Self { bits_per_second, buffer: micros(buffer), ..self }
    }

    /// Silently drops datagrams with a larger UDP payload.
    pub fn max_datagram(self, bytes: usize) -> Self {
        Self { max_datagram: Some(bytes), ..self }
    }
}

/// A [`Link`] at work: it decides the fate of each datagram, and keeps what one fate means for
/// the next. It does no I/O, so it serves real sockets too.
#[derive(Debug, Clone)]
pub struct Impairment {
    link: Link,
    rng: fastrand::Rng,
    in_burst: bool,
    /// When the bottleneck has sent all that it has, in nanoseconds.
    busy_until: u128,
    last_arrival: Micros,
}

impl Impairment {
    /// The same seed and datagrams give the same fates.
    pub fn new(link: Link, seed: u64) -> Self {
        Self { link, rng: fastrand::Rng::with_seed(seed), in_burst: false, busy_until: 0, last_arrival: 0 }
    }

    /// Changes the link for the datagrams to come.
    pub fn set_link(&mut self, link: Link) {
        self.link = link;
    }

    /// Takes a datagram that enters at `now`, and may corrupt it. Returns when each copy of it
    /// arrives: none if it is lost, two if it is duplicated.
    pub fn apply(&mut self, now: Duration, datagram: &mut [u8]) -> impl Iterator<Item = Duration> + use<> {
        let mut arrivals = ArrayVec::<Micros, 2>::new();
        let fits = self.link.max_datagram.is_none_or(|largest| datagram.len() <= largest);
        if let Some(departure) = fits.then(|| self.pass_bottleneck(micros(now), datagram.len())).flatten()
            && !self.is_lost()
        {
            if self.happens(self.link.corruption) && !datagram.is_empty() {
                datagram[self.rng.usize(..datagram.len())] ^= 1 << self.rng.u8(..8);
            }
            self.last_arrival =
                self.last_arrival.max(departure + self.link.delay + self.rng.u64(..=self.link.jitter));
            for _ in 0..=usize::from(self.happens(self.link.duplication)) {
                let held = if self.happens(self.link.reordering) {
                    self.rng.u64(..=self.link.reorder_delay)
                } else {
                    0
                };
                arrivals.push(self.last_arrival + held);
            }
        }
        arrivals.into_iter().map(Duration::from_micros)
    }

    fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.f64() < chance
    }

    fn pass_bottleneck(&mut self, now: Micros, len: usize) -> Option<Micros> {
        if self.link.bits_per_second == 0 {
            return Some(now);
        }
        let start = self.busy_until.max(u128::from(now) * 1000);
        if start > u128::from(now + self.link.buffer) * 1000 {
            return None;
        }
        self.busy_until =
            start + u128::from((len as u64 + HEADERS) * 8 * SECOND * 1000 / self.link.bits_per_second);
        Some((self.busy_until / 1000) as Micros)
    }

    /// Bursts follow Gilbert's model: two states, of which one loses everything.
    fn is_lost(&mut self) -> bool {
        let Link { burst_loss, burst_length, .. } = self.link;
        self.in_burst = burst_loss > 0.0
            && match self.in_burst {
                true => burst_loss == 1.0 || !self.happens(1.0 / burst_length),
                false => self.happens(burst_loss / (burst_length * (1.0 - burst_loss))),
            };
        self.happens(self.link.loss) || self.in_burst
    }
}
