//! A frame: one message, or one piece of one, with its place in the various orders.

use crate::base::bytes::{Reader, Writer};
use crate::base::{CHANNELS, Mode, StreamId};

const SPLIT: u8 = 0x10;
/// In the order of their values on the wire.
const MODES: [Mode; 5] = [
    Mode::Unreliable,
    Mode::UnreliableSequenced,
    Mode::Reliable,
    Mode::ReliableOrdered,
    Mode::ReliableSequenced,
];
pub(crate) const MAX_WHOLE_HEADER: usize = header_len(Mode::ReliableSequenced, false);

/// Whether frames of this mode have an ordering index and a channel.
pub(crate) const fn has_order(mode: Mode) -> bool {
    !matches!(mode, Mode::Unreliable | Mode::Reliable)
}

#[inline]
pub(crate) const fn header_len(mode: Mode, is_split: bool) -> usize {
    3 + 3 * mode.is_reliable() as usize
        + 3 * mode.is_sequenced() as usize
        + 4 * has_order(mode) as usize
        + 10 * is_split as usize
}

/// What a message's pieces have in common. An index that its mode does not have means nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Position {
    pub stream: StreamId,
    pub order: u32,
    pub sequence: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Split {
    pub count: u32,
    pub id: u16,
    pub index: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub position: Position,
    pub reliable_index: u32,
    pub split: Option<Split>,
    /// Never empty.
    pub bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn mode(&self) -> Mode {
        self.position.stream.mode
    }

    #[inline(always)]
    fn parse(reader: &mut Reader<'a>) -> Option<Self> {
        let flags = reader.u8()?;
        let (mode, bits) = (*MODES.get(usize::from(flags >> 5))?, reader.u16().filter(|&bits| bits > 0)?);
        let mut index = |is_there: bool| if is_there { reader.u24_le() } else { Some(0) };
        let (reliable_index, sequence, order) =
            (index(mode.is_reliable())?, index(mode.is_sequenced())?, index(has_order(mode))?);
        let channel = if has_order(mode) {
            reader.u8().filter(|&channel| usize::from(channel) < CHANNELS)?
        } else {
            0
        };
        let split = if flags & SPLIT == 0 {
            None
        } else {
            Some(Split { count: reader.u32()?, id: reader.u16()?, index: reader.u32()? })
        };
        let bytes = reader.bytes(bits.div_ceil(8).into())?;
        let position = Position { stream: StreamId { channel, mode }, order, sequence };
        split.is_none_or(|split| split.index < split.count).then_some(Self {
            position,
            reliable_index,
            split,
            bytes,
        })
    }

    #[inline(always)]
    pub fn write(&self, writer: &mut Writer) {
        let Position { stream: StreamId { channel, mode }, order, sequence } = self.position;
        let value = MODES.iter().position(|&known| known == mode).unwrap_or(0) as u8;
        writer.u8(value << 5 | if self.split.is_some() { SPLIT } else { 0 }).u16(8 * self.bytes.len() as u16);
        if mode.is_reliable() {
            writer.u24_le(self.reliable_index);
        }
        if mode.is_sequenced() {
            writer.u24_le(sequence);
        }
        if has_order(mode) {
            writer.u24_le(order).u8(channel);
        }
        if let Some(Split { count, id, index }) = self.split {
            writer.u32(count).u16(id).u32(index);
        }
        writer.bytes(self.bytes);
    }
}

/// The frames of a datagram. They end early at one that is malformed.
#[derive(Clone)]
pub(crate) struct Frames<'a>(pub Reader<'a>);

impl Frames<'_> {
    /// After the last frame: whether there is nothing more than padding.
    pub fn ended_cleanly(&self) -> bool {
        self.0.0.iter().all(|&byte| byte == 0)
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Frame<'a>> {
        let mut reader = self.0.clone();
        Frame::parse(&mut reader).inspect(|_| self.0 = reader)
    }
}
