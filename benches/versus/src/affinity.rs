//! Pins the server and the clients to a core each.

use anyhow::Context;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

pub const CLIENT_CORE: Option<usize> = Some(0);
pub const SERVER_CORE: Option<usize> = Some(1);

/// Pins this thread, and those that it starts, to the allowed core with this index.
pub fn pin(core: Option<usize>) -> anyhow::Result<()> {
    pin_thread(Pid::from_raw(0), core)
}

pub fn pin_thread(thread: Pid, core: Option<usize>) -> anyhow::Result<()> {
    let Some(index) = core else { return Ok(()) };
    let (allowed, mut chosen) = (sched_getaffinity(Pid::this())?, CpuSet::new());
    let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
    chosen.set(cores.nth(index).context("the benchmark needs two cores")?)?;
    Ok(sched_setaffinity(thread, &chosen)?)
}
