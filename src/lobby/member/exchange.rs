//! A member's messages, and the passing of its time.

use std::time::Duration;

use super::clock::EARLY_PATIENCE;
use super::notice::differences;
use super::{Link, Member, Notice};
use crate::base::time::{MILLISECOND, Micros, micros};
use crate::base::{Delivery, SendError};
use crate::lobby::message::{Reply, Request, Welcome};
use crate::lobby::{Player, Refusal, push_unread};
use crate::lockstep::{Desync, Game, Outbox, Outcome, Recorder, Seating, Timing};

const MAX_PATIENCE: Micros = 100 * MILLISECOND;
/// The largest snapshot, and far more than all else that waits for a server that reads.
const MAX_UNSENT: usize = 65 << 20;

/// # Without a client
///
/// [`update`](Self::update) is made of these. Times are on a clock that never steps, which can be
/// a new one after each `connect`.
impl<G: Game> Member<G> {
    /// Starts over on a connection that has just been made.
    pub fn connect(&mut self) {
        self.disconnect();
        self.link = Some(Link::default());
        if let Some(application) = self.application {
            self.request(&Request::Join(application));
        }
    }

    /// Stops play until the next `connect`. The game stays as it is, and can be saved.
    pub fn disconnect(&mut self) {
        self.link = None;
        self.session.suspend();
    }

    /// Takes a message from the lobby. One that is malformed or out of turn is ignored.
    pub fn receive(&mut self, arrived_at: Duration, bytes: &[u8]) {
        let (Some(reply), Some(link)) = (Reply::read(bytes), &mut self.link) else { return };
        let (now, wanted) = (micros(arrived_at), self.application.map(|application| application.attempt));
        match (reply, link.welcome) {
            (Reply::Pong { asked_at, received_at, sent_at }, _) => {
                link.clock.on_answer(now, asked_at, received_at, sent_at)
            }
            (Reply::Welcome(welcome), None)
                if Some(welcome.attempt) == wanted && welcome.terms.are_for::<G>() =>
            {
                (link.welcome, link.must_confirm_resume) = (Some(welcome), !welcome.is_return);
                self.on_welcome(welcome);
            }
            (Reply::Welcome(welcome), None) if Some(welcome.attempt) == wanted => {
                self.give_up(Refusal::OtherGame)
            }
            (Reply::Removed { attempt, refusal }, _) if Some(attempt) == wanted => {
                self.forget_room();
                self.notify(Notice::Removed(refusal));
            }
            (Reply::Refused(refusal), Some(_)) => self.notify(Notice::Refused(refusal)),
            (Reply::Roster(roster), Some(_)) => self.on_roster(roster),
            (Reply::ResumeCancelled, Some(_)) => self.cancel_resume(),
            (Reply::Chat { from, is_whisper, text }, Some(_)) => {
                let (from, text) = (from.to_string(), text.to_owned());
                self.notify(if is_whisper {
                    Notice::Whisper { from, text }
                } else {
                    Notice::Chat { from, text }
                });
            }
            (Reply::Prepare, Some(welcome)) => self.prepare(&welcome),
            (Reply::Begin { serial, seat, saved, start }, Some(welcome))
                if usize::from(seat) < welcome.terms.seats && saved.fits(&welcome.terms) =>
            {
                link.start = start;
                self.begin(&welcome, serial, seat.into(), saved);
            }
            (Reply::Match(message), Some(welcome)) => {
                let outcome =
                    self.session.receive(now as i64, message, welcome.max_snapshot, &mut link.outbox);
                outcome.into_iter().for_each(|outcome| self.on_outcome(outcome));
            }
            _ => {}
        }
    }

    /// Plays the ticks that are due. `input` is called at most once for a tick, some ticks before
    /// that is played, so it can clear a key press that it has reported.
    pub fn advance(&mut self, now: Duration, input: impl FnMut(&G) -> G::Input) {
        let Some(link) = &mut self.link else { return };
        // Until the server's clock has been measured, a start is known only to be ahead.
        let start = link
            .start
            .map(|start| link.clock.to_local(start).unwrap_or(micros(now + Duration::from_secs(1)) as i64));
        let timing = Timing { now: micros(now) as i64, start, round_trip: link.clock.round_trip as i64 };
        link.next_due = self.session.advance(&timing, input, &mut link.outbox);
        self.resumed.take_if(|_| self.session.stats().is_some_and(|stats| stats.played() > 0));
        if self.session.is_over() {
            self.end_match();
        }
        let has_failed = self.session.recorder.as_ref().is_some_and(Recorder::has_failed);
        if has_failed && !std::mem::replace(&mut self.knows_recording_failed, true) {
            self.notify(Notice::RecordingFailed);
        }
    }

    /// Passes each message to `send`. Returns how long it can be until the next `advance` and
    /// `transmit`, if nothing comes: 100 ms at most.
    pub fn transmit(
        &mut self,
        now: Duration,
        send: impl FnMut(Delivery, &[u8]) -> Result<(), SendError>,
    ) -> Duration {
        let (now, Some(link)) = (micros(now), &mut self.link) else {
            return Duration::from_micros(MAX_PATIENCE);
        };
        // Once ticks are being played, their own timing is all that is needed.
        let needs_clock =
            !link.clock.is_settled() || self.session.stats().is_none_or(|stats| stats.played() == 0);
        if needs_clock && link.clock.take_turn(now) {
            link.outbox.push(&Request::Ping { asked_at: now });
        }
        let is_in_room = link.welcome.is_some() && !link.must_confirm_resume;
        let can_tell = is_in_room && link.clock.is_settled() && !self.session.is_in_match();
        if can_tell && std::mem::take(&mut self.owes_readiness) {
            let round_trip_millis = u16::try_from(link.clock.round_trip / MILLISECOND).unwrap_or(u16::MAX);
            link.outbox.push(&Request::Ready { is_ready: self.is_ready, round_trip_millis });
        }
        let sent = link.outbox.transmit(send);
        let is_busy = !link.outbox.is_empty() || !link.clock.is_settled();
        let longest = if is_busy { EARLY_PATIENCE } else { MAX_PATIENCE };
        let patience =
            link.next_due.map_or(longest, |due| (due - now as i64).clamp(0, longest as i64) as Micros);
        self.on_transmitted(sent);
        Duration::from_micros(patience)
    }

    fn on_transmitted(&mut self, sent: Result<(), SendError>) {
        match (sent, &mut self.link) {
            (Err(SendError::TooLarge { .. }), _) => {
                // If that was an opening, the room would wait for it for ever.
                if !self.session.is_in_match() {
                    self.set_ready(false);
                }
                self.notify(Notice::Refused(Refusal::SnapshotTooLarge));
            }
            (Ok(()), Some(link)) if link.outbox.len() > MAX_UNSENT => {
                link.outbox = Outbox::default();
                self.give_up(Refusal::TooSlow);
            }
            (Ok(()) | Err(SendError::NotConnected), _) => {}
            (Err(_), _) if self.application.is_some() => self.give_up(Refusal::WrongProtocol),
            (Err(_), _) => {}
        }
    }

    fn on_welcome(&mut self, welcome: Welcome) {
        self.ticket = Some(welcome.ticket);
        self.application.iter_mut().for_each(|application| application.ticket = self.ticket);
        if !welcome.is_return {
            self.end_match();
        }
        self.owes_readiness = self.is_ready;
        self.notify(Notice::Admitted);
    }

    fn on_roster(&mut self, roster: Vec<Player>) {
        differences(&self.roster, &roster).for_each(|notice| push_unread(&mut self.notices, notice));
        self.roster = roster;
        if self.session.is_in_match() {
            self.note_players();
        }
        if self.link.as_mut().is_some_and(|link| std::mem::take(&mut link.must_confirm_resume)) {
            self.confirm_resume();
        }
    }

    /// The room may have stopped waiting, or be a new one of the same name.
    fn confirm_resume(&mut self) {
        match &self.resumed {
            Some(save) if self.check_resume(save).is_ok() => {
                self.request(&Request::Resume(save.seating.clone()))
            }
            Some(_) => self.cancel_resume(),
            None => {}
        }
    }

    fn note_players(&mut self) {
        self.roster.iter().for_each(|player| self.session.set_player(player.seat, player.identity));
    }

    fn prepare(&mut self, welcome: &Welcome) {
        // The request may have crossed word that the member is not ready after all.
        let Some(link) = self.link.as_mut().filter(|link| self.is_ready && !link.outbox.is_backed_up())
        else {
            return self.set_ready(false);
        };
        let (saved, snapshot) = match self.resumed.clone() {
            Some(save) => (Some(save.seating), save.snapshot),
            None => (None, self.session.opening()),
        };
        if snapshot.size() <= welcome.max_snapshot {
            self.has_offered_save = saved.is_some();
            link.outbox.push(&Request::Opening(saved, &snapshot.to_bytes(&welcome.terms)));
        } else {
            self.set_ready(false);
            self.notify(Notice::Refused(Refusal::SnapshotTooLarge));
        }
    }

    fn begin(&mut self, welcome: &Welcome, serial: u8, seat: usize, saved: Seating) {
        if !self.session.is_in(serial) {
            self.end_match();
            if self.resumed.is_some() && !self.has_offered_save {
                self.cancel_resume();
            }
            (self.is_ready, self.owes_readiness) = (false, false);
        }
        self.session.enter(welcome.terms, serial, seat, saved);
        self.note_players();
        if self.has_finished {
            self.request(&Request::Finish);
        }
    }

    fn on_outcome(&mut self, outcome: Outcome) {
        let notice = match outcome {
            Outcome::Loaded { tick } if std::mem::replace(&mut self.has_started, true) => {
                Notice::Restored { tick }
            }
            Outcome::Loaded { tick } => Notice::Started { tick },
            Outcome::LoadFailed(cause) => Notice::LoadFailed { cause: cause.escape_debug().to_string() },
            Outcome::TooLargeToDonate => Notice::Refused(Refusal::SnapshotTooLarge),
            Outcome::Desync(Desync { tick, is_undecided: true, .. }) => Notice::UndecidedDesync { tick },
            Outcome::Desync(Desync { tick, seats, .. }) => {
                for &player in self.roster.iter().filter(|player| seats.contains(player.seat)) {
                    push_unread(&mut self.notices, Notice::Desync { tick, player });
                }
                return;
            }
        };
        self.notify(notice);
    }
}
