//! How much more a connection's path takes in this tick.

use std::cmp::Ordering;

use super::Host;
use crate::base::{CHANNELS, ConnectionId, Delivery};

impl Host {
    /// About how many more bytes the path takes in this tick, after all that already waits for it on any
    /// channel. Beside a download that is none, so there ask [`channel_budget`](Self::channel_budget).
    pub fn send_budget(&self, connection: ConnectionId) -> Option<usize> {
        Some(self.tick_capacity(connection)?.saturating_sub(self.waiting(connection)?.iter().sum()))
    }

    /// About how many more bytes of one channel leave in this tick. Channels of a lower priority take
    /// nothing from it, and those of the same take at most their share by weight.
    pub fn channel_budget(&self, connection: ConnectionId, channel: u8) -> Option<usize> {
        let (waiting, channels) = (self.waiting(connection)?, &self.config.rules.channels);
        let own = channels.get(usize::from(channel))?;
        let (mut higher, mut equal, mut weights) = (0, 0, usize::from(own.weight));
        for (index, other) in channels.iter().enumerate() {
            match other.priority.cmp(&own.priority) {
                Ordering::Greater => higher += waiting[index],
                Ordering::Equal if index != usize::from(channel) && waiting[index] > 0 => {
                    (equal, weights) = (equal + waiting[index], weights + usize::from(other.weight))
                }
                _ => {}
            }
        }
        let left = self.tick_capacity(connection)?.saturating_sub(higher);
        let share = left.saturating_sub(equal).max(left * usize::from(own.weight) / weights);
        Some(share.saturating_sub(waiting[usize::from(channel)]))
    }

    /// The bytes that must leave before a message that is sent on this channel now: those that wait on it,
    /// and on channels of a higher priority. Unlike [`queued_bytes`](Self::queued_bytes), it leaves out what is in flight.
    pub fn channel_queued_bytes(&self, connection: ConnectionId, channel: u8) -> Option<usize> {
        let (waiting, channels) = (self.waiting(connection)?, &self.config.rules.channels);
        let priority = channels.get(usize::from(channel))?.priority;
        let higher = channels.iter().zip(waiting).filter(|(other, _)| other.priority > priority);
        Some(waiting[usize::from(channel)] + higher.map(|(_, bytes)| bytes).sum::<usize>())
    }

    /// The largest message that `send` takes in this mode and on this channel, and that goes in one datagram.
    pub fn unsplit_size(&self, connection: ConnectionId, delivery: impl Into<Delivery>) -> Option<usize> {
        Some(
            self.connection_stats(connection)?
                .unsplit_size()
                .min(self.message_size_limit(connection, delivery)?),
        )
    }

    fn tick_capacity(&self, connection: ConnectionId) -> Option<usize> {
        Some(self.connection_stats(connection)?.capacity(self.config.rules.tick))
    }

    /// By channel, the bytes that have not been sent yet, here and at the shard.
    fn waiting(&self, connection: ConnectionId) -> Option<[usize; CHANNELS]> {
        self.table.connected(connection)?;
        let sender = &self.senders[connection.shard()];
        let at_shard = sender.stats().backlogs.get(sender.slot(connection));
        Some(std::array::from_fn(|channel| {
            let unflushed = self.table.unflushed.get(connection.index(), channel as u8, self.tick);
            at_shard[channel] as usize + unflushed as usize
        }))
    }
}
