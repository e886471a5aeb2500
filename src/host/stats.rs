//! A connection's figures, for the game that has it.

use super::Host;
use crate::base::{ConnectionId, Mode, Slot};
use crate::queues::{ChannelStats, ConnectionStats, SharedStats, Stats};

impl Host {
    /// A connection's statistics, as of now.
    pub fn stats(&self, connection: ConnectionId) -> Option<Stats> {
        let (shard, slot) = self.shared_stats(connection)?;
        let limits = Mode::ALL.iter().filter_map(|&mode| self.message_size_limit(connection, mode));
        let size_limit = limits.filter(|&limit| limit > 0).min().unwrap_or(0);
        Some(shard.read(slot, self.driver.now(), &self.config.rules.quality).with_size_limit(size_limit))
    }

    /// What one of a connection's channels has carried, resent and dropped, and has waiting.
    pub fn channel_stats(&self, connection: ConnectionId, channel: u8) -> Option<ChannelStats> {
        self.shared_stats(connection).and_then(|(shard, slot)| shard.read_channel(slot, channel))
    }

    /// Names the player of a connection, so that an operator can find it with `tickwire top`. A connect token's
    /// user id is set already. It does nothing to a connection that is gone.
    pub fn set_user_id(&mut self, connection: ConnectionId, user_id: u64) {
        if let Some((shard, slot)) = self.shared_stats(connection) {
            shard.directory.set_user(slot, Some(user_id));
        }
    }

    pub(super) fn connection_stats(&self, connection: ConnectionId) -> Option<&ConnectionStats> {
        self.shared_stats(connection).map(|(shard, slot)| shard.connection(slot))
    }

    fn shared_stats(&self, connection: ConnectionId) -> Option<(&SharedStats, Slot)> {
        self.table.connected(connection)?;
        let sender = &self.senders[connection.shard()];
        Some((sender.stats(), sender.slot(connection)))
    }
}
