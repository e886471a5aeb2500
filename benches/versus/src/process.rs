//! Starts child processes, and reads what they cost.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;

use crate::apps::Outcome;
use crate::job::Job;

/// The first argument of a child that performs a job, and of one that is the `tickwire` command.
pub const JOB: &str = "job";
pub const TICKWIRE: &str = "tickwire";

pub fn raise_file_limit() -> nix::Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)
}

/// User and system time of all of a process's threads, with the soft interrupts that ran on them.
pub fn cpu_time(process: Pid) -> nix::Result<Duration> {
    Ok(nix::time::clock_getcpuclockid(process)?.now()?.into())
}

/// A child process, which is killed when this is dropped.
pub struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    fn spawn<'a>(arguments: impl IntoIterator<Item = &'a str>) -> anyhow::Result<Self> {
        Self::of(Command::new(std::env::current_exe()?).args(arguments))
    }

    pub fn of(command: &mut Command) -> anyhow::Result<Self> {
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        Ok(Self { output: BufReader::new(child.stdout.take().context("no pipe")?), child })
    }

    pub fn start(job: Job) -> anyhow::Result<Self> {
        Self::spawn([JOB, &serde_json::to_string(&job)?])
    }

    /// A `tickwire relay` towards `server`.
    pub fn relay(server: SocketAddr, flags: &str) -> anyhow::Result<Self> {
        Self::spawn(format!("{TICKWIRE} relay {server} --listen 127.0.0.1:0 {flags}").split_whitespace())
    }

    pub fn line(&mut self) -> anyhow::Result<String> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "a child process has failed");
        Ok(line)
    }

    pub fn address(&mut self) -> anyhow::Result<SocketAddr> {
        Ok(self.line()?.trim_start_matches("listening on ").trim().parse()?)
    }

    pub fn outcome(&mut self) -> anyhow::Result<Outcome> {
        Ok(serde_json::from_str(&self.line()?)?)
    }

    /// Waits for it to end.
    pub fn succeeds(&mut self) -> anyhow::Result<bool> {
        std::io::copy(&mut self.output, &mut std::io::sink())?;
        Ok(self.child.wait()?.success())
    }

    pub fn id(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn resident_bytes(&self) -> anyhow::Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("it has ended")?;
        Ok(1024 * line.trim_end_matches("kB").trim().parse::<u64>()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
