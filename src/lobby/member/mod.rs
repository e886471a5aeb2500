//! A player's side of the lobby: the requests and accessors that an application uses.

mod clock;
mod connection;
mod notice;
mod receive;
mod transmit;

use std::fmt;

use super::event_queue::EventQueue;
use super::message::{Request, Welcome, is_valid_chat};
use super::refusal::Refusal;
use super::room::{JoinParams, Room, Ticket};
use super::roster::Player;
use crate::lockstep::{FileError, Game, MatchClient, MatchStats, Name, Recorder, Save};
use connection::MemberConnection;
pub use notice::Notice;

/// One player: its membership of a room, and its copy of the game.
///
/// It outlives connections. Given a new one, it rejoins its room, and in mid-match gets its seat back.
/// The [module](super) has an example.
pub struct Member<G> {
    name: Name,
    match_client: MatchClient<G>,
    connection: Option<MemberConnection>,
    /// The room that it is in or wants to be in.
    join_params: Option<JoinParams>,
    attempts: u8,
    ticket: Option<Ticket>,
    roster: Vec<Player>,
    /// Whether it wants the next match to start, and whether the server has yet to be told.
    is_ready: bool,
    must_send_readiness: bool,
    /// The save to start the next match from, instead of the game's current state. It is kept until a
    /// tick has been played, because a start can still be cancelled.
    resumed: Option<Save>,
    /// Whether that save has been sent as the initial snapshot.
    has_offered_save: bool,
    has_started: bool,
    has_finished: bool,
    has_reported_recording_failure: bool,
    notices: EventQueue<Notice>,
}

impl<G: Game> Member<G> {
    /// A player who is in no room yet.
    pub fn new(name: &str, game: G) -> Result<Self, Refusal> {
        Ok(Self {
            name: Name::new(game.rules().name).and(Name::new(name)).ok_or(Refusal::BadName)?,
            match_client: MatchClient::new(game),
            connection: None,
            join_params: None,
            attempts: 0,
            ticket: None,
            roster: Vec::new(),
            is_ready: false,
            must_send_readiness: false,
            resumed: None,
            has_offered_save: false,
            has_started: false,
            has_finished: false,
            has_reported_recording_failure: false,
            notices: EventQueue::new(),
        })
    }

    /// Leaves the current room and asks to join another, now or once connected. The answer is
    /// [`Notice::Admitted`] or [`Notice::Removed`].
    pub fn join(&mut self, room: Room) -> Result<(), Refusal> {
        let join_params = room.join_params(self.game(), self.name, self.attempts)?;
        self.forget_room();
        (self.join_params, self.attempts) = (Some(join_params), self.attempts.wrapping_add(1));
        self.request(&Request::Join(join_params));
        Ok(())
    }

    /// Leaves the room, and gives up the seat for good. If the member is disconnected, the server does
    /// not learn of this, and holds the seat and the name for its [`ticket`](Self::ticket) until the
    /// match ends.
    pub fn leave(&mut self) {
        self.forget_room();
        self.request(&Request::Leave);
    }

    /// Sets whether the player wants the next match to start. The server is told once the member is in
    /// its room, is between matches, and has measured the server's clock. The setting survives a
    /// reconnect, and is cleared when the member enters a new match.
    pub fn set_ready(&mut self, is_ready: bool) {
        (self.is_ready, self.must_send_readiness) = (is_ready, true);
    }

    /// Reports that the player is done with this match. It keeps playing until all connected players
    /// have finished. Then the match ends, and everybody stays in the room.
    pub fn finish(&mut self) {
        if self.match_client.is_in_match() && !std::mem::replace(&mut self.has_finished, true) {
            if let Some(connection) = &mut self.connection {
                self.match_client.flush_checksums(&mut connection.outgoing);
            }
            self.request(&Request::Finish);
        }
    }

    /// Sends a chat message to everybody in the room.
    pub fn say(&mut self, text: &str) -> Result<(), Refusal> {
        self.send_chat(text, &Request::Say(text))
    }

    /// Sends a chat message to the player with this name, ignoring case. The server can read it.
    pub fn whisper(&mut self, to: &str, text: &str) -> Result<(), Refusal> {
        self.send_chat(text, &Request::Whisper(Name::new(to).ok_or(Refusal::NoSuchPlayer)?, text))
    }

    fn send_chat(&mut self, text: &str, request: &Request) -> Result<(), Refusal> {
        self.welcome().ok_or(Refusal::NotInRoom)?;
        is_valid_chat(text).then(|| self.request(request)).ok_or(Refusal::BadText)
    }

    /// The oldest notice that has not been taken. The last 1,024 are kept.
    pub fn next_notice(&mut self) -> Option<Notice> {
        self.notices.pop()
    }

    /// Who is in the room, in the order of their seats.
    pub fn roster(&self) -> &[Player] {
        &self.roster
    }

    /// The member's own entry in the roster.
    pub fn player(&self) -> Option<&Player> {
        self.roster.iter().find(|player| player.identity.name == self.name)
    }

    /// The ticket of its last admission, for [`Room::ticket`].
    pub fn ticket(&self) -> Option<Ticket> {
        self.ticket
    }

    /// Whether it has a connection.
    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    /// The game, after the last tick played.
    pub fn game(&self) -> &G {
        &self.match_client.game
    }

    /// The game, or `None` during a match. The next match starts from the leader's game, so set its map
    /// and seed before getting ready.
    pub fn game_mut(&mut self) -> Option<&mut G> {
        (!self.match_client.is_in_match()).then_some(&mut self.match_client.game)
    }

    /// The match's statistics. `None` while the game has no match loaded.
    pub fn stats(&self) -> Option<MatchStats> {
        self.match_client.stats()
    }

    /// The current state of the match. `None` while the game has no match loaded.
    pub fn save(&self) -> Option<Save> {
        self.match_client.save()
    }

    /// Makes the next match resume a save, which is loaded into the game. Players get the seats that
    /// they had, by user id where the save has one and otherwise by name. Only the leader can do this,
    /// and should do it before getting ready.
    ///
    /// The choice survives a reconnect. If the save cannot be resumed after all, the member gets
    /// [`Notice::ResumeCancelled`].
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
        if save.seats() > welcome.params.seats {
            Err(Refusal::TooFewSeats)
        } else if save.snapshot.size() > welcome.max_snapshot {
            Err(Refusal::SnapshotTooLarge)
        } else {
            Ok(())
        }
    }

    fn cancel_resume(&mut self) {
        self.resumed = None;
        self.set_ready(false);
        self.notify(Notice::ResumeCancelled);
    }

    /// Records the rest of this match, or all of the next.
    pub fn record(&mut self, recorder: Recorder) {
        self.match_client.record(recorder);
        self.has_reported_recording_failure = false;
    }

    /// Stops recording, and gives the recorder back to be finished.
    pub fn take_recorder(&mut self) -> Option<Recorder> {
        self.match_client.recorder.take()
    }

    fn welcome(&self) -> Option<Welcome> {
        self.connection.as_ref()?.welcome
    }

    fn request(&mut self, request: &Request) {
        if let Some(connection) = &mut self.connection {
            connection.outgoing.push(request);
        }
    }

    fn notify(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    fn end_match(&mut self) {
        let was_to_resume = self.match_client.is_in_match() && self.resumed.is_some();
        let tick = self.match_client.exit();
        self.has_finished = false;
        if std::mem::take(&mut self.has_started) {
            self.notify(Notice::Ended { tick });
        }
        if was_to_resume {
            self.cancel_resume();
        }
    }

    /// Leaves the room because of a local failure, and tells the application why.
    fn leave_and_notify(&mut self, refusal: Refusal) {
        self.leave();
        self.notify(Notice::Removed(refusal));
    }

    fn forget_room(&mut self) {
        (self.is_ready, self.must_send_readiness, self.resumed) = (false, false, None);
        self.end_match();
        self.join_params = None;
        if let Some(connection) = &mut self.connection {
            connection.welcome = None;
        }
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
