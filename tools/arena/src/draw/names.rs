//! The players' names by seat, for labels and scores.

use crate::game::SEATS;

/// The name is empty for an empty seat.
pub type Names<'a> = [&'a str; SEATS];

pub fn names<'a>(players: impl Iterator<Item = (usize, &'a str)>) -> Names<'a> {
    let mut names = Names::default();
    for (seat, name) in players {
        if let Some(slot) = names.get_mut(seat) {
            *slot = name;
        }
    }
    names
}
