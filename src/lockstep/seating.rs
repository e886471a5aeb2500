//! Which name goes with which seat.

use super::{MAX_SEATS, Name, Put, Terms};
use crate::bytes::Reader;

/// Who has, or last had, each seat.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Seating(Box<[Option<Name>; MAX_SEATS]>);

impl Seating {
    /// A name has one seat at most.
    pub fn set(&mut self, seat: usize, name: Name) {
        self.seat_of(&name).into_iter().for_each(|old| self.0[old] = None);
        self.0[seat] = Some(name);
    }

    pub fn is_taken(&self, seat: usize) -> bool {
        self.0[seat].is_some()
    }

    pub fn seat_of(&self, name: &Name) -> Option<usize> {
        self.0.iter().position(|seated| seated.is_some_and(|seated| seated.is_like(name)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Name)> {
        self.0.iter().enumerate().filter_map(|(seat, name)| Some((seat, name.as_ref()?)))
    }

    pub fn fits(&self, terms: &Terms) -> bool {
        self.iter().all(|(seat, _)| seat < terms.seats)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.u8(self.iter().count() as u8);
        self.iter().for_each(|(seat, name)| name.write(out.u8(seat as u8)));
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        let mut seating = Self::default();
        for _ in 0..reader.u8()? {
            let seat = Some(usize::from(reader.u8()?)).filter(|&seat| seat < MAX_SEATS)?;
            seating.set(seat, Name::read(reader)?);
        }
        Some(seating)
    }
}
