//! A test's settings.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use tickwire::{Config, Credentials};

use crate::group::Issuer;
use crate::limits::{MAX_CLIENTS, MAX_GENERATORS, MAX_GROUPS, MAX_SHARDS, MAX_STAGES, MAX_THRESHOLDS};
use crate::run::Run;
use crate::schedule::{Schedule, deal};
use crate::{Error, Group, Report, Threshold, invalid, stop_flag};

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
    pub(crate) thresholds: Vec<Threshold>,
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
            thresholds: Vec::new(),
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

    /// Adds conditions that the report must meet to [pass](Report::verdict). They are saved with it.
    pub fn thresholds(mut self, thresholds: &[Threshold]) -> Self {
        self.thresholds.extend_from_slice(thresholds);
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

    /// Has Ctrl-C or SIGTERM end the test early, with its report. Another, half a second or more
    /// later, ends the process.
    pub fn stop_on_interrupt(self) -> Result<Self, Error> {
        Ok(Self { stop: stop_flag()?, ..self })
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Runs the test. The clients' own failures are in the report, unless they come before the first
    /// stage, so ask it for its [`verdict`](Report::verdict).
    pub fn run(&self) -> Result<Report, Error> {
        self.run_watched(|| {})
    }

    /// As [`run`](Self::run), with a call as the first stage begins and another as the last ends.
    #[doc(hidden)]
    pub fn run_watched(&self, mut on_edge: impl FnMut()) -> Result<Report, Error> {
        self.validate()?;
        let mut run = Run::new(self)?;
        run.connect()?;
        on_edge();
        run.measure()?;
        on_edge();
        run.finish()
    }

    fn validate(&self) -> Result<(), Error> {
        let ((index, generators), peak) = (self.part, self.schedule.peak());
        let counts = [
            ("clients", peak, MAX_CLIENTS),
            ("generators", generators, MAX_GENERATORS),
            ("shards", self.shards, MAX_SHARDS),
            ("groups", self.groups.len(), MAX_GROUPS),
            ("stages", self.schedule.stages.len(), MAX_STAGES),
            ("thresholds", self.thresholds.len(), MAX_THRESHOLDS),
        ];
        Err(if let Some((what, count, limit)) = counts.into_iter().find(|(_, count, limit)| count > limit) {
            invalid(format_args!("a test has at most {limit} {what}, not {count}"))
        } else if index >= generators {
            invalid(format_args!("generator {index} of {generators} does not exist; they count from 0"))
        } else if peak == 0 || self.schedule.duration().is_zero() {
            invalid("a test needs a stage with some length and some clients")
        } else if generators > peak {
            invalid(format_args!("there are more generators than clients: {generators} for {peak}"))
        } else if self.groups.iter().all(|group| group.share == 0) {
            invalid("a test needs a group with a share of the clients")
        } else if let Some(Group { name, .. }) = self.empty_group() {
            invalid(format_args!(
                "`{name}` gets none of the {peak} client(s); add clients, or raise its share"
            ))
        } else {
            return Ok(());
        })
    }

    /// A group that has a share, and too small a one for a single client.
    pub(crate) fn empty_group(&self) -> Option<&Group> {
        let mut empty: BTreeSet<usize> =
            (0..self.groups.len()).filter(|&group| self.groups[group].share > 0).collect();
        for group in deal(self.groups.iter().map(|group| group.share).collect()).take(self.schedule.peak()) {
            if empty.remove(&group) && empty.is_empty() {
                break;
            }
        }
        empty.first().map(|&group| &self.groups[group])
    }
}
