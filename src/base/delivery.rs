//! How one message is to be sent.

use std::fmt;
use std::num::NonZeroU16;
use std::time::Duration;

use super::saved::{self, Restored, StateReader, StateWriter, require};
use super::time::{MILLISECOND, Micros, micros};
use super::{Mode, StreamId};

/// The lowest bit and the width of a field of [`Delivery::word`].
type Field = (u32, u32);
const CHANNEL: Field = (0, 8);
const MODE: Field = (8, 3);
/// Which of the fields below are set.
const OPTIONS: Field = (11, 5);
const MAX_RESENDS: Field = (16, 8);
const KEY: Field = (24, 16);
const DEADLINE_MS: Field = (40, 24);

const KEYED: u64 = 1;
const RECEIPT: u64 = 2;
const DEADLINE: u64 = 4;
const RESEND_LIMIT: u64 = 8;
/// The payload is a bundle, and the key is the number of its messages.
const BUNDLE: u64 = 16;

/// A message's mode, channel and options. A plain [`Mode`] converts into one on channel 0.
///
/// ```
/// use std::time::Duration;
/// use tickwire::Mode;
///
/// let voice = Mode::ReliableOrdered.on(3).with_deadline(Duration::from_millis(200));
/// assert_eq!(voice.channel(), 3);
/// assert_eq!(Mode::Reliable.with_receipt(7), Mode::Reliable.on(0).with_receipt(7));
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Delivery {
    /// The fields are packed into two words, which are passed in registers. As separate small fields
    /// they would be written singly and copied together, which defeats store forwarding.
    word: u64,
    tag: u64,
}

impl Mode {
    /// This mode on a channel from 0 to 31.
    #[inline]
    pub const fn on(self, channel: u8) -> Delivery {
        Delivery { word: 0, tag: 0 }.set(CHANNEL, channel as u64).set(MODE, self as u64)
    }

    /// This mode on channel 0, [with a sequencing key](Delivery::with_key).
    pub const fn with_key(self, key: u16) -> Delivery {
        self.on(0).with_key(key)
    }

    /// This mode on channel 0, [with a receipt](Delivery::with_receipt).
    pub const fn with_receipt(self, tag: u64) -> Delivery {
        self.on(0).with_receipt(tag)
    }

    /// This mode on channel 0, [with a deadline](Delivery::with_deadline).
    pub fn with_deadline(self, deadline: Duration) -> Delivery {
        self.on(0).with_deadline(deadline)
    }

    /// This mode on channel 0, [with a resend limit](Delivery::with_max_resends).
    pub const fn with_max_resends(self, resends: u8) -> Delivery {
        self.on(0).with_max_resends(resends)
    }
}

impl From<Mode> for Delivery {
    #[inline]
    fn from(mode: Mode) -> Self {
        mode.on(0)
    }
}

impl Delivery {
    /// Narrows sequencing to the messages with this key, such as an entity's id.
    /// The channel needs [`Channel::keys`](crate::Channel::keys) at both ends.
    #[must_use]
    pub const fn with_key(self, key: u16) -> Self {
        self.set(KEY, key as u64).add(KEYED)
    }

    /// Asks for [`Event::Delivered`](crate::Event::Delivered) or [`Event::Lost`](crate::Event::Lost),
    /// which will carry `tag`. The tag is not sent.
    ///
    /// A RakNet peer also acknowledges sequenced messages and unreliable fragments that it drops,
    /// so on RakNet `send` refuses a receipt for those.
    #[must_use]
    pub const fn with_receipt(self, tag: u64) -> Self {
        Self { tag, ..self.add(RECEIPT) }
    }

    /// Gives the message up, with [`Event::Lost`](crate::Event::Lost), if it is still waiting to
    /// be sent or acknowledged this long after its flush. The longest is four and a half hours.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        self.set(DEADLINE_MS, micros(deadline).div_ceil(MILLISECOND).min((1 << DEADLINE_MS.1) - 1))
            .add(DEADLINE)
    }

    /// Gives a reliable message up, with [`Event::Lost`](crate::Event::Lost), rather than send any
    /// of it more than `resends` extra times.
    #[must_use]
    pub const fn with_max_resends(self, resends: u8) -> Self {
        self.set(MAX_RESENDS, resends as u64).add(RESEND_LIMIT)
    }

    /// The mode.
    #[inline]
    pub const fn mode(&self) -> Mode {
        match self.get(MODE) {
            0 => Mode::Unreliable,
            1 => Mode::UnreliableSequenced,
            2 => Mode::Reliable,
            3 => Mode::ReliableOrdered,
            _ => Mode::ReliableSequenced,
        }
    }

    /// The channel.
    #[inline]
    pub const fn channel(&self) -> u8 {
        self.get(CHANNEL) as u8
    }

    /// The sequencing key, if there is one.
    #[inline]
    pub fn key(&self) -> Option<u16> {
        self.has(KEYED).then_some(self.get(KEY) as u16)
    }

    /// The receipt's tag, if one was asked for.
    pub fn receipt(&self) -> Option<u64> {
        self.has(RECEIPT).then_some(self.tag)
    }

    #[inline]
    pub(crate) fn of(stream: StreamId, key: Option<u16>) -> Self {
        let plain = stream.mode.on(stream.channel);
        key.map_or(plain, |key| plain.with_key(key))
    }

    /// Whether a message sent this way can be bundled with one sent as `earlier` was.
    #[inline]
    pub(crate) fn joins(&self, earlier: &Self) -> bool {
        self.get(OPTIONS) == 0
            && earlier.get(OPTIONS) & !BUNDLE == 0
            && (self.get(CHANNEL), self.get(MODE)) == (earlier.get(CHANNEL), earlier.get(MODE))
    }

    #[inline]
    pub(crate) fn is_bundle(&self) -> bool {
        self.has(BUNDLE)
    }

    /// How many of the game's messages the payload is.
    #[inline]
    pub(crate) fn messages(&self) -> u16 {
        if self.is_bundle() { self.get(KEY) as u16 } else { 1 }
    }

    #[inline]
    pub(crate) fn bundle_of(self, messages: u16) -> Self {
        self.set(KEY, messages.into()).add(BUNDLE)
    }

    #[inline]
    pub(crate) fn stream(&self) -> StreamId {
        StreamId { channel: self.channel(), mode: self.mode() }
    }

    pub(crate) fn deadline(&self) -> Option<Micros> {
        self.has(DEADLINE).then(|| self.get(DEADLINE_MS) * MILLISECOND)
    }

    pub(crate) fn may_resend_after(&self, resends: u8) -> bool {
        !self.has_resend_limit() || u64::from(resends) < self.get(MAX_RESENDS)
    }

    pub(crate) fn has_resend_limit(&self) -> bool {
        self.has(RESEND_LIMIT)
    }

    /// Whether the message can lead to a receipt event, and so needs a permit for one.
    #[inline]
    pub(crate) fn is_reportable(&self) -> bool {
        self.has(RECEIPT | DEADLINE | RESEND_LIMIT)
    }

    #[inline]
    const fn get(&self, (start, width): Field) -> u64 {
        self.word >> start & ((1 << width) - 1)
    }

    #[inline]
    const fn set(self, (start, width): Field, value: u64) -> Self {
        Self { word: self.word & !(((1 << width) - 1) << start) | value << start, ..self }
    }

    #[inline]
    const fn has(&self, options: u64) -> bool {
        self.get(OPTIONS) & options != 0
    }

    #[inline]
    const fn add(self, option: u64) -> Self {
        self.set(OPTIONS, self.get(OPTIONS) | option)
    }
}

impl saved::Field for Delivery {
    fn save(&self, out: &mut StateWriter) {
        let option = |option: u64, field: Field| self.has(option).then(|| self.get(field));
        out.put((self.stream(), self.key(), self.receipt(), self.messages()));
        out.put((option(DEADLINE, DEADLINE_MS), option(RESEND_LIMIT, MAX_RESENDS)));
    }

    fn restore(input: &mut StateReader) -> Restored<Self> {
        let (stream, key, receipt, messages): (StreamId, Option<u16>, Option<u64>, u16) = input.get()?;
        let (deadline, resends): (Option<u64>, Option<u8>) = input.get()?;
        let mut delivery = Self::of(stream, key);
        delivery = receipt.map_or(delivery, |tag| delivery.with_receipt(tag));
        delivery = deadline.map_or(delivery, |span| delivery.with_deadline(Duration::from_millis(span)));
        delivery = resends.map_or(delivery, |resends| delivery.with_max_resends(resends));
        require(messages == 1 || messages > 1 && delivery.get(OPTIONS) == 0)?;
        Ok(if messages > 1 { delivery.bundle_of(messages) } else { delivery })
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("mode", &self.mode())
            .field("channel", &self.channel())
            .field("key", &self.key())
            .field("receipt", &self.receipt())
            .field("deadline", &self.deadline().map(Duration::from_micros))
            .field("max_resends", &self.has_resend_limit().then(|| self.get(MAX_RESENDS)))
            .finish()
    }
}

/// The metadata of a received payload.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct MessageInfo {
    pub stream: StreamId,
    pub key: Option<u16>,
    /// How many messages it holds, if it is a bundle.
    pub members: Option<NonZeroU16>,
}

impl MessageInfo {
    pub fn plain(stream: StreamId) -> Self {
        Self { stream, key: None, members: None }
    }
}
