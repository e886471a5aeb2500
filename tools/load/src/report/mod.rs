//! What a test measured: the results, their verdict, and their text, JSON and HTML forms.

mod bounded;
mod chart;
mod counts;
mod histogram;
mod html;
mod json;
mod misbehaving;
mod results;
mod text;
mod threshold;
mod verdict;

pub use counts::Counts;
pub(crate) use counts::{GroupResults, ModeCounts, SecondCounts, Timeline};
pub(crate) use histogram::DurationHistogram;
pub use misbehaving::MisbehavingCounts;
pub(crate) use misbehaving::MisbehavingResults;
pub use results::Report;
pub(crate) use results::{GeneratorLoad, Stalls, TestSummary};
pub use threshold::Threshold;
pub use verdict::Verdict;
