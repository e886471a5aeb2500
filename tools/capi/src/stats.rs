//! A connection's statistics and budgets, and the clocks.

use std::mem::offset_of;

use engine::{ConnectionId, LinkQuality, SendError};

use crate::connection::tickwire_connection;
use crate::host::{host_of, tickwire_host};
use crate::pointers::{give, write_grown, write_sized};
use crate::send::plain_delivery;
use crate::status::{guard, tickwire_status};
use crate::verdicts::{verdict_code, way_bits};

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
    /// The share of the packets to the peer that were lost in the last few seconds, from 0 to 1.
    pub loss: f32,
    pub link_is_bad: bool,
    pub reserved: [u8; 3],
    /// One of the `TICKWIRE_VERDICT` constants, and the `TICKWIRE_WAY` bits of the directions that it is about.
    pub verdict: u32,
    pub verdict_ways: u32,
    /// As `loss`, for the packets from the peer.
    pub inbound_loss: f32,
    /// The largest UDP payload that the path is known to carry.
    pub datagram_size: u32,
    /// How long ago the peer's last packet came.
    pub since_heard_us: u64,
    pub min_rtt_us: u64,
    pub latest_rtt_us: u64,
    /// How long packets wait on the path in each direction, and messages in this host.
    pub path_queue_us: u64,
    pub inbound_path_queue_us: u64,
    pub send_queue_delay_us: u64,
    pub packets_lost: u64,
    pub resends: u64,
    /// The messages that are queued or unacknowledged.
    pub queued_messages: u64,
}

/// The figures of one channel of a connection. Bytes are those of the game's messages.
#[repr(C)]
pub struct tickwire_channel_stats {
    pub size: usize,
    pub sent_bytes: u64,
    pub received_bytes: u64,
    pub resends: u64,
    /// The messages that this host gave up, and those that it received and dropped.
    pub dropped_outgoing: u64,
    pub dropped_incoming: u64,
    /// The flushed bytes that have yet to leave for the first time.
    pub queued_bytes: u64,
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
        let (host, id) = (host_of(host)?, ConnectionId::from_bits(connection));
        write_grown(stats, "stats", offset_of!(tickwire_stats, verdict), |size| {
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
                verdict: verdict_code(stats.verdict()),
                verdict_ways: way_bits(stats.verdict()),
                inbound_loss: stats.inbound_loss(),
                datagram_size: stats.datagram_size() as u32,
                since_heard_us: stats.since_heard().as_micros() as u64,
                min_rtt_us: stats.min_rtt().as_micros() as u64,
                latest_rtt_us: stats.latest_rtt().as_micros() as u64,
                path_queue_us: stats.path_queue().as_micros() as u64,
                inbound_path_queue_us: stats.inbound_path_queue().as_micros() as u64,
                send_queue_delay_us: stats.send_queue_delay().as_micros() as u64,
                packets_lost: stats.packets_lost(),
                resends: stats.resends(),
                queued_messages: host.queued_messages(id).unwrap_or(0) as u64,
            })
        })
    })
}

/// Fills `stats`, whose `size` must be set, for one of the channels 0 to 31.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_get_channel_stats(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    channel: u8,
    stats: *mut tickwire_channel_stats,
) -> tickwire_status {
    guard(|| {
        let (host, id) = (host_of(host)?, ConnectionId::from_bits(connection));
        write_sized(stats, "stats", |size| {
            host.peer_address(id).ok_or(SendError::NotConnected)?;
            let stats = host.channel_stats(id, channel).ok_or(SendError::NoSuchChannel(channel))?;
            Ok(tickwire_channel_stats {
                size,
                sent_bytes: stats.sent_bytes(),
                received_bytes: stats.received_bytes(),
                resends: stats.resends(),
                dropped_outgoing: stats.dropped_outgoing(),
                dropped_incoming: stats.dropped_incoming(),
                queued_bytes: stats.queued_bytes(),
            })
        })
    })
}

/// Gives the microseconds since the host started, on a clock that never steps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_clock(host: *mut tickwire_host, out: *mut u64) -> tickwire_status {
    guard(|| give(out, host_of(host)?.clock().as_micros() as u64))
}

/// On a client, gives an estimate of what the server's `tickwire_clock` reads now. It is 0 while there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_server_clock(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    out: *mut u64,
) -> tickwire_status {
    guard(|| {
        give(
            out,
            host_of(host)?.server_clock(ConnectionId::from_bits(connection)).unwrap_or_default().as_micros()
                as u64,
        )
    })
}

/// What can be sent in one mode on one channel.
#[repr(C)]
pub struct tickwire_budget {
    pub size: usize,
    /// About how many more bytes fit this tick, and how many wait. Both count only what goes before this channel.
    pub bytes: u64,
    pub queued_bytes: u64,
    /// The largest message that both ends allow, and the largest that goes in one datagram.
    pub message_size_limit: u64,
    pub unsplit_size: u64,
}

/// Fills `budget`, whose `size` must be set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_get_budget(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    mode: u32,
    channel: u32,
    budget: *mut tickwire_budget,
) -> tickwire_status {
    guard(|| {
        let (host, id, delivery) =
            (host_of(host)?, ConnectionId::from_bits(connection), plain_delivery(mode, channel)?);
        host.peer_address(id).ok_or(SendError::NotConnected)?;
        host.channel_stats(id, delivery.channel()).ok_or(SendError::NoSuchChannel(delivery.channel()))?;
        let figure = |figure: Option<usize>| figure.unwrap_or(0) as u64;
        write_sized(budget, "budget", |size| {
            Ok(tickwire_budget {
                size,
                bytes: figure(host.channel_budget(id, delivery.channel())),
                queued_bytes: figure(host.channel_queued_bytes(id, delivery.channel())),
                message_size_limit: figure(host.message_size_limit(id, delivery)),
                unsplit_size: figure(host.unsplit_size(id, delivery)),
            })
        })
    })
}
