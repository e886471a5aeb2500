//! A veth pair on which each end receives on its own core, as two machines would.
//!
//! Left alone, the kernel does a veth's receiving on the sender's core and charges it to the sender. Here each end
//! has a kernel thread for it, whose time can be read.

use std::collections::HashSet;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::{Context, ensure};
use nix::sched::{CloneFlags, setns};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::affinity::{CLIENT_CORE, SERVER_CORE, pin_thread};

pub const SERVER_INTERFACE: &str = "game";
const CLIENT_INTERFACE: &str = "players";
/// How long a receiving thread lets datagrams gather, as a network card does before it interrupts.
const COALESCE_NANOSECONDS: u32 = 50_000;

/// What joins a server and its clients.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Link {
    Loopback,
    /// The pair that the benchmark with this process id has made.
    Veth(u32),
}

impl Link {
    pub fn server_address(self) -> Ipv4Addr {
        if self == Self::Loopback { Ipv4Addr::LOCALHOST } else { Ipv4Addr::new(198, 18, 0, 1) }
    }

    /// Moves this thread, and those that it starts, to the `server` or the `client` end.
    pub fn enter(self, end: &str) -> anyhow::Result<()> {
        let Self::Veth(id) = self else { return Ok(()) };
        Ok(setns(File::open(format!("/run/netns/versus{id}-{end}"))?, CloneFlags::CLONE_NEWNET)?)
    }
}

/// The pair, which is removed when this is dropped.
pub struct Veth {
    name: String,
    /// The thread that receives for the server, and the one for the clients.
    pub receivers: Vec<Pid>,
}

fn run(command: &mut Command) -> anyhow::Result<()> {
    ensure!(command.status()?.success(), "{command:?} failed: a veth pair needs root, ip and ethtool");
    Ok(())
}

fn script(action: &str, name: &str) -> anyhow::Result<()> {
    run(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/deploy/veth-pair"))
        .args([action, name]))
}

fn receiving_threads(interface: &str) -> anyhow::Result<HashSet<Pid>> {
    let receiver = |entry: fs::DirEntry| {
        let name = fs::read_to_string(entry.path().join("comm")).ok()?;
        let id = entry.file_name().to_str()?.parse().ok()?;
        name.starts_with(&format!("napi/{interface}")).then_some(Pid::from_raw(id))
    };
    Ok(fs::read_dir("/proc")?.flatten().filter_map(receiver).collect())
}

impl Veth {
    pub fn up() -> anyhow::Result<Self> {
        let name = format!("versus{}", std::process::id());
        script("up", &name)?;
        let mut veth = Self { name, receivers: Vec::new() };
        veth.receive_in_thread("server", SERVER_INTERFACE, SERVER_CORE)?;
        veth.receive_in_thread("client", CLIENT_INTERFACE, CLIENT_CORE)?;
        Ok(veth)
    }

    fn receive_in_thread(&mut self, end: &str, interface: &str, core: Option<usize>) -> anyhow::Result<()> {
        let before = receiving_threads(interface)?;
        // A veth queues for a thread only with GRO on, and only what comes from a peer with TSO off.
        let commands = format!(
            "ethtool -K {interface} gro on tso off >/dev/null; cd /sys/class/net/{interface}; echo 1 >threaded; \
             echo {COALESCE_NANOSECONDS} >gro_flush_timeout; echo 2 >napi_defer_hard_irqs"
        );
        run(Command::new("ip").args([
            "netns",
            "exec",
            &format!("{}-{end}", self.name),
            "sh",
            "-ec",
            &commands,
        ]))?;
        let after = receiving_threads(interface)?;
        let thread = *after.difference(&before).next().context("the kernel started no receiving thread")?;
        self.receivers.push(thread);
        // As a soft interrupt does, it goes before the programs on its core.
        run(Command::new("chrt").args(["--fifo", "--pid", "1", &thread.to_string()]))?;
        pin_thread(thread, core)
    }
}

impl Drop for Veth {
    fn drop(&mut self) {
        if let Err(error) = script("down", &self.name) {
            eprintln!("{error}");
        }
    }
}
