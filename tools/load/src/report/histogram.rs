//! A histogram of durations that can be saved, and added to another without losing precision.

use std::borrow::Cow;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::bounded::at_most;
use crate::limits::MAX_HISTOGRAM_VALUES;

/// An hour, in microseconds. Anything longer is recorded as that.
const MAX_MICROS: u64 = 3_600_000_000;

/// That this many slow samples all fall in one of two like runs happens once in a thousand.
const TAIL_SAMPLES: f64 = 10.0;

/// An HdrHistogram of microseconds to `DIGITS` digits.
#[derive(Debug, Clone)]
pub enum DurationHistogram<const DIGITS: u8 = 3> {
    /// The form for recording. It is fast, but a single large value makes it take many kilobytes.
    Dense(Histogram<u64>),
    /// The saved form: each bucket's highest value and its count, in order. A histogram that is read
    /// from a file stays in this form, so that memory use is proportional to the file's size.
    Sparse(Vec<(u64, u64)>),
}

impl<const DIGITS: u8> Default for DurationHistogram<DIGITS> {
    fn default() -> Self {
        Self::Sparse(Vec::new())
    }
}

impl<const DIGITS: u8> PartialEq for DurationHistogram<DIGITS> {
    fn eq(&self, other: &Self) -> bool {
        self.pairs() == other.pairs()
    }
}

impl<const DIGITS: u8> Serialize for DurationHistogram<DIGITS> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.pairs().serialize(serializer)
    }
}

impl<'de, const DIGITS: u8> Deserialize<'de> for DurationHistogram<DIGITS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (mut pairs, buckets) =
            (at_most::<MAX_HISTOGRAM_VALUES, _, (u64, u64)>(deserializer)?, Self::histogram());
        pairs.retain(|&(_, count)| count > 0);
        pairs
            .iter_mut()
            .for_each(|(micros, _)| *micros = buckets.highest_equivalent(MAX_MICROS.min(*micros)));
        Ok(Self::from_pairs(pairs))
    }
}

impl<const DIGITS: u8> DurationHistogram<DIGITS> {
    fn histogram() -> Histogram<u64> {
        Histogram::new(DIGITS).expect("up to five digits are allowed")
    }

    fn from_pairs(mut pairs: Vec<(u64, u64)>) -> Self {
        pairs.sort_by_key(|pair| pair.0);
        pairs.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            kept.1 = kept.1.saturating_add(if is_same { next.1 } else { 0 });
            is_same
        });
        Self::Sparse(pairs)
    }

    fn pairs(&self) -> Cow<'_, [(u64, u64)]> {
        match self {
            Self::Dense(histogram) => histogram
                .iter_recorded()
                .map(|step| (step.value_iterated_to(), step.count_at_value()))
                .collect(),
            Self::Sparse(pairs) => pairs.into(),
        }
    }

    pub fn record(&mut self, span: Duration) {
        if let Self::Sparse(pairs) = self {
            let mut histogram = Self::histogram();
            pairs.iter().for_each(|&(micros, count)| _ = histogram.record_n(micros, count));
            *self = Self::Dense(histogram);
        }
        if let Self::Dense(histogram) = self {
            // The histogram grows to hold any value.
            let _ = histogram.record(MAX_MICROS.min(span.as_micros() as u64));
        }
    }

    /// Turns it into the saved form.
    pub fn compact(&mut self) {
        if let Self::Dense(_) = self {
            *self = Self::Sparse(self.pairs().into_owned());
        }
    }

    pub fn add(&mut self, other: &Self) {
        *self = Self::sum([&*self, other].into_iter());
    }

    pub fn sum<'a>(histograms: impl Iterator<Item = &'a Self>) -> Self {
        Self::from_pairs(histograms.flat_map(|histogram| histogram.pairs().into_owned()).collect())
    }

    /// Zero if nothing has been recorded.
    pub fn max(&self) -> Duration {
        Duration::from_micros(match self {
            Self::Dense(histogram) => histogram.max(),
            Self::Sparse(pairs) => pairs.last().map_or(0, |pair| pair.0),
        })
    }

    /// `None` if nothing has been recorded.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let pairs = self.pairs();
        let total: u128 = pairs.iter().map(|pair| u128::from(pair.1)).sum();
        let (rank, mut seen) = (((share * total as f64).ceil() as u128).min(total), 0);
        let reached = pairs.iter().find(|pair| {
            seen += u128::from(pair.1);
            seen >= rank
        });
        reached.map(|pair| Duration::from_micros(pair.0))
    }

    /// The range in which a quantile would fall if the same run were repeated, to this many standard deviations.
    /// Its lower end leaves at least [`TAIL_SAMPLES`] above it, since so few are not distributed as that assumes.
    pub fn quantile_range(&self, share: f64, deviations: f64) -> Option<[Duration; 2]> {
        let samples: f64 = self.pairs().iter().map(|pair| pair.1 as f64).sum();
        let spread = deviations * (share * (1.0 - share) / samples).sqrt();
        Some([
            self.quantile((share - spread).min(1.0 - TAIL_SAMPLES / samples))?,
            self.quantile(share + spread)?,
        ])
    }

    /// As [`quantile`](Self::quantile), in milliseconds.
    pub fn milliseconds(&self, share: f64) -> Option<f64> {
        self.quantile(share).map(|span| span.as_micros() as f64 / 1e3)
    }
}
