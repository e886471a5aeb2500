//! A drop-tail queue. The link's future is known, so a packet learns when it leaves as it enters.

use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Break, Continue};

use super::link::{Buffer, Link, Rate};
use super::trace::Trace;
use crate::base::time::{Micros, SECOND, micros};

const MAX_PACKETS: usize = 1_000_000;

/// A fast link sends a packet in less than a microsecond.
type Nanos = u128;

fn nanos(time: Micros) -> Nanos {
    Nanos::from(time) * 1000
}

#[derive(Debug, Clone, Default)]
pub(super) struct Queue {
    /// When each packet leaves, and its size.
    packets: VecDeque<(Micros, u64)>,
    bytes: u64,
    /// When it has sent all that it has.
    busy_until: Nanos,
    /// How much is used of what a trace can carry at that instant.
    used: u128,
}

impl Queue {
    /// When a packet that enters now leaves, unless it is dropped.
    pub fn push(&mut self, link: &Link, now: Micros, size: u64) -> Option<Micros> {
        let stage = link.stage_at(now).0;
        if matches!(stage.rate, Rate::Unlimited) {
            return Some(now);
        }
        while let Some((_, size)) = self.packets.pop_front_if(|&mut (departure, _)| departure <= now) {
            self.bytes -= size;
        }
        if !self.has_room(stage.buffer, now, size) {
            return None;
        }
        self.idle_until(now);
        let departure = self.send(link, size);
        self.packets.push_back((departure, size));
        self.bytes += size;
        Some(departure)
    }

    fn has_room(&self, buffer: Buffer, now: Micros, size: u64) -> bool {
        self.packets.len() < MAX_PACKETS
            && match buffer {
                Buffer::Time(wait) => self.busy_until <= nanos(now + micros(wait)),
                Buffer::Bytes(limit) => self.packets.is_empty() || self.bytes + size <= limit as u64,
            }
    }

    fn idle_until(&mut self, time: Micros) {
        if self.busy_until < nanos(time) {
            (self.busy_until, self.used) = (nanos(time), 0);
        }
    }

    /// Sends a packet after all the others, through as many changes of the link as that takes.
    fn send(&mut self, link: &Link, mut size: u64) -> Micros {
        loop {
            let (stage, until) = link.stage_at((self.busy_until / 1000) as Micros);
            let progress = match &stage.rate {
                Rate::Unlimited => Break(()),
                Rate::BitsPerSecond(rate) => self.send_at_rate(*rate, size, until),
                Rate::Trace(trace) => self.send_on_trace(trace, size, until),
            };
            let Continue(rest) = progress else { return (self.busy_until / 1000) as Micros };
            self.idle_until(until);
            size = rest;
        }
    }

    /// Continues with the bytes that are still to send at `until`.
    fn send_at_rate(&mut self, bits_per_second: u64, size: u64, until: Micros) -> ControlFlow<(), u64> {
        let (rate, byte) = (u128::from(bits_per_second), 8 * nanos(SECOND));
        let end = self.busy_until + u128::from(size) * byte / rate;
        if end > nanos(until) {
            return Continue(size - ((nanos(until) - self.busy_until) * rate / byte) as u64);
        }
        (self.busy_until, self.used) = (end, 0);
        Break(())
    }

    fn send_on_trace(&mut self, trace: &Trace, size: u64, until: Micros) -> ControlFlow<(), u64> {
        let start = (self.busy_until / 1000) as Micros;
        let needed = self.used + u128::from(size);
        let end = trace.time_to_carry(start, needed);
        if end >= until {
            return Continue((needed - trace.bytes_in(start..until)).min(size.into()) as u64);
        }
        (self.busy_until, self.used) = (nanos(end), needed - trace.bytes_in(start..end));
        Break(())
    }
}
