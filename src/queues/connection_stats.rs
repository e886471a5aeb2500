//! Each connection's figures, which its shard writes and the game reads without asking.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::gauges::bump;
use crate::base::time::{Micros, SECOND};
use crate::base::{LinkQuality, QualityPolicy};

const UNKNOWN_OFFSET: i64 = i64::MIN;

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Sent,
    Received,
}

/// What a connection has measured of its path.
pub(crate) struct PathStats {
    pub rtt: Micros,
    pub jitter: Micros,
    pub loss: f32,
    pub bandwidth: u64,
    pub datagram_size: usize,
    pub unsplit_size: usize,
    pub quality: LinkQuality,
}

/// The traffic of one tick, by direction: packets in the high half of a word, bytes in the low.
#[derive(Default)]
struct TickTraffic {
    tick: AtomicU32,
    flows: [AtomicU64; 2],
}

/// The values are read one by one, so two of them may be a packet apart.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct ConnectionStats {
    packets: [AtomicU64; 2],
    bytes: [AtomicU64; 2],
    /// The current tick and the one before it, by parity.
    ticks: [TickTraffic; 2],
    rtt: AtomicU32,
    jitter: AtomicU32,
    loss: AtomicU32,
    bandwidth: AtomicU32,
    datagram_size: AtomicU32,
    unsplit_size: AtomicU32,
    packets_lost: AtomicU32,
    resends: AtomicU32,
    bad: AtomicBool,
    clock_offset: AtomicI64,
}

impl ConnectionStats {
    pub fn reset(&self) {
        let flows = self.ticks.iter().flat_map(|tick| &tick.flows);
        self.packets.iter().chain(&self.bytes).chain(flows).for_each(|value| value.store(0, Relaxed));
        [&self.packets_lost, &self.resends].into_iter().for_each(|count| count.store(0, Relaxed));
        self.set_clock_offset(UNKNOWN_OFFSET);
    }

    pub fn count_lost_packet(&self) {
        self.packets_lost.store(self.packets_lost.load(Relaxed).saturating_add(1), Relaxed);
    }

    pub fn count_resend(&self) {
        self.resends.store(self.resends.load(Relaxed).saturating_add(1), Relaxed);
    }

    #[inline]
    pub fn count_packet(&self, direction: Direction, len: usize, tick: u32) {
        bump(&self.packets[direction as usize], 1);
        bump(&self.bytes[direction as usize], len as u64);
        let current = &self.ticks[tick as usize % 2];
        if current.tick.load(Relaxed) != tick {
            current.flows.iter().for_each(|flow| flow.store(0, Relaxed));
            current.tick.store(tick, Relaxed);
        }
        bump(&current.flows[direction as usize], 1 << 32 | len as u64);
    }

    #[inline]
    pub fn set_path(&self, path: PathStats) {
        self.rtt.store(narrow(path.rtt), Relaxed);
        self.jitter.store(narrow(path.jitter), Relaxed);
        self.loss.store(path.loss.to_bits(), Relaxed);
        self.bandwidth.store(narrow(path.bandwidth), Relaxed);
        self.datagram_size.store(path.datagram_size as u32, Relaxed);
        self.unsplit_size.store(path.unsplit_size as u32, Relaxed);
        self.bad.store(path.quality == LinkQuality::Bad, Relaxed);
    }

    pub fn set_clock_offset(&self, offset: i64) {
        self.clock_offset.store(offset, Relaxed);
    }

    /// The peer's clock minus ours.
    pub fn clock_offset(&self) -> Option<i64> {
        Some(self.clock_offset.load(Relaxed)).filter(|&offset| offset != UNKNOWN_OFFSET)
    }

    pub fn rtt(&self) -> Micros {
        self.rtt.load(Relaxed).into()
    }

    pub fn unsplit_size(&self) -> usize {
        self.unsplit_size.load(Relaxed) as usize
    }

    /// The bytes that the path takes in `span`.
    pub fn capacity(&self, span: Micros) -> usize {
        (u64::from(self.bandwidth.load(Relaxed)).saturating_mul(span) / SECOND) as usize
    }

    /// `tick` is the one in progress, and `size_limit` the largest message that `send` takes.
    pub fn read(&self, tick: u32, policy: &QualityPolicy, size_limit: usize) -> Stats {
        let last = tick.wrapping_sub(1);
        let traffic = &self.ticks[last as usize % 2];
        let in_last_tick = |flow: &AtomicU64| {
            let word = if traffic.tick.load(Relaxed) == last { flow.load(Relaxed) } else { 0 };
            Traffic { packets: word >> 32, bytes: word & u64::from(u32::MAX) }
        };
        let quality = if self.bad.load(Relaxed) { LinkQuality::Bad } else { LinkQuality::Good };
        Stats {
            total: [0, 1].map(|way| Traffic {
                packets: self.packets[way].load(Relaxed),
                bytes: self.bytes[way].load(Relaxed),
            }),
            last_tick: traffic.flows.each_ref().map(in_last_tick),
            packets_lost: self.packets_lost.load(Relaxed),
            resends: self.resends.load(Relaxed),
            rtt: Duration::from_micros(self.rtt.load(Relaxed).into()),
            jitter: Duration::from_micros(self.jitter.load(Relaxed).into()),
            loss: f32::from_bits(self.loss.load(Relaxed)),
            bandwidth: self.bandwidth.load(Relaxed).into(),
            datagram_size: self.datagram_size.load(Relaxed) as usize,
            unsplit_size: self.unsplit_size().min(size_limit),
            quality,
            send_rate: policy.send_rate(quality),
        }
    }
}

fn narrow(value: u64) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}

/// Packets, and their bytes without UDP and IP headers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traffic {
    packets: u64,
    bytes: u64,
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
    total: [Traffic; 2],
    last_tick: [Traffic; 2],
    packets_lost: u32,
    resends: u32,
    rtt: Duration,
    jitter: Duration,
    loss: f32,
    bandwidth: u64,
    datagram_size: usize,
    unsplit_size: usize,
    quality: LinkQuality,
    send_rate: u32,
}

impl Stats {
    /// The average round trip, without the time for which the peer held its acks.
    /// Zero until the first ack.
    pub fn rtt(&self) -> Duration {
        self.rtt
    }

    /// How far round trips stray from their average, on average.
    pub fn jitter(&self) -> Duration {
        self.jitter
    }

    /// The share of the last 250 or so sent packets that were lost, from 0 to 1.
    pub fn loss(&self) -> f32 {
        self.loss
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
