//! A token bucket, as carriers use to hold a subscriber to a rate.

use crate::base::time::{Micros, SECOND};

/// A token is a millionth of a bit, so that each microsecond adds a whole number of them.
const TOKENS_PER_BYTE: u128 = 8 * SECOND as u128;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Policy {
    pub bits_per_second: u64,
    pub bucket: usize,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Policer {
    /// The tokens that the bucket lacks, so that a bucket of any size starts full.
    spent: u128,
    refilled_at: Micros,
}

impl Policer {
    pub fn admits(&mut self, policy: Policy, now: Micros, size: u64) -> bool {
        let bucket = policy.bucket as u128 * TOKENS_PER_BYTE;
        let refill = u128::from(now.saturating_sub(self.refilled_at)) * u128::from(policy.bits_per_second);
        (self.spent, self.refilled_at) = (self.spent.min(bucket).saturating_sub(refill), now);
        let spent = self.spent + u128::from(size) * TOKENS_PER_BYTE;
        if spent <= bucket {
            self.spent = spent;
        }
        spent <= bucket
    }
}
