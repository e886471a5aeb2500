//! `tickwire doctor`: whether this machine suits a configuration, and what to change if not.

use std::fs;

use anyhow::ensure;
use rustix::process::{Resource, getrlimit};
use tickwire::{Config, Error, IoBackend, Pinning, Server};

use crate::serve::Args;
use crate::stdout::say;

enum Finding {
    Pass(String),
    /// A server would start, but perform worse than it could. It holds the problem and the fix.
    Warn(String, String),
    Fail(String),
}

use Finding::{Fail, Pass, Warn};

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

fn kernel(release: &str) -> Finding {
    let mut numbers = release.split(['.', '-']).map(|part| part.parse::<u32>().unwrap_or(0));
    let fix = "run Linux 6.1 or later".to_owned();
    match (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) {
        (..5, _) => {
            Warn(format!("Linux {release} lacks UDP receive merging and the io_uring that shards use"), fix)
        }
        version if version < (6, 1) => {
            Warn(format!("Linux {release} lacks the io_uring that shards use"), fix)
        }
        _ => Pass(format!("Linux {release} has UDP segmentation, receive merging and multishot io_uring")),
    }
}

fn io_uring() -> Finding {
    let config =
        Config::default().max_connections(1).io(IoBackend::Uring).pinning(Pinning::Off).socket_buffer(4096);
    let Err(Error::Uring(cause)) = Server::bind("127.0.0.1:0", config) else {
        return Pass("a ring can be set up".to_owned());
    };
    let fix = match &*read("/proc/sys/kernel/io_uring_disabled") {
        "1" | "2" => "sysctl -w kernel.io_uring_disabled=0",
        _ if read("/proc/self/status").contains("Seccomp:\t2") => {
            "allow io_uring_setup, io_uring_enter and io_uring_register in the seccomp profile"
        }
        _ => "run Linux 6.1 or later, built with CONFIG_IO_URING",
    };
    Warn(format!("it is refused ({cause}), so shards use recvmmsg and sendmmsg"), fix.to_owned())
}

fn buffer(name: &str, allowed: usize, wanted: usize) -> Finding {
    if allowed >= wanted {
        return Pass(format!("net.core.{name} allows the {wanted} bytes of `socket_buffer`"));
    }
    let problem = format!(
        "net.core.{name} clamps `socket_buffer` from {wanted} to {allowed} bytes, so bursts are dropped"
    );
    Warn(problem, format!("sysctl -w net.core.{name}={wanted}"))
}

/// `usable` takes a cgroup's CPU quota into account.
fn cores(allowed: &str, usable: usize, shards: usize) -> Finding {
    if usable > shards {
        return Pass(format!(
            "{usable} usable (CPU set {allowed}) for {shards} shard(s) and the game thread"
        ));
    }
    let fewer = if usable > 1 { format!("set `shards` to {}, or ", usable - 1) } else { String::new() };
    Warn(
        format!("{usable} usable (CPU set {allowed}), so the game thread shares one with a shard"),
        format!("{fewer}allow {} cores", shards + 1),
    )
}

fn huge_pages(mode: &str) -> Finding {
    match mode.contains("[never]") {
        true => Warn(
            "they are off, which makes large tables slower".to_owned(),
            "echo madvise > /sys/kernel/mm/transparent_hugepage/enabled".to_owned(),
        ),
        false => Pass("tables can use them".to_owned()),
    }
}

fn files(most: Option<u64>, wanted: usize) -> Finding {
    match most {
        Some(most) if most < wanted as u64 => Warn(
            format!("`load` can open {most}, and needs one for each client of a remote server"),
            format!("ulimit -Hn {wanted} as root, or LimitNOFILE={wanted} in the unit"),
        ),
        _ => Pass(format!("enough for `load` to run {wanted} clients of a remote server")),
    }
}

/// Starts a real server to test the configuration. It uses a free port, so a running server is not
/// disturbed.
fn start(config: Config) -> Finding {
    let needed = config.memory_needed().div_ceil(1 << 20);
    match Server::bind("127.0.0.1:0", config.socket_buffer(4096)) {
        Ok(server) => {
            Pass(format!("a server for {} connections starts, in {needed} MiB", server.max_connections()))
        }
        Err(error) => Fail(error.to_string()),
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let config = args.resolve()?.config()?;
    let (shards, connections) = (config.shard_count(), config.connection_limit());
    let limit = |name: &str| {
        buffer(
            name,
            read(&format!("/proc/sys/net/core/{name}")).parse().unwrap_or(usize::MAX),
            config.socket_buffer_size(),
        )
    };
    let status = read("/proc/self/status");
    let allowed =
        status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap_or("unknown").trim();
    let findings = [
        ("kernel", kernel(&rustix::system::uname().release().to_string_lossy())),
        ("io_uring", io_uring()),
        ("receiving", limit("rmem_max")),
        ("sending", limit("wmem_max")),
        ("cores", cores(allowed, std::thread::available_parallelism()?.get(), shards)),
        ("huge pages", huge_pages(&read("/sys/kernel/mm/transparent_hugepage/enabled"))),
        ("open files", files(getrlimit(Resource::Nofile).maximum, connections)),
        ("memory", start(config.clone())),
    ];
    for (topic, finding) in &findings {
        match finding {
            Pass(fact) => say(format_args!("ok    {topic:<11} {fact}"))?,
            Warn(problem, fix) => {
                say(format_args!("warn  {topic:<11} {problem}\n      {:<11} fix: {fix}", ""))?
            }
            Fail(problem) => say(format_args!("FAIL  {topic:<11} {problem}"))?,
        }
    }
    ensure!(
        !findings.iter().any(|finding| matches!(finding.1, Fail(_))),
        "a server with these settings would not start here"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_warning_comes_with_its_fix() {
        let fix = |finding: Finding| if let Warn(_, fix) = finding { Some(fix) } else { None };
        assert_eq!(fix(buffer("rmem_max", 212_992, 4 << 20)).unwrap(), "sysctl -w net.core.rmem_max=4194304");
        assert_eq!(fix(cores("0-3", 4, 4)).unwrap(), "set `shards` to 3, or allow 5 cores");
        assert_eq!(
            ["4.19.0", "5.15.0-91-generic", "6.1.0", "10.0"].map(|release| fix(kernel(release)).is_some()),
            [true, true, false, false]
        );
        assert!(
            fix(huge_pages("always madvise [never]")).is_some() && fix(files(Some(1024), 5000)).is_some()
        );
    }
}
