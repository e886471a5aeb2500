//! Runs this generator's misbehaving clients. They have swarms and a [`Measurement`] of their own, so they
//! share no pool and no figure with the healthy clients.

use std::collections::BTreeMap;
use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{ConnectionId, Pinning, SendError};

use crate::error::Error;
use crate::group::Group;
use crate::group_runner::GroupRunner;
use crate::load_test::LoadTest;
use crate::measurement::Measurement;
use crate::misbehavior::Misbehavior;
use crate::report::{MisbehavingCounts, MisbehavingResults};

/// The longest that a `Config` allows. It leaves the closing of a stalled connection to the server.
const STALL_TIMEOUT: Duration = Duration::from_secs(86_400);

/// The clients of one group that misbehave in one way.
struct MisbehavingGroup {
    kind: Misbehavior,
    runner: GroupRunner,
    has_begun: bool,
    /// The deaf connections whose receiving is not yet paused.
    to_pause: Vec<ConnectionId>,
    /// How many connections had been made when `to_pause` was filled.
    known_connections: u64,
}

impl MisbehavingGroup {
    fn new(test: &LoadTest, kind: Misbehavior, group: &Group, clients: Vec<usize>) -> Result<Self, Error> {
        // Until the misbehavior begins, the relay only forwards.
        let link = group.link.clone().or(kind.links().map(|_| (Link::default(), Link::default())));
        let runner = GroupRunner::new(test, &Group { link, ..group.clone() }, clients)?;
        Ok(Self { kind, runner, has_begun: false, to_pause: Vec::new(), known_connections: 0 })
    }

    fn begin(&mut self, now: Duration) {
        self.has_begun = true;
        if let Some(links) = self.kind.links() {
            self.runner.add_links(links);
        }
        if self.kind != Misbehavior::Crawl {
            self.runner.stop_taking_messages(now);
        }
    }

    fn is_now(&self, kind: Misbehavior) -> bool {
        self.has_begun && self.kind == kind
    }

    /// Also pauses the connections whose handshake ended after the misbehavior began.
    fn pause_connections(&mut self) {
        if self.known_connections != self.runner.results.connections {
            self.known_connections = self.runner.results.connections;
            self.to_pause = self.runner.swarm().connections().to_vec();
        }
        let swarm = self.runner.swarm_mut();
        self.to_pause.retain(|&connection| swarm.pause_receiving(connection, true) == Err(SendError::Full));
    }

    fn step(&mut self, measurement: &mut Measurement) -> Result<(), Error> {
        self.runner.receive(measurement, Duration::ZERO)?;
        let now = measurement.now();
        let has_ended = !measurement.end.is_zero() && now >= measurement.end;
        if has_ended || self.is_now(Misbehavior::Vanish) {
            return Ok(());
        } else if self.is_now(Misbehavior::Deaf) {
            self.pause_connections();
        }
        self.runner.scale_to(usize::MAX, measurement)?;
        self.runner.wake_bots(measurement, now, false);
        Ok(())
    }

    fn counts(&self) -> MisbehavingCounts {
        let (results, messages) = (&self.runner.results, self.runner.results.modes.total());
        MisbehavingCounts {
            clients: self.runner.clients() as u64,
            connected: self.runner.clients_that_connected() as u64,
            failed_dials: results.failed_dials,
            closed: results.dropped_connections - results.failed_dials,
            reasons: self.runner.drops.iter().map(|(reason, &count)| (reason.to_string(), count)).collect(),
            sent: messages.sent,
            received: messages.received,
            received_bytes: messages.received_bytes,
        }
    }
}

pub struct MisbehavingClients {
    groups: Vec<MisbehavingGroup>,
    /// How many of each kind the whole test has.
    planned: BTreeMap<Misbehavior, usize>,
    measurement: Measurement,
    /// When the misbehavior is due. `None` before the first stage, and once it has begun.
    begins_at: Option<Duration>,
}

impl MisbehavingClients {
    pub fn new(test: &LoadTest) -> Result<Self, Error> {
        // Pinned threads would take the cores of the healthy clients' threads.
        let config = test.config.clone().pinning(Pinning::Off).stall_timeout(STALL_TIMEOUT);
        let test = LoadTest { config, ..test.clone() };
        let (mut groups, mut first) = (Vec::new(), test.schedule.peak());
        for (&kind, &count) in &test.misbehaving {
            for (group, clients) in test.clients_by_group(first..first + count) {
                groups.push(MisbehavingGroup::new(&test, kind, group, clients)?);
            }
            first += count;
        }
        let measurement = Measurement::new(test.misbehaving_clients());
        Ok(Self { groups, planned: test.misbehaving, measurement, begins_at: None })
    }

    /// Whether each has connected, or failed to.
    pub fn have_dialled(&self) -> bool {
        self.groups.iter().all(|group| group.runner.has_dialled())
    }

    /// Starts their bots, on the clock of the healthy clients.
    pub fn start(&mut self, healthy: &Measurement) {
        (self.measurement.origin, self.measurement.end) = (healthy.origin, healthy.end);
        self.begins_at = Some(healthy.end / 3);
        self.groups.iter_mut().for_each(|group| group.runner.begin(Duration::ZERO));
    }

    /// Stops their bots, also if the test ends early.
    pub fn stop(&mut self, end: Duration) {
        (self.measurement.end, self.begins_at) = (end, None);
    }

    /// Receives, connects and wakes bots, without waiting.
    pub fn step(&mut self) -> Result<(), Error> {
        let now = self.measurement.now();
        if self.begins_at.take_if(|time| now >= *time).is_some() {
            self.groups.iter_mut().for_each(|group| group.begin(now));
        }
        self.groups.iter_mut().try_for_each(|group| group.step(&mut self.measurement))
    }

    /// Drops their connections, because a close would wait for messages that may never be acknowledged.
    pub fn into_results(self) -> MisbehavingResults {
        let mut results = MisbehavingResults::new(self.planned);
        self.groups.iter().for_each(|group| results.add_counts(group.kind, &group.counts()));
        results
    }
}
