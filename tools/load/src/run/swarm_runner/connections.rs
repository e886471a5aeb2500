//! Connects and closes a swarm's clients as the schedule wants them.

use std::time::Duration;

use tickwire::{DisconnectReason, Mode, Protocol};

use super::SwarmRunner;
use crate::bot::Measurement;
use crate::bot::NewClient;
use crate::error::Error;
use crate::login::Login;
use crate::report::Outcome;
use crate::run::network::Network;
use crate::run::session::{Patience, Phase, Session};

/// The most handshakes under way before the first stage, so that none times out in the server's queue.
const MAX_CONNECTING_AT_FIRST: usize = 256;
/// In a stage the clients come when they are due, as players do. So there may be this many, and as many as the
/// server took in the last second: only a server that is a second behind holds the others back.
const MAX_CONNECTING: usize = 1024;
const SECOND: Duration = Duration::from_secs(1);
/// The most closes under way at once, so that they do not overrun the server's socket.
const MAX_CLOSING: usize = 4096;
/// How long a dropped client waits before it reconnects.
const RECONNECT_DELAY: Duration = Duration::from_secs(1);

impl SwarmRunner {
    /// Starts connecting the clients with a number below `limit`, and disconnecting the others.
    pub fn scale_to(
        &mut self,
        limit: usize,
        is_interrupted: bool,
        measurement: &mut Measurement,
        network: &mut dyn Network,
    ) -> Result<(), Error> {
        let (now, wanted) = (self.now(), self.members.partition_point(|member| member.number < limit));
        for member in wanted..self.wanted {
            self.to_connect.remove(&member);
            if let Some(index) = self.members[member].session {
                self.begin_leaving(index, now);
            }
        }
        let again =
            self.dropped.extract_if(.., |(at, _)| now >= *at + RECONNECT_DELAY).map(|(_, member)| member);
        let due = (self.wanted..wanted).chain(again.filter(|&member| member < wanted));
        self.to_connect
            .extend(due.filter(|&member| self.members[member].session.is_none()).map(|member| (member, now)));
        self.wanted = wanted;
        self.close_finished(now, measurement, is_interrupted);
        self.connect_waiting(now, measurement, network)
    }

    fn connect_waiting(
        &mut self,
        now: Duration,
        measurement: &mut Measurement,
        network: &mut dyn Network,
    ) -> Result<(), Error> {
        while self.recent_handshakes.pop_front_if(|&mut ended_at| ended_at + SECOND < now).is_some() {}
        if !self.to_connect.is_empty() {
            // A slot is free only after a flush has released its disconnected event.
            self.swarm.flush();
        }
        let has_begun = measurement.has_begun();
        let most =
            if has_begun { MAX_CONNECTING + self.recent_handshakes.len() } else { MAX_CONNECTING_AT_FIRST };
        while self.connecting < most
            && let Some((member, due)) = self.to_connect.pop_first()
        {
            // Before the first stage it is the generator that holds clients back, so their wait does not count.
            self.dial(member, if has_begun { due } else { now }, network)?;
            measurement.stalls[self.cohorts[self.members[member].cohort].results.server].on_dial(now);
        }
        Ok(())
    }

    fn dial(&mut self, index: usize, due: Duration, network: &mut dyn Network) -> Result<(), Error> {
        let member = &mut self.members[index];
        let (cohort, identity) =
            (&self.cohorts[member.cohort], u64::from(member.dials) << 32 | member.number as u64);
        let seed = fastrand::Rng::with_seed(self.seed).u64(..) ^ fastrand::Rng::with_seed(identity).u64(..);
        let client =
            NewClient { number: member.number, group: &cohort.group.name, dials: member.dials, seed };
        let login = cohort.group.login.as_ref().unwrap_or(&Login::TrustAnyone);
        let mut credentials =
            login.credentials(member.number, (cohort.results.server, cohort.server), network)?;
        if let Some(make_hello) = &cohort.group.make_hello {
            credentials = credentials.hello(&make_hello(client));
        }
        let connection = self.swarm.next_connection().ok_or(tickwire::Error::Full("the swarm"))?;
        self.swarm.connect_to(network.prepare(self.id, member.cohort, connection), &credentials)?;
        self.sessions[connection.index()] = Some(Session::new(
            connection,
            (index, member.cohort),
            client,
            (cohort.group.make_bot)(client),
            due,
        ));
        (member.session, member.dials) = (Some(connection.index()), member.dials.wrapping_add(1));
        (self.connecting, self.live) = (self.connecting + 1, self.live + 1);
        Ok(())
    }

    pub(super) fn begin_leaving(&mut self, index: usize, now: Duration) {
        if let Some(session) = self.sessions[index].as_mut().filter(|session| session.phase == Phase::Active)
        {
            (session.phase, session.ends_at, session.progress_at) = (Phase::Leaving, now, now);
            self.leaving.push(index);
        }
    }

    fn close_finished(&mut self, now: Duration, measurement: &Measurement, is_interrupted: bool) {
        let is_radon = self.swarm.protocol() == Protocol::Radon;
        self.leaving.retain(|&index| {
            let Some(session) =
                self.sessions[index].as_mut().filter(|session| session.phase == Phase::Leaving)
            else {
                return false;
            };
            let cohort = &mut self.cohorts[session.cohort];
            let (slowest_answer, has_large_messages) =
                (cohort.results.latency.max(), cohort.group.has_large_messages());
            let is_silent = measurement.stalls[cohort.results.server].is_silent();
            let patience = Patience { slowest_answer, has_large_messages, is_silent, is_interrupted };
            if self.closing == MAX_CLOSING || session.is_waiting(now, patience) {
                return true;
            }
            if is_radon && cohort.group.is_idle() {
                // Radon's close tells the server nothing, so only a message shows that it is still there.
                let _ = self.swarm.send(session.connection, Mode::Reliable, &[0]);
            }
            cohort.closes += u64::from(!is_radon || cohort.group.is_idle());
            self.swarm.close(session.connection, 0);
            (session.phase, self.closing) = (Phase::Closing, self.closing + 1);
            false
        });
    }

    /// Counts the `connect` operation of one of the cohort's clients.
    fn end_handshake(
        &mut self,
        cohort: usize,
        outcome: Outcome,
        measurement: &mut Measurement,
        now: Duration,
    ) {
        self.cohorts[cohort].results.operations[0].record(outcome, measurement.position(now).1);
        self.connecting -= 1;
        measurement.stalls[self.cohorts[cohort].results.server].on_handshake_end(now);
    }

    pub(super) fn on_connected(&mut self, index: usize, measurement: &mut Measurement, now: Duration) {
        let Some(session) = &mut self.sessions[index] else { return };
        let (handshake, is_wanted) = (now.saturating_sub(session.progress_at), session.member < self.wanted);
        (session.phase, session.handshake) = (Phase::Active, handshake);
        let member = &mut self.members[session.member];
        member.has_connected = true;
        let (position, cohort) = (member.cohort, &mut self.cohorts[member.cohort]);
        cohort.fastest_handshake = Some(handshake.min(cohort.fastest_handshake.unwrap_or(Duration::MAX)));
        (cohort.results.connections, cohort.connected) =
            (cohort.results.connections + 1, cohort.connected + 1);
        self.recent_handshakes.push_back(now);
        self.end_handshake(position, Outcome::Succeeded(handshake), measurement, now);
        if !is_wanted {
            self.begin_leaving(index, now);
        } else if measurement.has_begun() {
            self.start_bot(index, now);
        }
    }

    pub(super) fn on_disconnected(
        &mut self,
        index: usize,
        reason: DisconnectReason,
        measurement: &mut Measurement,
        now: Duration,
    ) {
        let Some(mut session) = self.sessions[index].take() else { return };
        self.cohorts[session.cohort].read_stats(&mut session, &self.swarm, now);
        let (member, position) = (session.member, session.cohort);
        let dropped = Some(reason).filter(|reason| !matches!(reason, DisconnectReason::Closed(_)));
        session.add_final_counts(&mut self.cohorts[position].results, dropped, measurement.position(now).1);
        (self.members[member].session, self.live) = (None, self.live - 1);
        self.closing -= usize::from(session.phase == Phase::Closing);
        if session.phase == Phase::Connecting {
            let (waited, text) = (now.saturating_sub(session.progress_at), reason.to_string());
            let outcome = if reason == DisconnectReason::NoAnswer {
                Outcome::TimedOut(waited)
            } else {
                Outcome::Failed(&text)
            };
            self.end_handshake(position, outcome, measurement, now);
            self.cohorts[position].results.failed_dials += 1;
        } else {
            self.cohorts[position].connected -= 1;
        }
        if dropped.is_some() {
            self.count_drop(position, reason);
            if self.cohorts[position].group.session.is_some() || session.state.leaving {
                self.dropped.push((now, member));
            }
        } else if member < self.wanted {
            self.to_connect.insert(member, now);
        }
    }

    fn count_drop(&mut self, cohort: usize, reason: DisconnectReason) {
        let results = &mut self.cohorts[cohort].results;
        (results.dropped_connections, results.last_drop) =
            (results.dropped_connections + 1, Some(reason.to_string()));
        *self.drops.entry(reason).or_default() += 1;
        self.last_drop = Some(reason);
    }
}
