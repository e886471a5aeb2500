//! Serializes the state. Every field has a range, so no snapshot that loads can make a tick panic.

use tickwire::bits::{self, List, Pack, Stream};

use super::field::Body;
use super::fixed::Fixed;
use super::ship::FULL_HEALTH;
use super::{Arena, BURST_LIFE, Burst, MAX_ITEMS, Pilot, SEATS, SHOT_LIFE, Ship, Shot};

const MAX_POSITION: Fixed = Fixed::whole(1000);
const MAX_VELOCITY: Fixed = Fixed::whole(100);
const LAST_SEAT: u8 = SEATS as u8 - 1;

fn pack_items<T: Pack + Default + Clone>(items: &mut Vec<T>, stream: &mut impl Stream) -> bits::Result {
    let mut list = List::<T, MAX_ITEMS>::try_from(&items[..])?;
    list.pack(stream).map(|()| *items = list.to_vec())
}

impl Pack for Arena {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        self.clock.pack(stream)?;
        self.pilots.pack(stream)?;
        pack_items(&mut self.shots, stream)?;
        pack_items(&mut self.bursts, stream)
    }
}

impl Pack for Pilot {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        self.is_present.pack(stream)?;
        self.ship.pack(stream)?;
        self.score.pack(stream)?;
        self.respawn.pack(stream)
    }
}

impl Pack for Ship {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        self.body.pack(stream)?;
        self.controls.pack(stream)?;
        stream.int(&mut self.health, 1..=FULL_HEALTH)?;
        let bytes = [&mut self.angle, &mut self.reload, &mut self.recharge, &mut self.shield];
        bytes.into_iter().try_for_each(|byte| byte.pack(stream))
    }
}

impl Pack for Shot {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        self.body.pack(stream)?;
        stream.int(&mut self.seat, 0..=LAST_SEAT)?;
        stream.int(&mut self.age, 0..=SHOT_LIFE)?;
        self.has_bounced.pack(stream)
    }
}

impl Pack for Burst {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        self.position.pack(MAX_POSITION, stream)?;
        stream.int(&mut self.seat, 0..=LAST_SEAT)?;
        stream.int(&mut self.age, 0..=BURST_LIFE)?;
        self.is_wreck.pack(stream)
    }
}

impl Pack for Body {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        self.position.pack(MAX_POSITION, stream)?;
        self.velocity.pack(MAX_VELOCITY, stream)
    }
}
