//! A real server on loopback, which in turn replicates the zone and sends as many bytes that cost nothing to make.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::time::ClockId;
use tickwire::{Config, Mode, Server};
use tickwire_load::world::TICK;
use tickwire_load::zone::{SIDE, Zone};
use tickwire_load::{Preset, Scenario};

use crate::{NPCS, PLAYERS};

/// Two cores do not hold all the players and their clients. NPCs take the place of the others.
const CLIENTS: usize = 1000;
const TICKS: u32 = 60;

pub fn run_clients(address: &str) -> anyhow::Result<()> {
    let scenario = Scenario::preset(Preset::Zone, CLIENTS, Duration::from_secs(120));
    Ok(scenario.against(address, Config::default())?.run().map(drop)?)
}

/// The microseconds of the whole process's CPU for each client-tick.
fn measure(
    server: &mut Server,
    mut tick: impl FnMut(&mut Server) -> anyhow::Result<()>,
) -> anyhow::Result<f64> {
    let cpu_time = || ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from);
    let (started, before) = (Instant::now(), cpu_time()?);
    for number in 1..=TICKS {
        tick(server)?;
        server.flush();
        std::thread::sleep((TICK * number).saturating_sub(started.elapsed()));
    }
    Ok((cpu_time()? - before).as_secs_f64() * 1e6 / f64::from(TICKS) / CLIENTS as f64)
}

fn replicate(server: &mut Server, zone: &mut Zone) -> anyhow::Result<f64> {
    measure(server, |server| {
        server.poll()?.iter().try_for_each(|event| zone.on_event(&event))?;
        zone.step(server.clock())?;
        Ok(zone.replicator.send(&zone.world, &mut **server)?)
    })
}

fn pair(server: &mut Server, zone: &mut Zone) -> anyhow::Result<[f64; 2]> {
    let before = zone.replicator.totals().bytes;
    let with = replicate(server, zone)?;
    let message = vec![0; (zone.replicator.totals().bytes - before) as usize / TICKS as usize / CLIENTS];
    let without = measure(server, |server| {
        // The last receipts must not be lost.
        server.poll()?.iter().for_each(|event| _ = zone.replicator.on_event(&event));
        (0..server.connections().len()).for_each(|place| {
            _ = server.send(server.connections()[place], Mode::UnreliableSequenced, &message)
        });
        Ok(())
    })?;
    anyhow::ensure!(server.connections().len() == CLIENTS, "some clients are missing");
    Ok([with, without])
}

pub fn compare() -> anyhow::Result<[f64; 2]> {
    let mut server = Server::bind("127.0.0.1:0", Config::default().max_connections(CLIENTS))?;
    let mut zone = Zone::new(NPCS + PLAYERS - CLIENTS, CLIENTS, SIDE)?;
    let mut command = Command::new(std::env::current_exe()?);
    let mut clients = command
        .args(["--clients-of", &server.local_addr().to_string()])
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let outcome =
        replicate(&mut server, &mut zone).and_then(|_| crate::median_pair(|| pair(&mut server, &mut zone)));
    clients.kill().and_then(|()| clients.wait())?;
    outcome
}
