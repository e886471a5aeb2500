//! What is measured. Each workload gives one table.

mod capacity;
mod cost;
mod flood;
mod loss;
mod scale;
mod transfers;
mod trial;

use std::time::Duration;

use clap::ValueEnum;

use crate::libraries::Library;
use crate::table::Table;

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// Server CPU for 1,000 clients at 30 Hz
    Tick,
    /// The same for Tickwire's other settings
    Variants,
    /// The most clients at 30 Hz on one core
    Capacity,
    /// Small reliable messages per CPU-second
    Echo,
    /// Bytes of 1 MiB messages per CPU-second
    Bulk,
    /// The round trip on a quiet server
    Quiet,
    /// 100,000 idle connections
    Scale,
    /// Latency and bytes on a lossy link
    Loss,
    /// Transfers through a bottleneck, and a 64 MiB message
    Transfers,
    /// Handshakes per second, and play during a flood
    Flood,
    /// Tick and echo for two RakNet servers, with the same clients
    Raknet,
}

pub struct Options {
    pub rounds: usize,
    pub duration: Duration,
    pub only: Vec<String>,
}

impl Options {
    fn select(&self, libraries: impl IntoIterator<Item = Library>) -> Vec<Library> {
        let is_named = |name: String| self.only.iter().any(|word| name.contains(&word.to_lowercase()));
        let is_wanted =
            |library: &Library| self.only.is_empty() || is_named(library.to_string().to_lowercase());
        libraries.into_iter().filter(is_wanted).collect()
    }
}

impl Workload {
    pub fn run(self, options: &Options) -> anyhow::Result<Table> {
        match self {
            Self::Tick => cost::tick(options),
            Self::Variants => cost::variants(options),
            Self::Capacity => Ok(capacity::run(options)),
            Self::Echo => cost::echo(options),
            Self::Bulk => cost::bulk(options),
            Self::Quiet => cost::quiet(options),
            Self::Scale => scale::run(options),
            Self::Loss => loss::run(options),
            Self::Transfers => transfers::run(),
            Self::Flood => flood::run(),
            Self::Raknet => cost::raknet(options),
        }
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The span that this share of `count` spans stay within. Those that are missing count as endless.
fn quantile(spans: &[Duration], count: usize, share: f64) -> Option<Duration> {
    let mut spans = spans.to_vec();
    spans.sort_unstable();
    spans.get((count as f64 * share) as usize).copied()
}

fn milliseconds(span: Option<Duration>) -> String {
    span.map_or("never".to_owned(), |span| format!("{:.1} ms", span.as_secs_f64() * 1e3))
}
