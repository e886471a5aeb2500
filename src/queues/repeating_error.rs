//! Carries an error from a shard, which must not log, to a thread that may.

use std::io;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const LOGGED: i32 = -1;

/// Zero, or the system's number for the first error that kept a socket from being read.
#[derive(Default)]
pub(crate) struct RepeatingError(AtomicI32);

impl RepeatingError {
    pub fn set(&self, code: i32) {
        let _ = self.0.compare_exchange(0, code, Relaxed, Relaxed);
    }

    #[inline]
    pub fn log_once(&self) {
        if self.0.load(Relaxed) > 0
            && let code @ 1.. = self.0.swap(LOGGED, Relaxed)
        {
            let error = io::Error::from_raw_os_error(code);
            tracing::warn!("receives keep failing: {error}; the counters `receive_errors` show how often");
        }
    }
}
