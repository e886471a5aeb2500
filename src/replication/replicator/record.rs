//! Encodes one entity for one client. A change is encoded once for all clients whose baselines are of the same tick.

use super::viewer::View;
use crate::base::memory::prefetch;
use crate::replication::delta::{write_bits, write_changes};
use crate::replication::wire::{Identity, MAX_GAMMA, NO_BASELINE, Short, Sink, USUAL_BASELINE, WORD};
use crate::replication::world::World;

/// Neighbours are served one after another, so a table that stays in a core's own cache is enough.
const SHARED_CHANGES: usize = 1 << 12;

#[derive(Clone, Copy, Default)]
struct SharedChange {
    /// The entity, its baseline's age, and the low bits of the tick.
    key: u64,
    /// Up to [`WORD`] bits, and above them how many.
    change: u64,
}

/// An entity's changes for neighbouring ages share a cache line.
#[inline(always)]
fn place(view: &View, age: u64) -> usize {
    (view.entity.index() * 5 + age as usize) % SHARED_CHANGES
}

pub(super) struct RecordWriter {
    shared: Box<[SharedChange; SHARED_CHANGES]>,
}

impl RecordWriter {
    pub fn new() -> Self {
        Self { shared: Box::new([SharedChange::default(); _]) }
    }

    /// Starts to fetch what [`write`](Self::write) will read.
    #[inline(always)]
    pub fn prefetch(&self, world: &World, view: &View) {
        prefetch(&self.shared[place(view, world.tick - view.baseline_tick)].key);
        world.prefetch_states(view.entity.index(), view.baseline_tick);
    }

    /// All but its slot. `usual` is the packet that the header names.
    #[inline(always)]
    pub fn write(&mut self, sink: &mut impl Sink, world: &World, view: &View, usual: u32) {
        let (age, earlier) = (world.tick - view.baseline_tick, usual.wrapping_sub(view.baseline_packet));
        // It has been sent at most once in each tick, so the client still has a baseline that the history has.
        if view.baseline_tick == 0 || age >= world.options.history as u64 || earlier > MAX_GAMMA - NO_BASELINE
        {
            return write_whole(sink, world, view);
        }
        sink.gamma(if earlier == 0 { USUAL_BASELINE } else { NO_BASELINE + earlier });
        if view.access.role.is_owner() {
            return write_unshared(sink, world, view);
        }
        let key = world.tick << 32 | u64::from(view.entity.index) << 8 | age;
        let shared = &mut self.shared[place(view, age)];
        if shared.key != key {
            let mut short = Short::default();
            write_change(&mut short, world, view, false);
            if short.len > WORD {
                return write_unshared(sink, world, view);
            }
            *shared = SharedChange { key, change: short.bits | u64::from(short.len) << WORD };
        }
        sink.put(shared.change & ((1 << WORD) - 1), (shared.change >> WORD) as u32);
    }
}

#[inline(always)]
fn write_change(sink: &mut impl Sink, world: &World, view: &View, is_owner: bool) {
    let index = view.entity.index();
    let states = [world.state(index, view.baseline_tick, is_owner), world.state(index, world.tick, is_owner)];
    write_changes(sink, world.kind(world.records[index].kind).fields(is_owner), states);
}

#[inline(never)]
fn write_unshared(sink: &mut impl Sink, world: &World, view: &View) {
    write_change(sink, world, view, view.access.role.is_owner());
}

#[inline(never)]
fn write_whole(sink: &mut impl Sink, world: &World, view: &View) {
    let (index, role) = (view.entity.index(), view.access.role);
    let kind = world.records[index].kind;
    sink.gamma(NO_BASELINE);
    Identity { id: view.entity, kind, role }.write(sink, world.schema.kinds.len());
    write_bits(
        sink,
        world.state(index, world.tick, role.is_owner()),
        0,
        world.kind(kind).bits(role.is_owner()),
    );
}
