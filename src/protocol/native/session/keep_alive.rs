//! When to ping, so that neither end times the other out, and when to ask a silent server whether it
//! still knows the connection.

use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::config::WireConfig;
use crate::protocol::connection::{Connection, Side};

/// A server waits only briefly for a new client's first packet, so that one is tried often.
const WHILE_UNCONFIRMED: Micros = 150 * MILLISECOND;

pub(super) struct KeepAlive {
    /// How much silence in either direction leads to a ping, in microseconds. Zero is none.
    interval: u32,
    pub last_sent_at: Micros,
    /// Zero before the first ping.
    pinged_at: Micros,
    pub ping_due: bool,
    /// The same for a ping that is not followed to its ack.
    pub lone_ping_due: bool,
    pub reset_probe_due: bool,
}

impl KeepAlive {
    /// A client's pings and their acks keep both ends alive. So only a client follows its peer's
    /// timeout, and no client can make a server ping.
    pub fn new(config: &WireConfig, side: Side, peer_timeout: Micros, now: Micros) -> Self {
        let follows_peer = side == Side::Client && peer_timeout < config.timeout;
        let for_peer = if follows_peer { WireConfig::keep_alive_for(peer_timeout) } else { NEVER };
        Self {
            interval: config.keep_alive.map_or(0, |own| own.min(for_peer).clamp(1, u32::MAX.into()) as u32),
            last_sent_at: now,
            pinged_at: 0,
            // The first ack gives the first round trip.
            ping_due: true,
            lone_ping_due: false,
            reset_probe_due: false,
        }
    }

    #[inline]
    pub fn deadline(&self, connection: &Connection) -> Micros {
        let interval = match Micros::from(self.interval) {
            0 => return NEVER,
            usual if connection.is_confirmed() => usual,
            usual => usual.min(WHILE_UNCONFIRMED),
        };
        // Early by what a probe and its answer take, so that a restarted server is found out within the interval.
        let lead = (2 * connection.recovery.probe_interval()).min(interval / 4);
        let silent_since = connection.last_received_at.min(self.last_sent_at);
        silent_since.max(self.pinged_at) + interval - lead
    }

    /// A ping for a quiet peer is not followed, so that a crowd of idle clients that vanish costs their server
    /// three packets each, and not probes until the timeout. With packets in flight it must be, or its ack's
    /// times would be taken for theirs.
    pub fn on_timer(&mut self, connection: &Connection, now: Micros) {
        let is_quiet = now >= connection.quiet_deadline();
        self.ping_due |= now >= self.deadline(connection) || is_quiet && !connection.recovery.is_idle();
        self.lone_ping_due = is_quiet && !self.ping_due;
    }

    pub fn on_ping(&mut self, connection: &Connection, now: Micros) {
        let is_unanswered = std::mem::replace(&mut self.pinged_at, now) > connection.last_received_at;
        self.reset_probe_due = is_unanswered && connection.side == Side::Client;
    }
}
