//! One group's clients in this generator: their swarm, their sessions and their bots' alarms.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tickwire::{Counter, DisconnectReason, Event, Message, Mode, Pinning, Protocol, Swarm};

use crate::bot::Context;
use crate::group::Issuer;
use crate::limits::MAX_RELAYED_CLIENTS;
use crate::relay::{Relay, RelayThread};
use crate::report::{GroupResults, Spread, Timeline};
use crate::session::{Conditions, Phase, Session, SessionBot};
use crate::stall::{Sample, StallDetector};
use crate::{Error, Group, LoadTest, invalid};

/// The most handshakes under way at once, so that none times out in the server's queue.
const MAX_DIALLING: usize = 256;
/// The most closes under way at once, so that they do not overrun the server's socket.
const MAX_CLOSING: usize = 4096;
/// The most alarms between two polls.
const MAX_WAKES: usize = 10_000;
/// Datagrams that hold more than this on average are taken for fragments, and not acks.
const FRAGMENT_BYTES: u64 = 512;
/// How long a client that was dropped stays away.
const REDIAL: Duration = Duration::from_secs(1);

/// The test's clock and its time series.
pub struct Stage {
    pub origin: Instant,
    /// When the last stage ends. It is zero until the first begins, which sets `origin` anew.
    pub end: Duration,
    pub timeline: Timeline,
    pub lateness: Spread<2>,
    pub stalls: StallDetector,
    /// The most clients of all generators together.
    pub clients: usize,
}

impl Stage {
    pub fn now(&self) -> Duration {
        self.origin.elapsed()
    }
}

pub struct Crowd {
    group: Group,
    issuer: Rc<Issuer>,
    swarm: Swarm,
    _relay: Option<RelayThread>,
    /// The number of each member, in order, and its connection's index while it has one.
    members: Vec<(usize, Option<usize>)>,
    /// How many members should be connected, and those of them that are to dial.
    wanted: usize,
    absent: BTreeSet<usize>,
    dropped: Vec<(Duration, usize)>,
    /// By connection index.
    sessions: Vec<Option<Session>>,
    alarms: BinaryHeap<Reverse<(Duration, usize)>>,
    leaving: Vec<usize>,
    dialling: usize,
    closing: usize,
    /// The datagrams and bytes sent, and those received, at the last sample.
    traffic: [u64; 4],
    transferred_at: Duration,
    pub fastest_handshake: Option<Duration>,
    /// How many connections it has closed in a way that a live server answers.
    pub closes: u64,
    pub live: usize,
    pub last_drop: Option<DisconnectReason>,
    pub results: GroupResults,
}

impl Crowd {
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
            .map(|link| Relay::new("127.0.0.1:0", &test.address, link, clients[0] as u64)?.spawn())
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
            issuer: group.credentials.clone().unwrap_or(test.credentials.clone()),
            group: group.clone(),
            _relay: relay,
            sessions: clients.iter().map(|_| None).collect(),
            members: clients.into_iter().map(|client| (client, None)).collect(),
            wanted: 0,
            absent: BTreeSet::new(),
            dropped: Vec::new(),
            alarms: BinaryHeap::new(),
            leaving: Vec::new(),
            dialling: 0,
            closing: 0,
            traffic: [0; 4],
            transferred_at: Duration::ZERO,
            fastest_handshake: None,
            closes: 0,
            live: 0,
            last_drop: None,
            results: GroupResults::new(&group.name),
        })
    }

    pub fn swarm(&self) -> &Swarm {
        &self.swarm
    }

    pub fn wanted(&self) -> usize {
        self.wanted
    }

    /// Moves towards having the clients with a number below `limit` connected, and no others.
    pub fn populate(&mut self, limit: usize, stage: &Stage) -> Result<(), Error> {
        let now = stage.now();
        let wanted = self.members.partition_point(|member| member.0 < limit);
        self.absent.extend((self.wanted..wanted).filter(|&member| self.members[member].1.is_none()));
        for member in wanted..self.wanted {
            self.absent.remove(&member);
            self.members[member].1.into_iter().for_each(|index| self.send_home(index, now));
        }
        self.wanted = wanted;
        let returning = self.dropped.extract_if(.., |(at, _)| now >= *at + REDIAL).map(|(_, member)| member);
        self.absent.extend(returning.filter(|&member| member < wanted && self.members[member].1.is_none()));
        self.close_finished(now, stage.stalls.is_silent());
        self.dial(now)
    }

    fn dial(&mut self, now: Duration) -> Result<(), Error> {
        if !self.absent.is_empty() {
            // A slot is free only once its disconnected event has been handed back.
            self.swarm.flush();
        }
        while self.dialling < MAX_DIALLING
            && let Some(member) = self.absent.pop_first()
        {
            let connection = self.swarm.connect(&(self.issuer)(self.members[member].0)?)?;
            self.sessions[connection.index()] =
                Some(Session::new(connection, member, (self.group.make_bot)(), now));
            (self.members[member].1, self.dialling, self.live) =
                (Some(connection.index()), self.dialling + 1, self.live + 1);
        }
        Ok(())
    }

    fn send_home(&mut self, index: usize, now: Duration) {
        if let Some(session) = self.sessions[index].as_mut().filter(|session| session.phase == Phase::Playing)
        {
            (session.phase, session.ends_at, session.heard_at) = (Phase::Leaving, now, now);
            self.leaving.push(index);
        }
    }

    fn close_finished(&mut self, now: Duration, is_silent: bool) {
        let conditions = Conditions {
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
            if self.closing == MAX_CLOSING || session.is_waiting(now, conditions) {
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

    /// The first stage begins, for those that are already there.
    pub fn begin(&mut self, now: Duration) {
        self.sample(now, &mut Sample::default());
        (0..self.sessions.len()).for_each(|index| self.start_playing(index, now));
    }

    fn start_playing(&mut self, index: usize, now: Duration) {
        if let Some(session) = self.sessions[index].as_mut().filter(|session| session.phase == Phase::Playing)
        {
            session.ends_at = self.group.session.map_or(Duration::MAX, |length| now + length);
            self.alarms.push(Reverse((now, index)));
            self.alarms.extend(self.group.session.map(|_| Reverse((session.ends_at, index))));
            session.notes.wake_at = Some(now);
        }
    }

    pub fn next_alarm(&self) -> Duration {
        self.alarms.peek().map_or(Duration::MAX, |alarm| alarm.0.0)
    }

    /// Wakes some of the bots that were due before `until`.
    pub fn wake_bots(&mut self, stage: &mut Stage, until: Duration, too_late: bool) {
        let now = stage.now();
        for _ in 0..MAX_WAKES {
            let Some(Reverse((due, index))) =
                (self.next_alarm() < until).then(|| self.alarms.pop()).flatten()
            else {
                break;
            };
            match self.sessions[index].as_mut().filter(|session| session.phase == Phase::Playing) {
                Some(session) if due >= session.ends_at => self.send_home(index, now),
                Some(session) if session.notes.wake_at == Some(due) => {
                    session.notes.wake_at = None;
                    stage.lateness.record(now.saturating_sub(due));
                    self.call(stage, index, (due, now), too_late, |bot, cx| bot.wake(cx));
                }
                _ => {}
            }
        }
        self.swarm.flush();
    }

    fn call(
        &mut self,
        stage: &mut Stage,
        index: usize,
        (due, now): (Duration, Duration),
        too_late: bool,
        act: impl FnOnce(&mut dyn SessionBot, &mut Context),
    ) {
        let Some(session) = &mut self.sessions[index] else { return };
        let (alarm, is_over) = (session.notes.wake_at, session.phase != Phase::Playing);
        let awaited = is_over.then(|| session.awaited());
        let cx = &mut Context {
            swarm: &mut self.swarm,
            connection: session.connection,
            notes: &mut session.notes,
            group: &mut self.results,
            second: stage.timeline.at(due.min(stage.end.saturating_sub(Duration::from_nanos(1)))),
            stalls: &mut stage.stalls,
            client: self.members[session.member].0,
            clients: stage.clients,
            due,
            now,
            end: stage.end.min(session.ends_at),
            may_send: !is_over && now < stage.end,
            is_over,
            is_after_test: due >= stage.end,
            too_late,
        };
        act(&mut *session.bot, cx);

        self.alarms.extend(
            session.notes.wake_at.filter(|&time| Some(time) != alarm).map(|time| Reverse((time, index))),
        );
        if awaited.is_some_and(|before| session.awaited() < before) {
            session.heard_at = now;
        }
        if session.notes.leaving {
            self.send_home(index, now);
        }
    }

    pub fn receive(&mut self, stage: &mut Stage, timeout: Duration) -> Result<(), Error> {
        let events = self.swarm.wait(timeout)?;
        let (clock, now) = (self.swarm.clock(), stage.now());
        for event in &events {
            let index = event.connection().index();
            match event {
                Event::Message(message) => {
                    let arrived_at = now.checked_sub(clock.saturating_sub(message.arrived_at()));
                    self.on_message(stage, &message, arrived_at.filter(|_| !stage.end.is_zero()), now);
                }
                Event::Connected(_) => self.on_connected(index, stage, now),
                Event::Disconnected(_, reason) => self.on_disconnected(index, reason, now),
                _ => {}
            }
        }
        Ok(())
    }

    /// A message that came before the first stage has no time.
    fn on_message(
        &mut self,
        stage: &mut Stage,
        message: &Message,
        arrived_at: Option<Duration>,
        now: Duration,
    ) {
        let index = message.connection().index();
        let Some(session) = &mut self.sessions[index] else { return };
        // The two clocks are not read at one instant, which must not put a later message before the start.
        let Some(arrived_at) = arrived_at.or(session.has_messages.then_some(Duration::ZERO)) else {
            return session.bot.early_message(message);
        };
        session.has_messages = true;
        stage.stalls.on_message(arrived_at);
        self.call(stage, index, (arrived_at, now), false, |bot, cx| bot.message(cx, message));
    }

    fn on_connected(&mut self, index: usize, stage: &Stage, now: Duration) {
        let Some(session) = &mut self.sessions[index] else { return };
        (session.phase, self.dialling) = (Phase::Playing, self.dialling - 1);
        session.handshake = now.saturating_sub(session.heard_at);
        self.fastest_handshake = Some(session.handshake.min(self.fastest_handshake.unwrap_or(Duration::MAX)));
        self.results.connections += 1;
        if session.member >= self.wanted {
            self.send_home(index, now);
        } else if !stage.end.is_zero() {
            self.start_playing(index, now);
        }
    }

    fn on_disconnected(&mut self, index: usize, reason: DisconnectReason, now: Duration) {
        let Some(session) = self.sessions[index].take() else { return };
        let is_dropped = !matches!(reason, DisconnectReason::Closed(_));
        session.settle(&mut self.results.modes, is_dropped);
        let Session { member, phase, notes, .. } = session;
        (self.members[member].1, self.live) = (None, self.live - 1);
        self.dialling -= usize::from(phase == Phase::Dialling);
        self.closing -= usize::from(phase == Phase::Closing);
        if !is_dropped {
            self.absent.extend((member < self.wanted).then_some(member));
            return;
        }
        self.results.dropped_connections += 1;
        self.results.failed_dials += u64::from(phase == Phase::Dialling);
        (self.last_drop, self.results.last_drop) = (Some(reason), Some(reason.to_string()));
        self.dropped.extend((self.group.session.is_some() || notes.leaving).then_some((now, member)));
    }

    /// Adds what its sockets have done since the last sample.
    pub fn sample(&mut self, now: Duration, sample: &mut Sample) {
        let counters = self.swarm.counters();
        let totals =
            [Counter::DatagramsSent, Counter::BytesSent, Counter::DatagramsReceived, Counter::BytesReceived]
                .map(|counter| counters.get(counter));
        let before = std::mem::replace(&mut self.traffic, totals);
        let [sent, bytes_sent, received, bytes_received] =
            std::array::from_fn(|place| totals[place] - before[place]);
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

    /// Whether it has no client, and none that would come back.
    pub fn is_spent(&self) -> bool {
        self.live == 0
            && self.absent.is_empty()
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
