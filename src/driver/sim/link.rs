//! The description of one direction of a bad network.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::policer::Policy;
use super::tcp::Tcp;
use super::trace::Trace;
use crate::base::time::{Micros, NEVER, SECOND, micros};

/// When a bottleneck's queue is full, and drops what comes. None holds more than a million packets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Buffer {
    /// When a datagram would wait longer than this for those ahead of it.
    Time(Duration),
    /// When a datagram would take it over this size, with headers. An empty queue takes any datagram.
    Bytes(usize),
}

impl Default for Buffer {
    fn default() -> Self {
        Self::Time(Duration::ZERO)
    }
}

impl From<Duration> for Buffer {
    fn from(wait: Duration) -> Self {
        Self::Time(wait)
    }
}

/// How fast a bottleneck sends.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) enum Rate {
    #[default]
    Unlimited,
    BitsPerSecond(u64),
    Trace(Trace),
}

/// How one direction of a link treats datagrams. The default delivers everything at once.
///
/// A datagram meets the policer, then the bottleneck, and then loss, delay and the rest. The first two
/// count 28 bytes of IP and UDP headers on it. Chances go from 0 to 1, and values outside that range
/// are clamped.
///
/// Traces and changes run on the link's clock. In a [`Simulator`](super::Simulator) that is
/// [`now`](super::Simulator::now), whenever the link was set.
#[derive(Debug, Clone, Default, PartialEq)]
#[must_use]
pub struct Link {
    pub(super) loss: f64,
    pub(super) burst_loss: f64,
    pub(super) burst_length: f64,
    pub(super) delay: Micros,
    pub(super) jitter: Micros,
    pub(super) reordering: f64,
    pub(super) reorder_delay: Micros,
    pub(super) duplication: f64,
    pub(super) corruption: f64,
    pub(super) rate: Rate,
    pub(super) buffer: Buffer,
    pub(super) policer: Option<Policy>,
    /// With its round trip.
    pub(super) competitor: Option<(Tcp, Micros)>,
    pub(super) max_datagram: Option<usize>,
    /// In order of time. These links have no changes of their own. A relay clones them for each client.
    changes: Arc<Vec<(Micros, Link)>>,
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

    /// Adds a bottleneck with a constant rate. A rate of zero means none. A [`Duration`] as the
    /// buffer is the longest wait in its queue.
    pub fn bandwidth(self, bits_per_second: u64, buffer: impl Into<Buffer>) -> Self {
        let rate = if bits_per_second == 0 { Rate::Unlimited } else { Rate::BitsPerSecond(bits_per_second) };
        Self { rate, buffer: buffer.into(), ..self }
    }

    /// Adds a bottleneck that follows a trace, in place of one with a constant rate.
    pub fn trace(self, trace: Trace, buffer: impl Into<Buffer>) -> Self {
        Self { rate: Rate::Trace(trace), buffer: buffer.into(), ..self }
    }

    /// Adds a token bucket of `bucket` bytes, which starts full. It drops what exceeds its rate, and
    /// delays nothing. A rate of zero means none.
    pub fn policer(self, bits_per_second: u64, bucket: usize) -> Self {
        Self { policer: (bits_per_second > 0).then_some(Policy { bits_per_second, bucket }), ..self }
    }

    /// Has a TCP flow that always has data share the policer and the bottleneck. Only their drops
    /// slow it. `round_trip` is its own with an empty queue, and counts as at least 1 ms.
    pub fn competing_flow(self, tcp: Tcp, round_trip: Duration) -> Self {
        Self { competitor: Some((tcp, micros(round_trip).max(1000))), ..self }
    }

    /// Silently drops datagrams with a larger UDP payload.
    pub fn max_datagram(self, bytes: usize) -> Self {
        Self { max_datagram: Some(bytes), ..self }
    }

    /// Becomes `next` when the link's clock reads `at`, in place of any change from then on. The
    /// changes of `next` count from `at`.
    ///
    /// What waits in the bottleneck then stays there, leaves at the new rate, and meets the new loss
    /// and delay. What has left it arrives as it would have, and is not overtaken if the delay falls.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tickwire::sim::{Buffer, Link};
    ///
    /// let at = |rate| Link::default().bandwidth(rate, Buffer::Bytes(1 << 20));
    /// let falling = at(8_000_000).then(Duration::from_secs(10), at(80_000));
    /// assert_eq!(falling.capacity(Duration::from_secs(9)..Duration::from_secs(11)), Some(1_010_000));
    /// ```
    pub fn then(mut self, at: Duration, mut next: Link) -> Self {
        let (at, later) = (micros(at), std::mem::take(&mut next.changes));
        let changes = Arc::make_mut(&mut self.changes);
        changes.truncate(changes.partition_point(|&(start, _)| start < at));
        changes.push((at, next));
        changes.extend(later.iter().map(|(start, link)| (at.saturating_add(*start), link.clone())));
        self
    }

    /// The bytes, with headers, that the bottleneck and the policer's rate let through in a span of the
    /// link's clock. `None` if nothing limits them in a part of it.
    pub fn capacity(&self, span: Range<Duration>) -> Option<u64> {
        let (mut from, end, mut total) = (micros(span.start), micros(span.end), 0u64);
        while from < end {
            let (stage, until) = self.stage_at(from);
            total = total.saturating_add(stage.steady_capacity(from, until.min(end))?);
            from = until;
        }
        Some(total)
    }

    fn steady_capacity(&self, from: Micros, to: Micros) -> Option<u64> {
        let at_rate = |bits_per_second: u64| {
            let bytes = u128::from(bits_per_second) * u128::from(to - from) / u128::from(8 * SECOND);
            u64::try_from(bytes).unwrap_or(u64::MAX)
        };
        let carried = match &self.rate {
            Rate::Unlimited => None,
            Rate::BitsPerSecond(rate) => Some(at_rate(*rate)),
            Rate::Trace(trace) => Some(u64::try_from(trace.bytes_in(from..to)).unwrap_or(u64::MAX)),
        };
        carried.into_iter().chain(self.policer.map(|policy| at_rate(policy.bits_per_second))).min()
    }

    /// The link that is in force at a time, and when the next one takes over.
    pub(super) fn stage_at(&self, time: Micros) -> (&Link, Micros) {
        let (past, future) = self.changes.split_at(self.changes.partition_point(|&(start, _)| start <= time));
        (past.last().map_or(self, |(_, link)| link), future.first().map_or(NEVER, |&(start, _)| start))
    }
}
