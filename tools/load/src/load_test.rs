//! The description of a test: its server, groups, stages and thresholds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use tickwire::{Config, Credentials};

use crate::error::{Error, invalid};
use crate::group::{Group, MakeCredentials};
use crate::interrupt::interrupt_flag;
use crate::limits::{
    MAX_CLIENTS, MAX_GENERATORS, MAX_GROUPS, MAX_RELAYED_CLIENTS, MAX_SHARDS, MAX_STAGES, MAX_THRESHOLDS,
};
use crate::misbehavior::Misbehavior;
use crate::progress::Progress;
use crate::report::{TestSummary, Threshold};
use crate::schedule::{Schedule, assign_groups};

/// Groups of clients, and how their number changes over time.
#[derive(Clone)]
#[must_use]
pub struct LoadTest {
    pub(crate) name: String,
    pub(crate) address: String,
    pub(crate) config: Config,
    pub(crate) shards: usize,
    pub(crate) credentials: Rc<MakeCredentials>,
    pub(crate) groups: Vec<Group>,
    pub(crate) schedule: Schedule,
    /// The clients of each kind, in addition to those of the schedule.
    pub(crate) misbehaving: BTreeMap<Misbehavior, usize>,
    pub(crate) thresholds: Vec<Threshold>,
    /// This generator's index, from 0.
    pub(crate) generator: usize,
    pub(crate) generators: usize,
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
            misbehaving: BTreeMap::new(),
            thresholds: Vec::new(),
            generator: 0,
            generators: 1,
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
    pub fn credentials(self, make: impl Fn(usize) -> Result<Credentials, Error> + 'static) -> Self {
        Self { credentials: Rc::new(make), ..self }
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

    /// Adds this many clients that misbehave from a third of the way through the test. They connect before
    /// the first stage, are divided among the groups by their shares, and run those groups' bots. Neither
    /// the stages nor [`scaled_to`](Self::scaled_to) change their number.
    ///
    /// Only [`Report::misbehaving`](crate::Report::misbehaving) counts them, so what happens to them does
    /// not change the verdict.
    pub fn misbehave(mut self, kind: Misbehavior, clients: usize) -> Self {
        if clients > 0 {
            let count = self.misbehaving.entry(kind).or_default();
            *count = count.saturating_add(clients);
        }
        self
    }

    /// Adds conditions that the report must meet to [pass](crate::Report::verdict). They are saved with it.
    pub fn thresholds(mut self, thresholds: &[Threshold]) -> Self {
        self.thresholds.extend_from_slice(thresholds);
        self
    }

    /// Scales every stage so that the most clients at a time are `peak`.
    pub fn scaled_to(self, peak: usize) -> Self {
        Self { schedule: self.schedule.scaled(peak), ..self }
    }

    /// Runs only one generator's share of the test: the clients whose number modulo `generators` is
    /// `index`. [`Report::merge`](crate::Report::merge) combines the generators' results.
    pub fn generator(self, index: usize, generators: usize) -> Self {
        Self { generator: index, generators, ..self }
    }

    /// Delays the first stage until `time`, so that several generators begin together.
    pub fn start_at(self, time: SystemTime) -> Self {
        Self { start_at: Some(time), ..self }
    }

    /// Whether the test prints its progress while it runs.
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// Makes Ctrl-C or SIGTERM end the test early, with its report. See [`interrupt_flag`].
    pub fn stop_on_interrupt(self) -> Result<Self, Error> {
        Ok(Self { stop: interrupt_flag()?, ..self })
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub(crate) fn misbehaving_clients(&self) -> usize {
        self.misbehaving.values().copied().fold(0, usize::saturating_add)
    }

    /// Divides the clients with these numbers among the groups. Returns the groups of which this generator
    /// runs some clients, each with their numbers.
    pub(crate) fn clients_by_group(
        &self,
        numbers: Range<usize>,
    ) -> impl Iterator<Item = (&Group, Vec<usize>)> {
        let mut clients_by_group = vec![Vec::new(); self.groups.len()];
        let assignments = numbers.zip(assign_groups(self.groups.iter().map(|group| group.share).collect()));
        for (client, group) in assignments.filter(|(client, _)| client % self.generators == self.generator) {
            clients_by_group[group].push(client);
        }
        self.groups.iter().zip(clients_by_group).filter(|(_, clients)| !clients.is_empty())
    }

    pub(crate) fn summary(&self) -> TestSummary<'_> {
        TestSummary {
            name: &self.name,
            generator: self.generator,
            generators: self.generators,
            peak: self.schedule.peak(),
            duration: self.schedule.duration(),
            thresholds: &self.thresholds,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let (index, generators, peak) = (self.generator, self.generators, self.schedule.peak());
        let counts = [
            ("clients", peak.saturating_add(self.misbehaving_clients()), MAX_CLIENTS),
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
            return self.validate_misbehaving();
        })
    }

    fn validate_misbehaving(&self) -> Result<(), Error> {
        let limit = MAX_RELAYED_CLIENTS * self.generators;
        match self.misbehaving.iter().find(|&(kind, &count)| kind.links().is_some() && count > limit) {
            Some((kind, count)) => Err(invalid(format_args!(
                "{count} clients cannot {kind}; the limit is {MAX_RELAYED_CLIENTS} for each generator"
            ))),
            None => Ok(()),
        }
    }

    /// A group whose share is above zero, but too small for a single client.
    pub(crate) fn empty_group(&self) -> Option<&Group> {
        let mut empty: BTreeSet<usize> =
            (0..self.groups.len()).filter(|&group| self.groups[group].share > 0).collect();
        for group in
            assign_groups(self.groups.iter().map(|group| group.share).collect()).take(self.schedule.peak())
        {
            if empty.remove(&group) && empty.is_empty() {
                break;
            }
        }
        empty.first().map(|&group| &self.groups[group])
    }
}
