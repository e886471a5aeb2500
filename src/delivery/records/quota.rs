//! Divides a slab's records among the connections: a reserve for each, and a surplus to borrow from.

use crate::config::limits::may_borrow;
use crate::queues::SlabCapacity;

/// Each connection counts the records that it `held`, and the slab those that are `vacant`.
pub(crate) struct Quota {
    reserve: u32,
    surplus: usize,
    /// The records of all reserves that are not in use.
    unclaimed: usize,
}

impl Quota {
    pub fn new(SlabCapacity { slots, reserve, surplus }: SlabCapacity) -> Self {
        Self { reserve: reserve as u32, surplus, unclaimed: slots * reserve }
    }

    #[inline]
    pub fn allows(&self, held: u32, vacant: usize) -> bool {
        if held < self.reserve {
            return vacant > 0;
        }
        let left = vacant.saturating_sub(self.unclaimed + 1);
        may_borrow((held - self.reserve) as usize + 1, left, self.surplus, || false)
    }

    /// The same for a record that lets others be freed, which may be the last of the surplus.
    pub fn allows_urgent(&self, held: u32, vacant: usize) -> bool {
        vacant > if held < self.reserve { 0 } else { self.unclaimed }
    }

    #[inline]
    pub fn take(&mut self, held: &mut u32, count: u32) {
        self.unclaimed -= self.reserve.saturating_sub(*held).min(count) as usize;
        *held += count;
    }

    #[inline]
    pub fn give_back(&mut self, held: &mut u32) {
        *held -= 1;
        self.unclaimed += usize::from(*held < self.reserve);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_borrower_takes_anothers_reserve() {
        let capacity = SlabCapacity { slots: 40, reserve: 3, surplus: 500 };
        let (mut quota, mut held, mut rng) = (Quota::new(capacity), [0; 40], fastrand::Rng::with_seed(1));
        for _ in 0..50_000 {
            let vacant = capacity.total() - held.iter().sum::<u32>() as usize;
            let own = &mut held[rng.usize(..40)];
            assert!(*own >= 3 || quota.allows(*own, vacant));
            if *own > 0 && rng.u8(..3) == 0 {
                quota.give_back(own);
            } else if quota.allows(*own, vacant) || rng.bool() && quota.allows_urgent(*own, vacant) {
                quota.take(own, 1);
            }
        }
    }
}
