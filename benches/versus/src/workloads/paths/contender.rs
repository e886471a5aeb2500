//! The libraries that play, as the harness sees them.

use std::sync::Arc;
use std::time::Duration;

use ::quinn::congestion::{BbrConfig, CubicConfig};

use super::{quinn, relay, tickwire};
use crate::harness::game::Game;
use crate::harness::outcome::Outcome;
use crate::harness::scenario::{Network, OVERTIME, Path};

#[derive(Clone, Copy)]
pub enum Contender {
    Tickwire,
    QuinnCubic,
    QuinnBbr,
}

impl Contender {
    pub const ALL: [Self; 3] = [Self::Tickwire, Self::QuinnCubic, Self::QuinnBbr];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tickwire => "Tickwire",
            Self::QuinnCubic => "quinn, Cubic",
            Self::QuinnBbr => "quinn, BBR",
        }
    }
}

impl Network for Contender {
    fn seed(self) -> u64 {
        relay::SEED
    }

    /// A failure ends the thread of this one cell, which the table then shows.
    fn play(self, path: impl Into<Path>, game: Game, duration: Duration) -> Outcome {
        let (path, end): (Path, _) = (path.into(), duration + OVERTIME);
        let link = path.down.clone();
        let outcome = match self {
            Self::Tickwire => tickwire::play(path, game, end),
            Self::QuinnCubic => quinn::play(Arc::new(CubicConfig::default()), path, game, end),
            Self::QuinnBbr => quinn::play(Arc::new(BbrConfig::default()), path, game, end),
        };
        Outcome { link, ..outcome.unwrap_or_else(|error| panic!("{}: {error:#}", self.name())) }
    }
}
