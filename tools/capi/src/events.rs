//! Events, as C sees them.

use std::ffi::c_void;

use engine::{Event, LinkQuality, Mode, Peer};

use crate::connection::tickwire_connection;

/// A client waits for `tickwire_server_accept` or `tickwire_close`. It has the same fields as
/// `TICKWIRE_EVENT_CONNECTED`.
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
/// The client is on another server now, under the same id. `data` is what the old server gave as the hello.
pub const TICKWIRE_EVENT_REDIRECTED: u32 = 9;
/// The client has stayed where it was. It has `reason` and `code`, as a disconnect does.
pub const TICKWIRE_EVENT_REDIRECT_FAILED: u32 = 10;
/// The connection has gone to the worker whose number is in `code`. Only receipts can follow here, without the user pointer.
pub const TICKWIRE_EVENT_LEFT: u32 = 11;
/// Another worker has handed it over. It has no user pointer yet.
pub const TICKWIRE_EVENT_ARRIVED: u32 = 12;

/// One event. Skip a kind that you do not know. Its pointers are valid until the next poll of its host.
#[repr(C)]
#[derive(Clone, Copy)]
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

impl tickwire_event {
    fn with_peer(self, kind: u32, peer: Peer) -> Self {
        let (data, len) = (peer.hello().as_ptr(), peer.hello().len());
        let (user_data, user_data_len) = (peer.user_data().as_ptr(), peer.user_data().len());
        Self { kind, data, len, user_data, user_data_len, ..self.with_tag(peer.user_id()) }
    }

    fn with_tag(self, tag: Option<u64>) -> Self {
        Self { tag: tag.unwrap_or(0), has_tag: tag.is_some(), ..self }
    }

    fn with_channel(self, kind: u32, mode: Mode, channel: u8) -> Self {
        Self { kind, mode: mode as u32, channel, ..self }
    }

    /// Converts an event. The caller fills in the user pointer.
    pub(crate) fn new(event: Event) -> Self {
        // SAFETY: it is integers, booleans and pointers, for which zero is valid.
        let zeroed: Self = unsafe { std::mem::zeroed() };
        let blank = Self { connection: event.connection().to_bits(), ..zeroed };
        match event {
            Event::Request(peer) => blank.with_peer(TICKWIRE_EVENT_REQUEST, peer),
            Event::Connected(peer) => blank.with_peer(TICKWIRE_EVENT_CONNECTED, peer),
            Event::Message(message) => Self {
                data: message.bytes().as_ptr(),
                len: message.bytes().len(),
                key: message.delivery().key().unwrap_or(0),
                has_key: message.delivery().key().is_some(),
                arrived_at_us: message.arrived_at().as_micros() as u64,
                ..blank.with_channel(TICKWIRE_EVENT_MESSAGE, message.mode(), message.channel())
            },
            Event::Delivered(receipt) => blank.with_tag(receipt.tag()).with_channel(
                TICKWIRE_EVENT_DELIVERED,
                receipt.mode(),
                receipt.channel(),
            ),
            Event::Lost(receipt) => blank.with_tag(receipt.tag()).with_channel(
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
            Event::Redirected(redirect) => {
                let (data, len) = (redirect.data().as_ptr(), redirect.data().len());
                Self { kind: TICKWIRE_EVENT_REDIRECTED, data, len, ..blank }
            }
            Event::RedirectFailed(_, error) => {
                let (reason, code) = crate::reasons::redirect_numbers(error);
                Self { kind: TICKWIRE_EVENT_REDIRECT_FAILED, reason, code, ..blank }
            }
            Event::Left(_, worker) => Self { kind: TICKWIRE_EVENT_LEFT, code: worker as u32, ..blank },
            Event::Arrived(_) => Self { kind: TICKWIRE_EVENT_ARRIVED, ..blank },
            _ => blank,
        }
    }
}
