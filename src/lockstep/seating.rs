//! The assignment of players to seats.

use super::limits::MAX_SEATS;
use super::name::Name;
use super::params::MatchParams;
use crate::base::bytes::{Reader, VecWriter};

/// A player's identity. The player chooses the name, and its connect token proves the user id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity {
    pub name: Name,
    pub user_id: Option<u64>,
}

impl Identity {
    pub fn is_same_user(&self, other: &Self) -> bool {
        self.user_id.is_some() && self.user_id == other.user_id
    }

    pub fn write(&self, out: &mut VecWriter) {
        self.name.write(out);
        out.u8(self.user_id.is_some().into());
        if let Some(user_id) = self.user_id {
            out.u64(user_id);
        }
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        let name = Name::read(reader)?;
        Some(Self { name, user_id: if reader.u8()? != 0 { Some(reader.u64()?) } else { None } })
    }
}

/// The current or most recent player of each seat.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Seating(Box<[Option<Identity>; MAX_SEATS]>);

impl Seating {
    /// Assigns a seat, and clears any other seat with the same name or user id.
    ///
    /// A file of version 1 can have players whose names only look alike, and each of those keeps a seat.
    pub fn set(&mut self, seat: usize, player: Identity) {
        let name = player.name.to_lowercase();
        for seated in self.0.iter_mut() {
            seated.take_if(|seated| seated.name.to_lowercase() == name || seated.is_same_user(&player));
        }
        self.0[seat] = Some(player);
    }

    pub fn clear(&mut self, seat: usize) {
        self.0[seat] = None;
    }

    pub fn forget_user_ids(&mut self) {
        self.0.iter_mut().flatten().for_each(|seated| seated.user_id = None);
    }

    pub fn get(&self, seat: usize) -> Option<&Identity> {
        self.0.get(seat)?.as_ref()
    }

    /// Finds a player's seat by user id. Only a seat without a user id is matched by name.
    pub fn seat_of(&self, player: &Identity) -> Option<usize> {
        let by_user = self.iter().find(|(_, seated)| seated.is_same_user(player));
        let by_name = || self.named(&player.name).filter(|(_, seated)| seated.user_id.is_none());
        by_user.or_else(by_name).map(|(seat, _)| seat)
    }

    /// Whether the player's name belongs to a different user here.
    pub fn is_impersonated_by(&self, player: &Identity) -> bool {
        self.named(&player.name)
            .is_some_and(|(_, seated)| seated.user_id.is_some() && !seated.is_same_user(player))
    }

    fn named(&self, name: &Name) -> Option<(usize, &Identity)> {
        self.iter()
            .filter(|(_, seated)| seated.name.looks_like(name))
            .min_by_key(|(_, seated)| seated.name != *name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Identity)> {
        self.0.iter().enumerate().filter_map(|(seat, player)| Some((seat, player.as_ref()?)))
    }

    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.iter().map(|(seat, player)| (seat, &*player.name))
    }

    pub fn fits(&self, params: &MatchParams) -> bool {
        self.iter().all(|(seat, _)| seat < params.seats)
    }

    pub fn write(&self, out: &mut VecWriter) {
        out.u8(self.iter().count() as u8);
        self.iter().for_each(|(seat, player)| player.write(out.u8(seat as u8)));
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        Self::read_with(reader, Identity::read)
    }

    /// Reads the layout of version 1 files, which has no user ids.
    pub fn read_names(reader: &mut Reader) -> Option<Self> {
        Self::read_with(reader, |reader| Some(Identity { name: Name::read(reader)?, user_id: None }))
    }

    fn read_with(reader: &mut Reader, player: fn(&mut Reader) -> Option<Identity>) -> Option<Self> {
        let mut seating = Self::default();
        for _ in 0..reader.u8()? {
            let seat = Some(usize::from(reader.u8()?)).filter(|&seat| seat < MAX_SEATS)?;
            seating.set(seat, player(reader)?);
        }
        Some(seating)
    }
}
