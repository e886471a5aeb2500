//! What this machine allows: its memory and its cores.

use core_affinity::CoreId;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::base::Error;
use crate::config::{Config, IoBackend, Pinning};

/// Checks that the configuration is valid and fits in memory. Linux grants more memory than it
/// has, so waiting for an allocation to fail would end in the OOM killer instead of an error.
pub(super) fn check(config: &Config) -> Result<(), Error> {
    config.validate()?;
    if config.io == IoBackend::Std {
        return Err(Error::config(
            "io",
            "shards need auto, uring, mmsg or xdp; `Server::polled` runs on std",
        ));
    }
    let needed = config.memory_needed();
    match available_memory() {
        Some(available) if available < needed => Err(Error::Memory { needed, available: Some(available) }),
        _ => Ok(()),
    }
}

/// The least of what the system has free and what any enclosing control group allows.
fn available_memory() -> Option<usize> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let limit = system.process(pid)?.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    system.available_memory().min(limit).try_into().ok()
}

/// Whether a list such as `2-5,8` has all of these cores.
fn lists_all(list: &str, cores: &[CoreId]) -> bool {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    cores.iter().all(|core| list.trim().split(',').filter_map(range).any(|range| range.contains(&core.id)))
}

/// Whether the cores have been set aside with `isolcpus`. The scheduler spreads no threads over such cores.
fn are_isolated(cores: &[CoreId]) -> bool {
    std::fs::read_to_string("/sys/devices/system/cpu/isolated").is_ok_and(|list| lists_all(&list, cores))
}

/// Each shard's core. On shared cores every process would make the same choice, so the scheduler chooses there.
/// On isolated ones a server takes them from the last and a swarm from the first, so that the two keep apart.
pub(super) fn cores(config: &Config, dials: bool) -> Result<Vec<Option<CoreId>>, Error> {
    let mut allowed = core_affinity::get_core_ids().unwrap_or_default();
    match &config.pinning {
        Pinning::Cores(chosen) => {
            let allowed: Vec<usize> = allowed.iter().map(|core| core.id).collect();
            match chosen.iter().find(|core| !allowed.contains(core)) {
                Some(core) => Err(Error::config(
                    "pinning",
                    format!("core {core} is not among those allowed, {allowed:?}"),
                )),
                None => Ok(chosen.iter().map(|&id| Some(CoreId { id })).collect()),
            }
        }
        Pinning::Auto if !allowed.is_empty() && are_isolated(&allowed) => {
            if !dials {
                allowed.reverse();
            }
            Ok(allowed.into_iter().cycle().take(config.shards).map(Some).collect())
        }
        Pinning::Auto | Pinning::Off => Ok(vec![None; config.shards]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_are_ours_only_if_every_one_is_isolated() {
        let cores = [2, 5, 8].map(|id| CoreId { id });
        assert_eq!(["2-5,8\n", "3-8\n", "\n"].map(|list| lists_all(list, &cores)), [true, false, false]);
    }
}
