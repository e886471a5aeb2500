//! One connection, as a [`Monitor`] sees it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::monitor::Monitor;
use crate::base::{ConnectionId, Slot};
use crate::queues::{ChannelStats, Listing, SharedStats, Stats};

impl Monitor {
    /// Every open connection, whichever worker has it. This looks at each slot, so with many connections
    /// it takes milliseconds.
    pub fn connections(&self) -> impl Iterator<Item = ConnectionInfo<'_>> {
        let slots =
            self.shards.iter().flat_map(|shard| (0..shard.capacity.slots).map(move |slot| (shard, slot)));
        slots.filter_map(|(shard, slot)| ConnectionInfo::of(self, shard, slot as Slot))
    }

    /// One connection, if it is open.
    pub fn connection(&self, id: ConnectionId) -> Option<ConnectionInfo<'_>> {
        let found = self.shards.iter().find_map(|shard| ConnectionInfo::of(self, shard, shard.slot_of(id)?));
        found.filter(|info| info.id() == id)
    }
}

/// A connection that was open when a [`Monitor`] looked. Its figures are read when they are asked for.
pub struct ConnectionInfo<'a> {
    monitor: &'a Monitor,
    pub(super) shard: &'a Arc<SharedStats>,
    slot: Slot,
    listing: Listing,
}

impl<'a> ConnectionInfo<'a> {
    fn of(monitor: &'a Monitor, shard: &'a Arc<SharedStats>, slot: Slot) -> Option<Self> {
        Some(Self { monitor, shard, slot, listing: shard.directory.get(slot)? })
    }

    /// The id that its events carry.
    pub fn id(&self) -> ConnectionId {
        self.shard.connection_id(self.slot, self.listing.generation)
    }

    /// Where the peer is.
    pub fn address(&self) -> SocketAddr {
        self.listing.address
    }

    /// The user id in its connect token, or what the game has passed to [`Host::set_user_id`](crate::Host::set_user_id).
    pub fn user_id(&self) -> Option<u64> {
        self.listing.user_id
    }

    /// How long it has been open, to within a second.
    pub fn age(&self) -> Duration {
        Duration::from_micros((self.monitor.clock)().saturating_sub(self.listing.opened_at))
    }

    /// As [`Host::stats`](crate::Host::stats).
    pub fn stats(&self) -> Stats {
        self.shard.read(self.slot, (self.monitor.clock)(), &self.monitor.policy)
    }

    /// As [`Host::channel_stats`](crate::Host::channel_stats).
    pub fn channel_stats(&self, channel: u8) -> Option<ChannelStats> {
        self.shard.read_channel(self.slot, channel)
    }
}

impl fmt::Debug for ConnectionInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionInfo")
            .field("id", &self.id())
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}
