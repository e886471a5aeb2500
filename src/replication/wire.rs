//! The messages of replication, apart from the states in them. `docs/replication-format.md` specifies them.

use std::time::Duration;

use super::entity::EntityId;
use super::error::{Error, well_formed};
use crate::bits::{self, Pack, Reader, Stream, Writer};

/// The first byte of a greeting. That of an update is even.
pub(super) const GREETING: u8 = 1;
pub(super) const VERSION: u8 = 1;
/// The unit of time, in microseconds.
const TIME_UNIT: u64 = 100;
/// The largest number that a gamma code holds here.
pub(super) const MAX_GAMMA: u32 = (1 << 28) - 1;
/// The most bits that move at once.
pub(super) const WORD: u32 = 56;

/// What a record begins with if its baseline is in the packet that the header names, and if it has none. Each number
/// above those stands for one packet earlier.
pub(super) const USUAL_BASELINE: u32 = 1;
pub(super) const NO_BASELINE: u32 = 2;

/// In microseconds, as the wire can say it.
pub(super) fn wire_time(time: Duration) -> u64 {
    time.as_micros() as u64 / TIME_UNIT * TIME_UNIT
}

/// Takes bits.
pub(super) trait Sink {
    /// `value` fits in `count` bits, which is at most 57.
    fn put(&mut self, value: u64, count: u32);

    /// A number from 1 on, in one bit for 1, three for 2 and 3, five up to 7, and so on.
    #[inline(always)]
    fn gamma(&mut self, value: u32) {
        let zeros = value.max(1).ilog2();
        self.put((u64::from(value ^ 1 << zeros) << 1 | 1) << zeros, 2 * zeros + 1);
    }

    fn varint(&mut self, mut value: u64) {
        while value > 0x7F {
            self.put(value & 0x7F | 0x80, 8);
            value >>= 7;
        }
        self.put(value, 8);
    }
}

/// Its buffer has room for a record beyond any packet's limit, so nothing fails.
impl Sink for Writer<'_> {
    #[inline(always)]
    fn put(&mut self, mut value: u64, count: u32) {
        let outcome = self.bits(&mut value, count);
        debug_assert!(outcome.is_ok());
    }
}

/// For what is saved, which has only whole bytes.
#[derive(Default)]
pub(super) struct Bytes(pub Vec<u8>);

impl Sink for Bytes {
    fn put(&mut self, value: u64, count: u32) {
        self.0.extend(&value.to_le_bytes()[..count as usize / 8]);
    }
}

/// Keeps the first 64 bits, and counts all.
#[derive(Clone, Copy, Default)]
pub(super) struct Short {
    pub bits: u64,
    pub len: u32,
}

impl Sink for Short {
    #[inline(always)]
    fn put(&mut self, value: u64, count: u32) {
        self.bits |= value.unbounded_shl(self.len);
        self.len += count;
    }
}

#[inline(always)]
pub(super) fn take(reader: &mut Reader, count: u32) -> bits::Result<u64> {
    let mut value = 0;
    reader.bits(&mut value, count).map(|()| value)
}

#[inline(always)]
pub(super) fn take_gamma(reader: &mut Reader) -> Result<u32, Error> {
    let mut zeros = 0;
    while take(reader, 1)? == 0 {
        zeros += 1;
        well_formed(zeros <= MAX_GAMMA.ilog2())?;
    }
    Ok(1 << zeros | take(reader, zeros)? as u32)
}

pub(super) fn take_varint<T: bits::Integer + Default>(reader: &mut Reader) -> bits::Result<T> {
    let mut value = T::default();
    reader.varint(&mut value).map(|()| value)
}

/// What an update begins with.
#[derive(Clone, Copy)]
pub(super) struct Header {
    /// The low bits of its number.
    pub sequence: u16,
    pub time: u64,
    pub input: Option<u32>,
    /// How many packets ago the usual baseline was sent.
    pub baseline_age: u32,
}

impl Header {
    pub fn write(&self, sink: &mut impl Sink) {
        sink.put(u64::from(self.sequence) << 1, 17);
        sink.varint(self.time / TIME_UNIT);
        sink.put(self.input.is_some().into(), 1);
        self.input.into_iter().for_each(|input| sink.varint(input.into()));
        sink.gamma(self.baseline_age);
    }

    pub fn read(reader: &mut Reader) -> Result<Self, Error> {
        let (first, time): (u64, u64) = (take(reader, 17)?, take_varint(reader)?);
        well_formed(first & 1 == 0 && time < 1 << 48)?;
        let input = (take(reader, 1)? == 1).then(|| take_varint(reader)).transpose()?;
        Ok(Self {
            sequence: (first >> 1) as u16,
            time: time * TIME_UNIT,
            input,
            baseline_age: take_gamma(reader)?,
        })
    }
}

/// What an entity is to a client.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    #[default]
    Other,
    Owned,
    Avatar,
}

impl Role {
    #[inline(always)]
    pub fn is_owner(self) -> bool {
        self != Self::Other
    }
}

/// What a record without a baseline says before its state.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Identity {
    pub id: EntityId,
    pub kind: u8,
    pub role: Role,
}

fn kind_bits(kinds: usize) -> u32 {
    kinds.next_power_of_two().ilog2()
}

impl Identity {
    pub fn write(&self, sink: &mut impl Sink, kinds: usize) {
        sink.varint(self.id.index.into());
        sink.varint(self.id.generation.into());
        sink.put(self.kind.into(), kind_bits(kinds));
        sink.put(self.role as u64, 2);
    }

    pub fn read(reader: &mut Reader, kinds: usize) -> Result<Self, Error> {
        let mut id = EntityId::default();
        id.pack(reader)?;
        let (kind, role) = (take(reader, kind_bits(kinds))?, take(reader, 2)? as usize);
        let role = [Role::Other, Role::Owned, Role::Avatar].get(role).filter(|_| kind < kinds as u64);
        Ok(Self { id, kind: kind as u8, role: *role.ok_or(Error::Malformed)? })
    }
}
