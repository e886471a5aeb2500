//! Takes the player's inputs, each as late as it can while it still makes its tick.

use std::collections::VecDeque;

use super::pacing::{Peak, allowance, glide};
use crate::lockstep::frame::{InputRun, PackedInput, Sample};
use crate::lockstep::message::Margin;
use crate::lockstep::{LAST_TICK, Moment, Terms};

/// No input is taken for a tick that is more than this beyond the last frame.
const MAX_UNFIXED: u32 = 128;
/// As many as a [`Margin`] tells apart.
const REMEMBERED: usize = 256;

#[derive(Debug)]
pub(super) struct Sampler {
    /// `None` until the first input is due.
    pub origin: Option<Moment>,
    /// The tick of the next input.
    next: u32,
    /// The inputs before that one, each with the origin that it was taken at.
    taken: VecDeque<(Sample, Moment)>,
    /// The tick after the newest input that the server has.
    unheard: u32,
    /// Of the origins at which inputs would have come just in time, negated.
    needs: Peak,
}

impl Sampler {
    pub fn new() -> Self {
        Self { origin: None, next: 0, taken: VecDeque::new(), unheard: 0, needs: Peak::new() }
    }

    pub fn on_margin(&mut self, margin: Margin) {
        let age = usize::from((self.next as u8).wrapping_sub(margin.tick).wrapping_sub(1));
        if let Some((_, origin)) = self.taken.iter().nth_back(age) {
            self.needs.add(-(origin + 1000 * Moment::from(margin.millis)));
        }
    }

    pub fn on_acknowledged(&mut self, unheard: u32) {
        self.unheard = self.unheard.max(unheard);
    }

    /// Skips the ticks before `unfixed`, which it is too late for. `frames` is the origin that
    /// frames arrive at: a round trip before it is the guess until the server has told a margin.
    pub fn align(&mut self, unfixed: u32, frames: Moment, round_trip: Moment, terms: &Terms) {
        let told = self.origin.filter(|_| self.needs.get().is_some());
        // Any later, and every frame would come before its input was due.
        self.origin =
            Some(told.unwrap_or(frames - round_trip - terms.span(1) / 2).min(frames - allowance(terms)));
        if self.next < unfixed {
            self.next = unfixed;
            self.taken.clear();
        }
    }

    /// Skips the inputs that were due before play began, which would look like a slow network.
    pub fn skip_to(&mut self, now: Moment, unfixed: u32, terms: &Terms) {
        while self.due(unfixed, terms).is_some_and(|due| due < now) {
            self.next += 1;
        }
    }

    pub fn due(&self, unfixed: u32, terms: &Terms) -> Option<Moment> {
        let origin = self.origin.filter(|_| self.next < LAST_TICK.min(unfixed + MAX_UNFIXED))?;
        Some(origin + terms.span(self.next))
    }

    pub fn push(&mut self, sample: Sample, terms: &Terms) {
        let Some(origin) = &mut self.origin else { return };
        if self.taken.len() == REMEMBERED {
            self.taken.pop_front();
        }
        self.taken.push_back((sample, *origin));
        self.next += 1;
        // Nobody sees this clock, so it can hurry when inputs are missing their ticks.
        *origin += match self.needs.get().map_or(0, |peak| -peak - allowance(terms) - *origin) {
            distance if distance < 0 => (distance / 2).max(-terms.span(1) / 2),
            distance => glide(distance, terms),
        };
    }

    pub fn get(&self, tick: u32) -> Option<PackedInput> {
        self.taken.iter().nth_back(self.next.checked_sub(tick + 1)? as usize).map(|(sample, _)| sample.input)
    }

    /// The inputs that the server may lack, and the tick of the first. Those that have missed their
    /// ticks count too, since their presses can still run.
    pub fn unacknowledged(&self, terms: &Terms) -> (u32, InputRun) {
        let count =
            (self.next.saturating_sub(self.unheard) as usize).min(self.taken.len()).min(InputRun::MAX);
        let mut run = InputRun::new(terms);
        self.taken.range(self.taken.len() - count..).for_each(|&(sample, _)| _ = run.samples.push(sample));
        (self.next - count as u32, run)
    }
}
