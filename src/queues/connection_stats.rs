//! Each connection's figures, which its shard writes and the game reads without asking.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::time::Duration;

use super::gauges::bump;
use super::stats::{Direction, Stats, Traffic};
use crate::base::time::{MILLISECOND, Micros, SECOND};
use crate::base::{LinkQuality, QualityPolicy, Verdict};

const UNKNOWN_OFFSET: i64 = i64::MIN;

/// What a connection learns of its path from each ack.
pub(crate) struct PathStats {
    pub rtt: Micros,
    pub min_rtt: Micros,
    pub latest_rtt: Micros,
    pub jitter: Micros,
    pub bandwidth: u64,
    pub datagram_size: usize,
    pub unsplit_size: usize,
    pub quality: LinkQuality,
}

/// What it works out a few times in a second. The pairs are by direction.
#[derive(Clone, Copy)]
pub(crate) struct Condition {
    pub verdict: Verdict,
    pub loss: [f32; 2],
    pub path_queue: [Micros; 2],
    pub send_queue_delay: Micros,
}

impl Condition {
    pub const NEW: Self =
        Self { verdict: Verdict::Healthy, loss: [0.0; 2], path_queue: [0; 2], send_queue_delay: 0 };
}

/// The values are read one by one, so two of them may be a packet apart.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct ConnectionStats {
    packets: [AtomicU64; 2],
    bytes: [AtomicU64; 2],
    /// The current tick and the one before it, by parity, and their traffic by direction: packets in the
    /// high half of a word, bytes in the low.
    ticks: [AtomicU32; 2],
    tick_traffic: [[AtomicU64; 2]; 2],
    /// The low bits of the milliseconds.
    heard_at: AtomicU32,
    rtt: AtomicU32,
    min_rtt: AtomicU32,
    latest_rtt: AtomicU32,
    jitter: AtomicU32,
    bandwidth: AtomicU32,
    datagram_size: AtomicU16,
    unsplit_size: AtomicU16,
    packets_lost: AtomicU32,
    resends: AtomicU32,
    /// In parts of `u16::MAX`.
    loss: [AtomicU16; 2],
    /// In milliseconds.
    path_queue: [AtomicU16; 2],
    send_queue_delay: AtomicU16,
    verdict: AtomicU8,
    bad: AtomicBool,
    clock_offset: AtomicI64,
}

const _: () = assert!(size_of::<ConnectionStats>() == 128, "a packet should touch two cache lines of these");

impl ConnectionStats {
    pub fn reset(&self) {
        let flows = self.tick_traffic.as_flattened();
        self.packets.iter().chain(&self.bytes).chain(flows).for_each(|value| value.store(0, Relaxed));
        [&self.packets_lost, &self.resends].into_iter().for_each(|count| count.store(0, Relaxed));
        self.forget_clock_offset();
        self.set_condition(&Condition::NEW);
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
        let (current, flows) = (&self.ticks[tick as usize % 2], &self.tick_traffic[tick as usize % 2]);
        if current.load(Relaxed) != tick {
            flows.iter().for_each(|flow| flow.store(0, Relaxed));
            current.store(tick, Relaxed);
        }
        bump(&flows[direction as usize], 1 << 32 | len as u64);
    }

    #[inline]
    pub fn set_heard(&self, now: Micros) {
        self.heard_at.store((now / MILLISECOND) as u32, Relaxed);
    }

    #[inline]
    pub fn set_path(&self, path: PathStats) {
        self.rtt.store(narrow(path.rtt), Relaxed);
        self.min_rtt.store(narrow(path.min_rtt), Relaxed);
        self.latest_rtt.store(narrow(path.latest_rtt), Relaxed);
        self.jitter.store(narrow(path.jitter), Relaxed);
        self.bandwidth.store(narrow(path.bandwidth), Relaxed);
        self.datagram_size.store(path.datagram_size as u16, Relaxed);
        self.unsplit_size.store(path.unsplit_size as u16, Relaxed);
        self.bad.store(path.quality == LinkQuality::Bad, Relaxed);
    }

    pub fn set_condition(&self, condition: &Condition) {
        let milliseconds = |span: Micros| (span / MILLISECOND).try_into().unwrap_or(u16::MAX);
        for way in [0, 1] {
            self.loss[way].store((condition.loss[way] * f32::from(u16::MAX)) as u16, Relaxed);
            self.path_queue[way].store(milliseconds(condition.path_queue[way]), Relaxed);
        }
        self.send_queue_delay.store(milliseconds(condition.send_queue_delay), Relaxed);
        self.verdict.store(condition.verdict.to_byte(), Relaxed);
    }

    /// The connection's own, whatever the state of its shard.
    pub fn verdict(&self) -> Verdict {
        Verdict::from_byte(self.verdict.load(Relaxed))
    }

    pub fn set_clock_offset(&self, offset: i64) {
        self.clock_offset.store(offset, Relaxed);
    }

    pub fn forget_clock_offset(&self) {
        self.set_clock_offset(UNKNOWN_OFFSET);
    }

    /// The peer's clock minus ours.
    pub fn clock_offset(&self) -> Option<i64> {
        Some(self.clock_offset.load(Relaxed)).filter(|&offset| offset != UNKNOWN_OFFSET)
    }

    pub fn rtt(&self) -> Micros {
        self.rtt.load(Relaxed).into()
    }

    pub fn unsplit_size(&self) -> usize {
        self.unsplit_size.load(Relaxed).into()
    }

    /// The bytes that the path takes in `span`.
    pub fn capacity(&self, span: Micros) -> usize {
        (u64::from(self.bandwidth.load(Relaxed)).saturating_mul(span) / SECOND) as usize
    }

    /// `tick` is the one in progress.
    pub(super) fn read(&self, now: Micros, tick: u32, policy: &QualityPolicy) -> Stats {
        let last = tick.wrapping_sub(1);
        let is_last = self.ticks[last as usize % 2].load(Relaxed) == last;
        let in_last_tick = |flow: &AtomicU64| {
            let word = if is_last { flow.load(Relaxed) } else { 0 };
            Traffic { packets: word >> 32, bytes: word & u64::from(u32::MAX) }
        };
        let micros = |span: &AtomicU32| Duration::from_micros(span.load(Relaxed).into());
        let millis = |span: &AtomicU16| Duration::from_millis(span.load(Relaxed).into());
        // The shard may have heard the peer since `now` was read.
        let silence = ((now / MILLISECOND) as u32).wrapping_sub(self.heard_at.load(Relaxed)) as i32;
        let quality = if self.bad.load(Relaxed) { LinkQuality::Bad } else { LinkQuality::Good };
        Stats {
            total: [0, 1].map(|way| Traffic {
                packets: self.packets[way].load(Relaxed),
                bytes: self.bytes[way].load(Relaxed),
            }),
            last_tick: self.tick_traffic[last as usize % 2].each_ref().map(in_last_tick),
            packets_lost: self.packets_lost.load(Relaxed),
            resends: self.resends.load(Relaxed),
            rtt: micros(&self.rtt),
            min_rtt: micros(&self.min_rtt),
            latest_rtt: micros(&self.latest_rtt),
            jitter: micros(&self.jitter),
            since_heard: Duration::from_millis(silence.max(0) as u64),
            loss: self.loss.each_ref().map(|loss| f32::from(loss.load(Relaxed)) / f32::from(u16::MAX)),
            path_queue: self.path_queue.each_ref().map(millis),
            send_queue_delay: millis(&self.send_queue_delay),
            bandwidth: self.bandwidth.load(Relaxed).into(),
            datagram_size: self.datagram_size.load(Relaxed).into(),
            unsplit_size: self.unsplit_size(),
            quality,
            send_rate: policy.send_rate(quality),
            verdict: self.verdict(),
        }
    }
}

fn narrow(value: u64) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}
