//! The transport's own counts, of a connection or of a swarm.

use tickwire::{Counter, Counters, Stats};

/// An average datagram size above this means that fragments are being sent, not only acks.
const FRAGMENT_BYTES: u64 = 512;

/// Datagrams and their bytes.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub sent: u64,
    bytes_sent: u64,
    pub received: u64,
    bytes_received: u64,
}

impl Traffic {
    pub fn of(counters: &Counters) -> Self {
        Self {
            sent: counters.get(Counter::DatagramsSent),
            bytes_sent: counters.get(Counter::BytesSent),
            received: counters.get(Counter::DatagramsReceived),
            bytes_received: counters.get(Counter::BytesReceived),
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            sent: self.sent.saturating_sub(earlier.sent),
            bytes_sent: self.bytes_sent.saturating_sub(earlier.bytes_sent),
            received: self.received.saturating_sub(earlier.received),
            bytes_received: self.bytes_received.saturating_sub(earlier.bytes_received),
        }
    }

    pub fn is_uploading(self) -> bool {
        self.received > 0 && self.bytes_sent > FRAGMENT_BYTES * self.sent
    }

    pub fn is_downloading(self) -> bool {
        self.bytes_received > FRAGMENT_BYTES * self.received
    }
}

/// A connection's traffic, and what was lost of it.
#[derive(Clone, Copy, Default)]
pub struct TransportTotals {
    pub traffic: Traffic,
    pub packets_lost: u64,
    pub resends: u64,
}

impl TransportTotals {
    pub fn of(stats: &Stats) -> Self {
        let (sent, received) = (stats.sent(), stats.received());
        let traffic = Traffic {
            sent: sent.packets(),
            bytes_sent: sent.bytes(),
            received: received.packets(),
            bytes_received: received.bytes(),
        };
        Self { traffic, packets_lost: stats.packets_lost(), resends: stats.resends() }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            traffic: self.traffic.since(earlier.traffic),
            packets_lost: self.packets_lost.saturating_sub(earlier.packets_lost),
            resends: self.resends.saturating_sub(earlier.resends),
        }
    }
}
