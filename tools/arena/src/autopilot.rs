//! How a bot flies: at the nearest ship, aiming ahead of it.

use crate::game::field::PILLARS;
use crate::game::fixed::{Fixed, heading};
use crate::game::ship::SHOT_SPEED;
use crate::game::{Arena, Controls};

const RANGE: Fixed = Fixed::whole(420);
const TOO_CLOSE: Fixed = Fixed::whole(150);
/// The sines of the angles within which it stops turning, and fires.
const ON_COURSE: Fixed = Fixed::ratio(1, 7);
const ON_TARGET: Fixed = Fixed::ratio(1, 4);

pub fn steer(arena: &Arena, seat: usize) -> Controls {
    let Some(ship) = arena.pilots.get(seat).and_then(|pilot| pilot.ship) else { return Controls::default() };
    let (here, ahead) = (ship.body.position, heading(ship.angle));
    let others = arena.ships().filter(|&(other, _)| other != seat).map(|(_, other)| other.body);
    let Some(target) = others.min_by_key(|target| (target.position - here).length()) else {
        return Controls { turn: 1, thrust: true, ..Controls::default() };
    };
    let distance = (target.position - here).length();
    let aim = (target.position + target.velocity * (distance / SHOT_SPEED) - here).direction();
    let (side, is_facing) = (ahead.cross(aim), ahead.dot(aim) > Fixed::ZERO);
    let look_ahead = here + ahead * Fixed::whole(50);
    let obstacle = PILLARS.into_iter().find(|&(centre, size)| (centre - look_ahead).length() < size);
    let towards = |side: Fixed| if side < Fixed::ZERO { -1 } else { 1 };
    Controls {
        turn: match obstacle {
            Some((centre, _)) => -towards(ahead.cross(centre - here)),
            None if is_facing && side.abs() < ON_COURSE => 0,
            None => towards(side),
        },
        // Each seat pulses its thrust with a different period, so that duels do not repeat.
        thrust: distance > TOO_CLOSE || (usize::from(arena.time_left()) / (11 + 3 * seat)).is_multiple_of(2),
        fire: is_facing && side.abs() < ON_TARGET && distance < RANGE,
        dash: ship.health == 1 && distance < TOO_CLOSE,
    }
}
