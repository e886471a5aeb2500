//! How one message is to be sent.

use std::time::Duration;

use super::{Mode, Stream};
use crate::time::{MILLISECOND, Micros, micros};

const KEYED: u8 = 1;
const RECEIPT: u8 = 2;
const DEADLINE: u8 = 4;
const RESEND_LIMIT: u8 = 8;
/// The payload is a bundle, and `key` is the number of its messages.
const BUNDLE: u8 = 16;

/// A message's mode, channel and options. A plain [`Mode`] converts into one on channel 0.
///
/// ```
/// use std::time::Duration;
/// use tickwire::Mode;
///
/// let voice = Mode::ReliableOrdered.on(3).with_deadline(Duration::from_millis(200));
/// assert_eq!(voice.channel(), 3);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delivery {
    stream: Stream,
    /// Which of the fields below are set. `Option`s would double the size of every queued message.
    options: u8,
    max_resends: u8,
    key: u16,
    deadline_ms: u32,
    tag: u64,
}

impl Mode {
    /// This mode on a channel from 0 to 31.
    pub const fn on(self, channel: u8) -> Delivery {
        let stream = Stream { channel, mode: self };
        Delivery { stream, options: 0, max_resends: 0, key: 0, deadline_ms: 0, tag: 0 }
    }
}

impl From<Mode> for Delivery {
    fn from(mode: Mode) -> Self {
        mode.on(0)
    }
}

impl Delivery {
    /// Narrows sequencing to the messages with this key, such as an entity's id.
    /// The channel needs [`Channel::keys`](crate::Channel::keys) at both ends.
    #[must_use]
    pub const fn with_key(self, key: u16) -> Self {
        Self { key, options: self.options | KEYED, ..self }
    }

    /// Asks for [`Event::Delivered`](crate::Event::Delivered) or [`Event::Lost`](crate::Event::Lost),
    /// which will carry `tag`. The tag is not sent.
    #[must_use]
    pub const fn with_receipt(self, tag: u64) -> Self {
        Self { tag, options: self.options | RECEIPT, ..self }
    }

    /// Gives the message up, with [`Event::Lost`](crate::Event::Lost), if it is still waiting to
    /// be sent or acknowledged this long after its flush.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        let deadline_ms = micros(deadline).div_ceil(MILLISECOND).min(u32::MAX.into()) as u32;
        Self { deadline_ms, options: self.options | DEADLINE, ..self }
    }

    /// Gives a reliable message up, with [`Event::Lost`](crate::Event::Lost), rather than send any
    /// of it more than `resends` extra times.
    #[must_use]
    pub const fn with_max_resends(self, resends: u8) -> Self {
        Self { max_resends: resends, options: self.options | RESEND_LIMIT, ..self }
    }

    /// The mode.
    pub const fn mode(&self) -> Mode {
        self.stream.mode
    }

    /// The channel.
    pub const fn channel(&self) -> u8 {
        self.stream.channel
    }

    /// The sequencing key, if there is one.
    pub fn key(&self) -> Option<u16> {
        self.has(KEYED).then_some(self.key)
    }

    /// The receipt's tag, if one was asked for.
    pub fn receipt(&self) -> Option<u64> {
        self.has(RECEIPT).then_some(self.tag)
    }

    pub(crate) fn of(stream: Stream, key: Option<u16>) -> Self {
        let plain = stream.mode.on(stream.channel);
        key.map_or(plain, |key| plain.with_key(key))
    }

    /// Whether a message sent this way can be bundled with one sent as `earlier` was.
    #[inline]
    pub(crate) fn joins(&self, earlier: &Self) -> bool {
        self.options == 0 && earlier.options & !BUNDLE == 0 && self.stream == earlier.stream
    }

    pub(crate) fn is_bundle(&self) -> bool {
        self.has(BUNDLE)
    }

    /// How many of the game's messages the payload is.
    pub(crate) fn messages(&self) -> u16 {
        if self.is_bundle() { self.key } else { 1 }
    }

    pub(crate) fn add_to_bundle(&mut self) {
        (self.key, self.options) = (self.messages() + 1, BUNDLE);
    }

    pub(crate) fn stream(&self) -> Stream {
        self.stream
    }

    pub(crate) fn deadline(&self) -> Option<Micros> {
        self.has(DEADLINE).then(|| Micros::from(self.deadline_ms) * MILLISECOND)
    }

    pub(crate) fn may_resend_after(&self, resends: u8) -> bool {
        !self.has(RESEND_LIMIT) || resends < self.max_resends
    }

    pub(crate) fn has_resend_limit(&self) -> bool {
        self.has(RESEND_LIMIT)
    }

    /// Whether the message can lead to a receipt event, and so needs room for one.
    pub(crate) fn is_reportable(&self) -> bool {
        self.has(RECEIPT | DEADLINE | RESEND_LIMIT)
    }

    fn has(&self, options: u8) -> bool {
        self.options & options != 0
    }
}
