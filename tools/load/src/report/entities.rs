//! What the replicas of the `zone` scenario have been sent.

use serde::{Deserialize, Serialize};
use tickwire::replication::Totals;

use super::counts::add_each;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct EntityCounts {
    pub updates: u64,
    pub bytes: u64,
    /// The sum of the entities in view, over this many samples.
    in_view: u64,
    samples: u64,
}

impl EntityCounts {
    pub fn on_update(&mut self, before: Totals, after: Totals) {
        self.add(&Self {
            updates: after.updates - before.updates,
            bytes: after.bytes - before.bytes,
            ..Self::default()
        });
    }

    pub fn on_view(&mut self, entities: usize) {
        self.add(&Self { in_view: entities as u64, samples: 1, ..Self::default() });
    }

    pub fn add(&mut self, other: &Self) {
        add_each(
            [&mut self.updates, &mut self.bytes, &mut self.in_view, &mut self.samples],
            [other.updates, other.bytes, other.in_view, other.samples],
        );
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn mean_in_view(&self) -> f64 {
        self.in_view as f64 / self.samples.max(1) as f64
    }
}
