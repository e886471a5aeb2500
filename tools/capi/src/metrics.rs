//! The figures of a whole host.

use std::ffi::c_char;

use engine::Resource;
use engine::ops::Prometheus;

use crate::host::{monitor_of, tickwire_host};
use crate::pointers::{give, output, text, write_bytes};
use crate::status::{bad_argument, guard, tickwire_status};

/// Reads one of the host's counters by its name, such as "datagrams_sent" or "dropped_by_kernel".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_get_counter(
    host: *mut tickwire_host,
    name: *const c_char,
    out: *mut u64,
) -> tickwire_status {
    guard(|| {
        let (name, metrics) = (text(name, "name")?, monitor_of(host)?.snapshot());
        let found = metrics.counters().iter().find(|(counter, _)| counter.name() == name);
        give(out, found.ok_or_else(|| bad_argument(format_args!("there is no counter {name:?}")))?.1)
    })
}

/// Reads how full one of the host's tables or pools is, by its name in the metrics, such as "connections" or "small_send_pool".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_get_level(
    host: *mut tickwire_host,
    name: *const c_char,
    used: *mut u64,
    capacity: *mut u64,
) -> tickwire_status {
    guard(|| {
        let (name, metrics) = (text(name, "name")?, monitor_of(host)?.snapshot());
        let Some(&resource) = Resource::ALL.iter().find(|resource| resource.name() == name) else {
            let names: Vec<&str> = Resource::ALL.iter().map(|resource| resource.name()).collect();
            return Err(bad_argument(format_args!("there is no level {name:?}, only {}", names.join(", "))));
        };
        output(used, "used")?.write(metrics.used(resource));
        output(capacity, "capacity")?.write(metrics.capacity(resource));
        Ok(())
    })
}

/// Says whether the shards are running and the game reads its events, as /health does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_is_healthy(host: *mut tickwire_host, out: *mut bool) -> tickwire_status {
    guard(|| give(out, monitor_of(host)?.is_healthy()))
}

/// Writes every metric in Prometheus's text format, without a terminator, for a game that has an HTTP server of its own.
/// After `TICKWIRE_ERROR_TOO_LARGE`, `len` is what it takes now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_get_metrics(
    host: *mut tickwire_host,
    buffer: *mut u8,
    capacity: usize,
    len: *mut usize,
) -> tickwire_status {
    guard(|| write_bytes(buffer, capacity, len, Prometheus::new(&monitor_of(host)?).to_string().as_bytes()))
}
