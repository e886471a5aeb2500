//! Tells a thread that has work for another whether that one must be woken.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{AtomicBool, fence};

/// The sleeper arms the flag and then looks for work. The waker publishes work and then looks at the
/// flag. Both put a fence between their two steps, so at least one sees the other's first step, and
/// a thread that is awake costs its waker no system call.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct WakeFlag(AtomicBool);

impl WakeFlag {
    pub fn arm(&self) {
        self.0.store(true, Relaxed);
        fence(SeqCst);
    }

    pub fn disarm(&self) {
        self.0.store(false, Relaxed);
    }

    /// The sleeper's own view.
    pub fn is_armed(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// The waker's view, after it has published its work. The flag stays armed.
    pub fn needs_wake(&self) -> bool {
        fence(SeqCst);
        self.is_armed()
    }

    /// As [`needs_wake`](Self::needs_wake), and disarms the flag so that one wake-up serves many wakers.
    pub fn take_wake(&self) -> bool {
        self.needs_wake() && self.0.swap(false, Relaxed)
    }
}
