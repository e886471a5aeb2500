//! Statistics that a client can display during a match.

use std::time::Duration;

/// A player's statistics for a match, as of its last update. The counters restart when it reconnects.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct MatchStats {
    pub(super) tick: u32,
    pub(super) fraction: f32,
    pub(super) starts_in: Duration,
    pub(super) input_delay: u32,
    pub(super) buffered: u32,
    pub(super) played: u64,
    pub(super) waits: u64,
    pub(super) late_inputs: u64,
}

impl MatchStats {
    /// The next tick to be played.
    pub fn tick(&self) -> u32 {
        self.tick
    }

    /// The progress from the last tick to the next, from 0 to 1, for interpolation.
    pub fn fraction(&self) -> f32 {
        self.fraction
    }

    /// What is left of the countdown.
    pub fn starts_in(&self) -> Duration {
        self.starts_in
    }

    /// The ticks from sampling an input to playing it, rounded up.
    pub fn input_delay(&self) -> u32 {
        self.input_delay
    }

    /// The ticks whose frames have arrived and have not been played.
    pub fn buffered(&self) -> u32 {
        self.buffered
    }

    /// The ticks played.
    pub fn played(&self) -> u64 {
        self.played
    }

    /// The played ticks whose frame had not arrived when it was due.
    pub fn waits(&self) -> u64 {
        self.waits
    }

    /// The played ticks that did not run this player's input for that tick, because an input was late.
    pub fn late_inputs(&self) -> u64 {
        self.late_inputs
    }
}
