//! `tickwire relay`: the simulator's impairments between real programs, for any UDP protocol.

use std::time::Duration;

use anyhow::Context;
use tickwire::settings::{parse_duration, parse_positive_duration};
use tickwire::sim::Link;
use tickwire_load::{LinkBuilder, Relay, RelayCounts, interrupt_flag};

use crate::error::usage;
use crate::options::Address;
use crate::stdout::say;

#[derive(clap::Args)]
pub struct Args {
    /// The server to forward to
    #[arg(value_name = "ADDR")]
    server: Address,
    /// The address for clients to connect to instead
    #[arg(long, default_value = "127.0.0.1:7778", value_name = "ADDR")]
    listen: Address,
    /// The delay in each direction
    #[arg(long, value_name = "T")]
    delay: Option<String>,
    /// Up to this much more delay, without reordering
    #[arg(long, value_name = "T")]
    jitter: Option<String>,
    /// The share of datagrams lost in each direction, as 5% or 0.05
    #[arg(long, value_name = "P")]
    loss: Option<String>,
    /// Lose them in runs of this average length instead of independently
    #[arg(long, value_name = "N")]
    burst: Option<String>,
    /// The share of datagrams that later ones overtake
    #[arg(long, value_name = "P")]
    reorder: Option<String>,
    /// The longest that such a datagram is delayed [default: 20ms]
    #[arg(long, value_name = "T")]
    reorder_by: Option<String>,
    /// The share of datagrams delivered twice
    #[arg(long, value_name = "P")]
    duplicate: Option<String>,
    /// The share of datagrams with a flipped bit
    #[arg(long, value_name = "P")]
    corrupt: Option<String>,
    /// A bottleneck in each direction, such as 2mbit or 500kbit
    #[arg(long, value_name = "RATE")]
    bandwidth: Option<String>,
    /// A bottleneck towards the server that follows this recording, plain or gzip
    #[arg(long, value_name = "FILE")]
    trace_up: Option<String>,
    /// The same towards the clients
    #[arg(long, value_name = "FILE")]
    trace_down: Option<String>,
    /// The longest wait in the bottleneck's queue, or its size, such as 1MiB [default: 100ms]
    #[arg(long, value_name = "T|B")]
    buffer: Option<String>,
    /// Drop what exceeds this rate in each direction, without queueing it
    #[arg(long, value_name = "RATE")]
    policer: Option<String>,
    /// The burst that the policer lets through [default: 30kB]
    #[arg(long, value_name = "B")]
    bucket: Option<String>,
    /// A TCP upload that shares the bottleneck: reno or cubic
    #[arg(long, value_name = "KIND")]
    tcp_up: Option<String>,
    /// A TCP download that shares the bottleneck: reno or cubic
    #[arg(long, value_name = "KIND")]
    tcp_down: Option<String>,
    /// Silently drop datagrams with a larger UDP payload
    #[arg(long, value_name = "B")]
    max_datagram: Option<String>,
    /// Change options this long after a link's first datagram, as in 10s:delay=50ms,loss=1%; can be repeated
    #[arg(long, value_name = "T:OPTION=VALUE,...")]
    then: Vec<String>,
    /// Have all clients share one link instead of each having its own
    #[arg(long)]
    shared: bool,
    /// The seed of the random choices
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Stop after this long; what was done is printed then, or on Ctrl-C
    #[arg(long, value_parser = parse_positive_duration, value_name = "T")]
    duration: Option<Duration>,
}

impl Args {
    fn links(&self) -> anyhow::Result<(Link, Link)> {
        let options = [
            ("delay", &self.delay),
            ("jitter", &self.jitter),
            ("loss", &self.loss),
            ("burst", &self.burst),
            ("reorder", &self.reorder),
            ("reorder_by", &self.reorder_by),
            ("duplicate", &self.duplicate),
            ("corrupt", &self.corrupt),
            ("bandwidth", &self.bandwidth),
            ("trace_up", &self.trace_up),
            ("trace_down", &self.trace_down),
            ("buffer", &self.buffer),
            ("policer", &self.policer),
            ("bucket", &self.bucket),
            ("tcp_up", &self.tcp_up),
            ("tcp_down", &self.tcp_down),
            ("max_datagram", &self.max_datagram),
        ];
        let mut builder = LinkBuilder::default();
        for (option, value) in options {
            if let Some(value) = value {
                let context = || format!("invalid value '{value}' for --{}", option.replace('_', "-"));
                builder.set(option, value).with_context(context)?;
            }
        }
        for change in &self.then {
            add_change(&mut builder, change)
                .with_context(|| format!("invalid value '{change}' for --then"))?;
        }
        Ok(builder.build_each_way()?)
    }
}

fn add_change(builder: &mut LinkBuilder, change: &str) -> anyhow::Result<()> {
    let malformed = || usage("expected a time and options, such as 10s:delay=50ms,loss=1%");
    let (at, options) = change.split_once(':').ok_or_else(malformed)?;
    builder.then(parse_duration(at).map_err(usage)?)?;
    for option in options.split(',') {
        let (name, value) = option.split_once('=').ok_or_else(malformed)?;
        builder.set(&name.trim().replace('-', "_"), value)?;
    }
    Ok(())
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (up, down) = args.links()?;
    let (mut relay, stop) =
        (Relay::with_links(&args.listen.0, &args.server.0, up, down, args.seed)?, interrupt_flag()?);
    if args.shared {
        relay.share_link();
    }
    say(format_args!("listening on {}", relay.local_addr()?))?;
    relay.run(args.duration.unwrap_or(Duration::MAX), &stop)?;
    for (direction, counts) in [("to the server", relay.to_server()), ("to clients", relay.to_clients())] {
        let RelayCounts { datagrams_in, bytes_in, datagrams_out, .. } = counts;
        say(format_args!(
            "{direction}: {datagrams_in} datagrams of {bytes_in} bytes in, {datagrams_out} datagrams out"
        ))?;
    }
    Ok(())
}
