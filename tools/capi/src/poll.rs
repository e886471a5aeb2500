//! Polling.

use std::time::Duration;

use crate::event_queue::EventArray;
use crate::events::tickwire_event;
use crate::host::{host_of, tickwire_host};
use crate::pointers::{exclusive, output};
use crate::status::{bad_argument, guard, tickwire_status};

/// Writes as many events as there are and fit in `capacity`, and their number. Pass
/// `sizeof(tickwire_event)` as `event_size`.
///
/// Those left from the last call come first. If there is room for more it flushes, and if there are none
/// it waits up to `timeout_us`. A connection's events after its connected one wait for the next call, so
/// that a user pointer set at the connected event is in all of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_poll(
    host: *mut tickwire_host,
    timeout_us: u64,
    events: *mut tickwire_event,
    event_size: usize,
    capacity: usize,
    count: *mut usize,
) -> tickwire_status {
    guard(|| {
        let (count, host) = (output(count, "count")?.write(0), exclusive(host, "host")?);
        output(events, "events")?;
        if event_size < size_of::<tickwire_event>() || capacity == 0 {
            return Err(bad_argument("`event_size` is not sizeof(tickwire_event), or `capacity` is 0"));
        }
        if host.role.is_lent() {
            return Err(bad_argument("a callback cannot poll"));
        }
        let mut array = EventArray::new(events, event_size, capacity);
        host.events.poll(host.role.host()?, Duration::from_micros(timeout_us), &mut array)?;
        *count = array.len;
        Ok(())
    })
}

/// Gives a descriptor for the game's own event loop, which becomes readable when there are events
/// after a poll that had none. It stays the host's. Only shards and polled clients on Linux have one.
/// Wait on it for at most `tickwire_next_timeout`.
#[cfg(unix)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_event_fd(host: *mut tickwire_host, out: *mut i32) -> tickwire_status {
    guard(|| {
        use std::os::fd::AsRawFd;

        let (out, descriptor) = (output(out, "out")?, host_of(host)?.event_fd());
        out.write(descriptor.ok_or_else(|| bad_argument("this host has no descriptor"))?.as_raw_fd());
        Ok(())
    })
}

/// Gives the microseconds that a polled host can go without a poll if no datagram arrives. Its resends,
/// acks and keep-alives run only inside its calls, so ask again after each poll or flush. `UINT64_MAX`
/// means no limit, as on a host with threads of its own. It is 0 while a poll may have left events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_next_timeout(
    host: *mut tickwire_host,
    out_us: *mut u64,
) -> tickwire_status {
    guard(|| {
        let has_more = exclusive(host, "host")?.events.has_more;
        let timeout = if has_more { Some(Duration::ZERO) } else { host_of(host)?.next_timeout() };
        output(out_us, "out_us")?.write(timeout.map_or(u64::MAX, |timeout| timeout.as_micros() as u64));
        Ok(())
    })
}

/// Flushes, and waits up to `timeout_us` for any queued message to be finished with, as after `TICKWIRE_ERROR_FULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_wait_for_room(
    host: *mut tickwire_host,
    timeout_us: u64,
) -> tickwire_status {
    guard(|| Ok(host_of(host)?.wait_for_room(Duration::from_micros(timeout_us))?))
}
