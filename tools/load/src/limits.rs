//! The size limits of a test. [`LoadTest::run`](crate::LoadTest::run) refuses a test that exceeds one.

/// The most clients at a time, of all generators together and including those that misbehave.
pub const MAX_CLIENTS: usize = 10_000_000;
/// The most generators that can share one test.
pub const MAX_GENERATORS: usize = 10_000;
/// The most network threads of one group.
pub const MAX_SHARDS: usize = 255;
/// The most groups.
pub const MAX_GROUPS: usize = 1000;
/// The most stages.
pub const MAX_STAGES: usize = 10_000;
/// The most thresholds.
pub const MAX_THRESHOLDS: usize = 1000;
/// The most clients of one [`Relay`](crate::Relay), and so of one group with a link in one generator.
pub const MAX_RELAYED_CLIENTS: usize = 16_384;

/// The sum of the message sizes of a scenario's streams. Each stream keeps two buffers of its size.
pub(crate) const MAX_STREAM_BYTES: usize = 256 << 20;
/// The changes of one link, and the traces that it reads.
pub(crate) const MAX_LINK_CHANGES: usize = 1000;
pub(crate) const MAX_LINK_TRACES: usize = 16;
/// The bytes of a link's buffer, or of its policer's bucket.
pub(crate) const MAX_LINK_BUFFER: usize = 1 << 30;
/// The bytes of a trace's text, once it is decompressed.
pub(crate) const MAX_TRACE_TEXT: u64 = 128 << 20;
/// The bytes of a file of results.
pub(crate) const MAX_RESULT_FILE: u64 = 1 << 30;
/// The same for a pipe or a device. It is lower because their length is only known after reading.
pub(crate) const MAX_RESULT_PIPE: u64 = 128 << 20;
/// The seconds of a saved time series: 30 days.
pub(crate) const MAX_SECONDS: usize = 30 * 86_400;
/// The buckets of a saved histogram. Values up to an hour take fewer than 24,000 at three digits.
pub(crate) const MAX_HISTOGRAM_VALUES: usize = 32_768;
