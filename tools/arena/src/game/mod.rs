//! The game: ships, shots that bounce once, and a point for each ship shot down.
//!
//! This module is all that lockstep needs. It has no networking or drawing.

pub mod field;
pub mod fixed;
mod packing;
pub mod ship;

use tickwire::bits;
use tickwire::lockstep::{Game, LoadError, Tick};

use field::{Body, SPAWNS};
use fixed::{Fixed, Vector};
pub use ship::{Controls, Ship};

pub const SEATS: usize = 8;
/// More shots, or bursts, than eight ships can make.
const MAX_ITEMS: usize = 127;
const MAX_SAVE_SIZE: usize = 4096;
const SHOT_RADIUS: Fixed = Fixed::whole(3);
/// These are in ticks.
const SHOT_LIFE: u8 = 45;
const RESPAWN: u8 = 50;
pub const BURST_LIFE: u8 = 24;
const RESULTS: u16 = 120;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pilot {
    pub is_present: bool,
    pub ship: Option<Ship>,
    pub score: u16,
    respawn: u8,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Shot {
    pub body: Body,
    pub seat: u8,
    age: u8,
    has_bounced: bool,
}

/// Sparks. They are part of the state, so that a replay shows them from any tick.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Burst {
    pub position: Vector,
    pub seat: u8,
    pub age: u8,
    pub is_wreck: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Arena {
    pub pilots: [Pilot; SEATS],
    pub shots: Vec<Shot>,
    pub bursts: Vec<Burst>,
    /// Counts down through the round, and then through the showing of its results.
    clock: u16,
}

impl Arena {
    pub fn new(seconds: u16) -> Self {
        Self { clock: seconds * Self::TICK_RATE as u16 + RESULTS, ..Self::default() }
    }

    /// The ticks until the round is decided.
    pub fn time_left(&self) -> u16 {
        self.clock.saturating_sub(RESULTS)
    }

    pub fn is_over(&self) -> bool {
        self.clock == 0
    }

    pub fn ships(&self) -> impl Iterator<Item = (usize, &Ship)> {
        self.pilots.iter().enumerate().filter_map(|(seat, pilot)| Some((seat, pilot.ship.as_ref()?)))
    }

    /// A pilot who leaves keeps its score for when it is back.
    fn fly_ship(&mut self, seat: usize, controls: Option<Controls>) {
        let pilot = &mut self.pilots[seat];
        (pilot.is_present, pilot.respawn) = (controls.is_some(), pilot.respawn.saturating_sub(1));
        match (controls, &mut pilot.ship) {
            (None, _) => pilot.ship = None,
            (Some(controls), Some(ship)) => {
                let shot = |body: Body| Shot { body, seat: seat as u8, age: 0, has_bounced: false };
                self.shots.extend(ship.fly(controls).map(shot));
            }
            (Some(_), None) if pilot.respawn == 0 => self.pilots[seat].ship = Some(self.spawn()),
            (Some(_), None) => {}
        }
    }

    /// A new ship, as far from the others as it can be.
    fn spawn(&self) -> Ship {
        let clearance =
            |place: Vector| self.ships().map(|(_, ship)| (ship.body.position - place).length()).min();
        let (place, angle) =
            SPAWNS.into_iter().rev().max_by_key(|&(place, _)| clearance(place)).unwrap_or_default();
        Ship::new(place, angle)
    }

    fn collide_ships(&mut self) {
        let mut ships: Vec<&mut Ship> =
            self.pilots.iter_mut().filter_map(|pilot| pilot.ship.as_mut()).collect();
        while let Some(ship) = ships.pop() {
            ships.iter_mut().for_each(|other| ship.collide(other));
        }
    }

    /// Moves a shot, and returns it unless it has hit something or expired.
    fn fly_shot(&mut self, mut shot: Shot) -> Option<Shot> {
        let bounced = shot.body.fly(SHOT_RADIUS);
        let is_hit =
            |ship: &Ship| (ship.body.position - shot.body.position).length() < ship::RADIUS + SHOT_RADIUS;
        let target = self.ships().find(|&(seat, ship)| seat != usize::from(shot.seat) && is_hit(ship));
        if let Some(seat) = target.map(|(seat, _)| seat) {
            self.hit(seat, &shot);
            return None;
        }
        let is_spent = (bounced && shot.has_bounced) || shot.age == SHOT_LIFE;
        (!is_spent).then_some(Shot { age: shot.age + 1, has_bounced: shot.has_bounced || bounced, ..shot })
    }

    fn hit(&mut self, seat: usize, shot: &Shot) {
        let pilot = &mut self.pilots[seat];
        let Some(ship) = pilot.ship.as_mut().filter(|ship| ship.shield == 0) else { return };
        ship.health -= 1;
        ship.body.velocity += shot.body.velocity * Fixed::ratio(1, 6);
        let is_wreck = ship.health == 0;
        self.bursts.push(Burst { position: ship.body.position, seat: seat as u8, age: 0, is_wreck });
        if is_wreck {
            (pilot.ship, pilot.respawn) = (None, RESPAWN);
            let score = &mut self.pilots[usize::from(shot.seat)].score;
            *score = score.saturating_add(1);
        }
    }
}

impl Game for Arena {
    const NAME: &str = "arena 1";
    const INPUT_BITS: usize = 5;
    const MAX_SEATS: usize = SEATS;
    type Input = Controls;

    /// While inputs are late, a ship keeps turning and thrusting, but does not fire or dash again.
    fn carry_over(controls: &Controls) -> Controls {
        Controls { fire: false, dash: false, ..*controls }
    }

    fn step(&mut self, tick: &Tick<Controls>) {
        self.clock = self.clock.saturating_sub(1);
        self.bursts.iter_mut().for_each(|burst| burst.age += 1);
        self.bursts.retain(|burst| burst.age < BURST_LIFE);
        let is_decided = self.time_left() == 0;
        for seat in 0..SEATS {
            self.fly_ship(
                seat,
                tick.input(seat).map(|&controls| if is_decided { Controls::default() } else { controls }),
            );
        }
        self.collide_ships();
        let shots = std::mem::take(&mut self.shots).into_iter().filter(|_| !is_decided);
        self.shots = shots.filter_map(|shot| self.fly_shot(shot)).collect();
        // Only a forged snapshot can exceed these limits, and the state must still be small enough to
        // save.
        self.shots.truncate(MAX_ITEMS);
        self.bursts.truncate(MAX_ITEMS);
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        let mut buffer = [0; MAX_SAVE_SIZE];
        let len = bits::write(&mut self.clone(), &mut buffer).unwrap_or(0);
        bytes.extend(&buffer[..len]);
    }

    fn load(&mut self, bytes: &[u8]) -> Result<(), LoadError> {
        *self = bits::read(bytes)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steering_carries_over_and_shots_and_dashes_do_not() {
        let carried = Arena::carry_over(&Controls { turn: -1, thrust: true, fire: true, dash: true });
        assert_eq!(carried, Controls { turn: -1, thrust: true, fire: false, dash: false });
    }
}
