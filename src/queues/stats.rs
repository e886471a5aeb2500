//! A connection's statistics, as the game sees them.

use std::time::Duration;

use crate::base::{LinkQuality, Verdict};

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Sent,
    Received,
}

/// Packets, and their bytes without UDP and IP headers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    pub(super) packets: u64,
    pub(super) bytes: u64,
}

impl Traffic {
    /// The number of packets.
    pub fn packets(&self) -> u64 {
        self.packets
    }

    /// The number of bytes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

/// A connection's statistics at one moment. Traffic counts from the end of the handshake.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stats {
    pub(super) total: [Traffic; 2],
    pub(super) last_tick: [Traffic; 2],
    pub(super) packets_lost: u32,
    pub(super) resends: u32,
    pub(super) rtt: Duration,
    pub(super) min_rtt: Duration,
    pub(super) latest_rtt: Duration,
    pub(super) jitter: Duration,
    pub(super) since_heard: Duration,
    pub(super) loss: [f32; 2],
    pub(super) path_queue: [Duration; 2],
    pub(super) send_queue_delay: Duration,
    pub(super) bandwidth: u64,
    pub(super) datagram_size: usize,
    pub(super) unsplit_size: usize,
    pub(super) quality: LinkQuality,
    pub(super) send_rate: u32,
    pub(super) verdict: Verdict,
}

impl Stats {
    /// With `size_limit` as the largest message that `send` takes.
    pub(crate) fn with_size_limit(self, size_limit: usize) -> Self {
        Self { unsplit_size: self.unsplit_size.min(size_limit), ..self }
    }

    /// The likeliest cause of lag, if there is any.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// How long ago the peer's last packet came. On an idle connection that is up to its keep-alive interval.
    pub fn since_heard(&self) -> Duration {
        self.since_heard
    }

    /// The average round trip, without the time for which the peer held its acks.
    /// Zero until the first ack.
    pub fn rtt(&self) -> Duration {
        self.rtt
    }

    /// The least round trip since the connection began or its peer changed its IP address.
    pub fn min_rtt(&self) -> Duration {
        self.min_rtt
    }

    /// The last round trip that was measured.
    pub fn latest_rtt(&self) -> Duration {
        self.latest_rtt
    }

    /// How far round trips stray from their average, on average.
    pub fn jitter(&self) -> Duration {
        self.jitter
    }

    /// The share of the packets to the peer that were lost in the last few seconds, from 0 to 1. On a quiet
    /// connection it covers at least 32 packets. It is 1 during an outage.
    pub fn loss(&self) -> f32 {
        self.loss[Direction::Sent as usize]
    }

    /// The same for the packets from the peer. It is 1 while the peer is [silent](Verdict::Silent).
    pub fn inbound_loss(&self) -> f32 {
        self.loss[Direction::Received as usize]
    }

    /// How long packets wait in queues on their way to the peer, whoever's traffic fills those.
    pub fn path_queue(&self) -> Duration {
        self.path_queue[Direction::Sent as usize]
    }

    /// The same on their way here. Only a native peer reports it.
    pub fn inbound_path_queue(&self) -> Duration {
        self.path_queue[Direction::Received as usize]
    }

    /// How long messages wait in this host before they leave: the wait of the oldest so far, or the time that
    /// all of them will take if that is longer.
    pub fn send_queue_delay(&self) -> Duration {
        self.send_queue_delay
    }

    /// How many of the sent packets were declared lost.
    pub fn packets_lost(&self) -> u64 {
        self.packets_lost.into()
    }

    /// How often a message or a fragment was sent again after a loss.
    pub fn resends(&self) -> u64 {
        self.resends.into()
    }

    /// All that was sent.
    pub fn sent(&self) -> Traffic {
        self.total[Direction::Sent as usize]
    }

    /// All that was received.
    pub fn received(&self) -> Traffic {
        self.total[Direction::Received as usize]
    }

    /// What was sent between the last two flushes.
    pub fn sent_last_tick(&self) -> Traffic {
        self.last_tick[Direction::Sent as usize]
    }

    /// What was received between the last two flushes.
    pub fn received_last_tick(&self) -> Traffic {
        self.last_tick[Direction::Received as usize]
    }

    /// The bytes per second that congestion control and the rate cap allow now.
    pub fn bandwidth(&self) -> u64 {
        self.bandwidth
    }

    /// The largest UDP payload that the path is known to carry.
    pub fn datagram_size(&self) -> usize {
        self.datagram_size
    }

    /// The largest message that goes in one datagram, whatever its mode and options. It is never more
    /// than `send` takes on channel 0.
    pub fn unsplit_size(&self) -> usize {
        self.unsplit_size
    }

    /// Whether the link is good or bad.
    pub fn quality(&self) -> LinkQuality {
        self.quality
    }

    /// How many times per second to send on a link of this quality.
    pub fn suggested_send_rate(&self) -> u32 {
        self.send_rate
    }
}
