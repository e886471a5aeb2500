//! Runs a match on a client: buffers frames, plays ticks, and sends inputs and checksums. A runner
//! lasts for one connection, from its first snapshot on.

use std::time::Duration;

use super::pacing::PlayoutClock;
use super::sampler::InputSampler;
use super::stats::MatchStats;
use crate::base::bits;
use crate::lockstep::file::Recorder;
use crate::lockstep::frame::InputFrame;
use crate::lockstep::game::Game;
use crate::lockstep::history::FrameHistory;
use crate::lockstep::input::InputSample;
use crate::lockstep::limits::LAST_TICK;
use crate::lockstep::message::{ClientMessage, InputMargin};
use crate::lockstep::message_queue::MessageQueue;
use crate::lockstep::params::{MatchParams, SignedMicros};
use crate::lockstep::snapshot::{MatchPosition, Snapshot};

/// Catching up is spread over several updates, so that the game keeps drawing.
const MAX_PLAYED_PER_UPDATE: usize = 128;
/// A player that falls further behind than this asks for a snapshot instead.
const MAX_BUFFERED: u32 = 16_384;
const CHECKSUMS_PER_MESSAGE: usize = 8;
/// The largest payload of an unreliable message on a default channel.
const MAX_MESSAGE: usize = 1340;

/// The current time and the lobby's measurements, on the client's clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Timing {
    pub now: SignedMicros,
    /// The common start time. `None` for a player who joined after it.
    pub start: Option<SignedMicros>,
    pub round_trip: SignedMicros,
}

/// The match that a client is in, and its seat there.
#[derive(Debug, Clone, Copy)]
pub(super) struct SeatAssignment {
    pub params: MatchParams,
    pub match_id: u8,
    pub seat: usize,
}

#[derive(Debug)]
pub(super) struct TickRunner {
    params: MatchParams,
    match_id: u8,
    seat: usize,
    position: MatchPosition,
    /// The frames from the next tick on.
    frames: FrameHistory,
    playout: PlayoutClock,
    sampler: InputSampler,
    /// The checksums of the most recent ticks, not yet sent.
    checksums: Vec<[u8; 4]>,
    /// Whether the next tick has been due without its frame.
    is_waiting: bool,
    ack_pending: bool,
    pub stats: MatchStats,
}

impl TickRunner {
    pub fn new(SeatAssignment { params, match_id, seat }: SeatAssignment, position: MatchPosition) -> Self {
        Self {
            params,
            match_id,
            seat,
            frames: FrameHistory::starting_at(position.tick),
            stats: MatchStats { tick: position.tick, ..MatchStats::default() },
            position,
            playout: PlayoutClock::new(),
            sampler: InputSampler::new(),
            checksums: Vec::new(),
            is_waiting: false,
            ack_pending: false,
        }
    }

    /// Continues from a snapshot. The clocks keep running, so play catches up by itself.
    pub fn restore(&mut self, position: MatchPosition) {
        (self.frames, self.position, self.is_waiting) =
            (FrameHistory::starting_at(position.tick), position, false);
        self.checksums.clear();
    }

    /// The next tick to play.
    pub fn tick(&self) -> u32 {
        self.position.tick
    }

    pub fn snapshot(&self, game: &impl Game) -> Snapshot {
        self.position.snapshot(game)
    }

    pub fn is_buffer_full(&self) -> bool {
        self.frames.end() - self.position.tick >= MAX_BUFFERED
    }

    pub fn has_played_all(&self) -> bool {
        self.position.tick == self.frames.end()
    }

    pub fn on_frames(
        &mut self,
        now: SignedMicros,
        margin: Option<InputMargin>,
        inputs_acked: u32,
        first: u32,
        deltas: &[u8],
    ) {
        if let Some(margin) = margin {
            self.sampler.on_margin(margin);
        }
        self.sampler.on_acknowledged(inputs_acked);
        let wanted = self.frames.end();
        self.on_backlog(first, deltas);
        if self.frames.end() > wanted {
            self.playout.on_arrival(now, wanted, &self.params);
        }
    }

    /// Stores the frames that continue the buffer. Frames after a gap stay unacknowledged, so the
    /// server resends them.
    pub fn on_backlog(&mut self, first: u32, mut deltas: &[u8]) {
        let mut scratch = InputFrame::default();
        for tick in first..LAST_TICK {
            let Some(delta) = scratch.apply(&self.params, &mut deltas) else { break };
            if tick == self.frames.end() && !self.is_buffer_full() {
                self.frames.push(|out| _ = out.bytes(delta));
                self.ack_pending = true;
            }
        }
    }

    /// Plays the ticks that are due. If the match ends before play has begun, all ticks are due.
    pub fn play(
        &mut self,
        timing: &Timing,
        is_ending: bool,
        game: &mut impl Game,
        mut recorder: Option<&mut Recorder>,
    ) {
        self.begin_if_due(timing);
        let (params, now) = (self.params, timing.now);
        for _ in 0..MAX_PLAYED_PER_UPDATE {
            let tick = self.position.tick;
            if !self.playout.due(tick, &params).map_or(is_ending, |due| due <= now) {
                break;
            }
            let delta = self.frames.get(tick..tick + 1);
            let Some((delta, checksum)) =
                delta.and_then(|delta| Some((delta, self.position.step(game, &params, delta)?)))
            else {
                self.is_waiting = true;
                break;
            };
            if let Some(recorder) = &mut recorder {
                recorder.record_tick(tick, delta, checksum);
            }
            self.checksums.push(checksum.to_be_bytes());
            self.on_played(now, tick);
        }
        self.frames.forget_before(self.position.tick);
    }

    /// Play begins at the common start time, or for a player who joins later, when its frames arrive.
    fn begin_if_due(&mut self, timing: &Timing) {
        let params = &self.params;
        self.playout.origin = self.playout.origin.or(match timing.start {
            Some(start) => (timing.now >= start).then(|| start - params.duration_of(self.position.tick)),
            None => self.playout.target(params),
        });
    }

    fn on_played(&mut self, now: SignedMicros, tick: u32) {
        if std::mem::take(&mut self.is_waiting) {
            // Restart the clock here, so that the lost time is recovered gradually and not in a burst
            // of ticks.
            self.playout.origin = Some(now - self.params.duration_of(tick));
            self.stats.waits += 1;
        }
        self.playout.on_played(&self.params);
        let inputs = self.sampler.get(tick).zip(self.position.frame.input(self.seat));
        self.stats.late_inputs += u64::from(inputs.is_some_and(|(own, confirmed)| own != confirmed));
        self.stats.played += 1;
    }

    /// Samples the inputs that are due, and sends them with all that are unacknowledged.
    pub fn sample<G: Game>(
        &mut self,
        timing: &Timing,
        mut input: impl FnMut() -> G::Input,
        outgoing: &mut MessageQueue,
    ) {
        let (params, unconfirmed) = (self.params, self.frames.end());
        self.align_sampler(timing);
        let mut must_send = self.sampler.origin.is_none() && self.ack_pending;
        while self.sampler.due(unconfirmed, &params).is_some_and(|due| due <= timing.now) {
            let input = input();
            let carried = G::carry_over(&input);
            self.sampler.push(InputSample::new(input, carried, params.input_bits), &params);
            must_send = true;
        }
        if must_send {
            self.send_inputs(outgoing);
        }
    }

    fn send_inputs(&mut self, outgoing: &mut MessageQueue) {
        let (first, mut batch) = self.sampler.unacknowledged(&self.params);
        let mut buffer = [0; MAX_MESSAGE];
        let len = bits::write(&mut batch, &mut buffer).unwrap_or(0);
        let (match_id, acked) = (self.match_id, self.frames.end());
        outgoing.push(&ClientMessage::Inputs { match_id, acked, first, inputs: &buffer[..len] });
        self.ack_pending = false;
    }

    fn align_sampler(&mut self, timing: &Timing) {
        let (params, unconfirmed) = (&self.params, self.frames.end());
        let Some(frames) = self.playout.target(params) else { return };
        if self.sampler.origin.is_some() {
            self.sampler.align(unconfirmed, frames, timing.round_trip, params);
        } else if self.playout.due(self.position.tick, params).is_some_and(|due| due > timing.now) {
            // A returning player sends inputs only once it has caught up, and can see the current
            // state.
            self.sampler.align(unconfirmed, frames, timing.round_trip, params);
            self.sampler.skip_to(timing.now, unconfirmed, params);
        }
    }

    pub fn send_checksums_if_due(&mut self, outgoing: &mut MessageQueue) {
        if self.checksums.len() >= CHECKSUMS_PER_MESSAGE {
            self.send_checksums(outgoing);
        }
    }

    pub fn send_checksums(&mut self, outgoing: &mut MessageQueue) {
        let first = self.position.tick - self.checksums.len() as u32;
        outgoing.push(&ClientMessage::Checksums { first, checksums: &self.checksums });
        self.checksums.clear();
    }

    /// The time of the next tick to play or input to sample.
    pub fn next_due(&self, timing: &Timing) -> Option<SignedMicros> {
        let params = &self.params;
        let tick = self.playout.due(self.position.tick, params).or(timing.start).filter(|_| !self.is_waiting);
        tick.into_iter().chain(self.sampler.due(self.frames.end(), params)).min()
    }

    pub fn update_stats(&mut self, timing: &Timing) {
        let (params, stats) = (&self.params, &mut self.stats);
        let until = |time: Option<SignedMicros>| time.map_or(0, |time| (time - timing.now).max(0));
        let delay =
            self.playout.origin.zip(self.sampler.origin).map_or(0, |(played, sampled)| played - sampled);
        stats.tick = self.position.tick;
        stats.buffered = self.frames.end() - self.position.tick;
        stats.input_delay = (delay.max(0) as u64).div_ceil(params.duration_of(1) as u64) as u32;
        let until_next_tick = until(self.playout.due(stats.tick, params));
        stats.fraction = (1.0 - until_next_tick as f32 / params.duration_of(1) as f32).max(0.0);
        let start = timing.start.filter(|_| self.playout.origin.is_none());
        stats.starts_in = Duration::from_micros(until(start) as u64);
    }
}
