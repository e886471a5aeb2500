//! Starts a host's shard threads, and stops them.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};

use core_affinity::CoreId;

use super::machine;
use super::shard::{Resident, Shard};
use super::signals::Signals;
use crate::config::{Config, IoBackend};
use crate::error::Error;
use crate::host::{Half, assemble};
use crate::io::{Mmsg, Sockets, Uring};
use crate::memory::Budget;
use crate::protocol::Role;
use crate::pump::Pump;
use crate::security::Entropy;
use crate::system::Thread;

/// The most datagrams in one receive or send. A connection's share of it must stay well inside
/// the 512 packets that an ack can cover.
const BATCH: usize = 256;
const COMPLETIONS: u32 = 2048;

/// The threads. Dropping this stops them.
pub(super) struct Crew {
    pub signals: Arc<Signals>,
    pub io: IoBackend,
    threads: Vec<Thread>,
}

/// What a shard needs before it runs. `settle` is called on its thread with the game's halves,
/// and returns what stays there and what goes to the starter.
pub(super) struct Post<S> {
    pub sockets: Sockets,
    pub role: Role,
    pub settle: S,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each shard")]
enum Backend {
    Uring(Uring),
    /// With why it is not on io_uring, if it wanted to be.
    Mmsg(Mmsg, Option<io::Error>),
}

fn open(config: &Config, sockets: Sockets, signals: &Signals, shard: usize) -> Result<Backend, Error> {
    let (batching, bell) = (config.batching(BATCH), &signals.shard_bells[shard]);
    let (sockets, refusal) = match config.io {
        IoBackend::Mmsg => (sockets, None),
        wanted => match Uring::new(sockets, bell.clone(), batching, COMPLETIONS) {
            Ok(io) => return Ok(Backend::Uring(io)),
            Err((_, cause)) if wanted == IoBackend::Uring => return Err(Error::Uring(cause)),
            Err((sockets, cause)) => (sockets, Some(cause)),
        },
    };
    let io = Mmsg::new(sockets, Some(bell.clone()), batching, &mut Budget::resident());
    Ok(Backend::Mmsg(io.map_err(Error::system("set up the sockets"))?, refusal))
}

type Report<T> = Result<(T, Option<io::Error>), Error>;

impl<S> Post<S> {
    /// The memory is allocated here, after pinning, so that it is on the core's own NUMA node.
    fn work<R: Resident, T>(
        self,
        config: &Config,
        (index, core): (usize, Option<CoreId>),
        signals: Arc<Signals>,
        report: &mpsc::SyncSender<Report<T>>,
    ) -> io::Result<()>
    where
        S: FnOnce(Vec<Half>, &Arc<Signals>) -> Result<(R, T), Error>,
    {
        core.map(core_affinity::set_for_current);
        let build = || {
            let budget = &mut Budget::resident();
            let (halves, core) = assemble(config, index, self.role, Entropy::System, budget)?;
            let (pump, backend) =
                (Pump::new(core, config, BATCH, budget)?, open(config, self.sockets, &signals, index)?);
            let (resident, outcome) = (self.settle)(halves, &signals)?;
            Ok((Shard::new(index, pump, config.batch_window, signals, resident), backend, outcome))
        };
        // The receiver is gone only if another shard has failed, and then this one is told to stop.
        let report = |message: Report<T>| drop(report.send(message));
        match build() {
            Ok((mut shard, Backend::Uring(io), outcome)) => {
                report(Ok((outcome, None)));
                shard.run(io)
            }
            Ok((mut shard, Backend::Mmsg(io, refusal), outcome)) => {
                report(Ok((outcome, refusal)));
                shard.run(io)
            }
            Err(error) => {
                report(Err(error));
                Ok(())
            }
        }
    }
}

impl Crew {
    /// Starts a shard for each post, and returns what each has settled on.
    pub fn start<S, R, T>(config: &Config, posts: Vec<Post<S>>) -> Result<(Self, Vec<T>), Error>
    where
        S: FnOnce(Vec<Half>, &Arc<Signals>) -> Result<(R, T), Error> + Send + 'static,
        R: Resident,
        T: Send + 'static,
    {
        let mut crew = Self::new(config)?;
        let cores = machine::cores(config, posts.iter().any(|post| matches!(post.role, Role::Dial(_))))?;
        let mut reports = Vec::new();
        for (post, place) in posts.into_iter().zip(cores.into_iter().enumerate()) {
            let ((report, receiver), config) = (mpsc::sync_channel(1), config.clone());
            crew.spawn(move |signals| post.work(&config, place, signals, &report))?;
            reports.push(receiver);
        }
        let (mut outcomes, mut refusal) = (Vec::new(), None);
        for receiver in reports {
            let (outcome, refused) = receiver.recv().map_err(|_| crew.failure_after_stopping())??;
            outcomes.push(outcome);
            refusal = refusal.or(refused);
        }
        if let Some(cause) = refusal {
            tracing::warn!("io_uring is not available ({cause}); using recvmmsg and sendmmsg");
            crew.io = IoBackend::Mmsg;
        }
        Ok((crew, outcomes))
    }

    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        let io = if config.io == IoBackend::Mmsg { IoBackend::Mmsg } else { IoBackend::Uring };
        Ok(Self { signals: Arc::new(Signals::new(config.shards, config.workers)?), io, threads: Vec::new() })
    }

    /// Runs `work` on a new thread, and turns its error or panic into one for the game.
    pub(super) fn spawn(
        &mut self,
        work: impl FnOnce(Arc<Signals>) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Error> {
        let (index, signals) = (self.threads.len(), self.signals.clone());
        let guarded = move || match catch_unwind(AssertUnwindSafe(|| work(signals.clone()))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => signals.fail(index, error.to_string()),
            Err(panic) => {
                let text = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref::<&str>().copied());
                signals.fail(index, format!("it panicked: {}", text.unwrap_or("no message")));
            }
        };
        let thread = Thread::spawn(&index.to_string(), guarded);
        self.threads.push(thread.map_err(Error::system("start a shard's thread"))?);
        Ok(())
    }

    fn failure_after_stopping(&mut self) -> Error {
        self.stop();
        self.signals
            .check()
            .err()
            .unwrap_or(Error::ShardFailed { shard: 0, reason: "it did not start".to_owned() })
    }

    fn stop(&mut self) {
        self.signals.stop.store(true, Ordering::Release);
        self.signals.shard_bells.iter().for_each(|bell| _ = bell.ring());
        self.threads.clear();
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if self.signals.process.is_current() {
            self.stop();
            self.signals.fail(0, "its server was dropped".to_owned());
        }
    }
}
