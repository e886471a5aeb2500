//! When to ping, so that neither end times the other out, and when to ask a silent server whether it
//! still knows the connection.

use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::config::WireConfig;
use crate::protocol::connection::{Connection, Side};

/// A server waits only briefly for a new client's first packet, so that one is tried often.
const WHILE_UNCONFIRMED: Micros = 150 * MILLISECOND;

pub(super) struct KeepAlive {
    /// How much silence in either direction leads to a ping, or `NEVER`.
    interval: Micros,
    pub last_sent_at: Micros,
    /// Zero before the first ping.
    pinged_at: Micros,
    pub ping_due: bool,
    pub reset_probe_due: bool,
}

impl KeepAlive {
    /// A client's pings and their acks keep both ends alive. So only a client follows its peer's
    /// timeout, and no client can make a server ping.
    pub fn new(config: &WireConfig, side: Side, peer_timeout: Micros, now: Micros) -> Self {
        let follows_peer = side == Side::Client && peer_timeout < config.timeout;
        let for_peer = if follows_peer { WireConfig::keep_alive_for(peer_timeout) } else { NEVER };
        Self {
            interval: config.keep_alive.map_or(NEVER, |own| own.min(for_peer)),
            last_sent_at: now,
            pinged_at: 0,
            // The first ack gives the first round trip.
            ping_due: true,
            reset_probe_due: false,
        }
    }

    #[inline]
    pub fn deadline(&self, connection: &Connection) -> Micros {
        if self.interval == NEVER {
            return NEVER;
        }
        let interval =
            if connection.is_confirmed() { self.interval } else { self.interval.min(WHILE_UNCONFIRMED) };
        // Early by what a probe and its answer take, so that a restarted server is found out within the interval.
        let lead = (2 * connection.recovery.probe_interval()).min(interval / 4);
        let silent_since = connection.last_received_at.min(self.last_sent_at);
        silent_since.max(self.pinged_at) + interval - lead
    }

    pub fn on_ping(&mut self, connection: &Connection, now: Micros) {
        let is_unanswered = std::mem::replace(&mut self.pinged_at, now) > connection.last_received_at;
        self.reset_probe_due = is_unanswered && connection.side == Side::Client;
    }
}
