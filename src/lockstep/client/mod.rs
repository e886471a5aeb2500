//! The client's side of a match. It owns the game, and outlives matches and connections.

mod pacing;
mod runner;
mod sampler;
mod stats;

use super::file::{Recorder, Save};
use super::game::{Game, LoadError};
use super::message::{ClientMessage, Desync, ServerMessage};
use super::message_queue::MessageQueue;
use super::params::{MatchParams, SignedMicros};
use super::seating::{Identity, Seating};
use super::snapshot::{MatchPosition, Snapshot};
pub(crate) use runner::Timing;
use runner::{SeatAssignment, TickRunner};
pub use stats::MatchStats;

/// Something that the application should be told about.
#[derive(Debug)]
pub(crate) enum MatchEvent {
    Loaded { tick: u32 },
    LoadFailed(String),
    SnapshotTooLarge,
    Desync(Desync),
}

#[derive(Debug)]
pub(crate) struct MatchClient<G> {
    pub game: G,
    pub recorder: Option<Recorder>,
    seating: Seating,
    /// `None` outside a match. It is kept while the player is disconnected.
    assignment: Option<SeatAssignment>,
    /// `None` while the game does not hold the match's state.
    runner: Option<TickRunner>,
    /// The tick that the last runner had reached when it was discarded.
    stopped_at: u32,
    /// Whether `runner` belongs to the current connection. If not, it is kept only for saves and statistics.
    is_live: bool,
    /// Whether the server has sent its last frame.
    is_ending: bool,
}

impl<G: Game> MatchClient<G> {
    pub fn new(game: G) -> Self {
        Self {
            game,
            recorder: None,
            seating: Seating::default(),
            assignment: None,
            runner: None,
            stopped_at: 0,
            is_live: false,
            is_ending: false,
        }
    }

    pub fn is_in_match(&self) -> bool {
        self.assignment.is_some()
    }

    pub fn is_in(&self, match_id: u8) -> bool {
        self.assignment.is_some_and(|assignment| assignment.match_id == match_id)
    }

    pub fn stats(&self) -> Option<MatchStats> {
        self.runner.as_ref().map(|runner| runner.stats)
    }

    pub fn has_played_a_tick(&self) -> bool {
        self.stats().is_some_and(|stats| stats.played() > 0)
    }

    pub fn has_recording_failed(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::has_failed)
    }

    /// The game's current state, as tick 0 of a new match.
    pub fn initial_snapshot(&self) -> Snapshot {
        MatchPosition::default().snapshot(&self.game)
    }

    /// Enters a match, or returns to one. The server sends a snapshot next. `saved` is the seating of
    /// the save that the match resumes, so that later saves still list the absent players.
    pub fn enter(&mut self, params: MatchParams, match_id: u8, seat: usize, saved: Seating) {
        if !self.is_in(match_id) {
            self.seating = saved;
        }
        self.assignment = Some(SeatAssignment { params, match_id, seat });
        (self.is_live, self.is_ending) = (false, false);
    }

    /// Stops play, and keeps what a save needs.
    pub fn suspend(&mut self) {
        self.is_live = false;
    }

    /// Leaves the match, and returns the tick that the player had reached.
    pub fn exit(&mut self) -> u32 {
        if let Some(recorder) = &mut self.recorder {
            recorder.on_match_end();
        }
        (self.assignment, self.is_ending, self.seating) = (None, false, Seating::default());
        self.runner.take().map_or(std::mem::take(&mut self.stopped_at), |runner| runner.tick())
    }

    /// Notes a seat's player, for saves and replays. A player who leaves stays listed until another
    /// takes the seat.
    pub fn set_player(&mut self, seat: usize, player: Identity) {
        if self.seating.get(seat) != Some(&player) {
            self.seating.set(seat, player);
            if let Some(recorder) = &mut self.recorder {
                recorder.record_seating(&self.seating);
            }
        }
    }

    pub fn save(&self) -> Option<Save> {
        let (assignment, runner) = (self.assignment?, self.runner.as_ref()?);
        Some(Save::new(assignment.params, self.seating.clone(), runner.snapshot(&self.game)))
    }

    pub fn record(&mut self, mut recorder: Recorder) {
        if let Some(save) = self.save() {
            recorder.record_snapshot(&save);
        }
        self.recorder = Some(recorder);
    }

    pub fn receive(
        &mut self,
        now: SignedMicros,
        message: ServerMessage,
        max_snapshot: usize,
        outgoing: &mut MessageQueue,
    ) -> Option<MatchEvent> {
        let assignment = self.assignment?;
        let params = &assignment.params;
        match message {
            ServerMessage::Frames { match_id, margin, inputs_acked, first, deltas }
                if self.is_in(match_id) =>
            {
                self.live_runner()?.on_frames(now, margin, inputs_acked, first, deltas)
            }
            ServerMessage::Backlog { first, deltas } => self.live_runner()?.on_backlog(first, deltas),
            ServerMessage::Snapshot(bytes) => return Some(self.on_snapshot(assignment, bytes, outgoing)),
            ServerMessage::SnapshotRequest => return self.send_snapshot(params, max_snapshot, outgoing),
            ServerMessage::Desync(desync) if desync.seats.iter().all(|seat| seat < params.seats) => {
                self.record_desync(desync, assignment.seat);
                return Some(MatchEvent::Desync(desync));
            }
            ServerMessage::End => self.is_ending = true,
            ServerMessage::Frames { .. } | ServerMessage::Desync(_) => {}
        }
        None
    }

    fn record_desync(&mut self, desync: Desync, own_seat: usize) {
        // After a tie, the state that is kept may not follow from the inputs. If that is this
        // client's state, no snapshot will arrive, so the replay needs one from here.
        let is_kept = desync.is_undecided && !desync.seats.contains(own_seat) && self.recorder.is_some();
        let kept = is_kept.then(|| self.save()).flatten();
        let Some(recorder) = &mut self.recorder else { return };
        recorder.record_desync(desync, own_seat);
        if let Some(save) = kept {
            recorder.record_snapshot(&save);
        }
    }

    /// Sends the queued checksums without waiting for a full message.
    pub fn flush_checksums(&mut self, outgoing: &mut MessageQueue) {
        if let Some(runner) = self.live_runner() {
            runner.send_checksums(outgoing);
        }
    }

    fn live_runner(&mut self) -> Option<&mut TickRunner> {
        self.runner.as_mut().filter(|_| self.is_live)
    }

    fn on_snapshot(
        &mut self,
        assignment: SeatAssignment,
        bytes: &[u8],
        outgoing: &mut MessageQueue,
    ) -> MatchEvent {
        match self.load(assignment, bytes) {
            Ok(tick) => {
                outgoing.push(&ClientMessage::Loaded);
                MatchEvent::Loaded { tick }
            }
            Err(cause) => {
                self.stop_and_request_snapshot(outgoing);
                MatchEvent::LoadFailed(cause.to_string())
            }
        }
    }

    /// Loads a snapshot into the game, and returns its tick.
    fn load(&mut self, assignment: SeatAssignment, bytes: &[u8]) -> Result<u32, LoadError> {
        let snapshot = Snapshot::from_bytes(bytes, &assignment.params).ok_or("it is malformed")?;
        let (position, tick) = (snapshot.restore(&mut self.game)?, snapshot.tick());
        if let Some(recorder) = &mut self.recorder {
            recorder.record_snapshot(&Save::new(assignment.params, self.seating.clone(), snapshot));
        }
        match self.live_runner() {
            Some(runner) => runner.restore(position),
            None => (self.runner, self.is_live) = (Some(TickRunner::new(assignment, position)), true),
        }
        Ok(tick)
    }

    fn stop_and_request_snapshot(&mut self, outgoing: &mut MessageQueue) {
        if let Some(runner) = self.runner.take() {
            self.stopped_at = runner.tick();
        }
        outgoing.push(&ClientMessage::NeedSnapshot);
    }

    fn send_snapshot(
        &mut self,
        params: &MatchParams,
        max_snapshot: usize,
        outgoing: &mut MessageQueue,
    ) -> Option<MatchEvent> {
        // While an earlier snapshot is still queued, ignore the request. The server will ask another player.
        let runner = self.runner.as_mut().filter(|_| self.is_live && !outgoing.is_backed_up())?;
        let snapshot = runner.snapshot(&self.game);
        if snapshot.size() > max_snapshot {
            return Some(MatchEvent::SnapshotTooLarge);
        }
        runner.send_checksums(outgoing);
        outgoing.push(&ClientMessage::Snapshot(&snapshot.to_bytes(params)));
        None
    }

    /// Plays the ticks and samples the inputs that are due. Returns when the next of either is due.
    pub fn advance(
        &mut self,
        timing: &Timing,
        mut input: impl FnMut(&G) -> G::Input,
        outgoing: &mut MessageQueue,
    ) -> Option<SignedMicros> {
        let runner = self.runner.as_mut().filter(|_| self.is_live)?;
        if runner.is_buffer_full() {
            self.stop_and_request_snapshot(outgoing);
            return None;
        }
        runner.play(timing, self.is_ending, &mut self.game, self.recorder.as_mut());
        if !self.is_ending {
            runner.sample::<G>(timing, || input(&self.game), outgoing);
            runner.send_checksums_if_due(outgoing);
        }
        runner.update_stats(timing);
        runner.next_due(timing)
    }

    /// Whether the server has ended the match, and its last tick has been played.
    pub fn is_over(&self) -> bool {
        self.is_ending && self.runner.as_ref().filter(|_| self.is_live).is_none_or(TickRunner::has_played_all)
    }
}
