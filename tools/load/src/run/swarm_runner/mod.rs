//! Runs the clients of one swarm, of whatever groups and servers.

mod bots;
mod connections;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use tickwire::{DisconnectReason, Event, Swarm};

use super::network::SwarmId;
use super::session::Session;
use super::timers::Timers;
use super::traffic::Traffic;
use crate::bot::Measurement;
use crate::bot::TrafficSample;
use crate::cohort::Cohort;
use crate::error::Error;
use crate::group::Group;
use crate::report::GroupResults;

/// Each sample reads the transport's figures of one connection in this many.
const STATS_STRIDE: usize = 10;

/// The clients of one group on one server.
pub struct RunningCohort {
    group: Group,
    server: SocketAddr,
    pub connected: usize,
    pub fastest_handshake: Option<Duration>,
    /// How many connections have been closed in a way that a running server answers.
    pub closes: u64,
    /// As of the last time that each connection's figures were read.
    pub packets_received: u64,
    pub results: GroupResults,
}

impl RunningCohort {
    fn read_stats(&mut self, session: &mut Session, swarm: &Swarm, now: Duration) {
        let new = session.read_stats(swarm, now);
        self.packets_received += new.traffic.received;
        self.results.packets_sent += new.traffic.sent;
        self.results.packets_lost += new.packets_lost;
        self.results.resends += new.resends;
    }
}

/// A client, which has one session after another.
struct Member {
    number: usize,
    cohort: usize,
    /// Its connection's index, while it has one.
    session: Option<usize>,
    dials: u32,
    has_connected: bool,
}

pub struct SwarmRunner {
    pub id: SwarmId,
    pub swarm: Swarm,
    /// The time on the swarm's clock that all others count from.
    origin: Duration,
    seed: u64,
    pub cohorts: Vec<RunningCohort>,
    /// In the order of their numbers.
    members: Vec<Member>,
    /// The members with an index below this should be connected.
    wanted: usize,
    /// The members that are waiting to connect, and since when.
    to_connect: BTreeMap<usize, Duration>,
    /// The members that will reconnect after a drop, each with the time of the drop.
    dropped: Vec<(Duration, usize)>,
    /// By connection index.
    sessions: Vec<Option<Session>>,
    pub timers: Timers,
    /// The connection indices of the sessions that wait for their last answers.
    leaving: Vec<usize>,
    connecting: usize,
    closing: usize,
    /// When the handshakes of the last second ended.
    recent_handshakes: VecDeque<Duration>,
    takes_messages: bool,
    /// At the last sample.
    traffic: Traffic,
    samples: usize,
    /// The number of sessions, in any phase.
    pub live: usize,
    pub last_drop: Option<DisconnectReason>,
    /// How many connections were dropped for each reason.
    pub drops: HashMap<DisconnectReason, u64>,
}

impl SwarmRunner {
    /// Each cohort's group must have its login.
    pub fn new(id: SwarmId, swarm: Swarm, cohorts: Vec<Cohort>, servers: &[SocketAddr], seed: u64) -> Self {
        let member = |cohort: usize, number: usize| Member {
            number,
            cohort,
            session: None,
            dials: 0,
            has_connected: false,
        };
        let mut members: Vec<Member> = (0..cohorts.len())
            .flat_map(|cohort| cohorts[cohort].clients.iter().map(move |&number| member(cohort, number)))
            .collect();
        members.sort_by_key(|member| member.number);
        let running = |Cohort { group, server, .. }: Cohort| RunningCohort {
            results: group.empty_results(server),
            group,
            server: servers[server],
            connected: 0,
            closes: 0,
            packets_received: 0,
            fastest_handshake: None,
        };
        Self {
            id,
            swarm,
            origin: Duration::ZERO,
            seed,
            cohorts: cohorts.into_iter().map(running).collect(),
            sessions: members.iter().map(|_| None).collect(),
            members,
            wanted: 0,
            to_connect: BTreeMap::new(),
            dropped: Vec::new(),
            timers: Timers::default(),
            leaving: Vec::new(),
            connecting: 0,
            closing: 0,
            recent_handshakes: VecDeque::new(),
            takes_messages: true,
            traffic: Traffic::default(),
            samples: 0,
            live: 0,
            last_drop: None,
            drops: HashMap::new(),
        }
    }

    pub fn now(&self) -> Duration {
        self.swarm.clock().saturating_sub(self.origin)
    }

    /// Has all times count from now. Each swarm has a clock of its own, so a test does this to all at once.
    pub fn restart_clock(&mut self) {
        self.origin = self.swarm.clock();
        self.recent_handshakes.clear();
    }

    pub fn wanted(&self) -> usize {
        self.wanted
    }

    pub fn clients(&self) -> usize {
        self.members.len()
    }

    pub fn clients_that_connected(&self) -> usize {
        self.members.iter().filter(|member| member.has_connected).count()
    }

    pub fn results(&self) -> impl Iterator<Item = &GroupResults> {
        self.cohorts.iter().map(|cohort| &cohort.results)
    }

    /// How many handshakes have ended, well or not.
    pub fn handshakes(&self) -> u64 {
        self.results().map(|results| results.connections + results.failed_dials).sum()
    }

    /// Waits up to `timeout` for events, and acts on them.
    pub fn receive(&mut self, measurement: &mut Measurement, timeout: Duration) -> Result<(), Error> {
        let (before, events) = (self.now(), self.swarm.wait(timeout)?);
        let now = self.now();
        if !timeout.is_zero() {
            measurement.idle += now - before;
        }
        for event in &events {
            let index = event.connection().index();
            match event {
                Event::Message(message) if self.takes_messages => self.on_message(measurement, &message, now),
                Event::Connected(_) => self.on_connected(index, measurement, now),
                Event::Disconnected(_, reason) => self.on_disconnected(index, reason, measurement, now),
                Event::Redirected(redirect) => self.on_redirected(measurement, &redirect, now),
                Event::RedirectFailed(..) => {
                    let session = self.sessions[index].iter();
                    session.for_each(|session| self.cohorts[session.cohort].results.failed_redirects += 1);
                }
                _ => {}
            }
        }
        measurement.error.take().map_or(Ok(()), Err)
    }

    /// Adds what its sockets have done since the last sample, and counts each group's clients.
    pub fn sample(&mut self, measurement: &Measurement, sample: &mut TrafficSample) {
        let (now, totals) = (self.now(), Traffic::of(&self.swarm.counters()));
        let traffic = totals.since(std::mem::replace(&mut self.traffic, totals));
        let is_large = self.cohorts.iter().any(|cohort| cohort.group.has_large_messages());
        sample.has_sent |= traffic.sent > 0;
        sample.has_received |= traffic.received > 0;
        sample.is_transferring |= is_large && traffic.is_uploading() || traffic.is_downloading();
        for cohort in self.cohorts.iter_mut().filter(|_| now < measurement.end) {
            cohort.results.timeline.at(measurement.position(now).1).record_clients(cohort.connected);
        }
        self.samples += 1;
        self.read_stats(self.samples % STATS_STRIDE, STATS_STRIDE);
    }

    /// Reads the transport's figures of every `stride`th connection.
    pub fn read_stats(&mut self, first: usize, stride: usize) {
        let now = self.now();
        for session in self.sessions.iter_mut().skip(first).step_by(stride).flatten() {
            self.cohorts[session.cohort].read_stats(session, &self.swarm, now);
        }
    }

    /// Whether every client has disconnected, and none will reconnect.
    pub fn is_finished(&self) -> bool {
        self.live == 0
            && self.to_connect.is_empty()
            && self.dropped.is_empty()
            && self.wanted == self.members.len()
    }
}
