//! Tickwire's own protocol. `docs/protocol.md` specifies its wire.

mod dialer;
mod endpoint;
mod listener;
mod protection;
mod session;
mod wire;

pub(crate) use endpoint::Native;
use protection::KeyCache;
pub(crate) use wire::{MAX_SHARDS, MAX_SLOTS, SHARD_OFFSET};

use crate::delivery::{Abilities, Bundling, GiveUp, Splitting};
use crate::time::MILLISECOND;

type Env = super::Env<KeyCache>;
type Table = super::table::Table<Native>;

pub(crate) const ABILITIES: Abilities = Abilities {
    only_mode: None,
    small_size: 1340,
    splitting: Splitting::Any,
    bundling: Some(Bundling { overhead: 0, may_shrink: true }),
    has_credit: true,
    give_up: GiveUp::Skip,
    max_resends: None,
    orders_by_channel: false,
    marks_receipts: true,
    least_first_byte: None,
    // Acks say how long they were held, which leaves batching and scheduling at both ends.
    ack_noise: 5 * MILLISECOND,
};
