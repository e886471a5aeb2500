//! The players of one room, and their seats.

use super::desk::Desk;
use crate::ConnectionId;
use crate::lobby::message::Reply;
use crate::lobby::{Player, Ticket};
use crate::lockstep::{Name, Seating, ToSeat};
use crate::time::Micros;

#[derive(Debug)]
pub(super) struct Guest {
    pub name: Name,
    pub seat: usize,
    pub ticket: Ticket,
    /// `None` while its seat is held for it.
    pub connection: Option<ConnectionId>,
    /// That of the join that brought it in.
    pub attempt: u8,
    /// Whether it has sent anything since its welcome, and so is known to have its ticket.
    pub has_spoken: bool,
    pub is_ready: bool,
    pub has_finished: bool,
    pub round_trip: Micros,
}

/// In the order that they joined.
#[derive(Debug, Default)]
pub(super) struct Guests(pub Vec<Guest>);

impl Guests {
    pub fn position(&self, connection: ConnectionId) -> Option<usize> {
        self.0.iter().position(|guest| guest.connection == Some(connection))
    }

    pub fn named(&self, name: &Name) -> Option<&Guest> {
        self.0.iter().find(|guest| guest.name.is_like(name))
    }

    pub fn connected(&self) -> impl Iterator<Item = &Guest> {
        self.0.iter().filter(|guest| guest.connection.is_some())
    }

    pub fn leader(&self) -> Option<ConnectionId> {
        self.0.iter().find_map(|guest| guest.connection)
    }

    pub fn free_seat(&self, seats: usize) -> Option<usize> {
        (0..seats).find(|&seat| self.0.iter().all(|guest| guest.seat != seat))
    }

    /// Gives players the seats that their names had in a save. The others get seats that nobody
    /// had, as far as those go.
    pub fn reseat(&mut self, saved: &Seating, seats: usize) {
        let saved_seat = |guest: &Guest| saved.seat_of(&guest.name).filter(|&seat| seat < seats);
        let mut free: Vec<usize> =
            (0..seats).filter(|&seat| self.0.iter().all(|guest| saved_seat(guest) != Some(seat))).collect();
        free.sort_by_key(|&seat| saved.is_taken(seat));
        let mut free = free.into_iter();
        for guest in &mut self.0 {
            guest.seat = saved_seat(guest).or_else(|| free.next()).unwrap_or(guest.seat);
        }
    }

    pub fn roster(&self) -> Vec<Player> {
        let player = |guest: &Guest| Player {
            name: guest.name,
            seat: guest.seat,
            is_ready: guest.is_ready,
            is_connected: guest.connection.is_some(),
            is_leader: guest.connection.is_some() && guest.connection == self.leader(),
        };
        let mut roster: Vec<Player> = self.0.iter().map(player).collect();
        roster.sort_by_key(Player::seat);
        roster
    }

    pub fn broadcast(&self, reply: &Reply, desk: &mut Desk) {
        self.0.iter().filter_map(|guest| guest.connection).for_each(|to| desk.post(to, reply));
    }

    pub fn publish_roster(&self, desk: &mut Desk) {
        self.broadcast(&Reply::Roster(self.roster()), desk);
    }

    /// Takes a match's messages to the connections of their seats.
    pub fn post<'a>(&'a self, desk: &'a mut Desk) -> impl FnMut(usize, ToSeat) + 'a {
        move |seat, message| {
            if let Some(to) =
                self.0.iter().find(|guest| guest.seat == seat).and_then(|guest| guest.connection)
            {
                desk.post(to, &Reply::Match(message));
            }
        }
    }
}
