//! The server's entities.

mod grid;
mod history;
mod rules;
mod saved;
mod states;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use grid::Grid;
use history::{History, Row};
pub use rules::Visibility;
pub(super) use rules::{Access, Audience, Rules};

use super::delta::differs;
use super::entity::EntityId;
use super::error::Error;
use super::options::Options;
use super::schema::{Kind, MAX_STATE, Schema};
use super::wire::wire_time;
use crate::base::memory::prefetch;

/// The position of an entity that has none. It is at no distance from anything.
pub(super) const NOWHERE: [f32; 2] = [f32::NAN; 2];

/// What is read for each client that sees an entity. Two share a cache line.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct Record {
    /// The last tick in which a field changed that everybody gets.
    changed_in_public: u64,
    pub position: [f32; 2],
    /// It changes when the entity's rules do, and when it is despawned.
    pub revision: u32,
    pub weight: f32,
    row: Row,
    pub kind: u8,
}

#[derive(Debug, Clone, Default)]
struct Details {
    generation: u32,
    is_alive: bool,
    spawned: u64,
    changed: u64,
    rules: Rules,
}

/// The entities on a server, with their recent history. The game's own data stays where it is: it [`set`](Self::set)s
/// what clients should know, and [`commit`](Self::commit)s each tick.
#[derive(Debug)]
pub struct World {
    pub(super) schema: Schema,
    pub(super) options: Options,
    /// Both by the entity's index.
    pub(super) records: Vec<Record>,
    details: Vec<Details>,
    /// The longest unused first.
    free: VecDeque<u32>,
    history: History,
    pub(super) grid: Grid,
    audiences: HashMap<Audience, Vec<u32>>,
    /// The last tick in which one of those got an entity.
    pub(super) listed_at: u64,
    /// It starts at 1.
    pub(super) tick: u64,
    pub(super) is_committed: bool,
    /// Those of the last ticks, in microseconds, the newest first.
    times: VecDeque<u64>,
    /// Where a state is packed before it is compared.
    scratch: Box<[u8; MAX_STATE]>,
}

#[inline(always)]
pub(super) fn squared_distance([x, y]: [f32; 2], [other_x, other_y]: [f32; 2]) -> f32 {
    (x - other_x) * (x - other_x) + (y - other_y) * (y - other_y)
}

impl World {
    /// An empty one. Its history grows with the most entities that it has had of each kind.
    pub fn new(schema: Schema, options: Options) -> Result<Self, Error> {
        options.validate()?;
        Ok(Self {
            records: Vec::with_capacity(options.max_entities),
            details: Vec::with_capacity(options.max_entities),
            free: VecDeque::with_capacity(options.max_entities),
            history: History::new(options.history, schema.kinds.len()),
            grid: Grid::new(options.max_entities, options.view_radius),
            audiences: HashMap::new(),
            listed_at: 0,
            tick: 1,
            is_committed: false,
            times: VecDeque::with_capacity(options.history),
            scratch: Box::new([0; _]),
            schema,
            options,
        })
    }

    /// With the state in the scratch.
    fn spawn_packed(&mut self, kind: u8, position: [f32; 2]) -> Result<EntityId, Error> {
        if self.free.is_empty() && self.records.len() < self.options.max_entities {
            self.free.push_back(self.records.len() as u32);
            self.records.push(Record::default());
            self.details.push(Details::default());
        }
        let index = *self.free.front().ok_or(Error::Full)?;
        let id =
            EntityId { index, generation: self.details[index as usize].generation.wrapping_add(1).max(1) };
        self.enter(id, kind, position)?;
        self.free.pop_front();
        Ok(id)
    }

    /// Fills a free index with the state in the scratch.
    fn enter(&mut self, id: EntityId, kind: u8, position: [f32; 2]) -> Result<(), Error> {
        let size = self.kind(kind).size;
        let row = self.history.allocate(kind, size).ok_or(Error::Full)?;
        let (tick, record) = (self.open_tick(), &mut self.records[id.index()]);
        *record = Record { changed_in_public: tick, position, weight: 1.0, row, kind, ..*record };
        let (generation, rules) = (id.generation, Rules::default());
        self.details[id.index()] =
            Details { generation, is_alive: true, spawned: tick, changed: tick, rules };
        self.history.write((row, size), (tick, tick), &self.scratch[..]);
        self.place(id.index(), true);
        Ok(())
    }

    /// To the state in the scratch.
    #[inline]
    fn set_packed(&mut self, index: usize, position: [f32; 2]) {
        let (Record { row, kind, position: old_position, .. }, changed) =
            (self.records[index], self.details[index].changed);
        let (layout, row) = (self.kind(kind), (row, self.kind(kind).size));
        let (states, public) = ([self.history.state(row, changed), &self.scratch[..]], layout.bits(false));
        let is_public = differs(states, 0, public);
        if !is_public && !differs(states, public, layout.bits(true) - public) {
            return;
        }
        let tick = self.open_tick();
        self.history.write(row, (changed, tick), &self.scratch[..]);
        self.details[index].changed = tick;
        if is_public {
            (self.records[index].changed_in_public, self.records[index].position) = (tick, position);
            self.place(index, squared_distance(position, old_position) > self.options.margin().powi(2));
        }
    }

    #[inline]
    fn place(&mut self, index: usize, has_appeared: bool) {
        let (position, instance) = (self.records[index].position, self.details[index].rules.instance);
        if !position[0].is_nan() {
            self.grid.put(index as u32, (position, instance), has_appeared.then_some(self.tick));
        }
    }

    /// Removes an entity. Returns whether it was there.
    pub fn despawn(&mut self, entity: EntityId) -> bool {
        if self.set_rules(entity, Rules::default()).is_err() {
            return false;
        }
        self.open_tick();
        let record = &mut self.records[entity.index()];
        record.revision = record.revision.wrapping_add(1);
        self.history.free(record.kind, record.row);
        self.grid.remove(entity.index);
        self.audiences.remove(&Audience::Owner(entity));
        self.details[entity.index()].is_alive = false;
        self.free.push_back(entity.index);
        true
    }

    /// How much an entity's updates matter when a link cannot take all: from 1/16 to 16, and 1 at first.
    pub fn set_weight(&mut self, entity: EntityId, weight: f32) -> Result<(), Error> {
        self.index_of(entity).map(|index| self.records[index].weight = weight)
    }

    /// Ends a tick, which is what the world was like at this time on the server's [`clock`](crate::Host::clock).
    pub fn commit(&mut self, time: Duration) {
        self.open_tick();
        self.times.truncate(self.options.history - 1);
        self.times.push_front(wire_time(time).max(self.time()));
        self.is_committed = true;
    }

    #[inline]
    fn open_tick(&mut self) -> u64 {
        self.tick += u64::from(std::mem::take(&mut self.is_committed));
        self.tick
    }

    /// That of the last commit, in microseconds.
    pub(super) fn time(&self) -> u64 {
        self.times.front().copied().unwrap_or(0)
    }

    /// Whether an entity is alive.
    pub fn contains(&self, entity: EntityId) -> bool {
        self.index_of(entity).is_ok()
    }

    /// Every living entity.
    pub fn entities(&self) -> impl Iterator<Item = EntityId> {
        (0..self.details.len() as u32).map(|index| self.id_at(index)).filter(|&id| self.contains(id))
    }

    #[inline]
    fn index_of(&self, entity: EntityId) -> Result<usize, Error> {
        match self.details.get(entity.index()) {
            Some(details) if details.is_alive && details.generation == entity.generation => {
                Ok(entity.index())
            }
            _ => Err(Error::NoSuchEntity),
        }
    }

    pub(super) fn id_at(&self, index: u32) -> EntityId {
        EntityId { index, generation: self.details[index as usize].generation }
    }

    #[inline(always)]
    pub(super) fn kind(&self, kind: u8) -> &Kind {
        &self.schema.kinds[usize::from(kind)]
    }

    /// The last tick in which a field changed that the owner gets, or that the others do.
    #[inline(always)]
    pub(super) fn changed(&self, index: usize, is_owner: bool) -> u64 {
        if is_owner { self.details[index].changed } else { self.records[index].changed_in_public }
    }

    #[inline(always)]
    pub(super) fn prefetch_record(&self, index: u32) {
        self.records.get(index as usize).into_iter().for_each(prefetch);
    }

    /// Those that a change since this tick is made from.
    #[inline(always)]
    pub(super) fn prefetch_states(&self, index: usize, since: u64) {
        let Record { row, changed_in_public, .. } = self.records[index];
        [since, changed_in_public].into_iter().for_each(|tick| self.history.prefetch(row, tick));
    }

    /// The tick is within the history. For others than the owner, only their own fields are that tick's.
    #[inline(always)]
    pub(super) fn state(&self, index: usize, tick: u64, is_owner: bool) -> &[u8] {
        let Record { row, kind, .. } = self.records[index];
        self.history.state((row, self.kind(kind).size), tick.min(self.changed(index, is_owner)))
    }
}
