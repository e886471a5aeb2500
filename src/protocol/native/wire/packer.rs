//! Fills the frames of one data packet.

use super::frame::{self, Control, OptionalFrames, Predecessor};
use crate::base::bytes::Writer;
use crate::delivery::{Fit, MAX_PARTS, PacketWriter, Part, PartNumbers};

pub(crate) struct Packer<'a> {
    pub writer: Writer<'a>,
    number: u64,
    /// The room for frames in an empty packet of the path's size, which this one may be below.
    usual_room: usize,
    parts: usize,
    elicits_ack: bool,
    peer_frames: OptionalFrames,
    last: Option<Predecessor>,
}

impl<'a> Packer<'a> {
    pub fn new(frames: &'a mut [u8], number: u64, usual_room: usize, peer_frames: OptionalFrames) -> Self {
        Self {
            writer: Writer::new(frames),
            number,
            usual_room,
            parts: 0,
            elicits_ack: false,
            peer_frames,
            last: None,
        }
    }

    pub fn control(&mut self, frame: Control) {
        self.elicits_ack |= frame.elicits_ack();
        frame.write(&mut self.writer);
    }

    pub fn pad(&mut self) {
        self.writer.zeros(self.writer.remaining());
    }

    pub fn elicits_ack(&self) -> bool {
        self.elicits_ack || self.parts > 0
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
        match frame::part_overhead(part, len) + len {
            size if size <= self.remaining() && self.parts < MAX_PARTS => Fit::Here,
            size if size <= self.usual_room => Fit::NextPacket,
            _ => Fit::Nowhere,
        }
    }

    fn fragment_room(&self, part: &Part) -> usize {
        let room = self.remaining().saturating_sub(frame::part_overhead(part, self.remaining()));
        if self.parts < MAX_PARTS { room } else { 0 }
    }

    #[inline]
    fn write(&mut self, part: &Part, bytes: &[u8], _: PartNumbers) {
        self.parts += 1;
        let expected = self.last.map(Predecessor::successor);
        self.last = Predecessor::of(part, bytes.len());
        if expected.is_some() && self.last == expected && self.peer_frames.has(frame::SUCCESSOR) {
            self.writer.u8(frame::SUCCESSOR).bytes(bytes);
        } else {
            frame::write_part(&mut self.writer, part, bytes);
        }
    }
}
