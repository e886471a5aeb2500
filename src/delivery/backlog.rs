//! Back-pressure for a protocol without credit. While the application has too much unread, a reliable
//! message is left unacknowledged, so the peer resends it.

use super::Context;
use super::receive::{BACKLOG_WINDOWS, OFFER_WINDOW};
use crate::base::{MessageInfo, Mode, Slot};
use crate::config::limits::{MESSAGE_OVERHEAD, OFFER_THRESHOLD};
use crate::queues::RecvBuffer;

/// The bytes of one connection's messages that the application has not released.
#[derive(Default)]
pub(crate) struct Backlog {
    /// The bytes of unreliable messages, of small reliable ones, and of large reliable ones.
    bytes: [usize; 3],
    pub paused: bool,
}

#[inline]
fn class_of(mode: Mode, len: usize) -> usize {
    if mode.is_reliable() { 1 + usize::from(len > OFFER_THRESHOLD) } else { 0 }
}

impl Backlog {
    /// The last message may overdraw its limit, so none is too large for it.
    #[inline]
    pub fn admits(&self, cx: &Context, mode: Mode, len: usize) -> bool {
        let (class, window) = (class_of(mode, len), cx.rules.receive_window as usize);
        self.bytes[class] < [BACKLOG_WINDOWS * window, window, OFFER_WINDOW][class]
            && !(self.paused && mode.is_reliable())
    }

    /// Gives the application the first `len` bytes of a buffer.
    #[inline]
    pub fn deliver(
        &mut self,
        cx: &mut Context,
        slot: Slot,
        info: MessageInfo,
        (buffer, len): (RecvBuffer, usize),
    ) {
        self.bytes[class_of(info.stream.mode, len)] += len + MESSAGE_OVERHEAD;
        cx.deliver(slot, info, buffer, len);
    }

    #[inline]
    pub fn release(&mut self, mode: Mode, len: usize) {
        self.bytes[class_of(mode, len)] -= len + MESSAGE_OVERHEAD;
    }
}
