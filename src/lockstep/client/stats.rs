//! What a player can show of how its match is going.

use std::time::Duration;

/// A player's figures for a match, as of its last update. Counts start again when it reconnects.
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

    /// How far it is from the last tick to the next, from 0 to 1, for drawing between them.
    pub fn fraction(&self) -> f32 {
        self.fraction
    }

    /// What is left of the countdown.
    pub fn starts_in(&self) -> Duration {
        self.starts_in
    }

    /// The ticks from when an input is taken to when it is played, rounded up.
    pub fn input_delay(&self) -> u32 {
        self.input_delay
    }

    /// The ticks whose inputs are here and have not been played.
    pub fn buffered(&self) -> u32 {
        self.buffered
    }

    /// The ticks played.
    pub fn played(&self) -> u64 {
        self.played
    }

    /// Those of them whose inputs were not here when they were due.
    pub fn waits(&self) -> u64 {
        self.waits
    }

    /// Those of them that ran something other than this player's input for them, because of a late input.
    pub fn late_inputs(&self) -> u64 {
        self.late_inputs
    }
}
