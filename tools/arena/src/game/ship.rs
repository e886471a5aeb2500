//! A ship, and what its pilot can do.

use tickwire::bits::{self, Pack, Stream};

use super::field::Body;
use super::fixed::{Fixed, Vector, heading};

pub const RADIUS: Fixed = Fixed::whole(14);
pub const FULL_HEALTH: u8 = 3;
pub const TURN_RATE: i8 = 5;
pub const SHOT_SPEED: Fixed = Fixed::whole(15);
const THRUST: Fixed = Fixed::ratio(11, 20);
const DRAG: Fixed = Fixed::ratio(93, 100);
const DASH: Fixed = Fixed::whole(13);
const MAX_SPEED: Fixed = Fixed::whole(18);
/// These are in ticks.
const RELOAD: u8 = 9;
pub const DASH_RECHARGE: u8 = 60;
const SPAWN_SHIELD: u8 = 45;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Controls {
    /// -1 for anticlockwise, 1 for clockwise.
    pub turn: i8,
    pub thrust: bool,
    pub fire: bool,
    pub dash: bool,
}

impl Pack for Controls {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        stream.int(&mut self.turn, -1..=1)?;
        [&mut self.thrust, &mut self.fire, &mut self.dash].into_iter().try_for_each(|key| stream.bool(key))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ship {
    pub body: Body,
    pub angle: u8,
    pub health: u8,
    /// The ticks until it can fire, can dash, and can be hurt.
    pub reload: u8,
    pub recharge: u8,
    pub shield: u8,
    /// Those of the last tick.
    pub controls: Controls,
}

impl Ship {
    pub fn new(position: Vector, angle: u8) -> Self {
        let body = Body { position, velocity: Vector::default() };
        Self { body, angle, health: FULL_HEALTH, shield: SPAWN_SHIELD, ..Self::default() }
    }

    /// Flies for one tick, and returns the shot that it fires.
    pub fn fly(&mut self, controls: Controls) -> Option<Body> {
        for timer in [&mut self.reload, &mut self.recharge, &mut self.shield] {
            *timer = timer.saturating_sub(1);
        }
        (self.controls, self.angle) = (controls, self.angle.wrapping_add_signed(controls.turn * TURN_RATE));
        let ahead = heading(self.angle);
        let mut push = if controls.thrust { THRUST } else { Fixed::ZERO };
        if controls.dash && self.recharge == 0 {
            (push, self.recharge) = (DASH, DASH_RECHARGE);
        }
        self.body.velocity = (self.body.velocity * DRAG + ahead * push).at_most(MAX_SPEED);
        self.body.fly(RADIUS);
        (controls.fire && self.reload == 0).then(|| {
            self.reload = RELOAD;
            Body { position: self.body.position + ahead * RADIUS, velocity: ahead * SHOT_SPEED }
        })
    }

    pub fn collide(&mut self, other: &mut Self) {
        let offset = self.body.position - other.body.position;
        let depth = RADIUS - offset.length() * Fixed::ratio(1, 2);
        self.body.rebound(offset.direction(), depth);
        other.body.rebound(offset.direction() * Fixed::whole(-1), depth);
    }
}
