//! The `zone` app: a square world of walkers, [replicated](tickwire::replication) to the players who steer some of them.
//!
//! A client sends an [`Input`] in each [tick](crate::world::TICK), and keeps a replica with this [`schema`].

mod bot;
mod npcs;
mod server;

use std::f32::consts::TAU;

pub use bot::ZoneBot;
pub use npcs::Npcs;
pub use server::Zone;
use tickwire::Mode;
use tickwire::bits::{self, Pack, Stream};
use tickwire::replication::{Entity, Error, Schema};

use crate::world::TICK;

/// The length of a side in metres, at which 10,000 walkers each have about 100 in view.
pub const SIDE: f32 = 900.0;
/// How inputs are sent.
pub const INPUT_MODE: Mode = Mode::UnreliableSequenced;
/// The server sends a message on this channel back to its player.
pub const CHAT_CHANNEL: u8 = 1;
/// A player runs at this many metres a second.
const RUNNING_SPEED: f32 = 5.0;

/// A player or an NPC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Entity)]
pub struct Walker {
    /// In metres, to 1 cm.
    #[entity(position, range = 0.0..=4096.0, step = 0.01)]
    pub position: [f32; 2],
    /// In radians, to 1°.
    #[entity(angle = 360)]
    pub heading: f32,
    /// Up to 100.
    #[entity(range = 0..=100)]
    pub health: u8,
    /// 0 stands, 1 walks and 2 runs.
    #[entity(range = 0..=7)]
    pub animation: u8,
}

/// The zone's one kind of entity.
pub fn schema() -> Result<Schema, Error> {
    Schema::default().with::<Walker>()
}

/// What a player does for one tick.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Input {
    /// One more than the last.
    pub number: u32,
    /// The direction in which it runs, in degrees below 360, or `None` to stand.
    pub direction: Option<u16>,
}

impl Pack for Input {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        stream.varint(&mut self.number)?;
        stream.option(&mut self.direction, |stream, degrees| stream.int(degrees, 0..=359))
    }
}

impl Input {
    /// Moves a player by one tick, within a square of this side.
    pub fn apply(self, walker: &mut Walker, side: f32) {
        walker.animation = if self.direction.is_some() { 2 } else { 0 };
        if let Some(degrees) = self.direction {
            walker.heading = f32::from(degrees) * (TAU / 360.0);
            let ((sin, cos), [x, y], step) =
                (walker.heading.sin_cos(), walker.position, RUNNING_SPEED * TICK.as_secs_f32());
            walker.position = [x + cos * step, y + sin * step].map(|coordinate| coordinate.clamp(0.0, side));
        }
    }

    /// The input of a player who wanders: it turns about once a second, and stands a tenth of the time.
    /// The same seed and number give the same choice.
    pub fn next_at_random(self, seed: u64) -> Self {
        let rng = &mut fastrand::Rng::with_seed(
            seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ u64::from(self.number) << 24,
        );
        let turns = self.number == 0 || rng.u8(..30) == 0;
        let direction = if turns { (rng.u8(..10) > 0).then(|| rng.u16(..360)) } else { self.direction };
        Self { number: self.number.wrapping_add(1), direction }
    }
}
