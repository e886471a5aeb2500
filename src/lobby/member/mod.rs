//! A player's side: what its program can ask for and look at.

mod clock;
mod exchange;
mod notice;

use std::collections::VecDeque;
use std::fmt;

use super::message::{Request, Welcome, is_chat};
use super::room::Application;
use super::{Player, Refusal, Room, Ticket, push_unread};
use crate::base::time::Micros;
use crate::lockstep::{FileError, Game, MatchStats, Name, Outbox, Recorder, Save, Session};
use clock::ServerClock;
pub use notice::Notice;

/// What lasts as long as one connection.
#[derive(Default)]
struct Link {
    outbox: Outbox,
    clock: ServerClock,
    /// `None` until the server has let the member in.
    welcome: Option<Welcome>,
    /// When the match starts, on the server's clock.
    start: Option<Micros>,
    /// When the match next has a tick to play or an input to take.
    next_due: Option<i64>,
    /// Whether the member has come back with a save, and has yet to see if it still leads.
    must_confirm_resume: bool,
}

/// One player: its place in a room, and its copy of the game.
///
/// It outlasts connections. Given a new one, it joins its room again, and in mid-match takes its
/// seat back. The [module](super) has an example.
pub struct Member<G> {
    name: Name,
    session: Session<G>,
    link: Option<Link>,
    /// The room that it is in or wants to be in.
    application: Option<Application>,
    attempts: u8,
    ticket: Option<Ticket>,
    roster: Vec<Player>,
    /// Whether it wants the next match to start, and whether the server has yet to be told.
    is_ready: bool,
    owes_readiness: bool,
    /// What to start the next match from, in place of the game as it stands. It is kept until a
    /// tick has been played, since a start can come to nothing.
    resumed: Option<Save>,
    /// Whether that has been sent as an opening.
    has_offered_save: bool,
    has_started: bool,
    has_finished: bool,
    knows_recording_failed: bool,
    notices: VecDeque<Notice>,
}

impl<G: Game> Member<G> {
    /// A player who is in no room yet.
    pub fn new(name: &str, game: G) -> Result<Self, Refusal> {
        Ok(Self {
            name: Name::new(G::NAME).and(Name::new(name)).ok_or(Refusal::BadName)?,
            session: Session::new(game),
            link: None,
            application: None,
            attempts: 0,
            ticket: None,
            roster: Vec::new(),
            is_ready: false,
            owes_readiness: false,
            resumed: None,
            has_offered_save: false,
            has_started: false,
            has_finished: false,
            knows_recording_failed: false,
            notices: VecDeque::new(),
        })
    }

    /// Asks for a place in a room, now or once connected, and leaves the last one. The answer is
    /// [`Notice::Admitted`] or [`Notice::Removed`].
    pub fn join(&mut self, room: Room) -> Result<(), Refusal> {
        let application = room.application::<G>(self.name, self.attempts)?;
        self.forget_room();
        (self.application, self.attempts) = (Some(application), self.attempts.wrapping_add(1));
        self.request(&Request::Join(application));
        Ok(())
    }

    /// Leaves the room, and gives up the seat for good. While it is disconnected the server cannot
    /// be told, and holds the seat and the name for its [`ticket`](Self::ticket) until the match ends.
    pub fn leave(&mut self) {
        self.forget_room();
        self.request(&Request::Leave);
    }

    /// Says whether the player wants the next match to start. The server is told once the member
    /// is in its room, between matches, and has measured the server's clock. That holds through a
    /// reconnect, until the member enters a new match.
    pub fn set_ready(&mut self, is_ready: bool) {
        (self.is_ready, self.owes_readiness) = (is_ready, true);
    }

    /// Says that the player is done with this match. It plays on until all who are connected have
    /// said so. Then the match ends, and all stay in the room.
    pub fn finish(&mut self) {
        if self.session.is_in_match() && !std::mem::replace(&mut self.has_finished, true) {
            self.link.iter_mut().for_each(|link| self.session.flush_checksums(&mut link.outbox));
            self.request(&Request::Finish);
        }
    }

    /// Speaks to everybody in the room.
    pub fn say(&mut self, text: &str) -> Result<(), Refusal> {
        self.speak(text, &Request::Say(text))
    }

    /// Speaks to the player with this name, in any letter case, and to nobody else. The server can read it.
    pub fn whisper(&mut self, to: &str, text: &str) -> Result<(), Refusal> {
        self.speak(text, &Request::Whisper(Name::new(to).ok_or(Refusal::NoSuchPlayer)?, text))
    }

    fn speak(&mut self, text: &str, request: &Request) -> Result<(), Refusal> {
        self.welcome().ok_or(Refusal::NotInRoom)?;
        is_chat(text).then(|| self.request(request)).ok_or(Refusal::BadText)
    }

    /// The oldest notice that has not been taken. The last 1,024 are kept.
    pub fn next_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    /// Who is in the room, in the order of their seats.
    pub fn roster(&self) -> &[Player] {
        &self.roster
    }

    /// The member's own line of the roster.
    pub fn player(&self) -> Option<&Player> {
        self.roster.iter().find(|player| player.identity.name == self.name)
    }

    /// The ticket of its last admission, for [`Room::ticket`].
    pub fn ticket(&self) -> Option<Ticket> {
        self.ticket
    }

    /// Whether it has a connection.
    pub fn is_connected(&self) -> bool {
        self.link.is_some()
    }

    /// The game, after the last tick played.
    pub fn game(&self) -> &G {
        &self.session.game
    }

    /// The game, unless a match has it. The leader's is what the next match starts from, so set its
    /// map and its seed before getting ready.
    pub fn game_mut(&mut self) -> Option<&mut G> {
        (!self.session.is_in_match()).then_some(&mut self.session.game)
    }

    /// How the match is going. `None` while the game does not hold one.
    pub fn stats(&self) -> Option<MatchStats> {
        self.session.stats()
    }

    /// The match as it stands. `None` while the game does not hold one.
    pub fn save(&self) -> Option<Save> {
        self.session.save()
    }

    /// Has the next match go on from a save, which is loaded into the game. Players get the seats
    /// that they had, by user id where the save has one and otherwise by name. Only the leader can,
    /// and it should before it gets ready.
    ///
    /// The choice holds through a reconnect. If it cannot, [`Notice::ResumeCancelled`] says so.
    pub fn resume(&mut self, save: Save) -> Result<(), Refusal> {
        self.check_resume(&save)?;
        save.load(self.game_mut().ok_or(Refusal::InProgress)?).map_err(|error| match error {
            FileError::OtherGame { .. } => Refusal::OtherGame,
            _ => Refusal::BadSave,
        })?;
        self.request(&Request::Resume(save.seating.clone()));
        (self.resumed, self.has_offered_save) = (Some(save), false);
        Ok(())
    }

    fn check_resume(&self, save: &Save) -> Result<(), Refusal> {
        let welcome = self.welcome().ok_or(Refusal::NotInRoom)?;
        self.player().filter(|player| player.is_leader).ok_or(Refusal::NotLeader)?;
        (save.seats() <= welcome.terms.seats).then_some(()).ok_or(Refusal::TooFewSeats)?;
        (save.snapshot.size() <= welcome.max_snapshot).then_some(()).ok_or(Refusal::SnapshotTooLarge)
    }

    fn cancel_resume(&mut self) {
        self.resumed = None;
        self.set_ready(false);
        self.notify(Notice::ResumeCancelled);
    }

    /// Records the rest of this match, or all of the next.
    pub fn record(&mut self, recorder: Recorder) {
        self.session.record(recorder);
        self.knows_recording_failed = false;
    }

    /// Stops recording, and gives the recorder back to be finished.
    pub fn take_recorder(&mut self) -> Option<Recorder> {
        self.session.recorder.take()
    }

    fn welcome(&self) -> Option<Welcome> {
        self.link.as_ref()?.welcome
    }

    fn request(&mut self, request: &Request) {
        self.link.iter_mut().for_each(|link| link.outbox.push(request));
    }

    fn notify(&mut self, notice: Notice) {
        push_unread(&mut self.notices, notice);
    }

    fn end_match(&mut self) {
        let was_to_resume = self.session.is_in_match() && self.resumed.is_some();
        let tick = self.session.exit();
        self.has_finished = false;
        if std::mem::take(&mut self.has_started) {
            self.notify(Notice::Ended { tick });
        }
        if was_to_resume {
            self.cancel_resume();
        }
    }

    /// Leaves the room, for a reason that the server does not know.
    fn give_up(&mut self, refusal: Refusal) {
        self.leave();
        self.notify(Notice::Removed(refusal));
    }

    fn forget_room(&mut self) {
        (self.is_ready, self.owes_readiness, self.resumed) = (false, false, None);
        self.end_match();
        self.application = None;
        self.link.iter_mut().for_each(|link| link.welcome = None);
        self.roster.clear();
    }
}

impl<G> fmt::Debug for Member<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member")
            .field("name", &&*self.name)
            .field("roster", &self.roster)
            .finish_non_exhaustive()
    }
}
