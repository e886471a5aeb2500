//! Detects a peer that answers but makes no progress, and so holds on to a shard's memory.

use super::Context;
use crate::base::DisconnectReason;
use crate::base::time::{Micros, SECOND};

/// Bytes count as progress only in these amounts, so that a peer cannot hold a large buffer with a trickle.
const PROGRESS_BYTES: u32 = 16 * 1024;
/// While others need the memory, a peer gets only this part of the stall timeout.
const EVICTION_DIVISOR: Micros = 3;

#[derive(Default)]
pub(crate) struct StallTimer {
    progress_at: Micros,
    bytes: u32,
    /// The seconds since then for which the peer has said that it is waiting for memory.
    excused: u32,
}

impl StallTimer {
    #[inline]
    pub fn restart(&mut self, now: Micros) {
        *self = Self { progress_at: now, bytes: 0, excused: 0 };
    }

    #[inline]
    pub fn on_bytes(&mut self, now: Micros, len: usize) {
        self.bytes += len as u32;
        if self.bytes >= PROGRESS_BYTES {
            self.restart(now);
        }
    }

    /// Puts off the timeout, but not an eviction.
    pub fn excuse(&mut self, now: Micros) {
        self.excused = (now - self.progress_at).div_ceil(SECOND) as u32;
    }

    fn stalls_at(&self, cx: &Context, since: Micros) -> Micros {
        since.max(self.progress_at + Micros::from(self.excused) * SECOND) + cx.rules.stall_timeout
    }

    fn evictable_at(&self, cx: &Context, since: Micros) -> Micros {
        since.max(self.progress_at) + cx.rules.stall_timeout / EVICTION_DIVISOR
    }

    /// When to ask for the next [`verdict`](Self::verdict) on something that has been waiting since `since`.
    #[inline]
    pub fn deadline(&self, cx: &Context, since: Micros) -> Micros {
        match self.evictable_at(cx, since) {
            at if cx.now < at => at,
            _ => self.stalls_at(cx, since).min((cx.now + 1).next_multiple_of(SECOND)),
        }
    }

    /// `is_in_the_way` says that it holds memory which others have been refused.
    pub fn verdict(&self, cx: &Context, since: Micros, is_in_the_way: bool) -> Option<DisconnectReason> {
        if cx.now >= self.stalls_at(cx, since) {
            Some(DisconnectReason::Stalled)
        } else {
            (is_in_the_way && cx.now >= self.evictable_at(cx, since)).then_some(DisconnectReason::Evicted)
        }
    }
}
