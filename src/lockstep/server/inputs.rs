//! One player's inputs, as they wait for their ticks.
//!
//! Each runs once at most, and in order. A late press runs late and holds up those behind it, until
//! inputs without a press have been skipped to make up the time.

use std::collections::VecDeque;

use crate::lockstep::frame::{PackedInput, Sample};
use crate::lockstep::message::Margin;
use crate::lockstep::{Moment, Terms};

/// Inputs for ticks further ahead than this are ignored.
const MAX_AHEAD: u32 = 64;

#[derive(Debug)]
struct Waiting {
    tick: u32,
    sample: Sample,
    /// Whether it gives way, once a newer input is due too.
    can_be_skipped: bool,
}

#[derive(Debug, Default)]
pub(super) struct Inputs {
    waiting: VecDeque<Waiting>,
    /// The tick after the newest that has come.
    unheard: u32,
    /// How many inputs in a row, up to the newest, have had a press.
    presses: u32,
    /// What stands in for a late input. `None` while the player is absent.
    carried: Option<PackedInput>,
    /// For how many ticks it has stood in.
    stale_for: u32,
    /// The narrowest since the player was last told.
    margin: Option<Margin>,
}

impl Inputs {
    /// For a player who is there before its first input.
    pub fn present() -> Self {
        Self { carried: Some(PackedInput::default()), ..Self::default() }
    }

    /// `next` is the next tick to be fixed, and `margin` says how long it is until a tick's deadline.
    pub fn receive(
        &mut self,
        first: u32,
        samples: &[Sample],
        next: u32,
        terms: &Terms,
        margin: impl Fn(u32) -> Moment,
    ) {
        let news = self.unheard..next + MAX_AHEAD;
        for (tick, &sample) in (first..).zip(samples).filter(|(tick, _)| news.contains(tick)) {
            let margins = self.margin.into_iter().chain([Margin::new(tick, margin(tick))]);
            self.margin = margins.min_by_key(|margin| margin.millis);
            self.unheard = tick + 1;
            self.presses = if sample.has_press() { self.presses + 1 } else { 0 };
            if tick + terms.tick_rate < next {
                // A press that ran over a second late would surprise its player.
                (self.carried, self.stale_for) = (Some(sample.carried), 0);
            } else {
                // Unbroken presses are a held key or a stick, and would keep the player behind for good.
                let can_be_skipped = !(1..=half_second(terms)).contains(&self.presses);
                self.waiting.push_back(Waiting { tick, sample, can_be_skipped });
            }
        }
    }

    /// The input to run in a tick, or else what carries over from the last, for half a second.
    pub fn take(&mut self, tick: u32, terms: &Terms) -> Option<PackedInput> {
        while self.waiting.get(1).is_some_and(|newer| newer.tick <= tick) && self.waiting[0].can_be_skipped {
            self.waiting.pop_front();
        }
        if let Some(Waiting { sample, .. }) = self.waiting.pop_front_if(|oldest| oldest.tick <= tick) {
            (self.carried, self.stale_for) = (Some(sample.carried), 0);
            return Some(sample.input);
        }
        self.stale_for += 1;
        self.carried.map(|carried| if self.is_silent(terms) { PackedInput::default() } else { carried })
    }

    pub fn is_silent(&self, terms: &Terms) -> bool {
        self.stale_for > half_second(terms)
    }

    pub fn unheard(&self) -> u32 {
        self.unheard
    }

    pub fn take_margin(&mut self) -> Option<Margin> {
        self.margin.take()
    }
}

fn half_second(terms: &Terms) -> u32 {
    terms.tick_rate.div_ceil(2)
}
