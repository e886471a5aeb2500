//! One player's inputs, queued on the server until their ticks are confirmed.
//!
//! Each input runs at most once, and in order. A late press runs late and delays the inputs behind it.
//! Inputs without a press are then skipped to recover the time.

use std::collections::VecDeque;

use crate::lockstep::input::{InputSample, PackedInput};
use crate::lockstep::message::InputMargin;
use crate::lockstep::params::{MatchParams, SignedMicros};

/// Inputs for ticks further ahead than this are ignored.
const MAX_AHEAD: u32 = 64;

#[derive(Debug)]
struct QueuedInput {
    tick: u32,
    sample: InputSample,
    /// Whether it may be dropped once a newer input is also due.
    can_be_skipped: bool,
}

#[derive(Debug, Default)]
pub(super) struct InputQueue {
    queued: VecDeque<QueuedInput>,
    /// The tick after the newest input that has arrived.
    received_end: u32,
    /// How many inputs in a row, up to the newest, have had a press.
    presses: u32,
    /// The substitute for a late input. `None` while the player is absent.
    carried: Option<PackedInput>,
    /// For how many ticks in a row the substitute has been used.
    stale_for: u32,
    /// The smallest margin since the last one was sent to the player.
    margin: Option<InputMargin>,
}

impl InputQueue {
    /// For a player who counts as present before its first input arrives.
    pub fn present() -> Self {
        Self { carried: Some(PackedInput::default()), ..Self::default() }
    }

    /// `next` is the next tick to be confirmed, and `margin` gives the time left until a tick's
    /// deadline.
    pub fn receive(
        &mut self,
        first: u32,
        samples: &[InputSample],
        next: u32,
        params: &MatchParams,
        margin: impl Fn(u32) -> SignedMicros,
    ) {
        let wanted = self.received_end..next + MAX_AHEAD;
        for (tick, &sample) in (first..).zip(samples).filter(|(tick, _)| wanted.contains(tick)) {
            let margins = self.margin.into_iter().chain([InputMargin::new(tick, margin(tick))]);
            self.margin = margins.min_by_key(|margin| margin.millis);
            self.received_end = tick + 1;
            self.presses = if sample.has_press() { self.presses + 1 } else { 0 };
            if tick + params.tick_rate < next {
                // A press that ran over a second late would surprise its player.
                (self.carried, self.stale_for) = (Some(sample.carried), 0);
            } else {
                // A press in every tick is a held key or an analogue stick. Running them all would keep
                // the player's inputs late for ever.
                let can_be_skipped = !(1..=hold_ticks(params)).contains(&self.presses);
                self.queued.push_back(QueuedInput { tick, sample, can_be_skipped });
            }
        }
    }

    /// The input to run in a tick. While there is none, it is the carried part of the last input for
    /// the first 500 ms, and the default input after that.
    pub fn take(&mut self, tick: u32, params: &MatchParams) -> Option<PackedInput> {
        while self.queued.get(1).is_some_and(|newer| newer.tick <= tick) && self.queued[0].can_be_skipped {
            self.queued.pop_front();
        }
        if let Some(QueuedInput { sample, .. }) = self.queued.pop_front_if(|oldest| oldest.tick <= tick) {
            (self.carried, self.stale_for) = (Some(sample.carried), 0);
            return Some(sample.input);
        }
        self.stale_for += 1;
        self.carried.map(|carried| if self.is_silent(params) { PackedInput::default() } else { carried })
    }

    pub fn is_silent(&self, params: &MatchParams) -> bool {
        self.stale_for > hold_ticks(params)
    }

    pub fn received_end(&self) -> u32 {
        self.received_end
    }

    pub fn take_margin(&mut self) -> Option<InputMargin> {
        self.margin.take()
    }
}

/// 500 ms in ticks: how long an input carries over, and after how long unbroken presses count as held.
fn hold_ticks(params: &MatchParams) -> u32 {
    params.tick_rate.div_ceil(2)
}
