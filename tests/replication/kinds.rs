//! The entities of these tests, which have a field of every sort.

use tickwire::bits::{self, Pack, Stream, Text};
use tickwire::replication::{Entity, EntityId, Replica, Schema};

#[derive(Debug, Clone, Default, PartialEq, Entity)]
pub struct Walker {
    #[entity(position, range = -1000.0..=1000.0, step = 0.01)]
    pub position: [f32; 2],
    #[entity(owner_only)]
    pub gold: u32,
    #[entity(angle = 360)]
    pub heading: f32,
    #[entity(range = 0..=100)]
    pub health: u8,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Task {
    #[default]
    Idle,
    Follow(EntityId),
}

impl Pack for Task {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        stream.variant(self, &[Self::Idle, Self::Follow(EntityId::default())])?;
        if let Self::Follow(leader) = self { leader.pack(stream) } else { Ok(()) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Entity)]
pub struct Ship {
    pub is_docked: bool,
    #[entity(position, range = -1000.0..=1000.0, step = 0.001)]
    pub position: [f32; 3],
    #[entity(rotation = 10)]
    pub rotation: [f32; 4],
    #[entity(bits = 133)]
    pub name: Text<16>,
    #[entity(bits = 81)]
    pub task: Task,
    pub hull: i16,
    pub serial: u64,
    #[entity(range = -5..=5)]
    pub trim: i8,
    #[entity(range = 0.0..=1.0, step = 0.001)]
    pub fuel: f32,
    pub mass: u32,
    #[entity(owner_only, range = 0.0..=10.0, step = 0.5)]
    pub cargo: [f32; 5],
    #[entity(skip)]
    pub frames: Vec<u8>,
}

/// It has no position.
#[derive(Debug, Clone, Default, PartialEq, Entity)]
pub struct Score {
    pub points: u16,
}

pub fn schema() -> Schema {
    Schema::default().with::<Walker>().and_then(Schema::with::<Ship>).and_then(Schema::with::<Score>).unwrap()
}

pub fn walker(x: f32, y: f32) -> Walker {
    Walker { position: [x, y], ..Walker::default() }
}

pub fn ship(x: f32, z: f32) -> Ship {
    Ship { position: [x, 500.0, z], rotation: [0.0, 0.0, 0.0, 1.0], ..Ship::default() }
}

/// Every entity, as drawn. Each must be readable.
pub fn picture(replica: &Replica) -> Vec<String> {
    let draw = |id| {
        let states =
            (replica.interpolated::<Walker>(id), replica.interpolated::<Ship>(id), replica.get::<Score>(id));
        assert!(states != (None, None, None));
        format!("{states:?}")
    };
    replica.entities().map(draw).collect()
}
