//! What a handshake leaves behind until its client shows that it has the verdict.
//!
//! That takes a round trip, so a large shard keeps only the latest, in a ring. A client whose place is
//! taken before its verdict has got through starts again.

use crate::base::Slot;
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::protocol::native::wire::sealed::VerdictPacket;

/// What a shard admits in several seconds at its fastest.
const MAX_PLACES: usize = 65_536;

#[derive(Default)]
pub(super) struct Unconfirmed {
    slot: Slot,
    /// The answer to repeat to a repeated Join. Empty while the game has not decided.
    pub verdict: VerdictPacket,
    pub is_denied: bool,
    /// The nonce of its token. A client that stood still or was cut off before it had the verdict has to
    /// start again, and may bring that token once more.
    pub token: Option<[u8; 12]>,
}

pub(super) struct Verdicts {
    ring: Box<[Unconfirmed]>,
    /// By slot, the place that it was last given.
    places: Box<[u16]>,
    next: u16,
}

impl Verdicts {
    pub fn new(slots: usize, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let ring = memory.filled(slots.min(MAX_PLACES), Unconfirmed::default)?;
        Ok(Self { ring, places: memory.filled(slots, || 0)?, next: 0 })
    }

    pub fn memory_needed(slots: usize) -> usize {
        slots.min(MAX_PLACES) * size_of::<Unconfirmed>()
    }

    /// Gives the slot a fresh place. Where there is one for each, it is always the same.
    pub fn begin(&mut self, slot: Slot, token: Option<[u8; 12]>) -> &mut Unconfirmed {
        self.next = self.next.wrapping_add(1);
        let place = if self.places.len() > MAX_PLACES { self.next } else { slot as u16 };
        self.places[slot as usize] = place;
        let unconfirmed = &mut self.ring[usize::from(place)];
        *unconfirmed = Unconfirmed { slot, token, ..Unconfirmed::default() };
        unconfirmed
    }

    pub fn get(&mut self, slot: Slot) -> Option<&mut Unconfirmed> {
        Some(&mut self.ring[usize::from(self.places[slot as usize])]).filter(|place| place.slot == slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_lasts_for_a_whole_ring_of_later_handshakes_whatever_their_slots() {
        let mut verdicts = Verdicts::new(3 * MAX_PLACES, &mut Preallocator::on_demand()).unwrap();
        verdicts.begin(6, Some([1; 12]));
        for later in 1..MAX_PLACES as Slot {
            verdicts.begin(6 + 2 * later, None);
        }
        assert_eq!(verdicts.get(6).unwrap().token, Some([1; 12]));
        verdicts.begin(1, None);
        assert!(verdicts.get(6).is_none());
    }
}
