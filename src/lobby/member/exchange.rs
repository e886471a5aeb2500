//! A member's state machine: receiving, advancing and transmitting.

use std::time::Duration;

use super::Member;
use super::connection::{IDLE_TIMEOUT, MemberConnection};
use super::notice::{Notice, roster_changes};
use crate::lobby::message::{Reply, Request, Welcome};
use crate::lobby::refusal::Refusal;
use crate::lobby::roster::Player;
use crate::lockstep::{Desync, Game, MatchEvent, MessageQueue, Seating};
use crate::time::micros;
use crate::{Delivery, SendError};

/// The limit of the send queue. It holds the largest snapshot, and far more than a responsive server
/// ever leaves queued.
const MAX_UNSENT: usize = 65 << 20;

/// # Without a client
///
/// [`update`](Self::update) calls these methods. Use them directly to run a member over another
/// transport. Times are on any monotonic clock, which may be a different one after each `connect`.
impl<G: Game> Member<G> {
    /// Reports a new connection. The member rejoins its room, if it has one.
    pub fn connect(&mut self) {
        self.disconnect();
        self.connection = Some(MemberConnection::default());
        if let Some(join_params) = self.join_params {
            self.request(&Request::Join(join_params));
        }
    }

    /// Stops play until the next `connect`. The game stays as it is, and can be saved.
    pub fn disconnect(&mut self) {
        self.connection = None;
        self.match_client.suspend();
    }

    /// Handles a message from the lobby. A malformed or unexpected one is ignored.
    pub fn receive(&mut self, arrived_at: Duration, bytes: &[u8]) {
        let (Some(reply), Some(connection)) = (Reply::read(bytes), &mut self.connection) else { return };
        let (now, wanted) = (micros(arrived_at), self.join_params.map(|join_params| join_params.attempt));
        match (reply, connection.welcome) {
            (Reply::Pong { asked_at, received_at, sent_at }, _) => {
                connection.clock.on_pong(now, asked_at, received_at, sent_at)
            }
            (Reply::Welcome(welcome), None)
                if Some(welcome.attempt) == wanted && welcome.params.is_for::<G>() =>
            {
                (connection.welcome, connection.must_confirm_resume) = (Some(welcome), !welcome.is_return);
                self.on_welcome(welcome);
            }
            (Reply::Welcome(welcome), None) if Some(welcome.attempt) == wanted => {
                self.leave_and_notify(Refusal::OtherGame)
            }
            (Reply::Removed { attempt, refusal }, _) if Some(attempt) == wanted => {
                self.forget_room();
                self.notify(Notice::Removed(refusal));
            }
            (Reply::Refused(refusal), Some(_)) => self.notify(Notice::Refused(refusal)),
            (Reply::Roster(roster), Some(_)) => self.on_roster(roster),
            (Reply::ResumeCancelled, Some(_)) => self.cancel_resume(),
            (Reply::Chat { from, is_whisper, text }, Some(_)) => self.on_chat(&from, text, is_whisper),
            (Reply::InitialSnapshotRequest, Some(welcome)) => self.send_initial_snapshot(&welcome),
            (Reply::Begin { match_id, seat, saved, start }, Some(welcome))
                if usize::from(seat) < welcome.params.seats && saved.fits(&welcome.params) =>
            {
                connection.start = start;
                self.on_begin(&welcome, match_id, seat.into(), saved);
            }
            (Reply::Match(message), Some(welcome)) => {
                let outgoing = &mut connection.outgoing;
                if let Some(event) =
                    self.match_client.receive(now as i64, message, welcome.max_snapshot, outgoing)
                {
                    self.on_match_event(event);
                }
            }
            _ => {}
        }
    }

    /// Plays the ticks that are due. `input` is called at most once for each tick, a few ticks before
    /// that tick is played, so it can clear a key press once it has reported it.
    pub fn advance(&mut self, now: Duration, input: impl FnMut(&G) -> G::Input) {
        let Some(connection) = &mut self.connection else { return };
        let timing = connection.timing(micros(now));
        connection.next_due = self.match_client.advance(&timing, input, &mut connection.outgoing);
        self.resumed.take_if(|_| self.match_client.has_played_a_tick());
        if self.match_client.is_over() {
            self.end_match();
        }
        let has_failed = self.match_client.has_recording_failed();
        if has_failed && !std::mem::replace(&mut self.has_reported_recording_failure, true) {
            self.notify(Notice::RecordingFailed);
        }
    }

    /// Passes each queued message to `send`. Returns the time until `advance` and `transmit` must next
    /// be called if no message arrives: 100 ms at most.
    pub fn transmit(
        &mut self,
        now: Duration,
        send: impl FnMut(Delivery, &[u8]) -> Result<(), SendError>,
    ) -> Duration {
        let (now, Some(connection)) = (micros(now), &mut self.connection) else {
            return Duration::from_micros(IDLE_TIMEOUT);
        };
        connection.ping_if_due(now, self.match_client.has_played_a_tick());
        let can_send_readiness = connection.can_send_readiness() && !self.match_client.is_in_match();
        if can_send_readiness && std::mem::take(&mut self.must_send_readiness) {
            connection.send_readiness(self.is_ready);
        }
        let sent = connection.outgoing.transmit(send);
        let timeout = connection.timeout(now);
        self.on_transmitted(sent);
        Duration::from_micros(timeout)
    }

    fn on_transmitted(&mut self, sent: Result<(), SendError>) {
        match (sent, &mut self.connection) {
            (Err(SendError::TooLarge { .. }), _) => {
                // If that was the initial snapshot, the room would otherwise wait for it for ever.
                if !self.match_client.is_in_match() {
                    self.set_ready(false);
                }
                self.notify(Notice::Refused(Refusal::SnapshotTooLarge));
            }
            (Ok(()), Some(connection)) if connection.outgoing.len() > MAX_UNSENT => {
                connection.outgoing = MessageQueue::default();
                self.leave_and_notify(Refusal::TooSlow);
            }
            (Ok(()) | Err(SendError::NotConnected), _) => {}
            (Err(_), _) if self.join_params.is_some() => self.leave_and_notify(Refusal::WrongProtocol),
            (Err(_), _) => {}
        }
    }

    fn on_welcome(&mut self, welcome: Welcome) {
        self.ticket = Some(welcome.ticket);
        if let Some(join_params) = &mut self.join_params {
            join_params.ticket = self.ticket;
        }
        if !welcome.is_return {
            self.end_match();
        }
        self.must_send_readiness = self.is_ready;
        self.notify(Notice::Admitted);
    }

    fn on_chat(&mut self, from: &str, text: &str, is_whisper: bool) {
        let (from, text) = (from.to_owned(), text.to_owned());
        self.notify(if is_whisper { Notice::Whisper { from, text } } else { Notice::Chat { from, text } });
    }

    fn on_roster(&mut self, roster: Vec<Player>) {
        roster_changes(&self.roster, &roster).for_each(|notice| self.notices.push(notice));
        self.roster = roster;
        if self.match_client.is_in_match() {
            self.update_seating();
        }
        if self
            .connection
            .as_mut()
            .is_some_and(|connection| std::mem::take(&mut connection.must_confirm_resume))
        {
            self.confirm_resume();
        }
    }

    /// Repeats the choice of a save after a reconnect. The room may have stopped waiting, or may be a
    /// new one with the same name.
    fn confirm_resume(&mut self) {
        match &self.resumed {
            Some(save) if self.check_resume(save).is_ok() => {
                self.request(&Request::Resume(save.seating.clone()))
            }
            Some(_) => self.cancel_resume(),
            None => {}
        }
    }

    fn update_seating(&mut self) {
        self.roster.iter().for_each(|player| self.match_client.set_player(player.seat, player.identity));
    }

    fn send_initial_snapshot(&mut self, welcome: &Welcome) {
        // The server may have sent its request before it learnt that the member is no longer ready.
        let Some(connection) = self
            .connection
            .as_mut()
            .filter(|connection| self.is_ready && !connection.outgoing.is_backed_up())
        else {
            return self.set_ready(false);
        };
        let (saved, snapshot) = match self.resumed.clone() {
            Some(save) => (Some(save.seating), save.snapshot),
            None => (None, self.match_client.initial_snapshot()),
        };
        if snapshot.size() <= welcome.max_snapshot {
            self.has_offered_save = saved.is_some();
            connection.outgoing.push(&Request::InitialSnapshot(saved, &snapshot.to_bytes(&welcome.params)));
        } else {
            self.set_ready(false);
            self.notify(Notice::Refused(Refusal::SnapshotTooLarge));
        }
    }

    fn on_begin(&mut self, welcome: &Welcome, match_id: u8, seat: usize, saved: Seating) {
        if !self.match_client.is_in(match_id) {
            self.end_match();
            if self.resumed.is_some() && !self.has_offered_save {
                self.cancel_resume();
            }
            (self.is_ready, self.must_send_readiness) = (false, false);
        }
        self.match_client.enter(welcome.params, match_id, seat, saved);
        self.update_seating();
        if self.has_finished {
            self.request(&Request::Finish);
        }
    }

    fn on_match_event(&mut self, event: MatchEvent) {
        let notice = match event {
            MatchEvent::Loaded { tick } if std::mem::replace(&mut self.has_started, true) => {
                Notice::Restored { tick }
            }
            MatchEvent::Loaded { tick } => Notice::Started { tick },
            MatchEvent::LoadFailed(cause) => Notice::LoadFailed { cause: cause.escape_debug().to_string() },
            MatchEvent::SnapshotTooLarge => Notice::Refused(Refusal::SnapshotTooLarge),
            MatchEvent::Desync(Desync { tick, is_undecided: true, .. }) => Notice::UndecidedDesync { tick },
            MatchEvent::Desync(Desync { tick, seats, .. }) => {
                for &player in self.roster.iter().filter(|player| seats.contains(player.seat)) {
                    self.notices.push(Notice::Desync { tick, player });
                }
                return;
            }
        };
        self.notify(notice);
    }
}
