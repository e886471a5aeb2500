//! What is measured. Each workload gives one table.

mod bits;
mod capacity;
mod cost;
mod flood;
mod handshakes;
mod logins;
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
    /// The same across a veth pair, with XDP and without; needs root
    VethTick,
    /// The most clients at 30 Hz that one core serves on time
    Capacity,
    /// Small reliable messages per CPU-second
    Echo,
    /// The same across a veth pair; needs root
    VethEcho,
    /// Bytes of 1 MiB messages per CPU-second
    Bulk,
    /// The round trip on a quiet server
    Quiet,
    /// 100,000 idle connections
    Scale,
    /// A million idle connections
    Million,
    /// Handshakes per CPU-second
    Handshakes,
    /// Play during 10,000 logins
    Logins,
    /// Bit packing, beside postcard and bitcode
    Bits,
    /// Latency and bytes on a lossy link
    Loss,
    /// Transfers through a bottleneck, and a 64 MiB message
    Transfers,
    /// Play during a flood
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
            Self::VethTick => cost::veth_tick(options),
            Self::VethEcho => cost::veth_echo(options),
            Self::Million => scale::million(options),
            Self::Handshakes => handshakes::run(options),
            Self::Logins => logins::run(options),
            Self::Bits => bits::run(),
            Self::Loss => loss::run(options),
            Self::Transfers => transfers::run(),
            Self::Flood => flood::run(),
            Self::Paths => paths::run(options),
            Self::Raknet => cost::raknet(options),
        }
    }
}
