//! Writes and reads a packed state, whole or as its differences from a baseline.

use super::schema::FieldLayout;
use super::wire::{Sink, WORD, take};
use crate::bits::{self, Reader};

/// The bits that each difference of a field takes, by its class. The last class is the number's own width.
const WIDTHS: [u32; 8] = [2, 4, 5, 6, 7, 8, 11, u32::MAX];
/// The class for a difference of each length.
const CLASSES: [u8; 13] = [0, 0, 0, 1, 1, 2, 3, 4, 5, 6, 6, 6, 7];
/// A field of up to this many bits is cheaper to send whole.
const SMALL: u32 = 8;
/// After the first eight fields, one bit says of each eight whether any has changed.
const GROUP: usize = 8;

/// Where the eight bytes begin that hold a word, and its first bit in them. They never reach beyond the state, which
/// might touch another cache line.
#[inline(always)]
fn window(state: &[u8], offset: u32) -> (usize, u32) {
    let start = (offset as usize / 8).min(state.len() - 8);
    (start, (offset - 8 * start as u32) % 64)
}

#[inline(always)]
fn load(state: &[u8], start: usize) -> u64 {
    state[start..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

#[inline(always)]
fn mask(count: u32) -> u64 {
    (1 << count) - 1
}

#[inline(always)]
fn get(state: &[u8], offset: u32, count: u32) -> u64 {
    let (start, shift) = window(state, offset);
    load(state, start) >> shift & mask(count)
}

#[inline(always)]
fn set(state: &mut [u8], offset: u32, count: u32, value: u64) {
    let (start, shift) = window(state, offset);
    let merged = load(state, start) & !(mask(count) << shift) | value << shift;
    state[start..][..8].copy_from_slice(&merged.to_le_bytes());
}

/// The offset and length of each word of a run of bits.
#[inline(always)]
fn words(offset: u32, bits: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..bits.div_ceil(WORD)).map(move |word| (offset + word * WORD, (bits - word * WORD).min(WORD)))
}

#[inline(always)]
pub(super) fn differs([old, new]: [&[u8]; 2], offset: u32, bits: u32) -> bool {
    if bits <= WORD {
        return get(old, offset, bits) != get(new, offset, bits);
    }
    words(offset, bits).any(|(offset, count)| get(old, offset, count) != get(new, offset, count))
}

#[inline(always)]
pub(super) fn write_bits(sink: &mut impl Sink, state: &[u8], offset: u32, bits: u32) {
    words(offset, bits).for_each(|(offset, count)| sink.put(get(state, offset, count), count));
}

#[inline(always)]
pub(super) fn read_bits(reader: &mut Reader, state: &mut [u8], offset: u32, bits: u32) -> bits::Result {
    words(offset, bits)
        .try_for_each(|(offset, count)| take(reader, count).map(|value| set(state, offset, count, value)))
}

impl FieldLayout {
    /// The width of each of its numbers, if it is sent as differences.
    #[inline(always)]
    fn number_width(&self) -> Option<u32> {
        self.bits.checked_div(self.numbers).filter(|_| self.bits > SMALL)
    }

    #[inline(always)]
    fn write_change(&self, sink: &mut impl Sink, [old, new]: [&[u8]; 2]) {
        let Some(width) = self.number_width() else { return write_bits(sink, new, self.offset, self.bits) };
        let (mut differences, mut all) = ([0; 4], 0);
        for (index, difference) in (0..self.numbers).zip(&mut differences) {
            let offset = self.offset + index * width;
            // It wraps round at the number's width, and is zigzagged so that small ones of either sign are short.
            let signed =
                (get(new, offset, width).wrapping_sub(get(old, offset, width)) << (64 - width)).cast_signed();
            *difference = (signed >> (64 - width) << 1 ^ signed >> 63).cast_unsigned();
            all |= *difference;
        }
        let class = CLASSES[(u64::BITS - all.leading_zeros()).min(12) as usize];
        sink.put(class.into(), 3);
        let count = WIDTHS[usize::from(class)].min(width);
        differences[..self.numbers as usize].iter().for_each(|&difference| sink.put(difference, count));
    }

    #[inline(always)]
    fn read_change(&self, reader: &mut Reader, state: &mut [u8]) -> bits::Result {
        let Some(width) = self.number_width() else {
            return read_bits(reader, state, self.offset, self.bits);
        };
        let count = WIDTHS[take(reader, 3)? as usize].min(width);
        for offset in (0..self.numbers).map(|index| self.offset + index * width) {
            let difference = take(reader, count).map(|zigzag| zigzag >> 1 ^ (zigzag & 1).wrapping_neg())?;
            set(state, offset, width, get(state, offset, width).wrapping_add(difference) & mask(width));
        }
        Ok(())
    }
}

/// `states` is the baseline and the new state.
#[inline(always)]
pub(super) fn write_changes(sink: &mut impl Sink, fields: &[FieldLayout], states: [&[u8]; 2]) {
    match states.map(<[u8; 8]>::try_from) {
        // With their length known, these are two registers.
        [Ok(old), Ok(new)] => write_fields(sink, fields, [&old, &new]),
        _ => write_fields(sink, fields, states),
    }
}

#[inline(always)]
fn write_fields(sink: &mut impl Sink, fields: &[FieldLayout], states: [&[u8]; 2]) {
    for (number, group) in fields.chunks(GROUP).enumerate() {
        let mut changed: u64 = 0;
        for field in group.iter().rev() {
            changed = changed << 1 | u64::from(differs(states, field.offset, field.bits));
        }
        sink.put((number > 0 && changed != 0).into(), (number > 0).into());
        if number == 0 || changed != 0 {
            sink.put(changed, group.len() as u32);
        }
        while changed != 0 {
            group[changed.trailing_zeros() as usize].write_change(sink, states);
            changed &= changed - 1;
        }
    }
}

/// Turns the baseline in `state` into the new state.
#[inline(always)]
pub(super) fn read_changes(reader: &mut Reader, fields: &[FieldLayout], state: &mut [u8]) -> bits::Result {
    for (number, group) in fields.chunks(GROUP).enumerate() {
        let mut changed =
            if number == 0 || take(reader, 1)? == 1 { take(reader, group.len() as u32)? } else { 0 };
        while changed != 0 {
            group[changed.trailing_zeros() as usize].read_change(reader, state)?;
            changed &= changed - 1;
        }
    }
    Ok(())
}
