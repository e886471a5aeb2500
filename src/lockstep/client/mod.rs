//! A player's side of a match. It owns the game, and outlasts matches and connections.

mod pacing;
mod play;
mod sampler;
mod stats;

use super::stage::Stage;
use super::{
    Desync, FromSeat, Game, Identity, LoadError, Moment, Outbox, Recorder, Save, Seating, Snapshot, Terms,
    ToSeat,
};
use play::Play;
pub use stats::MatchStats;

/// The player's clock, and what the lobby has measured.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Timing {
    pub now: Moment,
    /// The common start, unless the player came after it.
    pub start: Option<Moment>,
    pub round_trip: Moment,
}

/// What the player should hear of.
#[derive(Debug)]
pub(crate) enum Outcome {
    Loaded { tick: u32 },
    LoadFailed(String),
    TooLargeToDonate,
    Desync(Desync),
}

#[derive(Debug, Clone, Copy)]
struct Place {
    terms: Terms,
    serial: u8,
    seat: usize,
}

#[derive(Debug)]
pub(crate) struct Session<G> {
    pub game: G,
    pub recorder: Option<Recorder>,
    seating: Seating,
    /// `None` outside a match. It stays while the player is disconnected.
    place: Option<Place>,
    /// `None` while the game does not hold the match's state.
    play: Option<Play>,
    /// Where it had got to when `play` was last given up.
    stranded_at: u32,
    /// Whether `play` belongs to the current connection. Otherwise it is kept only to be looked at.
    is_live: bool,
    /// Whether the server has sent its last frame.
    is_ending: bool,
}

impl<G: Game> Session<G> {
    pub fn new(game: G) -> Self {
        let seating = Seating::default();
        Self {
            game,
            recorder: None,
            seating,
            place: None,
            play: None,
            stranded_at: 0,
            is_live: false,
            is_ending: false,
        }
    }

    pub fn is_in_match(&self) -> bool {
        self.place.is_some()
    }

    pub fn is_in(&self, serial: u8) -> bool {
        self.place.is_some_and(|place| place.serial == serial)
    }

    pub fn stats(&self) -> Option<MatchStats> {
        self.play.as_ref().map(|play| play.stats)
    }

    /// The game as it stands, as the start of a new match.
    pub fn opening(&self) -> Snapshot {
        Stage::default().snapshot(&self.game)
    }

    /// Enters a match, or returns to one. A snapshot follows. `saved` has the seats of the save that
    /// the match resumes, so that the next save still has those whose players are absent.
    pub fn enter(&mut self, terms: Terms, serial: u8, seat: usize, saved: Seating) {
        if !self.is_in(serial) {
            self.seating = saved;
        }
        (self.place, self.is_live, self.is_ending) = (Some(Place { terms, serial, seat }), false, false);
    }

    /// Stops play, and keeps what a save needs.
    pub fn suspend(&mut self) {
        self.is_live = false;
    }

    /// Leaves the match, and returns the tick that the player had got to.
    pub fn exit(&mut self) -> u32 {
        self.recorder.iter_mut().for_each(Recorder::end);
        (self.place, self.is_ending, self.seating) = (None, false, Seating::default());
        self.play.take().map_or(std::mem::take(&mut self.stranded_at), |play| play.stage.tick)
    }

    /// Notes who has a seat, for files. One who has left is remembered until another takes the seat.
    pub fn set_player(&mut self, seat: usize, player: Identity) {
        if self.seating.get(seat) != Some(&player) {
            self.seating.set(seat, player);
            self.recorder.iter_mut().for_each(|recorder| recorder.seating(&self.seating));
        }
    }

    pub fn save(&self) -> Option<Save> {
        Some(Save::new(
            self.place?.terms,
            self.seating.clone(),
            self.play.as_ref()?.stage.snapshot(&self.game),
        ))
    }

    pub fn record(&mut self, mut recorder: Recorder) {
        self.save().iter().for_each(|save| recorder.snapshot(save));
        self.recorder = Some(recorder);
    }

    pub fn receive(
        &mut self,
        now: Moment,
        message: ToSeat,
        max_snapshot: usize,
        outbox: &mut Outbox,
    ) -> Option<Outcome> {
        let place = self.place?;
        match message {
            ToSeat::Frames { serial, margin, unheard, first, patches } if serial == place.serial => {
                self.live_play()?.on_frames(now, margin, unheard, first, patches)
            }
            ToSeat::Frames { .. } => {}
            ToSeat::Backlog { first, patches } => self.live_play()?.on_backlog(first, patches),
            ToSeat::Snapshot(bytes) => return Some(self.load(place, bytes, outbox)),
            ToSeat::Donate => return self.donate(place, max_snapshot, outbox),
            ToSeat::Desync(desync) if desync.seats.iter().all(|seat| seat < place.terms.seats) => {
                self.record_desync(desync, place.seat);
                return Some(Outcome::Desync(desync));
            }
            ToSeat::Desync(_) => {}
            ToSeat::End => self.is_ending = true,
        }
        None
    }

    fn record_desync(&mut self, desync: Desync, own_seat: usize) {
        // The state that a tie keeps may be one that the inputs do not lead to, so the replay needs it.
        let is_kept = desync.is_undecided && !desync.seats.contains(own_seat) && self.recorder.is_some();
        let kept = is_kept.then(|| self.save()).flatten();
        if let Some(recorder) = &mut self.recorder {
            recorder.desync(desync, own_seat);
            kept.iter().for_each(|save| recorder.snapshot(save));
        }
    }

    /// Sends the checksums that wait for a full message.
    pub fn flush_checksums(&mut self, outbox: &mut Outbox) {
        self.live_play().into_iter().for_each(|play| play.send_checksums(outbox));
    }

    fn live_play(&mut self) -> Option<&mut Play> {
        self.play.as_mut().filter(|_| self.is_live)
    }

    fn load(&mut self, place: Place, bytes: &[u8], outbox: &mut Outbox) -> Outcome {
        let snapshot = Snapshot::from_bytes(bytes, &place.terms).ok_or(LoadError::from("it is malformed"));
        match snapshot.and_then(|snapshot| Ok((snapshot.restore(&mut self.game)?, snapshot))) {
            Ok((stage, snapshot)) => {
                let (tick, save) = (stage.tick, Save::new(place.terms, self.seating.clone(), snapshot));
                self.recorder.iter_mut().for_each(|recorder| recorder.snapshot(&save));
                match self.live_play() {
                    Some(play) => play.restore(stage),
                    None => (self.play, self.is_live) = (Some(Play::new(place, stage)), true),
                }
                outbox.push(&FromSeat::Loaded);
                Outcome::Loaded { tick }
            }
            Err(cause) => {
                self.strand(outbox);
                Outcome::LoadFailed(cause.to_string())
            }
        }
    }

    fn strand(&mut self, outbox: &mut Outbox) {
        self.stranded_at = self.play.take().map_or(self.stranded_at, |play| play.stage.tick);
        outbox.push(&FromSeat::Stranded);
    }

    fn donate(&mut self, place: Place, max_snapshot: usize, outbox: &mut Outbox) -> Option<Outcome> {
        // While the last snapshot has not left, the server had better ask somebody else.
        let play = self.play.as_mut().filter(|_| self.is_live && !outbox.is_backed_up())?;
        let snapshot = play.stage.snapshot(&self.game);
        if snapshot.size() > max_snapshot {
            return Some(Outcome::TooLargeToDonate);
        }
        play.send_checksums(outbox);
        outbox.push(&FromSeat::Snapshot(&snapshot.to_bytes(&place.terms)));
        None
    }

    /// Plays the ticks and takes the inputs that are due. Returns when the next of either is.
    pub fn advance(
        &mut self,
        timing: &Timing,
        mut input: impl FnMut(&G) -> G::Input,
        outbox: &mut Outbox,
    ) -> Option<Moment> {
        let play = self.play.as_mut().filter(|_| self.is_live)?;
        if play.is_hopelessly_behind() {
            self.strand(outbox);
            return None;
        }
        play.play(timing, self.is_ending, &mut self.game, self.recorder.as_mut());
        if !self.is_ending {
            play.sample::<G>(timing, || input(&self.game), outbox);
            play.send_checksums_if_many(outbox);
        }
        play.update_stats(timing);
        play.next_due(timing)
    }

    /// Whether the server has ended the match, and its last tick has been played.
    pub fn is_over(&self) -> bool {
        self.is_ending && self.play.as_ref().filter(|_| self.is_live).is_none_or(Play::has_played_all)
    }
}
