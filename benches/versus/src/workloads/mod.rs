//! What is measured. Each workload gives one table.

mod capacity;
mod cost;
mod flood;
mod loss;
mod options;
mod paths;
mod scale;
mod statistics;
mod transfers;
mod trial;

use clap::ValueEnum;

use crate::table::Table;
pub use options::Options;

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
    /// A game on hard paths, beside quinn with Cubic and with BBR
    Paths,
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
            Self::Paths => paths::run(options),
            Self::Raknet => cost::raknet(options),
        }
    }
}
