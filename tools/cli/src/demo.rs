//! `tickwire demo`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use tickwire::settings::parse_positive_duration;
use tickwire::{Counter, Protocol, Server};
use tickwire_load::limits::{MAX_CLIENTS, MAX_SHARDS};
use tickwire_load::{Preset, Progress, Scenario};

use crate::load::require_pass;
use crate::options::{ConnectionArgs, backend_name, count_up_to};
use crate::serve::game::Game;
use crate::serve::world::World;
use crate::stdout::say;

#[derive(clap::Args)]
pub struct Args {
    /// How many clients
    #[arg(long, default_value_t = 2000, value_parser = count_up_to(MAX_CLIENTS), value_name = "N")]
    clients: usize,
    /// How long they play
    #[arg(long, default_value = "5s", value_parser = parse_positive_duration, value_name = "T")]
    duration: Duration,
    /// The number of the server's network threads
    #[arg(long, default_value_t = 1, value_parser = count_up_to(MAX_SHARDS), value_name = "N")]
    shards: usize,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let clients = args.clients;
    let config = args.connection.config();
    let (protocol, is_encrypted) = (config.wire_protocol(), config.is_encrypted());
    // Only the native protocol assigns clients to shards evenly. With the others, any shard may get them
    // all.
    let slots = if protocol == Protocol::Native { clients.max(args.shards) } else { clients * args.shards };
    let config = config.shards(args.shards).max_connections(slots);
    let mut server = Server::bind("127.0.0.1:0", config)?;
    let test = Scenario::preset(Preset::Tick, clients, args.duration)
        .against(server.local_addr(), args.connection.config())?;
    let test = if is_encrypted { test.trust(&[server.public_key()]) } else { test };
    let test = test.progress(Progress::Silent).stop_on_interrupt()?;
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
    let (mut start, mut end) = (None, None);
    let sample = || Some((Instant::now(), monitor.snapshot()));
    let report = std::thread::scope(|scope| {
        let world = scope.spawn(|| {
            let mut world = World::new(server.max_connections(), false);
            std::iter::repeat(())
                .take_while(|()| !stop.load(Ordering::Relaxed))
                .try_for_each(|()| world.step(&mut server))
        });
        let report = test.run_with_hooks(|| start = sample(), || end = sample());
        stop.store(true, Ordering::Relaxed);
        world.join().map_err(|_| anyhow!("the world's thread panicked"))?.and(Ok(report?))
    })?;
    let ((started_at, before), (ended_at, after)) = start.zip(end).context("the test did not run")?;
    let during = |counter: Counter| (after.counters().get(counter) - before.counters().get(counter)) as f64;
    let datagrams = during(Counter::DatagramsReceived) + during(Counter::DatagramsSent);
    let (rate, calls) = (
        datagrams / (ended_at - started_at).as_secs_f64(),
        during(Counter::SystemCalls) / datagrams.max(1.0),
    );
    say(format_args!("{report}\nserver       {rate:.0} datagrams/s, {calls:.3} system calls for each"))?;
    require_pass(&report)
}
