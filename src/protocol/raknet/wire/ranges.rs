//! The lists of datagram numbers in ACKs and NACKs.

use std::ops::RangeInclusive;

use arrayvec::ArrayVec;

use super::NUMBER_MASK;
use crate::base::bytes::{Reader, Writer};

/// As many as fit the smallest datagram, beside one for the last number before the wrap.
const MAX_RECORDS: usize = 64;

#[derive(Clone)]
pub(crate) struct Ranges<'a> {
    records: Reader<'a>,
    left: u16,
}

impl<'a> Ranges<'a> {
    /// `None` if any record is malformed.
    pub fn parse(mut reader: Reader<'a>) -> Option<Self> {
        let ranges = Self { left: reader.u16()?, records: reader };
        (ranges.clone().count() == usize::from(ranges.left)).then_some(ranges)
    }
}

impl Iterator for Ranges<'_> {
    type Item = RangeInclusive<u32>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let (is_single, first) = (self.records.u8()? != 0, self.records.u24_le()?);
        Some(first..=if is_single { first } else { self.records.u24_le().filter(|&last| last >= first)? })
    }
}

/// Writes a datagram that lists `numbers`, which descend; the oldest are left out if there is no
/// room. Returns its length, or `None` if there are no numbers.
pub(crate) fn write(datagram: &mut [u8], kind: u8, numbers: impl Iterator<Item = u64>) -> Option<usize> {
    let (mut records, mut has_last) = (ArrayVec::<(u32, u32), MAX_RECORDS>::new(), false);
    for number in numbers.map(|number| number as u32 & NUMBER_MASK) {
        match records.last_mut() {
            // The original library stops reading at a record that ends here, so it goes last and alone.
            _ if number == NUMBER_MASK => has_last = true,
            Some((first, _)) if *first == number + 1 => *first = number,
            _ => _ = records.try_push((number, number)),
        }
    }
    let (mut writer, count) = (Writer::new(datagram), records.len() + usize::from(has_last));
    writer.u8(kind).u16(count as u16);
    for (first, last) in records.into_iter().rev().chain(has_last.then_some((NUMBER_MASK, NUMBER_MASK))) {
        writer.u8((first == last).into()).u24_le(first);
        if first != last {
            writer.u24_le(last);
        }
    }
    (count > 0).then(|| writer.len())
}
