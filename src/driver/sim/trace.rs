//! A recording of when a link could deliver.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use crate::base::time::{Micros, micros};

/// The instants at which a link can carry 1,500 bytes. It starts again at its last instant.
///
/// Several datagrams may share an opportunity, and one may need several. What the queue cannot use at
/// that instant is gone. Clones share the recording.
///
/// As text, in the format of Mahimahi, each line is a whole millisecond, and a repeated line is another
/// 1,500 bytes. Blank lines, CRLF and a byte-order mark are allowed.
///
/// ```
/// use std::time::Duration;
/// use tickwire::sim::{Buffer, Link, Trace};
///
/// let trace: Trace = "5\n5\n20\n".parse()?;
/// let link = Link::default().trace(trace, Buffer::Bytes(1 << 20));
/// assert_eq!(link.capacity(Duration::from_secs(1)..Duration::from_secs(2)), Some(225_000));
/// # Ok::<(), tickwire::sim::TraceError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Trace {
    /// In order. The last is above zero.
    times: Arc<[Micros]>,
}

/// Why a [`Trace`] could not be made. Lines, or the times given to [`Trace::new`], count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// This line is not a number.
    #[error("line {0} is not a whole number of milliseconds")]
    NotATime(usize),
    /// This line goes back in time.
    #[error("line {0} is earlier than the one before it")]
    OutOfOrder(usize),
    /// This line is after [`Trace::MAX_DURATION`].
    #[error("line {0} is more than a day from the start")]
    TooLate(usize),
    /// There are more than [`Trace::MAX_OPPORTUNITIES`].
    #[error("a trace may have at most {} times", Trace::MAX_OPPORTUNITIES)]
    TooLong,
    /// It takes no time, so it cannot repeat.
    #[error("a trace needs a time above zero")]
    Empty,
}

impl Trace {
    /// What the link can carry at each opportunity.
    pub const OPPORTUNITY_BYTES: usize = 1500;
    /// The most opportunities in a trace: two minutes at 1 Gbit/s.
    pub const MAX_OPPORTUNITIES: usize = 10_000_000;
    /// The latest time in a trace.
    pub const MAX_DURATION: Duration = Duration::from_secs(24 * 3600);

    /// Takes the time of each opportunity, in order.
    pub fn new(times: impl IntoIterator<Item = Duration>) -> Result<Self, TraceError> {
        Self::from_lines(times.into_iter().zip(1..).map(Ok))
    }

    fn from_lines(
        lines: impl Iterator<Item = Result<(Duration, usize), TraceError>>,
    ) -> Result<Self, TraceError> {
        let mut times = Vec::new();
        for entry in lines {
            match entry? {
                _ if times.len() == Self::MAX_OPPORTUNITIES => return Err(TraceError::TooLong),
                (time, line) if time > Self::MAX_DURATION => return Err(TraceError::TooLate(line)),
                (time, line) if times.last() > Some(&micros(time)) => {
                    return Err(TraceError::OutOfOrder(line));
                }
                (time, _) => times.push(micros(time)),
            }
        }
        if times.last() > Some(&0) { Ok(Self { times: times.into() }) } else { Err(TraceError::Empty) }
    }

    /// How long it runs before it repeats.
    pub fn duration(&self) -> Duration {
        Duration::from_micros(self.period())
    }

    fn period(&self) -> Micros {
        self.times[self.times.len() - 1]
    }

    fn opportunities_before(&self, time: Micros) -> u128 {
        // The instant at which one round ends and the next begins has opportunities of both.
        let rounds = time.saturating_sub(1) / self.period();
        let in_last = self.times.partition_point(|&at| at < time - rounds * self.period());
        u128::from(rounds) * self.times.len() as u128 + in_last as u128
    }

    pub(super) fn bytes_in(&self, span: Range<Micros>) -> u128 {
        let count = self.opportunities_before(span.end) - self.opportunities_before(span.start);
        count * Self::OPPORTUNITY_BYTES as u128
    }

    /// When the opportunities from `start` on have carried this many bytes.
    pub(super) fn time_to_carry(&self, start: Micros, bytes: u128) -> Micros {
        let last =
            self.opportunities_before(start) + bytes.saturating_sub(1) / Self::OPPORTUNITY_BYTES as u128;
        let len = self.times.len() as u128;
        (last / len) as Micros * self.period() + self.times[(last % len) as usize]
    }
}

impl FromStr for Trace {
    type Err = TraceError;

    fn from_str(text: &str) -> Result<Self, TraceError> {
        let lines = text.trim_start_matches('\u{FEFF}').lines().map(str::trim).zip(1..);
        Self::from_lines(lines.filter(|(text, _)| !text.is_empty()).map(|(text, line)| {
            Ok((Duration::from_millis(text.parse().map_err(|_| TraceError::NotATime(line))?), line))
        }))
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace")
            .field("opportunities", &self.times.len())
            .field("duration", &self.duration())
            .finish()
    }
}
