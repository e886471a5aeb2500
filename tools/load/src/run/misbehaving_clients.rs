//! Runs this generator's misbehaving clients. They have swarms and a [`Measurement`] of their own, so they
//! share no pool and no figure with the healthy clients.

use std::collections::BTreeMap;
use std::time::Duration;

use tickwire::{ConnectionId, Pinning, SendError};

use super::network::Network;
use super::swarm_runner::SwarmRunner;
use super::swarms::SwarmOpener;
use crate::bot::Measurement;
use crate::error::Error;
use crate::misbehavior::Misbehavior;
use crate::report::{MisbehavingCounts, MisbehavingResults, Selection};

/// The longest that a `Config` allows. It leaves the closing of a stalled connection to the server.
const STALL_TIMEOUT: Duration = Duration::from_secs(86_400);

/// A swarm whose clients misbehave in one way.
struct MisbehavingSwarm {
    kind: Misbehavior,
    runner: SwarmRunner,
    has_begun: bool,
    /// The deaf connections whose receiving is not yet paused.
    to_pause: Vec<ConnectionId>,
    /// How many handshakes had ended when `to_pause` was filled.
    known_handshakes: u64,
}

impl MisbehavingSwarm {
    fn begin(&mut self, network: &mut dyn Network) {
        self.has_begun = true;
        if let Some(links) = self.kind.links() {
            network.add_links(self.runner.id, links);
        }
        if self.kind != Misbehavior::Crawl {
            self.runner.stop_taking_messages();
        }
    }

    fn is_now(&self, kind: Misbehavior) -> bool {
        self.has_begun && self.kind == kind
    }

    /// Also pauses the connections whose handshake ended after the misbehavior began.
    fn pause_connections(&mut self) {
        if self.known_handshakes != self.runner.handshakes() {
            self.known_handshakes = self.runner.handshakes();
            self.to_pause = self.runner.swarm.connections().to_vec();
        }
        let swarm = &mut self.runner.swarm;
        self.to_pause.retain(|&connection| swarm.pause_receiving(connection, true) == Err(SendError::Full));
    }

    fn step(&mut self, measurement: &mut Measurement, network: &mut dyn Network) -> Result<(), Error> {
        self.runner.receive(measurement, Duration::ZERO)?;
        let now = self.runner.now();
        let has_ended = measurement.has_begun() && now >= measurement.end;
        if has_ended || self.is_now(Misbehavior::Vanish) {
            return Ok(());
        } else if self.is_now(Misbehavior::Deaf) {
            self.pause_connections();
        }
        self.runner.scale_to(usize::MAX, false, measurement, network)?;
        self.runner.wake_bots(measurement, now, false);
        Ok(())
    }

    fn counts(&self) -> MisbehavingCounts {
        let rows: Selection = self.runner.results().collect();
        let (messages, failed_dials) = (rows.counts(), rows.sum(|row| row.failed_dials));
        MisbehavingCounts {
            clients: self.runner.clients() as u64,
            connected: self.runner.clients_that_connected() as u64,
            failed_dials,
            closed: rows.dropped_connections() - failed_dials,
            reasons: self.runner.drops.iter().map(|(reason, &count)| (reason.to_string(), count)).collect(),
            sent: messages.sent,
            received: messages.received,
            received_bytes: messages.received_bytes,
        }
    }
}

pub struct MisbehavingClients {
    swarms: Vec<MisbehavingSwarm>,
    /// How many of each kind the whole test has.
    planned: BTreeMap<Misbehavior, usize>,
    measurement: Measurement,
    /// When the misbehavior is due. `None` before the first stage, and once it has begun.
    begins_at: Option<Duration>,
}

impl MisbehavingClients {
    pub fn new(opener: &SwarmOpener, network: &mut dyn Network) -> Result<Self, Error> {
        let test = opener.test;
        // Pinned threads would take the cores of the healthy clients' threads.
        let config = test.config.clone().pinning(Pinning::Off).stall_timeout(STALL_TIMEOUT);
        let (mut swarms, mut first) = (Vec::new(), test.schedule.peak());
        for (&kind, &count) in &test.misbehaving {
            let mut cohorts = test.cohorts(first..first + count);
            // Until the misbehavior begins, these links only forward.
            for cohort in cohorts.iter_mut().filter(|_| kind.links().is_some()) {
                cohort.group.links.get_or_insert_default();
            }
            let swarm = |runner: SwarmRunner| MisbehavingSwarm {
                kind,
                runner,
                has_begun: false,
                to_pause: Vec::new(),
                known_handshakes: 0,
            };
            swarms.extend(opener.open(cohorts, &config, network)?.into_iter().map(swarm));
            first += count;
        }
        let measurement = test.measurement(test.misbehaving_clients());
        Ok(Self { swarms, planned: test.misbehaving.clone(), measurement, begins_at: None })
    }

    /// Whether each has connected, or failed to.
    pub fn have_dialled(&self) -> bool {
        self.swarms.iter().all(|swarm| swarm.runner.handshakes() >= swarm.runner.clients() as u64)
    }

    /// Starts their bots, for a test that begins now.
    pub fn start(&mut self, end: Duration) {
        (self.measurement.end, self.begins_at) = (end, Some(end / 3));
        for swarm in &mut self.swarms {
            swarm.runner.restart_clock();
            swarm.runner.start_bots();
        }
    }

    /// Stops their bots, also if the test ends early.
    pub fn stop(&mut self, end: Duration) {
        (self.measurement.end, self.begins_at) = (end, None);
    }

    /// Receives, connects and wakes bots, without waiting.
    pub fn step(&mut self, now: Duration, network: &mut dyn Network) -> Result<(), Error> {
        if self.begins_at.take_if(|time| now >= *time).is_some() {
            self.swarms.iter_mut().for_each(|swarm| swarm.begin(network));
        }
        self.swarms.iter_mut().try_for_each(|swarm| swarm.step(&mut self.measurement, network))
    }

    /// Drops their connections, because a close would wait for messages that may never be acknowledged.
    pub fn into_results(self) -> MisbehavingResults {
        let mut results = MisbehavingResults::new(self.planned);
        self.swarms.iter().for_each(|swarm| results.add_counts(swarm.kind, &swarm.counts()));
        results
    }
}
