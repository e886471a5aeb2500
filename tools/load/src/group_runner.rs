//! Runs one group's clients in this generator: their swarm, their sessions and their bots' timers.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Counter, DisconnectReason, Event, Message, Mode, Pinning, Protocol, Swarm};

use crate::bot::Context;
use crate::error::{Error, invalid};
use crate::group::{Group, MakeCredentials};
use crate::limits::MAX_RELAYED_CLIENTS;
use crate::load_test::LoadTest;
use crate::measurement::Measurement;
use crate::relay::{Relay, RelayThread};
use crate::report::GroupResults;
use crate::session::{GroupActivity, Phase, Session, SessionBot};
use crate::stall::TrafficSample;

/// The most handshakes under way at once, so that none times out in the server's queue.
const MAX_CONNECTING: usize = 256;
/// The most closes under way at once, so that they do not overrun the server's socket.
const MAX_CLOSING: usize = 4096;
/// The most timers that are run between two polls.
const MAX_TIMERS_PER_POLL: usize = 10_000;
/// An average datagram size above this means that fragments are being sent, not only acks.
const FRAGMENT_BYTES: u64 = 512;
/// How long a dropped client waits before it reconnects.
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

pub struct GroupRunner {
    group: Group,
    make_credentials: Rc<MakeCredentials>,
    swarm: Swarm,
    relay: Option<RelayThread>,
    /// Each member's client number, in ascending order, and its connection index while it has one.
    members: Vec<(usize, Option<usize>)>,
    /// By member.
    has_connected: Vec<bool>,
    /// The members with an index below this should be connected.
    wanted: usize,
    /// The members that are waiting to connect.
    to_connect: BTreeSet<usize>,
    /// The members that will reconnect after a drop, each with the time of the drop.
    dropped: Vec<(Duration, usize)>,
    /// By connection index.
    sessions: Vec<Option<Session>>,
    timers: BinaryHeap<Reverse<(Duration, usize)>>,
    /// The connection indices of the sessions that wait for their last answers.
    leaving: Vec<usize>,
    connecting: usize,
    closing: usize,
    takes_messages: bool,
    /// The datagrams and bytes sent, and those received, at the last sample.
    traffic: [u64; 4],
    /// When fragments of large messages were last sent or received.
    transferred_at: Duration,
    pub fastest_handshake: Option<Duration>,
    /// How many connections it has closed in a way that a running server answers.
    pub closes: u64,
    /// The number of sessions, in any phase.
    pub live: usize,
    pub last_drop: Option<DisconnectReason>,
    /// How many connections were dropped for each reason.
    pub drops: HashMap<DisconnectReason, u64>,
    pub results: GroupResults,
}

impl GroupRunner {
    pub fn new(test: &LoadTest, group: &Group, clients: Vec<usize>) -> Result<Self, Error> {
        if group.link.is_some() && clients.len() > MAX_RELAYED_CLIENTS {
            return Err(invalid(format_args!(
                "`{}` has a link, so one generator can run at most {MAX_RELAYED_CLIENTS} of its clients",
                group.name
            )));
        }
        let relay = group
            .link
            .clone()
            .map(|(up, down)| {
                Relay::with_links("127.0.0.1:0", &test.address, up, down, clients[0] as u64)?.spawn()
            })
            .transpose()?;
        let shards = test.shards.min(clients.len());
        let mut config = test.config.clone().max_connections(clients.len()).shards(shards);
        if test.groups.len() > 1 {
            // Each swarm would take the same cores.
            config = config.pinning(Pinning::Off);
        }
        let config = group.size_pools(config, clients.len().div_ceil(shards.max(1)));
        let swarm = relay.as_ref().map_or_else(|| test.address.clone(), |relay| relay.address.to_string());
        Ok(Self {
            swarm: Swarm::new(swarm, config)?,
            make_credentials: group.credentials.clone().unwrap_or(test.credentials.clone()),
            group: group.clone(),
            relay,
            sessions: clients.iter().map(|_| None).collect(),
            has_connected: vec![false; clients.len()],
            members: clients.into_iter().map(|client| (client, None)).collect(),
            wanted: 0,
            to_connect: BTreeSet::new(),
            dropped: Vec::new(),
            timers: BinaryHeap::new(),
            leaving: Vec::new(),
            connecting: 0,
            closing: 0,
            takes_messages: true,
            traffic: [0; 4],
            transferred_at: Duration::ZERO,
            fastest_handshake: None,
            closes: 0,
            live: 0,
            last_drop: None,
            drops: HashMap::new(),
            results: GroupResults::new(&group.name),
        })
    }

    pub fn swarm(&self) -> &Swarm {
        &self.swarm
    }

    pub fn swarm_mut(&mut self) -> &mut Swarm {
        &mut self.swarm
    }

    pub fn wanted(&self) -> usize {
        self.wanted
    }

    pub fn clients(&self) -> usize {
        self.members.len()
    }

    pub fn clients_that_connected(&self) -> usize {
        self.has_connected.iter().filter(|&&has_connected| has_connected).count()
    }

    /// Whether as many handshakes have ended as it has members.
    pub fn has_dialled(&self) -> bool {
        self.results.connections + self.results.failed_dials >= self.members.len() as u64
    }

    /// See [`RelayThread::add_links`]. The group must have a link.
    pub fn add_links(&self, links: [Link; 2]) {
        if let Some(relay) = &self.relay {
            relay.add_links(links);
        }
    }

    /// From now on the bots get no messages. Each client keeps its connection, and does not reconnect
    /// after a drop.
    pub fn stop_taking_messages(&mut self, now: Duration) {
        (self.takes_messages, self.group.session) = (false, None);
        for index in 0..self.sessions.len() {
            let Some(session) = &mut self.sessions[index] else { continue };
            let was_leaving = session.phase == Phase::Leaving;
            if was_leaving {
                session.phase = Phase::Active;
            }
            (session.ends_at, session.state.leaving) = (Duration::MAX, false);
            if was_leaving || session.bot.is_paced_by_answers() {
                self.start_bot(index, now);
            }
        }
    }

    /// Starts connecting the clients with a number below `limit`, and disconnecting the others.
    pub fn scale_to(&mut self, limit: usize, measurement: &Measurement) -> Result<(), Error> {
        let now = measurement.now();
        let wanted = self.members.partition_point(|member| member.0 < limit);
        self.to_connect.extend((self.wanted..wanted).filter(|&member| self.members[member].1.is_none()));
        for member in wanted..self.wanted {
            self.to_connect.remove(&member);
            if let Some(index) = self.members[member].1 {
                self.begin_leaving(index, now);
            }
        }
        self.wanted = wanted;
        let reconnecting =
            self.dropped.extract_if(.., |(at, _)| now >= *at + RECONNECT_DELAY).map(|(_, member)| member);
        self.to_connect
            .extend(reconnecting.filter(|&member| member < wanted && self.members[member].1.is_none()));
        self.close_finished(now, measurement.stalls.is_silent());
        self.connect_waiting(now)
    }

    fn connect_waiting(&mut self, now: Duration) -> Result<(), Error> {
        if !self.to_connect.is_empty() {
            // A slot is free only after a flush has released its disconnected event.
            self.swarm.flush();
        }
        while self.connecting < MAX_CONNECTING
            && let Some(member) = self.to_connect.pop_first()
        {
            let connection = self.swarm.connect(&(self.make_credentials)(self.members[member].0)?)?;
            self.sessions[connection.index()] =
                Some(Session::new(connection, member, (self.group.make_bot)(), now));
            (self.members[member].1, self.connecting, self.live) =
                (Some(connection.index()), self.connecting + 1, self.live + 1);
        }
        Ok(())
    }

    fn begin_leaving(&mut self, index: usize, now: Duration) {
        if let Some(session) = self.sessions[index].as_mut().filter(|session| session.phase == Phase::Active)
        {
            (session.phase, session.ends_at, session.progress_at) = (Phase::Leaving, now, now);
            self.leaving.push(index);
        }
    }

    fn close_finished(&mut self, now: Duration, is_silent: bool) {
        let activity = GroupActivity {
            slowest_answer: self.results.latency.max(),
            is_silent,
            transferred_at: self.transferred_at,
        };
        let is_radon = self.swarm.protocol() == Protocol::Radon;
        self.leaving.retain(|&index| {
            let Some(session) =
                self.sessions[index].as_mut().filter(|session| session.phase == Phase::Leaving)
            else {
                return false;
            };
            if self.closing == MAX_CLOSING || session.is_waiting(now, activity) {
                return true;
            }
            if is_radon && self.group.is_idle {
                // Radon's close tells the server nothing, so only a message shows that it is still there.
                let _ = self.swarm.send(session.connection, Mode::Reliable, &[0]);
            }
            self.closes += u64::from(!is_radon || self.group.is_idle);
            self.swarm.close(session.connection, 0);
            (session.phase, self.closing) = (Phase::Closing, self.closing + 1);
            false
        });
    }

    /// Starts the bots of the clients that connected before the first stage.
    pub fn begin(&mut self, now: Duration) {
        self.sample(now, &mut TrafficSample::default());
        (0..self.sessions.len()).for_each(|index| self.start_bot(index, now));
    }

    fn start_bot(&mut self, index: usize, now: Duration) {
        if let Some(session) = self.sessions[index].as_mut().filter(|session| session.phase == Phase::Active)
        {
            session.ends_at = self.group.session.map_or(Duration::MAX, |length| now + length);
            self.timers.push(Reverse((now, index)));
            if self.group.session.is_some() {
                self.timers.push(Reverse((session.ends_at, index)));
            }
            session.state.wake_at = Some(now);
        }
    }

    pub fn next_timer(&self) -> Duration {
        self.timers.peek().map_or(Duration::MAX, |timer| timer.0.0)
    }

    /// Wakes some of the bots that were due before `until`.
    pub fn wake_bots(&mut self, measurement: &mut Measurement, until: Duration, too_late: bool) {
        let now = measurement.now();
        for _ in 0..MAX_TIMERS_PER_POLL {
            let Some(Reverse((due, index))) =
                (self.next_timer() < until).then(|| self.timers.pop()).flatten()
            else {
                break;
            };
            match self.sessions[index].as_mut().filter(|session| session.phase == Phase::Active) {
                Some(session) if due >= session.ends_at => self.begin_leaving(index, now),
                Some(session) if session.state.wake_at == Some(due) => {
                    session.state.wake_at = None;
                    measurement.lateness.record(now.saturating_sub(due));
                    self.call_bot(measurement, index, (due, now), too_late, |bot, cx| bot.wake(cx));
                }
                _ => {}
            }
        }
        self.swarm.flush();
    }

    fn call_bot(
        &mut self,
        measurement: &mut Measurement,
        index: usize,
        (due, now): (Duration, Duration),
        too_late: bool,
        callback: impl FnOnce(&mut dyn SessionBot, &mut Context),
    ) {
        let Some(session) = &mut self.sessions[index] else { return };
        let (timer, is_over) = (session.state.wake_at, session.phase != Phase::Active);
        let outstanding = is_over.then(|| session.outstanding());
        let cx = &mut Context {
            swarm: &mut self.swarm,
            connection: session.connection,
            state: &mut session.state,
            group: &mut self.results,
            second: measurement.timeline.at(due.min(measurement.end.saturating_sub(Duration::from_nanos(1)))),
            stalls: &mut measurement.stalls,
            client: self.members[session.member].0,
            clients: measurement.clients,
            due,
            now,
            end: measurement.end.min(session.ends_at),
            may_send: !is_over && now < measurement.end,
            is_over,
            is_after_test: due >= measurement.end,
            is_deaf: !self.takes_messages,
            too_late,
        };
        callback(&mut *session.bot, cx);

        if let Some(time) = session.state.wake_at.filter(|&time| Some(time) != timer) {
            self.timers.push(Reverse((time, index)));
        }
        if outstanding.is_some_and(|before| session.outstanding() < before) {
            session.progress_at = now;
        }
        session.state.leaving &= self.takes_messages;
        if session.state.leaving {
            self.begin_leaving(index, now);
        }
    }

    pub fn receive(&mut self, measurement: &mut Measurement, timeout: Duration) -> Result<(), Error> {
        let events = self.swarm.wait(timeout)?;
        let (clock, now) = (self.swarm.clock(), measurement.now());
        for event in &events {
            let index = event.connection().index();
            match event {
                Event::Message(message) if self.takes_messages => {
                    let arrived_at = now.checked_sub(clock.saturating_sub(message.arrived_at()));
                    self.on_message(
                        measurement,
                        &message,
                        arrived_at.filter(|_| !measurement.end.is_zero()),
                        now,
                    );
                }
                Event::Connected(_) => self.on_connected(index, measurement, now),
                Event::Disconnected(_, reason) => self.on_disconnected(index, reason, now),
                _ => {}
            }
        }
        Ok(())
    }

    /// `arrived_at` is `None` for a message that arrived before the first stage.
    fn on_message(
        &mut self,
        measurement: &mut Measurement,
        message: &Message,
        arrived_at: Option<Duration>,
        now: Duration,
    ) {
        let index = message.connection().index();
        let Some(session) = &mut self.sessions[index] else { return };
        // The swarm's clock and the test's are read at different instants, so a message can seem to have
        // arrived before the start. It cannot have if an earlier one arrived after it.
        let Some(arrived_at) = arrived_at.or(session.has_messages.then_some(Duration::ZERO)) else {
            return session.bot.early_message(message);
        };
        session.has_messages = true;
        measurement.stalls.on_message(arrived_at);
        self.call_bot(measurement, index, (arrived_at, now), false, |bot, cx| bot.message(cx, message));
    }

    fn on_connected(&mut self, index: usize, measurement: &Measurement, now: Duration) {
        let Some(session) = &mut self.sessions[index] else { return };
        (session.phase, self.connecting) = (Phase::Active, self.connecting - 1);
        session.handshake = now.saturating_sub(session.progress_at);
        self.fastest_handshake = Some(session.handshake.min(self.fastest_handshake.unwrap_or(Duration::MAX)));
        self.results.connections += 1;
        self.has_connected[session.member] = true;
        if session.member >= self.wanted {
            self.begin_leaving(index, now);
        } else if !measurement.end.is_zero() {
            self.start_bot(index, now);
        }
    }

    fn on_disconnected(&mut self, index: usize, reason: DisconnectReason, now: Duration) {
        let Some(session) = self.sessions[index].take() else { return };
        let is_dropped = !matches!(reason, DisconnectReason::Closed(_));
        session.add_final_counts(&mut self.results.modes, is_dropped);
        let Session { member, phase, state, .. } = session;
        (self.members[member].1, self.live) = (None, self.live - 1);
        self.connecting -= usize::from(phase == Phase::Connecting);
        self.closing -= usize::from(phase == Phase::Closing);
        if !is_dropped {
            if member < self.wanted {
                self.to_connect.insert(member);
            }
            return;
        }
        self.results.dropped_connections += 1;
        *self.drops.entry(reason).or_default() += 1;
        self.results.failed_dials += u64::from(phase == Phase::Connecting);
        (self.last_drop, self.results.last_drop) = (Some(reason), Some(reason.to_string()));
        if self.group.session.is_some() || state.leaving {
            self.dropped.push((now, member));
        }
    }

    /// Adds what its sockets have done since the last sample.
    pub fn sample(&mut self, now: Duration, sample: &mut TrafficSample) {
        let counters = self.swarm.counters();
        let totals =
            [Counter::DatagramsSent, Counter::BytesSent, Counter::DatagramsReceived, Counter::BytesReceived]
                .map(|counter| counters.get(counter));
        let before = std::mem::replace(&mut self.traffic, totals);
        let [sent, bytes_sent, received, bytes_received] =
            std::array::from_fn(|index| totals[index] - before[index]);
        let is_large = self.group.has_large_messages();
        let is_uploading = is_large && received > 0 && bytes_sent > FRAGMENT_BYTES * sent;
        let is_transferring = is_uploading || bytes_received > FRAGMENT_BYTES * received;
        if is_large && is_transferring {
            self.transferred_at = now;
        }
        sample.has_sent |= sent > 0;
        sample.has_received |= received > 0;
        sample.is_transferring |= is_transferring;
        sample.has_connections |= !self.swarm.connections().is_empty();
    }

    /// Whether every client has disconnected, and none will reconnect.
    pub fn is_finished(&self) -> bool {
        self.live == 0
            && self.to_connect.is_empty()
            && self.dropped.is_empty()
            && self.wanted == self.members.len()
    }

    pub fn into_results(self) -> GroupResults {
        let counters = self.swarm.counters();
        GroupResults {
            packets_sent: counters.get(Counter::DatagramsSent),
            packets_lost: counters.get(Counter::PacketsLost),
            resends: counters.get(Counter::Resends),
            ..self.results
        }
    }
}
