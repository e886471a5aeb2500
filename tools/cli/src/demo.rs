//! `tickwire demo`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use tickwire::{Counter, Credentials, Protocol, Server};
use tickwire_load::limits::{MAX_CLIENTS, MAX_SHARDS};
use tickwire_load::units::positive_duration;
use tickwire_load::{Preset, Progress, Scenario};

use crate::load::{count_up_to, require_pass};
use crate::options::{Wire, backend_name};
use crate::say;
use crate::serve::world::World;

#[derive(clap::Args)]
pub struct Args {
    /// How many clients
    #[arg(long, default_value_t = 2000, value_parser = count_up_to(MAX_CLIENTS), value_name = "N")]
    clients: usize,
    /// How long they play
    #[arg(long, default_value = "5s", value_parser = positive_duration, value_name = "T")]
    duration: Duration,
    /// The number of the server's network threads
    #[arg(long, default_value_t = 1, value_parser = count_up_to(MAX_SHARDS), value_name = "N")]
    shards: usize,
    #[command(flatten)]
    wire: Wire,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let clients = args.clients;
    let config = args.wire.config();
    let (protocol, is_encrypted) = (config.wire_protocol(), config.is_encrypted());
    // Only the native protocol deals clients evenly over the shards.
    let places = if protocol == Protocol::Native { clients.max(args.shards) } else { clients * args.shards };
    let config = config.shards(args.shards).max_connections(places);
    let mut server = Server::bind("127.0.0.1:0", config)?;
    let credentials =
        if is_encrypted { Credentials::trust_key(server.public_key()) } else { Credentials::trust_anyone() };
    let test = Scenario::preset(Preset::Tick, clients, args.duration)
        .against(server.local_addr(), args.wire.config())?;
    let test =
        test.credentials(move |_| Ok(credentials.clone())).progress(Progress::Silent).stop_on_interrupt()?;
    let protection = match protocol {
        _ if is_encrypted => "encrypted".to_owned(),
        Protocol::Native => "with checksums".to_owned(),
        other => format!("speaking {other}"),
    };
    let backend = backend_name(server.io_backend());
    say(format_args!(
        "{} clients playing at 30 Hz on {} shard(s), over {backend}, {protection}",
        args.clients, args.shards
    ))?;

    let (stop, monitor) = (AtomicBool::new(false), server.monitor());
    let mut edges = Vec::new();
    let report = std::thread::scope(|scope| {
        let world = scope.spawn(|| World::new(&server, false).run(&mut server, &stop));
        let played = test.run_watched(|| edges.push((Instant::now(), monitor.snapshot())));
        stop.store(true, Ordering::Relaxed);
        world.join().map_err(|_| anyhow!("the world's thread panicked"))?.and(Ok(played?))
    })?;
    let during =
        |counter: Counter| (edges[1].1.counters().get(counter) - edges[0].1.counters().get(counter)) as f64;
    let datagrams = during(Counter::DatagramsReceived) + during(Counter::DatagramsSent);
    let (rate, calls) = (
        datagrams / (edges[1].0 - edges[0].0).as_secs_f64(),
        during(Counter::SystemCalls) / datagrams.max(1.0),
    );
    say(format_args!("{report}\nserver       {rate:.0} datagrams/s, {calls:.3} system calls for each"))?;
    require_pass(&report)
}
