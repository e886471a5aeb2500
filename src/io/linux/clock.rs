//! The clock that goes on while the machine sleeps, which `Instant` does not on Linux.

use crate::base::time::{Micros, SECOND};

pub(crate) fn time_since_boot() -> Micros {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` outlives the call, which cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &raw mut time) };
    time.tv_sec as Micros * SECOND + time.tv_nsec as Micros / 1000
}
