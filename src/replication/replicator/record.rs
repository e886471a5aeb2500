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
    /// Under [`WORD`] bits, and above them how many.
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

    /// `gap` is its slot's distance from the last, and `usual` the packet that the header names.
    #[inline(always)]
    pub fn write(&mut self, sink: &mut impl Sink, world: &World, (view, gap): (&View, u32), usual: u32) {
        let age = world.tick - view.baseline_tick;
        // It has been sent at most once in each tick, so the client still has a baseline that the history has.
        let has_baseline = view.baseline_tick != 0 && age < world.options.history as u64;
        let change =
            (has_baseline && !view.access.role.is_owner()).then(|| self.share(world, view, age)).flatten();
        match change {
            // Most follow their neighbour and have the usual baseline, which is two set bits.
            Some((bits, len)) if gap == 1 && view.baseline_packet == usual => {
                sink.put(bits << 2 | 3, len + 2)
            }
            _ => {
                let earlier = Some(usual.wrapping_sub(view.baseline_packet)).filter(|_| has_baseline);
                write_in_parts(sink, world, view, (gap, earlier), change)
            }
        }
    }

    /// A change and its length, if that is short.
    #[inline(always)]
    fn share(&mut self, world: &World, view: &View, age: u64) -> Option<(u64, u32)> {
        let key = world.tick << 32 | u64::from(view.entity.index) << 8 | age;
        let shared = &mut self.shared[place(view, age)];
        if shared.key != key {
            let mut short = Short::default();
            write_change(&mut short, world, view, false);
            if short.len >= WORD {
                return None;
            }
            *shared = SharedChange { key, change: short.bits | u64::from(short.len) << WORD };
        }
        Some((shared.change & ((1 << WORD) - 1), (shared.change >> WORD) as u32))
    }
}

/// `earlier` is how many packets before the usual one its baseline came.
#[inline(always)]
fn write_in_parts(
    sink: &mut impl Sink,
    world: &World,
    view: &View,
    (gap, earlier): (u32, Option<u32>),
    change: Option<(u64, u32)>,
) {
    sink.gamma(gap);
    let Some(earlier) = earlier.filter(|&earlier| earlier <= MAX_GAMMA - NO_BASELINE) else {
        return write_whole(sink, world, view);
    };
    sink.gamma(if earlier == 0 { USUAL_BASELINE } else { NO_BASELINE + earlier });
    match change {
        Some((bits, len)) => sink.put(bits, len),
        None => write_unshared(sink, world, view),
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
