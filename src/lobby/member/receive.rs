//! How a member handles each message from the lobby.

use std::time::Duration;

use super::Member;
use super::notice::{Notice, roster_changes};
use crate::base::time::{Micros, micros};
use crate::lobby::message::{Reply, Request, Welcome};
use crate::lobby::refusal::Refusal;
use crate::lobby::roster::Player;
use crate::lockstep::{Desync, Game, MatchEvent, Seating, ServerMessage};

impl<G: Game> Member<G> {
    /// Handles a message from the lobby, for a member that runs [without a client](#without-a-client).
    /// A malformed or unexpected message is ignored.
    pub fn receive(&mut self, arrived_at: Duration, bytes: &[u8]) {
        let (Some(reply), Some(connection)) = (Reply::read(bytes), &mut self.connection) else { return };
        let (now, wanted) = (micros(arrived_at), self.join_params.map(|join_params| join_params.attempt));
        match (reply, connection.welcome) {
            (Reply::Pong { asked_at, received_at, sent_at }, _) => {
                connection.clock.on_pong(now, asked_at, received_at, sent_at)
            }
            (Reply::Welcome(welcome), None) if Some(welcome.attempt) == wanted => self.on_welcome(welcome),
            (Reply::Removed { attempt, refusal }, _) if Some(attempt) == wanted => {
                self.forget_room();
                self.notify(Notice::Removed(refusal));
            }
            (reply, Some(welcome)) => self.on_room_message(now, reply, &welcome),
            (_, None) => {}
        }
    }

    /// Handles the messages that mean something only once the member has been admitted.
    fn on_room_message(&mut self, now: Micros, reply: Reply, welcome: &Welcome) {
        match reply {
            Reply::Refused(refusal) => self.notify(Notice::Refused(refusal)),
            Reply::Roster(roster) => self.on_roster(roster),
            Reply::ResumeCancelled => self.cancel_resume(),
            Reply::Chat { from, is_whisper, text } => self.on_chat(&from, text, is_whisper),
            Reply::InitialSnapshotRequest => self.send_initial_snapshot(welcome),
            Reply::Begin { match_id, seat, saved, start } => {
                self.on_begin(welcome, match_id, seat.into(), saved, start)
            }
            Reply::Match(message) => self.on_match_message(now, message, welcome.max_snapshot),
            Reply::Pong { .. } | Reply::Welcome(_) | Reply::Removed { .. } => {}
        }
    }

    fn on_welcome(&mut self, welcome: Welcome) {
        if !welcome.params.is_for(self.game()) {
            return self.leave_and_notify(Refusal::OtherGame);
        }
        if let Some(connection) = &mut self.connection {
            (connection.welcome, connection.must_confirm_resume) = (Some(welcome), !welcome.is_return);
        }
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
        if let Some(connection) = &mut self.connection
            && std::mem::take(&mut connection.must_confirm_resume)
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
        let Some(connection) = &mut self.connection else { return };
        // The server may have sent its request before it learnt that the member is no longer ready.
        if !self.is_ready || connection.outgoing.is_backed_up() {
            return self.set_ready(false);
        }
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

    fn on_begin(
        &mut self,
        welcome: &Welcome,
        match_id: u8,
        seat: usize,
        saved: Seating,
        start: Option<Micros>,
    ) {
        if seat >= welcome.params.seats || !saved.fits(&welcome.params) {
            return;
        }
        if let Some(connection) = &mut self.connection {
            connection.start = start;
        }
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

    fn on_match_message(&mut self, now: Micros, message: ServerMessage, max_snapshot: usize) {
        let Some(connection) = &mut self.connection else { return };
        let event = self.match_client.receive(now as i64, message, max_snapshot, &mut connection.outgoing);
        if let Some(event) = event {
            self.on_match_event(event);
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
