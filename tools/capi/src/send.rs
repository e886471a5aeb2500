//! Sending.

use std::ffi::c_void;
use std::time::Duration;

use engine::{ConnectionId, Delivery, Mode};

use crate::connection::tickwire_connection;
use crate::host::{host_of, tickwire_host};
use crate::pointers::{items, read_sized, require_zeros};
use crate::status::{Outcome, bad_argument, guard, tickwire_status};

/// The delivery modes.
pub const TICKWIRE_UNRELIABLE: u32 = 0;
pub const TICKWIRE_UNRELIABLE_SEQUENCED: u32 = 1;
pub const TICKWIRE_RELIABLE: u32 = 2;
pub const TICKWIRE_RELIABLE_ORDERED: u32 = 3;
pub const TICKWIRE_RELIABLE_SEQUENCED: u32 = 4;

/// The bits of `tickwire_delivery.options`: which of its optional fields are used.
pub const TICKWIRE_WITH_RECEIPT: u32 = 1;
pub const TICKWIRE_WITH_DEADLINE: u32 = 2;
pub const TICKWIRE_WITH_KEY: u32 = 4;
pub const TICKWIRE_WITH_MAX_RESENDS: u32 = 8;

/// A message's mode, channel and options.
#[repr(C)]
pub struct tickwire_delivery {
    pub size: usize,
    pub mode: u32,
    /// From 0 to 31.
    pub channel: u32,
    pub options: u32,
    pub deadline_ms: u32,
    /// What the delivered or lost event will carry.
    pub tag: u64,
    pub key: u16,
    pub max_resends: u8,
    /// Zero. It fills what would be padding, so that any later field changes the size.
    pub reserved: [u8; 5],
}

/// Fills `buffer`, and returns how many bytes it has used. It must not call the host, throw or longjmp.
pub type tickwire_writer =
    Option<unsafe extern "C" fn(context: *mut c_void, buffer: *mut u8, capacity: usize) -> usize>;

/// Called for each recipient that was skipped. It must not call the host, throw or longjmp.
pub type tickwire_skipped =
    Option<unsafe extern "C" fn(context: *mut c_void, connection: tickwire_connection, why: tickwire_status)>;

pub(crate) fn plain_delivery(mode: u32, channel: u32) -> Outcome<Delivery> {
    let mode = Mode::ALL
        .get(mode as usize)
        .ok_or_else(|| bad_argument(format_args!("{mode} is no delivery mode")))?;
    Ok(mode.on(channel.try_into().unwrap_or(u8::MAX)))
}

unsafe fn read_delivery(delivery: *const tickwire_delivery) -> Outcome<Delivery> {
    let given = read_sized(delivery, "delivery")?;
    require_zeros(&given.reserved, "delivery")?;
    (0..u32::BITS).map(|bit| given.options & (1 << bit)).try_fold(
        plain_delivery(given.mode, given.channel)?,
        |delivery, option| match option {
            0 => Ok(delivery),
            TICKWIRE_WITH_RECEIPT => Ok(delivery.with_receipt(given.tag)),
            TICKWIRE_WITH_DEADLINE => {
                Ok(delivery.with_deadline(Duration::from_millis(given.deadline_ms.into())))
            }
            TICKWIRE_WITH_KEY => Ok(delivery.with_key(given.key)),
            TICKWIRE_WITH_MAX_RESENDS => Ok(delivery.with_max_resends(given.max_resends)),
            _ => Err(bad_argument(format_args!("{option} is no option"))),
        },
    )
}

unsafe fn skipped_callback(
    skipped: tickwire_skipped,
    context: *mut c_void,
) -> impl Fn(ConnectionId, engine::SendError) {
    move |connection, error| {
        if let Some(callback) = skipped {
            callback(context, connection.to_bits(), guard(|| Err(error.into())));
        }
    }
}

/// Copies a message into the queue, until the next flush or poll. It never blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_send(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    mode: u32,
    channel: u32,
    data: *const c_void,
    len: usize,
) -> tickwire_status {
    guard(|| {
        let (host, to) = (host_of(host)?, ConnectionId::from_bits(connection));
        let outcome = host.send(to, plain_delivery(mode, channel)?, items(data.cast(), len, "data")?);
        explain(outcome, host, to)
    })
}

/// As `tickwire_send`, with delivery options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_send_as(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    delivery: *const tickwire_delivery,
    data: *const c_void,
    len: usize,
) -> tickwire_status {
    guard(|| {
        let (host, to) = (host_of(host)?, ConnectionId::from_bits(connection));
        let outcome = host.send(to, read_delivery(delivery)?, items(data.cast(), len, "data")?);
        explain(outcome, host, to)
    })
}

/// Has `writer` write a message of up to `capacity` bytes straight into the queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_send_with(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    delivery: *const tickwire_delivery,
    capacity: usize,
    writer: tickwire_writer,
    context: *mut c_void,
) -> tickwire_status {
    guard(|| {
        let writer = writer.ok_or_else(|| bad_argument("`writer` is null"))?;
        let write = |buffer: &mut [u8]| writer(context, buffer.as_mut_ptr(), buffer.len());
        let (host, to) = (host_of(host)?, ConnectionId::from_bits(connection));
        let outcome = host.send_with(to, read_delivery(delivery)?, capacity, write);
        explain(outcome, host, to)
    })
}

/// Queues one copy of a message for several connections. `skipped` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_send_to_many(
    host: *mut tickwire_host,
    connections: *const tickwire_connection,
    count: usize,
    delivery: *const tickwire_delivery,
    data: *const c_void,
    len: usize,
    skipped: tickwire_skipped,
    context: *mut c_void,
) -> tickwire_status {
    guard(|| {
        let recipients =
            items(connections, count, "connections")?.iter().copied().map(ConnectionId::from_bits);
        host_of(host)?.send_to_many(
            recipients,
            read_delivery(delivery)?,
            items(data.cast(), len, "data")?,
            skipped_callback(skipped, context),
        )?;
        Ok(())
    })
}

/// As `tickwire_send_to_many`, for all connections.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_broadcast(
    host: *mut tickwire_host,
    delivery: *const tickwire_delivery,
    data: *const c_void,
    len: usize,
    skipped: tickwire_skipped,
    context: *mut c_void,
) -> tickwire_status {
    guard(|| {
        host_of(host)?.broadcast(
            read_delivery(delivery)?,
            items(data.cast(), len, "data")?,
            skipped_callback(skipped, context),
        )?;
        Ok(())
    })
}

/// Releases what has been queued to the network, and ends a tick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_flush(host: *mut tickwire_host) -> tickwire_status {
    guard(|| {
        host_of(host)?.flush();
        Ok(())
    })
}

/// Makes the text of "full" name the resource and its setting.
fn explain(outcome: Result<(), engine::SendError>, host: &engine::Host, to: ConnectionId) -> Outcome {
    match outcome {
        Err(engine::SendError::Full) if let Some(shortage) = host.shortage(to) => {
            Err(crate::status::failure(crate::status::TICKWIRE_ERROR_FULL, shortage))
        }
        other => Ok(other?),
    }
}
