//! `tickwire doctor`: whether this machine suits a configuration, and what to change if not.

use std::fs;

use anyhow::ensure;
use rustix::process::{Resource, getrlimit};
use tickwire::{Config, Error, IoBackend, Pinning, Server};

use crate::say;
use crate::serve::Args;

enum Finding {
    Fine(String),
    /// It works, but worse than it could: what is wrong, and the remedy.
    Weak(String, String),
    Broken(String),
}

use Finding::{Broken, Fine, Weak};

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

fn kernel(release: &str) -> Finding {
    let mut numbers = release.split(['.', '-']).map(|part| part.parse::<u32>().unwrap_or(0));
    let remedy = "run Linux 6.1 or later".to_owned();
    match (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) {
        (..5, _) => Weak(
            format!("Linux {release} lacks UDP receive merging and the io_uring that shards use"),
            remedy,
        ),
        version if version < (6, 1) => {
            Weak(format!("Linux {release} lacks the io_uring that shards use"), remedy)
        }
        _ => Fine(format!("Linux {release} has UDP segmentation, receive merging and multishot io_uring")),
    }
}

fn io_uring() -> Finding {
    let config =
        Config::default().max_connections(1).io(IoBackend::Uring).pinning(Pinning::Off).socket_buffer(4096);
    let Err(Error::Uring(cause)) = Server::bind("127.0.0.1:0", config) else {
        return Fine("a ring can be set up".to_owned());
    };
    let remedy = match &*read("/proc/sys/kernel/io_uring_disabled") {
        "1" | "2" => "sysctl -w kernel.io_uring_disabled=0",
        _ if read("/proc/self/status").contains("Seccomp:\t2") => {
            "allow io_uring_setup, io_uring_enter and io_uring_register in the seccomp profile"
        }
        _ => "run Linux 6.1 or later, built with CONFIG_IO_URING",
    };
    Weak(format!("it is refused ({cause}), so shards use recvmmsg and sendmmsg"), remedy.to_owned())
}

fn buffer(name: &str, allowed: usize, wanted: usize) -> Finding {
    if allowed >= wanted {
        return Fine(format!("net.core.{name} allows the {wanted} bytes of `socket_buffer`"));
    }
    let problem = format!(
        "net.core.{name} clamps `socket_buffer` from {wanted} to {allowed} bytes, so bursts are dropped"
    );
    Weak(problem, format!("sysctl -w net.core.{name}={wanted}"))
}

/// `usable` allows for a control group's quota too.
fn cores(allowed: &str, usable: usize, shards: usize) -> Finding {
    if usable > shards {
        return Fine(format!(
            "{usable} usable (CPU set {allowed}) for {shards} shard(s) and the game thread"
        ));
    }
    let fewer = if usable > 1 { format!("set `shards` to {}, or ", usable - 1) } else { String::new() };
    Weak(
        format!("{usable} usable (CPU set {allowed}), so the game thread shares one with a shard"),
        format!("{fewer}allow {} cores", shards + 1),
    )
}

fn huge_pages(mode: &str) -> Finding {
    match mode.contains("[never]") {
        true => Weak(
            "they are off, which makes large tables slower".to_owned(),
            "echo madvise > /sys/kernel/mm/transparent_hugepage/enabled".to_owned(),
        ),
        false => Fine("tables can use them".to_owned()),
    }
}

fn files(most: Option<u64>, wanted: usize) -> Finding {
    match most {
        Some(most) if most < wanted as u64 => Weak(
            format!("`load` can open {most}, and needs one for each client of a remote server"),
            format!("ulimit -Hn {wanted} as root, or LimitNOFILE={wanted} in the unit"),
        ),
        _ => Fine(format!("enough for `load` to run {wanted} clients of a remote server")),
    }
}

/// Really starts a server, but on a port of its own, so that one that is running is left alone.
fn start(config: Config) -> Finding {
    let needed = config.memory_needed().div_ceil(1 << 20);
    match Server::bind("127.0.0.1:0", config.socket_buffer(4096)) {
        Ok(server) => {
            Fine(format!("a server for {} connections starts, in {needed} MiB", server.max_connections()))
        }
        Err(error) => Broken(error.to_string()),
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
            Fine(fact) => say(format_args!("ok    {topic:<11} {fact}"))?,
            Weak(problem, remedy) => {
                say(format_args!("warn  {topic:<11} {problem}\n      {:<11} fix: {remedy}", ""))?
            }
            Broken(problem) => say(format_args!("FAIL  {topic:<11} {problem}"))?,
        }
    }
    ensure!(
        !findings.iter().any(|finding| matches!(finding.1, Broken(_))),
        "a server with these settings would not start here"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_weakness_comes_with_its_remedy() {
        let remedy = |finding: Finding| if let Weak(_, remedy) = finding { Some(remedy) } else { None };
        assert_eq!(
            remedy(buffer("rmem_max", 212_992, 4 << 20)).unwrap(),
            "sysctl -w net.core.rmem_max=4194304"
        );
        assert_eq!(remedy(cores("0-3", 4, 4)).unwrap(), "set `shards` to 3, or allow 5 cores");
        assert_eq!(
            ["4.19.0", "5.15.0-91-generic", "6.1.0", "10.0"].map(|release| remedy(kernel(release)).is_some()),
            [true, true, false, false]
        );
        assert!(
            remedy(huge_pages("always madvise [never]")).is_some()
                && remedy(files(Some(1024), 5000)).is_some()
        );
    }
}
