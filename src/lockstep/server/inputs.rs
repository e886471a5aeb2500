//! One player's inputs, as they wait for their ticks.

use std::collections::VecDeque;

use crate::lockstep::frame::PackedInput;
use crate::lockstep::message::Margin;
use crate::lockstep::{Moment, Terms};

/// Inputs for ticks further ahead than this are ignored.
const MAX_AHEAD: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct Inputs {
    waiting: VecDeque<(u32, PackedInput)>,
    /// The tick after the newest that has come.
    unheard: u32,
    /// What stands in for a late input. `None` while the player is absent.
    held: Option<PackedInput>,
    /// For how many ticks it has stood in.
    stale_for: u32,
    /// The narrowest since the player was last told.
    margin: Option<Margin>,
}

impl Inputs {
    /// For a player who is there before its first input.
    pub fn present() -> Self {
        Self { held: Some(PackedInput::default()), ..Self::default() }
    }

    /// `next` is the next tick to be fixed, and `margin` says how long it is until a tick's deadline.
    pub fn receive(&mut self, first: u32, inputs: &[PackedInput], next: u32, margin: impl Fn(u32) -> Moment) {
        let news = self.unheard..next + MAX_AHEAD;
        for (tick, &input) in (first..).zip(inputs).filter(|(tick, _)| news.contains(tick)) {
            let margins = self.margin.into_iter().chain([Margin::new(tick, margin(tick))]);
            self.margin = margins.min_by_key(|margin| margin.millis);
            self.unheard = tick + 1;
            if tick < next {
                // It has missed its tick, but is the best guess for the next.
                (self.held, self.stale_for) = (Some(input), 0);
            } else {
                self.waiting.push_back((tick, input));
            }
        }
    }

    /// The player's input for a tick, or its last one. After half a second of that, it does nothing.
    pub fn take(&mut self, tick: u32, terms: &Terms) -> Option<PackedInput> {
        match self.waiting.pop_front_if(|(due, _)| *due == tick) {
            Some((_, input)) => (self.held, self.stale_for) = (Some(input), 0),
            None => self.stale_for += 1,
        }
        self.held.map(|input| if self.is_silent(terms) { PackedInput::default() } else { input })
    }

    pub fn is_silent(&self, terms: &Terms) -> bool {
        self.stale_for > terms.tick_rate.div_ceil(2)
    }

    pub fn take_margin(&mut self) -> Option<Margin> {
        self.margin.take()
    }
}
