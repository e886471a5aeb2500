//! The input clock. It samples each input as late as possible while still meeting the server's
//! deadline.

use std::collections::VecDeque;

use super::pacing::{PeakFilter, jitter_allowance, slew};
use crate::lockstep::input::{InputBatch, InputSample, PackedInput};
use crate::lockstep::limits::LAST_TICK;
use crate::lockstep::message::InputMargin;
use crate::lockstep::params::{MatchParams, SignedMicros};

/// Inputs are sampled at most this many ticks beyond the last confirmed frame.
const MAX_UNCONFIRMED: u32 = 128;
/// An [`InputMargin`] names its tick with 8 bits, so older samples could not be matched to one.
const SAMPLES_KEPT: usize = 256;

#[derive(Debug)]
pub(super) struct InputSampler {
    /// `None` until the first input is due.
    pub origin: Option<SignedMicros>,
    /// The tick of the next input.
    next: u32,
    /// The recent inputs, each with the origin at the time that it was sampled.
    samples: VecDeque<(InputSample, SignedMicros)>,
    /// The tick after the newest input that the server has.
    acked: u32,
    /// For each reported margin, the origin at which the input would have arrived just in time. It is
    /// negated, because the earliest matters.
    required_origins: PeakFilter,
}

impl InputSampler {
    pub fn new() -> Self {
        Self {
            origin: None,
            next: 0,
            samples: VecDeque::new(),
            acked: 0,
            required_origins: PeakFilter::new(),
        }
    }

    pub fn on_margin(&mut self, margin: InputMargin) {
        let age = usize::from((self.next as u8).wrapping_sub(margin.tick).wrapping_sub(1));
        if let Some((_, origin)) = self.samples.iter().nth_back(age) {
            self.required_origins.add(-(origin + 1000 * SignedMicros::from(margin.millis)));
        }
    }

    pub fn on_acknowledged(&mut self, acked: u32) {
        self.acked = self.acked.max(acked);
    }

    /// Sets the origin, and skips the ticks before `unconfirmed`, whose deadlines have passed. `frames`
    /// is the origin at which frames arrive. Until the server reports a margin, the estimate is one
    /// round trip before that.
    pub fn align(
        &mut self,
        unconfirmed: u32,
        frames: SignedMicros,
        round_trip: SignedMicros,
        params: &MatchParams,
    ) {
        let measured = self.origin.filter(|_| self.required_origins.get().is_some());
        let estimated = frames - round_trip - params.duration_of(1) / 2;
        // With a later origin, every frame would arrive before its input was sampled.
        let latest = frames - jitter_allowance(params);
        self.origin = Some(measured.unwrap_or(estimated).min(latest));
        if self.next < unconfirmed {
            self.next = unconfirmed;
            self.samples.clear();
        }
    }

    /// Skips the inputs that were due before play began, which would look like a slow network.
    pub fn skip_to(&mut self, now: SignedMicros, unconfirmed: u32, params: &MatchParams) {
        while self.due(unconfirmed, params).is_some_and(|due| due < now) {
            self.next += 1;
        }
    }

    pub fn due(&self, unconfirmed: u32, params: &MatchParams) -> Option<SignedMicros> {
        let origin = self.origin.filter(|_| self.next < LAST_TICK.min(unconfirmed + MAX_UNCONFIRMED))?;
        Some(origin + params.duration_of(self.next))
    }

    pub fn push(&mut self, sample: InputSample, params: &MatchParams) {
        let Some(origin) = &mut self.origin else { return };
        if self.samples.len() == SAMPLES_KEPT {
            self.samples.pop_front();
        }
        self.samples.push_back((sample, *origin));
        self.next += 1;
        let target = self.required_origins.get().map_or(*origin, |peak| -peak - jitter_allowance(params));
        // This clock is not visible on screen, so it can move quickly when inputs miss their deadlines.
        *origin += match target - *origin {
            distance if distance < 0 => (distance / 2).max(-params.duration_of(1) / 2),
            distance => slew(distance, params),
        };
    }

    pub fn get(&self, tick: u32) -> Option<PackedInput> {
        let age = self.next.checked_sub(tick + 1)? as usize;
        self.samples.iter().nth_back(age).map(|(sample, _)| sample.input)
    }

    /// The unacknowledged inputs, and the tick of the first. They include inputs that have missed their
    /// deadlines, because their presses can still run.
    pub fn unacknowledged(&self, params: &MatchParams) -> (u32, InputBatch) {
        let count =
            (self.next.saturating_sub(self.acked) as usize).min(self.samples.len()).min(InputBatch::MAX);
        let mut batch = InputBatch::new(params);
        self.samples
            .range(self.samples.len() - count..)
            .for_each(|&(sample, _)| _ = batch.samples.push(sample));
        (self.next - count as u32, batch)
    }
}
