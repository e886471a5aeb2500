//! The last states of each entity in a replica, which are the baselines of deltas and the points of interpolation.

use crate::replication::wire::Identity;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Stamp {
    pub packet: u32,
    /// For how many microseconds before its time the entity is shown moving towards it.
    pub approach: u32,
    pub time: u64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Slot {
    identity: Option<Identity>,
    newest: u8,
    /// How many are kept before the newest.
    older: u8,
}

/// The samples of one age lie together, so an update that has every entity is written in one sweep.
#[derive(Debug, Default)]
pub(super) struct Samples {
    slots: Vec<Slot>,
    stamps: Vec<Stamp>,
    states: Vec<u8>,
    history: usize,
    size: usize,
}

const BLOCK_SLOTS: usize = 32;

impl Samples {
    pub fn new(history: usize, size: usize) -> Self {
        Self { history, size, ..Self::default() }
    }

    #[inline(always)]
    pub fn identity(&self, slot: usize) -> Option<Identity> {
        self.slots.get(slot)?.identity
    }

    pub fn identities(&self) -> impl Iterator<Item = Identity> {
        self.slots.iter().filter_map(|slot| slot.identity)
    }

    #[inline(always)]
    fn place(&self, slot: usize, turn: usize) -> usize {
        (slot / BLOCK_SLOTS * self.history + (turn & (self.history - 1))) * BLOCK_SLOTS + slot % BLOCK_SLOTS
    }

    /// The newest first.
    #[inline(always)]
    pub fn of(&self, slot: usize) -> impl Iterator<Item = (Stamp, &[u8])> {
        let Slot { identity, newest, older } = self.slots.get(slot).copied().unwrap_or_default();
        (0..usize::from(older) + usize::from(identity.is_some())).map(move |back| {
            let place = self.place(slot, usize::from(newest).wrapping_sub(back));
            (self.stamps[place], &self.states[place * self.size..][..self.size])
        })
    }

    pub fn clear(&mut self, slot: usize) {
        self.slots[slot].identity = None;
    }

    /// The earlier samples are dropped if they are of another identity.
    #[inline(always)]
    pub fn push(&mut self, slot: usize, identity: Identity, stamp: Stamp, state: &[u8]) {
        if slot >= self.slots.len() {
            self.grow(slot + 1);
        }
        let (old, most) = (self.slots[slot], (self.history - 1) as u8);
        let (newest, older) = match old.identity == Some(identity) {
            true => (old.newest.wrapping_add(1), old.older.saturating_add(1).min(most)),
            false => (stamp.packet as u8, 0),
        };
        self.slots[slot] = Slot { identity: Some(identity), newest, older };
        let place = self.place(slot, newest.into());
        self.stamps[place] = stamp;
        self.states[place * self.size..][..state.len()].copy_from_slice(state);
    }

    #[cold]
    fn grow(&mut self, slots: usize) {
        self.slots.resize(slots.next_multiple_of(BLOCK_SLOTS), Slot::default());
        self.stamps.resize(self.slots.len() * self.history, Stamp::default());
        self.states.resize(self.stamps.len() * self.size, 0);
    }
}
