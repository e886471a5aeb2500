//! The size limits of a test. [`LoadTest::run`](crate::LoadTest::run) refuses a test that exceeds one.

use std::time::Duration;

/// The most clients at a time, of all generators together and including those that misbehave.
pub const MAX_CLIENTS: usize = 10_000_000;
/// The most generators that can share one test.
pub const MAX_GENERATORS: usize = 10_000;
/// The most network threads of one swarm.
pub const MAX_SHARDS: usize = 255;
/// The most groups.
pub const MAX_GROUPS: usize = 1000;
/// The most servers.
pub const MAX_SERVERS: usize = 1000;
/// The most that the number of groups times that of servers may be.
pub const MAX_COHORTS: usize = 10_000;
/// The most names of operations, including `connect`.
pub const MAX_OPERATIONS: usize = 100;
/// The bytes of an operation's name.
pub const MAX_NAME_LEN: usize = 64;
/// The most operations that one bot has open.
pub const MAX_OPEN_OPERATIONS: usize = 65_536;
/// The longest timeout of an operation.
pub const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// The most clients of a simulated test.
pub const MAX_SIMULATED_CLIENTS: usize = 65_000;
/// The most stages.
pub const MAX_STAGES: usize = 10_000;
/// The most thresholds.
pub const MAX_THRESHOLDS: usize = 1000;
/// The most clients of one [`Relay`](crate::Relay), and so of one group with a link in one generator.
pub const MAX_RELAYED_CLIENTS: usize = 16_384;

/// The sum of the message sizes of a scenario's streams. Each stream keeps two buffers of its size.
pub(crate) const MAX_STREAM_BYTES: usize = 256 << 20;
/// The steps of a journey, including those within others, and how deep they lie.
pub(crate) const MAX_STEPS: usize = 1000;
pub(crate) const MAX_STEP_DEPTH: usize = 8;
/// The streams of a journey.
pub(crate) const MAX_STREAMS: usize = 256;
/// The values that a journey saves from replies, and the bytes of each.
pub(crate) const MAX_VARIABLES: usize = 32;
pub(crate) const MAX_VARIABLE_LEN: usize = 4096;
/// The reasons that are told apart for one operation, and the bytes of each.
pub(crate) const MAX_REASONS: usize = 16;
pub(crate) const MAX_REASON_LEN: usize = 160;
pub(crate) const MAX_THRESHOLD_LEN: usize = 1024;
/// The bytes of a server's metrics.
pub(crate) const MAX_METRICS_TEXT: u64 = 4 << 20;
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
/// The intervals of a group's or an operation's timeline.
pub(crate) const MAX_INTERVALS: u64 = 300;
/// The buckets of a saved histogram. Values up to an hour take fewer than 24,000 at three digits.
pub(crate) const MAX_HISTOGRAM_VALUES: usize = 32_768;
