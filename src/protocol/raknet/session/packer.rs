//! Fills one data datagram with frames.

use std::net::SocketAddr;

use super::numbering::Numbering;
use crate::base::bundle::Members;
use crate::base::bytes::Writer;
use crate::base::{Mode, StreamId};
use crate::config::limits::FRAGMENT_UNIT;
use crate::delivery::{Body, Fit, PacketWriter, Part, PartNumbers};
use crate::protocol::raknet::wire::frame::{Frame, Position, Split, header_len};
use crate::protocol::raknet::wire::message::{self, Message};
use crate::protocol::raknet::wire::{OVERHEAD, write_data_header};

pub(super) struct Packer<'a> {
    pub writer: Writer<'a>,
    numbering: &'a mut Numbering,
    number: u64,
    /// The longest message that is not split.
    max_whole: usize,
    pub has_parts: bool,
    pub has_reliable: bool,
}

impl<'a> Packer<'a> {
    /// `datagram` has the connection's size.
    #[inline]
    pub fn new(datagram: &'a mut [u8], number: u64, numbering: &'a mut Numbering) -> Self {
        let (max_whole, mut writer) = (datagram.len() - OVERHEAD, Writer::new(datagram));
        write_data_header(&mut writer, number);
        Self { writer, numbering, number, max_whole, has_parts: false, has_reliable: false }
    }

    /// The size of every piece of a split message but the last.
    fn stride(&self) -> usize {
        self.max_whole - self.max_whole % FRAGMENT_UNIT
    }

    /// Adds one of the protocol's own messages, and returns whether there was room.
    pub fn message(&mut self, message: Message, mode: Mode, numbers: PartNumbers, peer: SocketAddr) -> bool {
        let (mut buffer, (position, reliable_index, _)) =
            ([0; message::MAX_LEN], self.numbering.read(StreamId { channel: 0, mode }, numbers));
        let bytes = message.write(&mut buffer, peer);
        let fits = header_len(mode, false) + bytes.len() <= self.remaining();
        if fits {
            Frame { position, reliable_index, split: None, bytes }.write(&mut self.writer);
        }
        fits
    }

    /// Each member is a frame of its own, with the indexes that follow the one before it.
    #[inline]
    fn write_bundle(&mut self, first: Frame) {
        let (Position { stream, order, sequence }, is_ordered) =
            (first.position, first.mode() == Mode::ReliableOrdered);
        for (step, bytes) in (0..).zip(Members(first.bytes)) {
            let position = Position {
                stream,
                order: order.wrapping_add(if is_ordered { step } else { 0 }),
                sequence: sequence.wrapping_add(step),
            };
            Frame { position, reliable_index: first.reliable_index.wrapping_add(step), split: None, bytes }
                .write(&mut self.writer);
        }
    }
}

impl PacketWriter for Packer<'_> {
    fn number(&self) -> u64 {
        self.number
    }

    fn remaining(&self) -> usize {
        self.writer.remaining()
    }

    #[inline]
    fn fit(&self, part: &Part, len: usize) -> Fit {
        let header = header_len(part.stream.mode, part.body != Body::Whole);
        let size = if part.bundle { len + usize::from(part.members) * (header - 1) } else { len + header };
        if len > self.max_whole && !part.bundle {
            Fit::Nowhere
        } else if size <= self.remaining() {
            Fit::Here
        } else {
            Fit::NextPacket
        }
    }

    fn fragment_room(&self, part: &Part) -> usize {
        let Body::Fragment { offset, total } = part.body else { return 0 };
        let len = self.stride().min((total - offset) as usize);
        if self.fit(part, len) == Fit::Here { len } else { 0 }
    }

    #[inline]
    fn numbers(&mut self, part: &Part, earlier: PartNumbers) -> PartNumbers {
        match part.body {
            Body::Fragment { offset: 1.., .. } => self.numbering.extend(part.stream.mode, 1, earlier),
            body => self.numbering.begin(part.stream, part.members.into(), body != Body::Whole),
        }
    }

    #[inline]
    fn write(&mut self, part: &Part, bytes: &[u8], numbers: PartNumbers) {
        let ((position, reliable_index, id), stride) =
            (self.numbering.read(part.stream, numbers), self.stride() as u32);
        let split = match part.body {
            Body::Fragment { offset, total } => {
                Some(Split { count: total.div_ceil(stride), id, index: offset / stride })
            }
            _ => None,
        };
        (self.has_parts, self.has_reliable) = (true, self.has_reliable || part.stream.mode.is_reliable());
        let frame = Frame { position, reliable_index, split, bytes };
        if part.bundle { self.write_bundle(frame) } else { frame.write(&mut self.writer) }
    }
}
