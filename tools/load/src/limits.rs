//! The most that a test, a scenario file or a file of results may hold. The manual lists them.

#![allow(missing_docs, reason = "only the `tickwire` command uses it")]

pub const MAX_CLIENTS: usize = 10_000_000;
pub const MAX_GENERATORS: usize = 10_000;
pub const MAX_SHARDS: usize = 255;
pub const MAX_GROUPS: usize = 1000;
pub const MAX_STAGES: usize = 10_000;
pub const MAX_THRESHOLDS: usize = 1000;
/// The sizes of all streams together. Each stream keeps two buffers of its size.
pub const MAX_STREAM_BYTES: usize = 256 << 20;
/// The clients of one relay, and so of one group with a link.
pub const MAX_RELAYED_CLIENTS: usize = 16_384;

/// A file of results. One that is a pipe or a device has to be read to learn that it is too long.
pub const MAX_RESULT_FILE: u64 = 1 << 30;
pub const MAX_RESULT_STREAM: u64 = 128 << 20;
/// The seconds of a saved time series: 30 days.
pub const MAX_SECONDS: usize = 30 * 86_400;
/// The values of a saved histogram. An hour has fewer than 24,000 at three digits.
pub const MAX_HISTOGRAM_VALUES: usize = 32_768;
