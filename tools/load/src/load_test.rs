//! The description of a test: its servers, groups, stages and thresholds.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use tickwire::{Config, Credentials, PublicKey, TokenKey};

use crate::bot::Measurement;
use crate::error::Error;
use crate::group::Group;
use crate::interrupt::interrupt_flag;
use crate::login::{Login, Tokens};
use crate::misbehavior::Misbehavior;
use crate::report::Threshold;
use crate::schedule::Schedule;

/// Whether a running test prints its progress on standard error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// A view that updates in place on a terminal, and otherwise a plain line each second.
    #[default]
    Auto,
    /// Nothing is printed.
    Silent,
}

/// Groups of clients, and how their number changes over time.
#[derive(Clone)]
#[must_use]
pub struct LoadTest {
    pub(crate) name: String,
    pub(crate) servers: Vec<String>,
    /// Where to read the servers' metrics.
    pub(crate) metrics: Vec<String>,
    pub(crate) config: Config,
    pub(crate) shards: usize,
    pub(crate) large_message_pool: Option<usize>,
    pub(crate) seed: Option<u64>,
    pub(crate) login: Login,
    pub(crate) groups: Vec<Group>,
    pub(crate) schedule: Schedule,
    /// The clients of each kind, in addition to those of the schedule.
    pub(crate) misbehaving: BTreeMap<Misbehavior, usize>,
    pub(crate) thresholds: Vec<Threshold>,
    /// This generator's index, from 0.
    pub(crate) generator: usize,
    pub(crate) generators: usize,
    pub(crate) start_at: Option<SystemTime>,
    pub(crate) owes_warning: Cell<bool>,
    pub(crate) progress: Progress,
    pub(crate) stop: Arc<AtomicBool>,
}

impl std::fmt::Debug for LoadTest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LoadTest").field("name", &self.name).finish_non_exhaustive()
    }
}

impl LoadTest {
    /// A test of the server at this address. Its clients trust any server key, with a warning on standard error,
    /// until [`trust`](Self::trust), [`tokens`](Self::tokens) or [`trust_anyone`](Self::trust_anyone) says whom to trust.
    pub fn new(address: impl ToString) -> Self {
        Self {
            name: "load test".to_owned(),
            servers: vec![address.to_string()],
            metrics: Vec::new(),
            config: Config::default(),
            shards: 1,
            large_message_pool: None,
            seed: None,
            login: Login::TrustAnyone,
            groups: Vec::new(),
            schedule: Schedule::default(),
            misbehaving: BTreeMap::new(),
            thresholds: Vec::new(),
            generator: 0,
            generators: 1,
            start_at: None,
            owes_warning: Cell::new(true),
            progress: Progress::Auto,
            stop: Arc::default(),
        }
    }

    /// Adds another server. Each group's clients are divided evenly among the servers, and the report has
    /// each server's figures beside those of the whole.
    pub fn server(mut self, address: impl ToString) -> Self {
        self.servers.push(address.to_string());
        self
    }

    /// Reads a server's own metrics while the test runs, for the report. This is the `HOST:PORT` or the
    /// `http://` URL at which it serves Prometheus text. A simulated test reads none.
    pub fn metrics(mut self, address: impl ToString) -> Self {
        self.metrics.push(address.to_string());
        self
    }

    /// The report's title.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The clients' settings. The test sets `max_connections` and `shards` itself.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// The number of network threads, which all groups share. Default: 1.
    pub fn shards(self, shards: usize) -> Self {
        Self { shards, ..self }
    }

    /// The bytes that each network thread has for messages over 4 KiB, each way. By default a scenario sizes
    /// that for its own messages, and for other bots it is as in the [`config`](Self::config).
    pub fn large_message_pool(self, bytes: usize) -> Self {
        Self { large_message_pool: Some(bytes), ..self }
    }

    /// What the bots' random numbers, think times and links follow from. By default a run on sockets draws
    /// one, which its report gives, and a simulated run takes the simulator's.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Makes the clients trust only these keys: one for all servers, or one for each in their order.
    pub fn trust(self, server_keys: &[PublicKey]) -> Self {
        Self { login: Login::TrustKeys(server_keys.to_vec()), ..self }
    }

    /// Makes the clients trust any server key, without a warning. A group that has a key of its own keeps it.
    pub fn trust_anyone(self) -> Self {
        Self { login: Login::TrustAnyone, owes_warning: Cell::new(false), ..self }
    }

    /// Whether any group's clients would encrypt for whoever answers.
    pub fn trusts_any_key(&self) -> bool {
        let is_open =
            |group: &Group| matches!(group.login.as_ref().unwrap_or(&self.login), Login::TrustAnyone);
        self.config.is_encrypted() && self.groups.iter().any(is_open)
    }

    pub(crate) fn warn_of_trust_once(&self) {
        if self.owes_warning.take() && self.trusts_any_key() {
            let warning = "warning: trusting any server key; call `LoadTest::trust` to be sure who answers";
            let _ = writeln!(std::io::stderr(), "{warning}");
        }
    }

    /// As [`trust`](Self::trust), and gives each connection a token with its client's number for the user id.
    pub fn tokens(self, key: TokenKey, server_keys: &[PublicKey]) -> Self {
        let tokens = Tokens { key, server_keys: server_keys.to_vec(), user_data: String::new() };
        Self { login: Login::Tokens(tokens), ..self }
    }

    /// Makes each connection's credentials from its client's number.
    pub fn credentials(self, make: impl Fn(usize) -> Result<Credentials, Error> + 'static) -> Self {
        Self { login: Login::Custom(Rc::new(make)), ..self }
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

    pub(crate) fn measurement(&self, clients: usize) -> Measurement {
        let workloads = self.groups.iter().flat_map(|group| &group.workload);
        let known = workloads.flat_map(|workload| &workload.operations).map(|(name, _)| name.clone());
        Measurement::new(self.schedule.duration(), self.servers.len(), clients, known)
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

    /// Runs only one generator's share of the test, which is an equal part of every group. `index` counts
    /// from 0. [`Report::merge`](crate::Report::merge) combines the generators' results.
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
}
