//! What happened to one player, and the measures that follow from it.

use std::ops::Range;
use std::time::Duration;

use tickwire::sim::Link;

/// What IP and UDP add to a datagram.
pub const HEADERS: usize = 28;

/// A stretch of the run, on the link's clock.
pub type Span = Range<Duration>;

#[derive(Debug, Clone, Copy)]
pub struct Snapshot {
    pub sent_at: Duration,
    /// When the client's game had it.
    pub arrived_at: Option<Duration>,
}

impl Snapshot {
    fn latency(&self) -> Option<Duration> {
        Some(self.arrived_at? - self.sent_at)
    }
}

/// Sizes in bytes, each with its time.
#[derive(Debug, Clone, Default)]
pub struct Tally(pub Vec<(Duration, usize)>);

impl Tally {
    pub fn add(&mut self, at: Duration, bytes: usize) {
        self.0.push((at, bytes));
    }

    /// Adds what a running total has grown by since `last`.
    pub fn add_growth(&mut self, at: Duration, last: &mut u64, total: u64) {
        self.add(at, (total - std::mem::replace(last, total)) as usize);
    }

    pub fn within(&self, span: &Span) -> usize {
        self.0.iter().filter(|(at, _)| span.contains(at)).map(|(_, bytes)| bytes).sum()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Outcome {
    /// The direction towards the client.
    pub link: Link,
    /// In the order of sending.
    pub snapshots: Vec<Snapshot>,
    /// The payloads that reached the client's game: of snapshots, and of large messages.
    pub snapshot_bytes: Tally,
    pub bulk_bytes: Tally,
    /// The datagrams that each side sent, with headers.
    pub server_datagrams: Tally,
    pub client_datagrams: Tally,
    /// When the server's game first sent a large message.
    pub bulk_started_at: Option<Duration>,
}

/// The quantile of some durations. With none, it is endless.
pub fn quantile(mut values: Vec<Duration>, share: f64) -> Duration {
    let index = ((values.len() as f64 * share) as usize).min(values.len().saturating_sub(1));
    if values.is_empty() { Duration::MAX } else { *values.select_nth_unstable(index).1 }
}

impl Outcome {
    /// Makes a snapshot that starts with its number, and counts it as sent.
    pub fn next_snapshot(&mut self, size: usize, now: Duration) -> Vec<u8> {
        let mut bytes = (self.snapshots.len() as u32).to_le_bytes().to_vec();
        bytes.resize(size, 0);
        self.snapshots.push(Snapshot { sent_at: now, arrived_at: None });
        bytes
    }

    pub fn on_snapshot(&mut self, bytes: &[u8], now: Duration) {
        let number = u32::from_le_bytes(*bytes.first_chunk().expect("a snapshot has a number"));
        self.snapshots[number as usize].arrived_at = Some(now);
        self.snapshot_bytes.add(now, bytes.len());
    }

    /// All payload that reached the game, over what the link could have carried.
    pub fn share(&self, span: Span) -> f64 {
        self.of_capacity(self.snapshot_bytes.within(&span) + self.bulk_bytes.within(&span), span)
    }

    /// The same for the large messages alone.
    pub fn bulk_share(&self, span: Span) -> f64 {
        self.of_capacity(self.bulk_bytes.within(&span), span)
    }

    fn of_capacity(&self, bytes: usize, span: Span) -> f64 {
        bytes as f64 / self.link.capacity(span).expect("a share needs a bottleneck") as f64
    }

    /// A quantile of the age of the newest snapshot that the client holds, sampled every millisecond.
    /// Until the first arrives, the age counts from when that was sent.
    pub fn age(&self, span: Span, share: f64) -> Duration {
        let mut arrivals: Vec<_> = self
            .snapshots
            .iter()
            .filter_map(|snapshot| Some((snapshot.arrived_at?, snapshot.sent_at)))
            .collect();
        arrivals.sort_unstable();
        let mut arrivals = arrivals.into_iter().peekable();
        let mut newest = self.snapshots.first().map_or(Duration::ZERO, |first| first.sent_at);
        let instants = (0..).map(|step| span.start + Duration::from_millis(step));
        let ages = instants.take_while(|&now| now < span.end).map(|now| {
            while let Some((_, sent_at)) = arrivals.next_if(|&(arrived_at, _)| arrived_at <= now) {
                newest = newest.max(sent_at);
            }
            now.saturating_sub(newest)
        });
        quantile(ages.collect(), share)
    }

    fn sent_in(&self, span: Span) -> impl Iterator<Item = &Snapshot> {
        self.snapshots.iter().filter(move |snapshot| span.contains(&snapshot.sent_at))
    }

    pub fn snapshots_sent(&self, span: Span) -> usize {
        self.sent_in(span).count()
    }

    /// The share of the snapshots sent in the span that ever arrived.
    pub fn arriving(&self, span: Span) -> f64 {
        let arrived = self.sent_in(span.clone()).filter(|snapshot| snapshot.arrived_at.is_some()).count();
        arrived as f64 / self.snapshots_sent(span) as f64
    }

    /// The one-way latency of each snapshot sent in the span. That of a lost one is endless.
    pub fn latencies(&self, span: Span) -> Vec<Duration> {
        self.sent_in(span).map(|snapshot| snapshot.latency().unwrap_or(Duration::MAX)).collect()
    }

    pub fn latency(&self, span: Span, share: f64) -> Duration {
        quantile(self.latencies(span), share)
    }

    /// How far into the span the last snapshot was sent that was lost or took longer than `limit`.
    pub fn late_for(&self, span: Span, limit: Duration) -> Duration {
        let late =
            self.sent_in(span.clone()).filter(|snapshot| snapshot.latency().is_none_or(|it| it > limit));
        late.last().map_or(Duration::ZERO, |snapshot| snapshot.sent_at - span.start)
    }

    /// What the server put on the link, with headers.
    pub fn kilobits_per_second_sent(&self, span: Span) -> f64 {
        self.server_datagrams.within(&span) as f64 * 0.008 / (span.end - span.start).as_secs_f64()
    }

    /// All datagrams in both directions, with headers, over the snapshots sent.
    pub fn bytes_per_message(&self, span: Span) -> f64 {
        let bytes = self.server_datagrams.within(&span) + self.client_datagrams.within(&span);
        bytes as f64 / self.snapshots_sent(span) as f64
    }

    /// How long the first large message took. If it never arrived, that is endless.
    pub fn transfer_time(&self) -> Duration {
        let times = self.bulk_bytes.0.first().zip(self.bulk_started_at);
        times.map_or(Duration::MAX, |(&(arrived_at, _), sent_at)| arrived_at - sent_at)
    }
}
