//! The walls and the pillars. The origin is the middle of the field.

use super::fixed::{Fixed, Vector};

pub const HALF_SIZE: Vector = Vector::whole(540, 290);

/// Each one's centre and radius.
pub const PILLARS: [(Vector, Fixed); 5] = [
    (Vector::whole(0, 0), Fixed::whole(54)),
    (Vector::whole(-270, -120), Fixed::whole(32)),
    (Vector::whole(270, -120), Fixed::whole(32)),
    (Vector::whole(-270, 120), Fixed::whole(32)),
    (Vector::whole(270, 120), Fixed::whole(32)),
];

/// Each one's place, and the angle that a ship starts at.
pub const SPAWNS: [(Vector, u8); 8] = [
    (Vector::whole(-460, 0), 0),
    (Vector::whole(460, 0), 128),
    (Vector::whole(0, -230), 64),
    (Vector::whole(0, 230), 192),
    (Vector::whole(-460, -230), 10),
    (Vector::whole(460, 230), 138),
    (Vector::whole(460, -230), 118),
    (Vector::whole(-460, 230), 246),
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Body {
    pub position: Vector,
    pub velocity: Vector,
}

impl Body {
    /// Moves for one tick, and returns whether it bounced off a wall or a pillar.
    pub fn fly(&mut self, radius: Fixed) -> bool {
        self.position += self.velocity;
        let mut bounced = false;
        for (centre, size) in PILLARS {
            let offset = self.position - centre;
            if offset.length() < size + radius {
                bounced |= self.rebound(offset.direction(), size + radius - offset.length());
            }
        }
        for inwards in [(1, 0), (-1, 0), (0, 1), (0, -1)].map(|(x, y)| Vector::whole(x, y)) {
            let depth = radius - HALF_SIZE.dot(inwards).abs() - self.position.dot(inwards);
            bounced |= self.rebound(inwards, depth);
        }
        bounced
    }

    /// Leaves a surface that it is `depth` inside of, if that is positive.
    pub fn rebound(&mut self, outwards: Vector, depth: Fixed) -> bool {
        if depth > Fixed::ZERO {
            self.position += outwards * depth;
            self.velocity += outwards * (self.velocity.dot(outwards).min(Fixed::ZERO) * Fixed::whole(-2));
        }
        depth > Fixed::ZERO
    }
}
