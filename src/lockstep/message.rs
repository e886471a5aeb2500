//! The messages of a running match. Their kinds start at 16, after the lobby's.
//!
//! What depends on the terms stays bytes here: inputs, patches and snapshots.

use super::frame::Seats;
use super::put::read_tick;
use super::{Outgoing, Put};
use crate::base::bytes::Reader;

/// In place of a margin, when no input has come since the last message.
const NO_MARGIN: i16 = i16::MIN;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FromSeat<'a> {
    /// The inputs from `first` on, and word that every frame before `acked` has come. `serial`
    /// tells them from stragglers of an earlier match.
    Inputs { serial: u8, acked: u32, first: u32, inputs: &'a [u8] },
    /// The checksum after each tick from `first` on.
    Checksums { first: u32, checksums: &'a [[u8; 4]] },
    /// The answer to [`ToSeat::Donate`].
    Snapshot(&'a [u8]),
    /// The checksums from here on follow from the last snapshot.
    Loaded,
    /// The player cannot go on without another snapshot.
    Stranded,
}

/// How long before its deadline an input reached the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Margin {
    /// The low bits of the input's tick.
    pub tick: u8,
    /// Negative if it was late.
    pub millis: i16,
}

impl Margin {
    pub fn new(tick: u32, micros: i64) -> Self {
        Self { tick: tick as u8, millis: micros.div_euclid(1000).clamp(-30_000, 30_000) as i16 }
    }
}

/// The checksums of a tick differed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Desync {
    /// The first tick after which they did.
    pub tick: u32,
    /// The players whose state is given up.
    pub seats: Seats,
    /// Whether theirs had as many votes as the one that is kept, and so may be the right one.
    pub is_undecided: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToSeat<'a> {
    /// Every frame that has not been acknowledged.
    Frames {
        serial: u8,
        margin: Option<Margin>,
        /// The tick after the newest input that has come. It travels as a byte, relative to `first`.
        unheard: u32,
        first: u32,
        patches: &'a [u8],
    },
    /// Frames that are too many to repeat.
    Backlog {
        first: u32,
        patches: &'a [u8],
    },
    Snapshot(&'a [u8]),
    /// Asks for a snapshot.
    Donate,
    Desync(Desync),
    /// The match has no more frames.
    End,
}

impl<'a> FromSeat<'a> {
    pub fn read(kind: u8, reader: &mut Reader<'a>) -> Option<Self> {
        Some(match kind {
            16 => Self::Inputs {
                serial: reader.u8()?,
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
            20 => Self::Stranded,
            _ => return None,
        })
    }
}

impl Outgoing for FromSeat<'_> {
    fn is_reliable(&self) -> bool {
        !matches!(self, Self::Inputs { .. })
    }

    fn write(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Inputs { serial, acked, first, inputs } => {
                out.u8(16).u8(serial).u32(acked).u32(first).bytes(inputs)
            }
            Self::Checksums { first, checksums } => out.u8(17).u32(first).bytes(checksums.as_flattened()),
            Self::Snapshot(snapshot) => out.u8(18).bytes(snapshot),
            Self::Loaded => out.u8(19),
            Self::Stranded => out.u8(20),
        };
    }
}

impl<'a> ToSeat<'a> {
    pub fn read(kind: u8, reader: &mut Reader<'a>) -> Option<Self> {
        Some(match kind {
            16 => {
                let (serial, tick, millis) = (reader.u8()?, reader.u8()?, reader.u16()? as i16);
                let margin = (millis != NO_MARGIN).then_some(Margin { tick, millis });
                let first = read_tick(reader)?;
                let unheard = first.saturating_add_signed((reader.u8()? as i8).into());
                Self::Frames { serial, margin, unheard, first, patches: reader.rest() }
            }
            17 => Self::Backlog { first: read_tick(reader)?, patches: reader.rest() },
            18 => Self::Snapshot(reader.rest()),
            19 => Self::Donate,
            20 => Self::Desync(Desync {
                tick: read_tick(reader)?,
                seats: Seats(reader.u16()?),
                is_undecided: reader.u8()? != 0,
            }),
            21 => Self::End,
            _ => return None,
        })
    }
}

impl Outgoing for ToSeat<'_> {
    fn is_reliable(&self) -> bool {
        !matches!(self, Self::Frames { .. })
    }

    fn write(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Frames { serial, margin, unheard, first, patches } => {
                let Margin { tick, millis } = margin.unwrap_or(Margin { tick: 0, millis: NO_MARGIN });
                let lead = (i64::from(unheard) - i64::from(first)).clamp(i8::MIN.into(), i8::MAX.into());
                out.u8(16).u8(serial).u8(tick).u16(millis as u16).u32(first).u8(lead as u8).bytes(patches)
            }
            Self::Backlog { first, patches } => out.u8(17).u32(first).bytes(patches),
            Self::Snapshot(snapshot) => out.u8(18).bytes(snapshot),
            Self::Donate => out.u8(19),
            Self::Desync(Desync { tick, seats, is_undecided }) => {
                out.u8(20).u32(tick).u16(seats.0).u8(is_undecided.into())
            }
            Self::End => out.u8(21),
        };
    }
}
