//! Detects a peer that answers but makes no progress, and so holds on to a shard's memory.

use crate::base::time::Micros;

/// Bytes count as progress only in these amounts, so that a peer cannot hold a large buffer with a trickle.
const PROGRESS_BYTES: u32 = 16 * 1024;

#[derive(Default)]
pub(crate) struct StallTimer {
    progress_at: Micros,
    bytes: u32,
}

impl StallTimer {
    #[inline]
    pub fn restart(&mut self, now: Micros) {
        *self = Self { progress_at: now, bytes: 0 };
    }

    #[inline]
    pub fn on_bytes(&mut self, now: Micros, len: usize) {
        self.bytes += len as u32;
        if self.bytes >= PROGRESS_BYTES {
            self.restart(now);
        }
    }

    /// When something that has been waiting since `since` counts as stalled.
    #[inline]
    pub fn deadline(&self, since: Micros, timeout: Micros) -> Micros {
        since.max(self.progress_at) + timeout
    }
}
