//! What a lobby allows its players.

use std::time::Duration;

use crate::base::time::{MILLISECOND, Micros, SECOND, micros};

/// So many at once, and then one in each interval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Rate {
    burst: u32,
    interval: Micros,
}

impl Rate {
    pub const PINGS: Self = Self { burst: 40, interval: 50 * MILLISECOND };

    /// `paid_until` is when all that the player has done so far would have been done at the steady rate.
    pub fn admits(self, now: Micros, paid_until: &mut Micros) -> bool {
        let then = now.max(*paid_until) + self.interval;
        let admits = self.burst > 0 && then - now <= self.interval.saturating_mul(self.burst.into());
        if admits {
            *paid_until = then;
        }
        admits
    }
}

/// The limits of a [`Lobby`](super::Lobby). Each method returns the changed limits.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(super) max_rooms: usize,
    pub(super) max_snapshot: usize,
    pub(super) chat: Rate,
    pub(super) requests: Rate,
    pub(super) deserted_timeout: Micros,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_rooms: 1024,
            max_snapshot: 256 << 10,
            chat: Rate { burst: 5, interval: SECOND },
            requests: Rate { burst: 10, interval: SECOND / 2 },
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

    /// Lets a connection say or whisper `burst` lines at once, and then one in each `interval`.
    /// Default: 5, and 1 s.
    pub fn chat_rate(self, burst: u32, interval: Duration) -> Self {
        Self { chat: Rate { burst, interval: micros(interval) }, ..self }
    }

    /// The same for joining, which is how a name is chosen, and for getting ready. Default: 10, and 500 ms.
    pub fn request_rate(self, burst: u32, interval: Duration) -> Self {
        Self { requests: Rate { burst, interval: micros(interval) }, ..self }
    }

    /// How long a match stands still for its players once all have dropped, and a room waits for a
    /// leader who has dropped after choosing a save. Default: 60 s.
    pub fn deserted_timeout(self, patience: Duration) -> Self {
        Self { deserted_timeout: micros(patience), ..self }
    }

    /// What may wait for one player: two snapshots, and the frames that follow them.
    pub(super) fn max_backlog(&self) -> usize {
        2 * self.max_snapshot + (2 << 20)
    }
}
