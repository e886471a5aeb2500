//! One player's part in a match, over one connection, from its first snapshot on.

use std::time::Duration;

use super::pacing::Playout;
use super::sampler::Sampler;
use super::{MatchStats, Place, Timing};
use crate::base::bits;
use crate::lockstep::frame::{Frame, Sample};
use crate::lockstep::history::History;
use crate::lockstep::message::Margin;
use crate::lockstep::stage::Stage;
use crate::lockstep::{FromSeat, Game, LAST_TICK, Moment, Outbox, Recorder};

/// Catching up is spread over updates, so that the game goes on drawing.
const MAX_PLAYED_PER_UPDATE: usize = 128;
/// A player that falls further behind than this asks for a snapshot instead.
const MAX_BUFFERED: u32 = 16_384;
const CHECKSUMS_PER_MESSAGE: usize = 8;
/// The largest payload of an unreliable message on a default channel.
const MAX_MESSAGE: usize = 1340;

#[derive(Debug)]
pub(super) struct Play {
    place: Place,
    pub stage: Stage,
    /// The frames from the stage's tick on.
    frames: History,
    playout: Playout,
    sampler: Sampler,
    /// Those of the last ticks, which have not been sent.
    checksums: Vec<[u8; 4]>,
    /// Whether the next tick has been due without its frame.
    is_waiting: bool,
    owes_ack: bool,
    pub stats: MatchStats,
}

impl Play {
    pub fn new(place: Place, stage: Stage) -> Self {
        Self {
            place,
            frames: History::starting_at(stage.tick),
            stats: MatchStats { tick: stage.tick, ..MatchStats::default() },
            stage,
            playout: Playout::new(),
            sampler: Sampler::new(),
            checksums: Vec::new(),
            is_waiting: false,
            owes_ack: false,
        }
    }

    /// Goes on from a snapshot. The clocks keep running, so play catches up by itself.
    pub fn restore(&mut self, stage: Stage) {
        (self.frames, self.stage, self.is_waiting) = (History::starting_at(stage.tick), stage, false);
        self.checksums.clear();
    }

    pub fn is_hopelessly_behind(&self) -> bool {
        self.frames.end() - self.stage.tick >= MAX_BUFFERED
    }

    pub fn has_played_all(&self) -> bool {
        self.stage.tick == self.frames.end()
    }

    pub fn on_frames(
        &mut self,
        now: Moment,
        margin: Option<Margin>,
        unheard: u32,
        first: u32,
        patches: &[u8],
    ) {
        margin.into_iter().for_each(|margin| self.sampler.on_margin(margin));
        self.sampler.on_acknowledged(unheard);
        let wanted = self.frames.end();
        self.on_backlog(first, patches);
        if self.frames.end() > wanted {
            self.playout.on_arrival(now, wanted, &self.place.terms);
        }
    }

    /// Keeps the frames that follow on. Those after a gap come again, as they go unacknowledged.
    pub fn on_backlog(&mut self, first: u32, mut patches: &[u8]) {
        let mut scratch = Frame::default();
        for tick in first..LAST_TICK {
            let Some(patch) = scratch.apply(&self.place.terms, &mut patches) else { break };
            if tick == self.frames.end() && !self.is_hopelessly_behind() {
                self.frames.push(|bytes| bytes.extend_from_slice(patch));
                self.owes_ack = true;
            }
        }
    }

    /// Plays the ticks that are due. If the match ends before play has begun, all are.
    pub fn play(
        &mut self,
        timing: &Timing,
        is_ending: bool,
        game: &mut impl Game,
        mut recorder: Option<&mut Recorder>,
    ) {
        self.begin_if_due(timing);
        let (terms, now) = (self.place.terms, timing.now);
        for _ in 0..MAX_PLAYED_PER_UPDATE {
            let tick = self.stage.tick;
            if !self.playout.due(tick, &terms).map_or(is_ending, |due| due <= now) {
                break;
            }
            let patch = self.frames.get(tick..tick + 1);
            let Some((patch, checksum)) =
                patch.and_then(|patch| Some((patch, self.stage.step(game, &terms, patch)?)))
            else {
                self.is_waiting = true;
                break;
            };
            recorder.iter_mut().for_each(|recorder| recorder.tick(tick, patch, checksum));
            self.checksums.push(checksum.to_be_bytes());
            self.on_played(now, tick);
        }
        self.frames.forget_before(self.stage.tick);
    }

    /// Everybody begins at the common start. One who comes later begins as its frames arrive.
    fn begin_if_due(&mut self, timing: &Timing) {
        let terms = &self.place.terms;
        self.playout.origin = self.playout.origin.or(match timing.start {
            Some(start) => (timing.now >= start).then(|| start - terms.span(self.stage.tick)),
            None => self.playout.target(terms),
        });
    }

    fn on_played(&mut self, now: Moment, tick: u32) {
        if std::mem::take(&mut self.is_waiting) {
            // The time lost is made up gently, and not with a burst of ticks.
            self.playout.origin = Some(now - self.place.terms.span(tick));
            self.stats.waits += 1;
        }
        self.playout.on_played(&self.place.terms);
        let inputs = self.sampler.get(tick).zip(self.stage.frame.input(self.place.seat));
        self.stats.late_inputs += u64::from(inputs.is_some_and(|(own, fixed)| own != fixed));
        self.stats.played += 1;
    }

    /// Takes the inputs that are due, and sends them with those that are not yet acknowledged.
    pub fn sample<G: Game>(
        &mut self,
        timing: &Timing,
        mut input: impl FnMut() -> G::Input,
        outbox: &mut Outbox,
    ) {
        let (terms, unfixed) = (self.place.terms, self.frames.end());
        self.align_sampler(timing);
        let mut has_news = self.sampler.origin.is_none() && self.owes_ack;
        while self.sampler.due(unfixed, &terms).is_some_and(|due| due <= timing.now) {
            self.sampler.push(Sample::of::<G>(input()), &terms);
            has_news = true;
        }
        if has_news {
            let ((first, mut run), mut buffer) = (self.sampler.unacknowledged(&terms), [0; MAX_MESSAGE]);
            let len = bits::write(&mut run, &mut buffer).unwrap_or(0);
            outbox.push(&FromSeat::Inputs {
                serial: self.place.serial,
                acked: unfixed,
                first,
                inputs: &buffer[..len],
            });
            self.owes_ack = false;
        }
    }

    fn align_sampler(&mut self, timing: &Timing) {
        let (terms, unfixed) = (&self.place.terms, self.frames.end());
        let Some(frames) = self.playout.target(terms) else { return };
        if self.sampler.origin.is_some() {
            self.sampler.align(unfixed, frames, timing.round_trip, terms);
        } else if self.playout.due(self.stage.tick, terms).is_some_and(|due| due > timing.now) {
            // A returning player joins only now that it has caught up, and can see what it is doing.
            self.sampler.align(unfixed, frames, timing.round_trip, terms);
            self.sampler.skip_to(timing.now, unfixed, terms);
        }
    }

    pub fn send_checksums_if_many(&mut self, outbox: &mut Outbox) {
        if self.checksums.len() >= CHECKSUMS_PER_MESSAGE {
            self.send_checksums(outbox);
        }
    }

    pub fn send_checksums(&mut self, outbox: &mut Outbox) {
        let first = self.stage.tick - self.checksums.len() as u32;
        outbox.push(&FromSeat::Checksums { first, checksums: &self.checksums });
        self.checksums.clear();
    }

    /// When there is next something to do, unless a message comes first.
    pub fn next_due(&self, timing: &Timing) -> Option<Moment> {
        let terms = &self.place.terms;
        let tick = self.playout.due(self.stage.tick, terms).or(timing.start).filter(|_| !self.is_waiting);
        tick.into_iter().chain(self.sampler.due(self.frames.end(), terms)).min()
    }

    pub fn update_stats(&mut self, timing: &Timing) {
        let (terms, stats) = (&self.place.terms, &mut self.stats);
        let until = |moment: Option<Moment>| moment.map_or(0, |moment| (moment - timing.now).max(0));
        let delay = self.playout.origin.zip(self.sampler.origin).map_or(0, |(played, taken)| played - taken);
        stats.tick = self.stage.tick;
        stats.buffered = self.frames.end() - self.stage.tick;
        stats.input_delay = (delay.max(0) as u64).div_ceil(terms.span(1) as u64) as u32;
        stats.fraction =
            (1.0 - until(self.playout.due(stats.tick, terms)) as f32 / terms.span(1) as f32).max(0.0);
        let start = timing.start.filter(|_| self.playout.origin.is_none());
        stats.starts_in = Duration::from_micros(until(start) as u64);
    }
}
