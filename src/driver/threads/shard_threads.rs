//! Starts a host's shard threads, and stops them.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Once};

use core_affinity::CoreId;
use crossbeam_channel::Sender;

use super::backend::{Backend, Choice, ShardSockets};
use super::control::ThreadControl;
use super::machine;
use super::pause::{Lender, Pauser};
use super::shard_loop::{InlineGame, ShardLoop};
use crate::base::Error;
use crate::base::memory::Preallocator;
use crate::config::{Config, IoBackend};
use crate::driver::build::build_shard;
use crate::driver::clock::SystemClock;
use crate::driver::thread::Thread;
use crate::protocol::Role;
use crate::queues::GameQueues;
use crate::security::Entropy;

/// The threads. Dropping this stops them.
pub(super) struct ShardThreads {
    pub control: Arc<ThreadControl>,
    pub io: IoBackend,
    pub pauser: Pauser,
    threads: Vec<Thread>,
}

/// What a shard needs before it runs. `attach` is called on its thread with the workers' ends of its
/// queues. It returns the game that stays on that thread, and what goes to the thread that starts it.
pub(super) struct ShardSetup<S> {
    pub sockets: ShardSockets,
    pub role: Role,
    pub attach: S,
}

type Started<T> = Result<(T, Choice), Error>;

impl<S> ShardSetup<S> {
    /// The memory is allocated here, after pinning, so that it is on the core's own NUMA node.
    fn work<R: InlineGame, T>(
        self,
        config: &Config,
        (index, core): (usize, Option<CoreId>),
        (control, lender): (Arc<ThreadControl>, Lender),
        report: &Sender<Started<T>>,
    ) -> io::Result<()>
    where
        S: FnOnce(Vec<GameQueues>, &Arc<ThreadControl>) -> Result<(R, T), Error>,
    {
        if let Some(core) = core {
            core_affinity::set_for_current(core);
        }
        let build = || {
            let memory = &mut Preallocator::resident();
            let (event_loop, queues) = build_shard(config, (index, self.role), Entropy::System, memory)?;
            let backend = Backend::open(config, self.sockets, &control.shard_notifiers[index].fd)?;
            let (game, outcome) = (self.attach)(queues, &control)?;
            Ok((ShardLoop::new(index, event_loop, config.batch_window, control, game), backend, outcome))
        };
        // The receiver is gone only if another shard has failed, and then this one is told to stop.
        let report = |message: Started<T>| drop(report.send(message));
        match build() {
            Ok((shard, (backend, choice), outcome)) => {
                report(Ok((outcome, choice)));
                shard.serve(backend, &lender, config)
            }
            Err(error) => {
                report(Err(error));
                Ok(())
            }
        }
    }
}

impl ShardThreads {
    /// Starts a shard for each setup, and returns what each `attach` has passed back. With the clock of a server
    /// that this one replaces, the shards start paused.
    pub fn start<S, R, T>(
        config: &Config,
        setups: Vec<ShardSetup<S>>,
        inherited: Option<SystemClock>,
    ) -> Result<(Self, Vec<T>), Error>
    where
        S: FnOnce(Vec<GameQueues>, &Arc<ThreadControl>) -> Result<(R, T), Error> + Send + 'static,
        R: InlineGame,
        T: Send + 'static,
    {
        let mut shard_threads = Self::new(config, inherited)?;
        let cores = machine::cores(config, setups.iter().any(|setup| matches!(setup.role, Role::Dial(_))))?;
        let mut reports = Vec::new();
        for (setup, placement) in setups.into_iter().zip(cores.into_iter().enumerate()) {
            let ((report, receiver), config) = (crossbeam_channel::bounded(1), config.clone());
            let lender = shard_threads.pauser.add_shard();
            shard_threads.spawn(move |control| setup.work(&config, placement, (control, lender), &report))?;
            reports.push(receiver);
        }
        let (mut outcomes, mut uring_error) = (Vec::new(), None);
        for receiver in reports {
            let (outcome, (io, error)) =
                receiver.recv().map_err(|_| shard_threads.failure_after_stopping())??;
            outcomes.push(outcome);
            (shard_threads.io, uring_error) = (io, uring_error.or(error));
        }
        if let Some(cause) = uring_error {
            // A load test starts many hosts, and the cause is the same for all.
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                tracing::warn!("io_uring is not available ({cause}); using recvmmsg and sendmmsg")
            });
            shard_threads.io = IoBackend::Mmsg;
        }
        Ok((shard_threads, outcomes))
    }

    pub(super) fn new(config: &Config, inherited: Option<SystemClock>) -> Result<Self, Error> {
        let control = Arc::new(ThreadControl {
            spins: config.busy_poll,
            pause: inherited.is_some().into(),
            clock: inherited.unwrap_or_else(SystemClock::start),
            ..ThreadControl::new(config.shards, config.workers)?
        });
        Ok(Self { pauser: Pauser::new(control.clone()), control, io: config.io, threads: Vec::new() })
    }

    /// Runs `work` on a new thread, and turns its error or panic into one for the game.
    pub(super) fn spawn(
        &mut self,
        work: impl FnOnce(Arc<ThreadControl>) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Error> {
        let (index, control) = (self.threads.len(), self.control.clone());
        let guarded = move || match catch_unwind(AssertUnwindSafe(|| work(control.clone()))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => control.fail(index, error.to_string()),
            Err(panic) => {
                let text = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref::<&str>().copied());
                control.fail(index, format!("it panicked: {}", text.unwrap_or("no message")));
            }
        };
        let thread = Thread::spawn(&index.to_string(), guarded);
        self.threads.push(thread.map_err(Error::system("start a shard's thread"))?);
        Ok(())
    }

    fn failure_after_stopping(&mut self) -> Error {
        self.stop();
        self.control
            .check()
            .err()
            .unwrap_or(Error::ShardFailed { shard: 0, reason: "it did not start".to_owned() })
    }

    fn stop(&mut self) {
        self.control.stop.store(true, Ordering::Release);
        self.control.shard_notifiers.iter().for_each(|notifier| _ = notifier.notify());
        self.pauser.dismiss();
        self.threads.clear();
    }
}

impl Drop for ShardThreads {
    fn drop(&mut self) {
        if self.control.process.is_current() {
            self.stop();
            self.control.fail(0, "its server was dropped".to_owned());
        }
    }
}
