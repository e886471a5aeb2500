//! A test's settings.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use tickwire::{Config, Credentials};

use crate::group::Issuer;
use crate::run::Run;
use crate::schedule::Schedule;
use crate::{Error, Group, Report, Threshold, invalid};

/// A search ends when its bounds are within one part in this many.
const SEARCH_PRECISION: usize = 20;

/// How a running test shows itself, on standard error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// A live line on a terminal, and otherwise a plain line each second.
    #[default]
    Auto,
    /// Not at all.
    Silent,
}

/// Groups of clients, and how their number changes over time.
#[derive(Clone)]
#[must_use]
pub struct LoadTest {
    pub(crate) name: String,
    pub(crate) address: String,
    pub(crate) config: Config,
    pub(crate) shards: usize,
    pub(crate) credentials: Rc<Issuer>,
    pub(crate) groups: Vec<Group>,
    pub(crate) schedule: Schedule,
    /// This generator's index, and how many there are.
    pub(crate) part: (usize, usize),
    pub(crate) start_at: Option<SystemTime>,
    pub(crate) progress: Progress,
    pub(crate) stop: Arc<AtomicBool>,
}

impl std::fmt::Debug for LoadTest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LoadTest").field("name", &self.name).finish_non_exhaustive()
    }
}

impl LoadTest {
    /// A test of the server at this address. Its clients trust any server key.
    pub fn new(address: impl ToString) -> Self {
        Self {
            name: "load test".to_owned(),
            address: address.to_string(),
            config: Config::default(),
            shards: 1,
            credentials: Rc::new(|_| Ok(Credentials::trust_anyone())),
            groups: Vec::new(),
            schedule: Schedule::default(),
            part: (0, 1),
            start_at: None,
            progress: Progress::Auto,
            stop: Arc::default(),
        }
    }

    /// The report's title.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The clients' settings. The test sets `max_connections` and `shards` itself.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// The number of network threads for each group. Default: 1.
    pub fn shards(self, shards: usize) -> Self {
        Self { shards, ..self }
    }

    /// Makes each connection's credentials from its client's number.
    pub fn credentials(self, issue: impl Fn(usize) -> Result<Credentials, Error> + 'static) -> Self {
        Self { credentials: Rc::new(issue), ..self }
    }

    /// Adds a group.
    pub fn group(mut self, group: Group) -> Self {
        self.groups.push(group);
        self
    }

    /// Has this many clients connect before the first stage begins. Default: none.
    pub fn clients(mut self, clients: usize) -> Self {
        self.schedule.initial = clients;
        self
    }

    /// Adds a stage, over which the number of clients moves evenly to `clients`.
    pub fn stage(mut self, length: Duration, clients: usize) -> Self {
        self.schedule.stages.push((length, clients));
        self
    }

    /// Scales every stage so that the most clients at a time are `peak`.
    pub fn scaled_to(self, peak: usize) -> Self {
        Self { schedule: self.schedule.scaled(peak), ..self }
    }

    /// Runs only this generator's share: the clients whose number leaves `index` when divided by
    /// `generators`. [`Report::merge`] puts the results together.
    pub fn part(self, index: usize, generators: usize) -> Self {
        Self { part: (index, generators), ..self }
    }

    /// Holds the first stage back until then, so that several generators begin together.
    pub fn start_at(self, time: SystemTime) -> Self {
        Self { start_at: Some(time), ..self }
    }

    /// How the test shows itself while it runs.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// Has Ctrl-C or SIGTERM end the test early, with its report. A second one ends the process.
    pub fn stop_on_interrupt(self) -> Result<Self, Error> {
        for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(signal, 1, self.stop.clone())?;
            signal_hook::flag::register(signal, self.stop.clone())?;
        }
        Ok(self)
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Runs the test. The clients' own failures are in the report, unless they come before the first stage.
    pub fn run(&self) -> Result<Report, Error> {
        self.run_watched(|| {})
    }

    /// As [`run`](Self::run), with a call as the first stage begins and another as the last ends.
    #[doc(hidden)]
    pub fn run_watched(&self, mut on_edge: impl FnMut()) -> Result<Report, Error> {
        if self.part.0 >= self.part.1 {
            return Err(invalid(format_args!(
                "generator {} of {} does not exist; they count from 0",
                self.part.0, self.part.1
            )));
        } else if self.schedule.peak() == 0 || self.schedule.duration().is_zero() {
            return Err(invalid("a test needs a stage with some length and some clients"));
        } else if self.groups.iter().all(|group| group.share == 0) {
            return Err(invalid("a test needs a group with a share of the clients"));
        }
        let mut run = Run::new(self)?;
        run.connect()?;
        on_edge();
        run.measure()?;
        on_edge();
        run.finish()
    }

    /// Finds the most clients, up to `limit` and to within 5%, with which the test meets the
    /// thresholds. It doubles them from the test's own peak, and then halves the gap. Returns that
    /// run's report, if any run passed. `on_run` sees every report, and whether it passed. After an
    /// interrupt it returns the best so far, or else the unfinished one, marked as interrupted.
    pub fn search(
        &self,
        thresholds: &[Threshold],
        limit: usize,
        mut on_run: impl FnMut(usize, Result<&Report, &Error>, bool),
    ) -> Result<Option<Report>, Error> {
        let (mut best, mut passed, mut failed) = (None, 0, None);
        let mut clients = self.schedule.peak().min(limit);
        while clients > passed && !self.is_stopped() {
            let outcome = self.clone().scaled_to(clients).run();
            let passes = |report: &Report| {
                report.is_whole() && thresholds.iter().all(|threshold| threshold.is_met(report))
            };
            on_run(clients, outcome.as_ref(), outcome.as_ref().is_ok_and(passes));
            match outcome {
                Ok(report) if passes(&report) => (best, passed) = (Some(report), clients),
                Ok(report) if self.is_stopped() => best = best.or(Some(report)),
                Err(Error::Connect { connected: 1.., .. }) | Ok(_) => failed = Some(clients),
                Err(Error::Connect { .. }) if best.is_some() => failed = Some(clients),
                Err(error) => return Err(error),
            }
            clients = match failed {
                None => limit.min(2 * clients),
                Some(failed) if (failed - passed) * SEARCH_PRECISION > failed => passed.midpoint(failed),
                Some(_) => passed,
            };
        }
        Ok(best.map(|best| if self.is_stopped() { best.mark_interrupted() } else { best }))
    }
}
