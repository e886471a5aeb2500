//! The zone's NPCs.

use std::f32::consts::{PI, TAU};

use fastrand::Rng;

use super::Walker;
use crate::world::TICK;

/// In metres a second.
const WALKING_SPEED: f32 = 1.5;
/// The mean number of ticks between two of an NPC's turns, and between two changes of its health.
const TURN_TICKS: u32 = 60;
const HEALTH_TICKS: u32 = 300;

/// Walkers that never stop, and turn back at the edges.
#[derive(Debug)]
pub struct Npcs {
    /// Each with its step in one tick.
    walkers: Vec<(Walker, [f32; 2])>,
    side: f32,
    rng: Rng,
}

fn stride(walker: Walker) -> (Walker, [f32; 2]) {
    let (sin, cos) = walker.heading.sin_cos();
    (walker, [cos, sin].map(|share| share * WALKING_SPEED * TICK.as_secs_f32()))
}

impl Npcs {
    /// Scattered over a square of this side.
    pub fn new(count: usize, side: f32, seed: u64) -> Self {
        let mut npcs = Self { walkers: Vec::with_capacity(count), side, rng: Rng::with_seed(seed) };
        for _ in 0..count {
            let walker = Walker { animation: 1, ..npcs.anywhere() };
            npcs.push(walker);
        }
        npcs
    }

    /// One that stands at a random place.
    pub fn anywhere(&mut self) -> Walker {
        let position = [(); 2].map(|()| self.rng.f32() * self.side);
        Walker { position, heading: self.rng.f32() * TAU, health: 100, animation: 0 }
    }

    pub(super) fn push(&mut self, walker: Walker) {
        self.walkers.push(stride(walker));
    }

    /// Each of them, always in the same order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Walker> {
        self.walkers.iter().map(|(walker, _)| walker)
    }

    /// Moves them all by one tick.
    pub fn step(&mut self) {
        for npc in &mut self.walkers {
            let ((walker, [dx, dy]), chance) = (&mut *npc, self.rng.u32(..));
            let next = [walker.position[0] + *dx, walker.position[1] + *dy];
            walker.position = next.map(|coordinate| coordinate.clamp(0.0, self.side));
            if chance > u32::MAX - u32::MAX / HEALTH_TICKS {
                walker.health = self.rng.u8(1..=100);
            }
            if walker.position != next || chance < u32::MAX / TURN_TICKS {
                let turn = if walker.position == next { (self.rng.f32() - 0.5) * PI } else { PI };
                *npc = stride(Walker { heading: (walker.heading + turn).rem_euclid(TAU), ..*walker });
            }
        }
    }
}
