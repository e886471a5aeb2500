//! Statistics, counters and clocks.

use std::ffi::c_char;

use engine::{ConnectionId, LinkQuality, SendError};

use crate::connection::tickwire_connection;
use crate::host::tickwire_host;
use crate::pointers::{exclusive, output, text, write_sized};
use crate::status::{bad_argument, guard, tickwire_status};

/// Packets, and their bytes without UDP and IP headers.
#[repr(C)]
pub struct tickwire_traffic {
    pub packets: u64,
    pub bytes: u64,
}

/// A connection's statistics.
#[repr(C)]
pub struct tickwire_stats {
    pub size: usize,
    pub rtt_us: u64,
    pub jitter_us: u64,
    pub sent: tickwire_traffic,
    pub received: tickwire_traffic,
    pub sent_last_tick: tickwire_traffic,
    pub received_last_tick: tickwire_traffic,
    /// The bytes per second that the path and the rate cap allow.
    pub bandwidth: u64,
    /// The bytes that are queued or unacknowledged, and about how many more fit this tick.
    pub queued_bytes: u64,
    pub send_budget: u64,
    /// On a client, an estimate of what the server's `tickwire_clock` reads now. 0 until there is one.
    pub server_clock_us: u64,
    /// The largest message that goes in one datagram.
    pub unsplit_size: u32,
    /// In Hz.
    pub suggested_send_rate: u32,
    /// The share of recent packets that were lost, from 0 to 1.
    pub loss: f32,
    pub link_is_bad: bool,
    /// Zero. It fills what would be padding, so that any later field changes the size.
    pub reserved: [u8; 3],
}

fn traffic(traffic: engine::Traffic) -> tickwire_traffic {
    tickwire_traffic { packets: traffic.packets(), bytes: traffic.bytes() }
}

/// Fills `stats`, whose `size` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_get_stats(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    stats: *mut tickwire_stats,
) -> tickwire_status {
    guard(|| {
        let (host, id) = (exclusive(host, "host")?.role.host(), ConnectionId::from_bits(connection));
        write_sized(stats, "stats", |size| {
            let stats = host.stats(id).ok_or(SendError::NotConnected)?;
            Ok(tickwire_stats {
                size,
                rtt_us: stats.rtt().as_micros() as u64,
                jitter_us: stats.jitter().as_micros() as u64,
                sent: traffic(stats.sent()),
                received: traffic(stats.received()),
                sent_last_tick: traffic(stats.sent_last_tick()),
                received_last_tick: traffic(stats.received_last_tick()),
                bandwidth: stats.bandwidth(),
                queued_bytes: host.queued_bytes(id).unwrap_or(0) as u64,
                send_budget: host.send_budget(id).unwrap_or(0) as u64,
                server_clock_us: host.server_clock(id).unwrap_or_default().as_micros() as u64,
                unsplit_size: stats.unsplit_size() as u32,
                suggested_send_rate: stats.suggested_send_rate(),
                loss: stats.loss(),
                link_is_bad: stats.quality() == LinkQuality::Bad,
                reserved: [0; _],
            })
        })
    })
}

/// Reads one of the host's counters by its name, such as "datagrams_sent" or "dropped_by_kernel".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_get_counter(
    host: *mut tickwire_host,
    name: *const c_char,
    out: *mut u64,
) -> tickwire_status {
    guard(|| {
        let (name, counters) = (text(name, "name")?, exclusive(host, "host")?.role.host().counters());
        let found = counters.iter().find(|(counter, _)| counter.name() == name);
        output(out, "out")?
            .write(found.ok_or_else(|| bad_argument(format_args!("there is no counter {name:?}")))?.1);
        Ok(())
    })
}

/// Gives the microseconds since the host started, on a clock that never steps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_clock(host: *mut tickwire_host, out: *mut u64) -> tickwire_status {
    guard(|| {
        output(out, "out")?.write(exclusive(host, "host")?.role.host().clock().as_micros() as u64);
        Ok(())
    })
}
