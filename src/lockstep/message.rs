//! The messages of a running match. Their kinds start at 16, after the lobby's.
//!
//! Inputs, deltas and snapshots stay as bytes here, because parsing them needs the match parameters.

use super::frame::SeatSet;
use super::limits::read_tick;
use super::message_queue::OutgoingMessage;
use crate::base::bytes::{Reader, VecWriter};

/// Sent in place of a margin when no input has arrived since the last message.
const NO_MARGIN: i16 = i16::MIN;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClientMessage<'a> {
    /// The inputs from tick `first` on, and an acknowledgement of every frame before `acked`.
    /// `match_id` tells them from late packets of an earlier match.
    Inputs { match_id: u8, acked: u32, first: u32, inputs: &'a [u8] },
    /// The checksum after each tick from `first` on.
    Checksums { first: u32, checksums: &'a [[u8; 4]] },
    /// The answer to [`ServerMessage::SnapshotRequest`].
    Snapshot(&'a [u8]),
    /// The last snapshot has been loaded, and the following checksums derive from it.
    Loaded,
    /// The client cannot continue without another snapshot.
    NeedSnapshot,
}

/// How long before its deadline an input reached the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct InputMargin {
    /// The low bits of the input's tick.
    pub tick: u8,
    /// Negative if it was late.
    pub millis: i16,
}

impl InputMargin {
    pub fn new(tick: u32, micros: i64) -> Self {
        Self { tick: tick as u8, millis: micros.div_euclid(1000).clamp(-30_000, 30_000) as i16 }
    }
}

/// The checksums of a tick differed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Desync {
    /// The first tick after which they differed.
    pub tick: u32,
    /// The players whose state will be replaced.
    pub seats: SeatSet,
    /// Whether the vote was tied, so that the replaced state may have been the correct one.
    pub is_undecided: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ServerMessage<'a> {
    /// Every frame that has not been acknowledged.
    Frames {
        match_id: u8,
        margin: Option<InputMargin>,
        /// The tick after the newest input that has arrived. It is sent as one byte, relative to
        /// `first`.
        inputs_acked: u32,
        first: u32,
        deltas: &'a [u8],
    },
    /// Frames sent reliably, once, because there are too many to repeat in every tick.
    Backlog {
        first: u32,
        deltas: &'a [u8],
    },
    Snapshot(&'a [u8]),
    SnapshotRequest,
    Desync(Desync),
    /// The match has no more frames.
    End,
}

impl<'a> ClientMessage<'a> {
    pub fn read(kind: u8, reader: &mut Reader<'a>) -> Option<Self> {
        Some(match kind {
            16 => Self::Inputs {
                match_id: reader.u8()?,
                acked: read_tick(reader)?,
                first: read_tick(reader)?,
                inputs: reader.rest(),
            },
            17 => Self::Checksums {
                first: read_tick(reader)?,
                checksums: reader.bytes(reader.0.len() / 4 * 4)?.as_chunks().0,
            },
            18 => Self::Snapshot(reader.rest()),
            19 => Self::Loaded,
            20 => Self::NeedSnapshot,
            _ => return None,
        })
    }
}

impl OutgoingMessage for ClientMessage<'_> {
    fn is_reliable(&self) -> bool {
        !matches!(self, Self::Inputs { .. })
    }

    fn write(&self, out: &mut VecWriter) {
        match *self {
            Self::Inputs { match_id, acked, first, inputs } => {
                out.u8(16).u8(match_id).u32(acked).u32(first).bytes(inputs)
            }
            Self::Checksums { first, checksums } => out.u8(17).u32(first).bytes(checksums.as_flattened()),
            Self::Snapshot(snapshot) => out.u8(18).bytes(snapshot),
            Self::Loaded => out.u8(19),
            Self::NeedSnapshot => out.u8(20),
        };
    }
}

impl<'a> ServerMessage<'a> {
    pub fn read(kind: u8, reader: &mut Reader<'a>) -> Option<Self> {
        Some(match kind {
            16 => {
                let (match_id, tick, millis) = (reader.u8()?, reader.u8()?, reader.u16()? as i16);
                let margin = (millis != NO_MARGIN).then_some(InputMargin { tick, millis });
                let first = read_tick(reader)?;
                let inputs_acked = first.saturating_add_signed((reader.u8()? as i8).into());
                Self::Frames { match_id, margin, inputs_acked, first, deltas: reader.rest() }
            }
            17 => Self::Backlog { first: read_tick(reader)?, deltas: reader.rest() },
            18 => Self::Snapshot(reader.rest()),
            19 => Self::SnapshotRequest,
            20 => Self::Desync(Desync {
                tick: read_tick(reader)?,
                seats: SeatSet(reader.u16()?),
                is_undecided: reader.u8()? != 0,
            }),
            21 => Self::End,
            _ => return None,
        })
    }
}

impl OutgoingMessage for ServerMessage<'_> {
    fn is_reliable(&self) -> bool {
        !matches!(self, Self::Frames { .. })
    }

    fn write(&self, out: &mut VecWriter) {
        match *self {
            Self::Frames { match_id, margin, inputs_acked, first, deltas } => {
                let InputMargin { tick, millis } =
                    margin.unwrap_or(InputMargin { tick: 0, millis: NO_MARGIN });
                let offset =
                    (i64::from(inputs_acked) - i64::from(first)).clamp(i8::MIN.into(), i8::MAX.into());
                out.u8(16).u8(match_id).u8(tick).u16(millis as u16).u32(first).u8(offset as u8).bytes(deltas)
            }
            Self::Backlog { first, deltas } => out.u8(17).u32(first).bytes(deltas),
            Self::Snapshot(snapshot) => out.u8(18).bytes(snapshot),
            Self::SnapshotRequest => out.u8(19),
            Self::Desync(Desync { tick, seats, is_undecided }) => {
                out.u8(20).u32(tick).u16(seats.0).u8(is_undecided.into())
            }
            Self::End => out.u8(21),
        };
    }
}
