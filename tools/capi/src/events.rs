//! Polling, in batches.

use std::ffi::c_void;
use std::time::Duration;

use engine::{Event, EventIter, Events, LinkQuality, Mode, Peer};

use crate::host::{tickwire_connection, tickwire_host};
use crate::pointers::{exclusive, output, write_padded};
use crate::status::{bad_argument, guard, tickwire_status};

/// A client waits for `tickwire_server_accept` or `tickwire_close`. It has the fields of the next kind.
pub const TICKWIRE_EVENT_REQUEST: u32 = 1;
/// `data` is the client's hello. With a token, `has_tag` is set, `tag` is its user id, and there is `user_data`.
pub const TICKWIRE_EVENT_CONNECTED: u32 = 2;
/// It has `data`, `mode`, `channel`, `key` and `arrived_at_us`.
pub const TICKWIRE_EVENT_MESSAGE: u32 = 3;
/// A receipt, with `mode`, `channel` and `tag`.
pub const TICKWIRE_EVENT_DELIVERED: u32 = 4;
pub const TICKWIRE_EVENT_LOST: u32 = 5;
/// `code` is 1 if the link has turned bad, and 0 if good.
pub const TICKWIRE_EVENT_QUALITY_CHANGED: u32 = 6;
/// The peer has a new address.
pub const TICKWIRE_EVENT_MOVED: u32 = 7;
/// It has `reason`, and `code` for the reasons that carry one.
pub const TICKWIRE_EVENT_DISCONNECTED: u32 = 8;

/// One event. Skip a kind that you do not know. Its pointers are valid until the next poll of its host.
#[repr(C)]
pub struct tickwire_event {
    pub kind: u32,
    pub reason: u32,
    pub connection: tickwire_connection,
    /// What `tickwire_set_user` was given, or null.
    pub user: *mut c_void,
    pub data: *const u8,
    pub len: usize,
    pub user_data: *const u8,
    pub user_data_len: usize,
    pub tag: u64,
    /// On the clock of `tickwire_clock`.
    pub arrived_at_us: u64,
    pub code: u32,
    pub mode: u32,
    pub key: u16,
    pub channel: u8,
    pub has_key: bool,
    pub has_tag: bool,
    /// Zero. It fills what would be padding, so that any later field changes the size.
    pub reserved: [u8; 3],
}

/// The engine's batch, which C takes a part at a time.
pub(crate) struct Batch {
    /// It borrows from the events, so it is dropped first.
    rest: std::iter::Peekable<EventIter<'static>>,
    _events: Events,
}

impl Batch {
    fn new(events: Events) -> Self {
        // SAFETY: the iterator points at what `events` keeps alive on the heap, and goes before it.
        let rest = unsafe { std::mem::transmute::<EventIter<'_>, EventIter<'static>>(events.iter()) };
        Self { rest: rest.peekable(), _events: events }
    }
}

impl tickwire_event {
    fn of_peer(self, kind: u32, peer: Peer) -> Self {
        let (data, len) = (peer.hello().as_ptr(), peer.hello().len());
        let (user_data, user_data_len) = (peer.user_data().as_ptr(), peer.user_data().len());
        Self { kind, data, len, user_data, user_data_len, ..self.with_tag(peer.user_id()) }
    }

    fn with_tag(self, tag: Option<u64>) -> Self {
        Self { tag: tag.unwrap_or(0), has_tag: tag.is_some(), ..self }
    }

    fn on_stream(self, kind: u32, mode: Mode, channel: u8) -> Self {
        Self { kind, mode: mode as u32, channel, ..self }
    }

    fn new(event: Event, user: *mut c_void) -> Self {
        // SAFETY: it is integers, booleans and pointers, for which zero is valid.
        let zeroed: Self = unsafe { std::mem::zeroed() };
        let blank = Self { connection: event.connection().to_bits(), user, ..zeroed };
        match event {
            Event::Request(peer) => blank.of_peer(TICKWIRE_EVENT_REQUEST, peer),
            Event::Connected(peer) => blank.of_peer(TICKWIRE_EVENT_CONNECTED, peer),
            Event::Message(message) => Self {
                data: message.bytes().as_ptr(),
                len: message.bytes().len(),
                key: message.delivery().key().unwrap_or(0),
                has_key: message.delivery().key().is_some(),
                arrived_at_us: message.arrived_at().as_micros() as u64,
                ..blank.on_stream(TICKWIRE_EVENT_MESSAGE, message.mode(), message.channel())
            },
            Event::Delivered(receipt) => blank.with_tag(receipt.tag()).on_stream(
                TICKWIRE_EVENT_DELIVERED,
                receipt.mode(),
                receipt.channel(),
            ),
            Event::Lost(receipt) => blank.with_tag(receipt.tag()).on_stream(
                TICKWIRE_EVENT_LOST,
                receipt.mode(),
                receipt.channel(),
            ),
            Event::QualityChanged(_, quality) => Self {
                kind: TICKWIRE_EVENT_QUALITY_CHANGED,
                code: (quality == LinkQuality::Bad).into(),
                ..blank
            },
            Event::Moved(..) => Self { kind: TICKWIRE_EVENT_MOVED, ..blank },
            Event::Disconnected(_, reason) => {
                let (reason, code) = crate::reasons::numbers(reason);
                Self { kind: TICKWIRE_EVENT_DISCONNECTED, reason, code, ..blank }
            }
            _ => blank,
        }
    }
}

impl tickwire_host {
    fn next_event(&mut self) -> Option<tickwire_event> {
        let event = self.batch.as_mut()?.rest.next()?;
        let (id, entry) = (Some(event.connection()), &mut self.users[event.connection().index()]);
        if entry.0 != id {
            *entry = (id, std::ptr::null_mut());
        }
        Some(tickwire_event::new(event, entry.1))
    }
}

/// Writes up to `capacity` events, and their number. Pass `sizeof(tickwire_event)` as `event_size`.
///
/// When no events are left from the last call, it flushes, and waits up to `timeout_us` for new ones.
/// A batch ends after a connected event, so that a user pointer set there is in every later event.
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
        if host.batch.as_mut().is_none_or(|batch| batch.rest.peek().is_none()) {
            host.batch = None;
            host.batch = Some(Batch::new(host.role.host().wait(Duration::from_micros(timeout_us))?));
        }
        while *count < capacity
            && let Some(event) = host.next_event()
        {
            let is_new = event.kind == TICKWIRE_EVENT_CONNECTED;
            write_padded(events.byte_add(*count * event_size), event_size, event);
            *count += 1;
            if is_new {
                break;
            }
        }
        Ok(())
    })
}

/// Gives a descriptor for the game's own event loop, which becomes readable when there are events
/// after a poll that had none. It stays the host's. Only shards and polled clients on Linux have one.
/// A polled client's timers do not show in it, so poll that in every frame too.
#[cfg(unix)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_event_fd(host: *mut tickwire_host, out: *mut i32) -> tickwire_status {
    guard(|| {
        use std::os::fd::AsRawFd;

        let (out, descriptor) = (output(out, "out")?, exclusive(host, "host")?.role.host().event_fd());
        out.write(descriptor.ok_or_else(|| bad_argument("this host has no descriptor"))?.as_raw_fd());
        Ok(())
    })
}
