//! `tickwire relay`: the simulator's impairments between real programs, for any UDP protocol.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire_load::units::{bit_rate, duration, positive_duration, share, with_loss};
use tickwire_load::{Relay, raise_file_limit, stop_flag};

use crate::{say, usage};

#[derive(clap::Args)]
pub struct Args {
    /// The server to forward to
    #[arg(value_name = "ADDR")]
    server: String,
    /// The address for clients to dial instead
    #[arg(long, default_value = "127.0.0.1:7778", value_name = "ADDR")]
    listen: String,
    /// The delay in each direction
    #[arg(long, default_value = "0ms", value_parser = duration, value_name = "T")]
    delay: Duration,
    /// Up to this much more delay, without reordering
    #[arg(long, default_value = "0ms", value_parser = duration, value_name = "T")]
    jitter: Duration,
    /// The share of datagrams lost in each direction, as 5% or 0.05
    #[arg(long, default_value = "0", value_parser = share, value_name = "P")]
    loss: f64,
    /// Lose them in runs of this average length instead of independently
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=10_000), value_name = "N")]
    burst: Option<u16>,
    /// The share of datagrams that later ones pass
    #[arg(long, default_value = "0", value_parser = share, value_name = "P")]
    reorder: f64,
    /// The longest that such a datagram is held back
    #[arg(long, default_value = "20ms", value_parser = duration, value_name = "T")]
    reorder_by: Duration,
    /// The share of datagrams delivered twice
    #[arg(long, default_value = "0", value_parser = share, value_name = "P")]
    duplicate: f64,
    /// The share of datagrams with a flipped bit
    #[arg(long, default_value = "0", value_parser = share, value_name = "P")]
    corrupt: f64,
    /// A bottleneck in each direction, such as 2mbit or 500kbit
    #[arg(long, value_parser = bit_rate, value_name = "RATE")]
    bandwidth: Option<u64>,
    /// The longest wait in the bottleneck's queue
    #[arg(long, default_value = "100ms", value_parser = duration, value_name = "T")]
    buffer: Duration,
    /// Silently drop datagrams with a larger UDP payload
    #[arg(long, value_parser = tickwire::settings::parse_size, value_name = "B")]
    max_datagram: Option<usize>,
    /// Have all clients share one link instead of each having its own
    #[arg(long)]
    shared: bool,
    /// The seed of the random choices
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Stop after this long; what was done is printed then, or on Ctrl-C
    #[arg(long, value_parser = positive_duration, value_name = "T")]
    duration: Option<Duration>,
}

impl Args {
    fn link(&self) -> anyhow::Result<Link> {
        let link = Link::default()
            .delay(self.delay)
            .jitter(self.jitter)
            .reordering(self.reorder, self.reorder_by)
            .duplication(self.duplicate)
            .corruption(self.corrupt)
            .bandwidth(self.bandwidth.unwrap_or(0), self.buffer)
            .max_datagram(self.max_datagram.unwrap_or(usize::MAX));
        with_loss(link, self.loss, self.burst.map(f64::from)).map_err(usage)
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    raise_file_limit();
    let (mut relay, stop) = (Relay::new(&args.listen, &args.server, args.link()?, args.seed)?, stop_flag()?);
    if args.shared {
        relay.share_link();
    }
    say(format_args!("listening on {}", relay.local_addr()?))?;
    relay.run(args.duration.unwrap_or(Duration::MAX), &stop)?;
    for (way, [taken, bytes, passed]) in ["to the server", "to clients"].into_iter().zip(relay.counts()) {
        say(format_args!("{way}: {taken} datagrams of {bytes} bytes in, {passed} datagrams out"))?;
    }
    Ok(())
}
