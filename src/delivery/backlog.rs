//! Back-pressure for a wire without credit: a reliable message that the application has no room for
//! is left unacknowledged, and comes again.

use super::receive::{BACKLOG_WINDOWS, OFFER_WINDOW};
use super::{Context, Label, MESSAGE_OVERHEAD, Mode, OFFER_THRESHOLD, Slot};
use crate::memory::Buffer;

/// What the application has of one connection's messages, and has not handed back.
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

    /// Hands the application the first `len` bytes of a buffer.
    #[inline]
    pub fn deliver(&mut self, cx: &mut Context, slot: Slot, label: Label, (buffer, len): (Buffer, usize)) {
        self.bytes[class_of(label.stream.mode, len)] += len + MESSAGE_OVERHEAD;
        cx.deliver(slot, label, buffer, len);
    }

    #[inline]
    pub fn release(&mut self, mode: Mode, len: usize) {
        self.bytes[class_of(mode, len)] -= len + MESSAGE_OVERHEAD;
    }
}
