//! The size and rate limits of a lobby.

use std::time::Duration;

use crate::base::time::{MILLISECOND, Micros, SECOND, micros};

/// The most bytes in a chat message.
pub const MAX_CHAT: usize = 256;

/// A token bucket that holds `burst` tokens, and gains one in each interval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RateLimit {
    burst: u32,
    interval: Micros,
}

impl RateLimit {
    pub const PINGS: Self = Self { burst: 40, interval: 50 * MILLISECOND };

    /// Takes a token if there is one. `full_at` is the bucket's only state: the time at which it will
    /// be full again, as in the generic cell rate algorithm (GCRA).
    pub fn allow(self, now: Micros, full_at: &mut Micros) -> bool {
        let then = now.max(*full_at) + self.interval;
        let is_allowed = self.burst > 0 && then - now <= self.interval.saturating_mul(self.burst.into());
        if is_allowed {
            *full_at = then;
        }
        is_allowed
    }
}

/// The limits of a [`Lobby`](super::Lobby). Each method returns the changed limits.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(super) max_rooms: usize,
    pub(super) max_snapshot: usize,
    pub(super) chat: RateLimit,
    pub(super) requests: RateLimit,
    pub(super) deserted_timeout: Micros,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_rooms: 1024,
            max_snapshot: 256 << 10,
            chat: RateLimit { burst: 5, interval: SECOND },
            requests: RateLimit { burst: 10, interval: SECOND / 2 },
            deserted_timeout: 60 * SECOND,
        }
    }
}

impl Limits {
    /// The most rooms at one time. Default: 1,024.
    pub fn max_rooms(self, count: usize) -> Self {
        Self { max_rooms: count, ..self }
    }

    /// The most bytes that a game may save, up to 63 MiB. Above 1,000 KiB, both ends also need a
    /// higher `ReliableOrdered` size limit on channel 30. Default: 256 KiB.
    pub fn max_snapshot(self, bytes: usize) -> Self {
        Self { max_snapshot: bytes.min(63 << 20), ..self }
    }

    /// Lets a connection say or whisper `burst` messages at once, and then one in each `interval`.
    /// Default: 5, and 1 s.
    pub fn chat_rate(self, burst: u32, interval: Duration) -> Self {
        Self { chat: RateLimit { burst, interval: micros(interval) }, ..self }
    }

    /// Lets a connection make `burst` requests at once, and then one in each `interval`. Joins, resumes
    /// and changes of readiness count. Default: 10, and 500 ms.
    pub fn request_rate(self, burst: u32, interval: Duration) -> Self {
        Self { requests: RateLimit { burst, interval: micros(interval) }, ..self }
    }

    /// How long a match stays paused after all its players have disconnected, and how long a room waits
    /// for a leader who disconnected after choosing a save. Default: 60 s.
    pub fn deserted_timeout(self, timeout: Duration) -> Self {
        Self { deserted_timeout: micros(timeout), ..self }
    }

    /// The most bytes queued for one player: two snapshots, and the frames that follow them.
    pub(super) fn max_backlog(&self) -> usize {
        2 * self.max_snapshot + (2 << 20)
    }
}
