//! What a handshake costs a server. It runs the `tickwire` command, so that another release can stand beside this one.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::ensure;

use super::options::Options;
use super::statistics::median;
use crate::affinity::{CLIENT_CORE, SERVER_CORE, pin_thread};
use crate::process::{Process, TICKWIRE, cpu_time};
use crate::table::{Table, figure};

const CLIENTS: usize = 8000;

/// The command at `path`, or this release's.
fn tickwire(path: Option<&Path>, arguments: &str) -> anyhow::Result<Command> {
    let mut command = Command::new(path.map_or_else(std::env::current_exe, |path| Ok(path.into()))?);
    command.args(path.is_none().then_some(TICKWIRE)).args(arguments.split(' ')).stderr(Stdio::null());
    Ok(command)
}

/// Each client connects, and leaves again.
fn per_cpu_second(path: Option<&Path>) -> anyhow::Result<f64> {
    let serve = format!("serve --listen 127.0.0.1:0 --shards 1 --max-connections {CLIENTS}");
    let mut server = Process::of(&mut tickwire(path, &serve)?)?;
    pin_thread(server.id(), SERVER_CORE)?;
    let load = format!("load {} --clients {CLIENTS} --rate 0.01 --duration 100ms", server.address()?);
    let before = cpu_time(server.id())?;
    let mut clients = Process::of(&mut tickwire(path, &load)?)?;
    pin_thread(clients.id(), CLIENT_CORE)?;
    ensure!(clients.succeeds()?, "not every client connected");
    Ok(CLIENTS as f64 / (cpu_time(server.id())? - before).as_secs_f64())
}

pub fn run(options: &Options) -> anyhow::Result<Table> {
    let baseline = options.baseline.as_deref().map(|path| ("the baseline", Some(path)));
    let releases: Vec<(&str, Option<&Path>)> = baseline.into_iter().chain([("this release", None)]).collect();
    let mut rates = vec![Vec::new(); releases.len()];
    for _ in 0..options.rounds {
        for ((_, path), rates) in releases.iter().zip(&mut rates) {
            rates.push(per_cpu_second(*path)?);
        }
    }
    let rates: Vec<f64> = rates.into_iter().map(median).collect();
    let mut table = Table::new("handshakes", &["", "per server CPU-second", "against the first row"]);
    for ((name, _), rate) in releases.iter().zip(&rates) {
        table.row(name, [figure(*rate), format!("{:.2}x", rate / rates[0])]);
    }
    Ok(table)
}
