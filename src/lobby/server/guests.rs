//! The players of one room, and their seats.

use super::desk::Desk;
use crate::base::ConnectionId;
use crate::base::time::Micros;
use crate::lobby::message::Reply;
use crate::lobby::{Player, Refusal, Ticket};
use crate::lockstep::{Identity, Name, Seating, ToSeat};

#[derive(Debug)]
pub(super) struct Guest {
    pub identity: Identity,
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
    /// Whether it is the leader, and has chosen a save for the next match. It then leads even while
    /// its seat is held.
    pub is_resuming: bool,
    pub round_trip: Micros,
}

impl Guest {
    pub fn tell_removed(&self, refusal: Refusal, desk: &mut Desk) {
        self.connection
            .iter()
            .for_each(|&to| desk.post(to, &Reply::Removed { attempt: self.attempt, refusal }));
    }
}

/// In the order that they joined.
#[derive(Debug, Default)]
pub(super) struct Guests(pub Vec<Guest>);

impl Guests {
    pub fn position(&self, connection: ConnectionId) -> Option<usize> {
        self.0.iter().position(|guest| guest.connection == Some(connection))
    }

    pub fn named(&self, name: &Name) -> Option<&Guest> {
        self.0.iter().find(|guest| guest.identity.name.is_like(name))
    }

    pub fn connected(&self) -> impl Iterator<Item = &Guest> {
        self.0.iter().filter(|guest| guest.connection.is_some())
    }

    fn leading(&self) -> Option<&Guest> {
        self.0.iter().find(|guest| guest.connection.is_some() || guest.is_resuming)
    }

    pub fn leader(&self) -> Option<ConnectionId> {
        self.leading()?.connection
    }

    /// The place that a player already has. One with a user id is that user's, whoever has the ticket.
    pub fn place_of(&self, player: &Identity, ticket: Option<Ticket>) -> Option<usize> {
        let has_ticket = |guest: &Guest| {
            guest.identity == Identity { user_id: None, ..*player } && Some(guest.ticket) == ticket
        };
        let by_user = self.0.iter().position(|guest| guest.identity.is_same_user(player));
        by_user.or_else(|| self.0.iter().position(has_ticket))
    }

    pub fn seat_for(&self, player: &Identity, saved: &Seating, seats: usize) -> Option<usize> {
        let free = || (0..seats).filter(|&seat| self.0.iter().all(|guest| guest.seat != seat));
        free().find(|&seat| Some(seat) == saved.seat_of(player)).or_else(|| spare_seats(free(), saved).next())
    }

    /// For each player, its seat in a saved match, or why it cannot have one.
    pub fn seats_in(&self, saved: &Seating, seats: usize) -> Vec<Result<usize, Refusal>> {
        let own_seat = |guest: &Guest| {
            if saved.is_impersonated_by(&guest.identity) {
                return Err(Refusal::NameTaken);
            }
            Ok(saved.seat_of(&guest.identity))
        };
        let free = (0..seats).filter(|&seat| self.0.iter().all(|guest| own_seat(guest) != Ok(Some(seat))));
        let mut spare = spare_seats(free, saved);
        self.0
            .iter()
            .map(|guest| own_seat(guest)?.or_else(|| spare.next()).ok_or(Refusal::RoomFull))
            .collect()
    }

    pub fn roster(&self) -> Vec<Player> {
        let leader = self.leading().map(|leader| leader.seat);
        let player = |guest: &Guest| Player {
            identity: guest.identity,
            seat: guest.seat,
            is_ready: guest.is_ready,
            is_connected: guest.connection.is_some(),
            is_leader: Some(guest.seat) == leader,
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

/// The free seats that a newcomer may have: those that nobody had in the save, then those that go by name.
fn spare_seats(free: impl Iterator<Item = usize>, saved: &Seating) -> impl Iterator<Item = usize> {
    let mut spare: Vec<usize> =
        free.filter(|&seat| saved.get(seat).is_none_or(|player| player.user_id.is_none())).collect();
    spare.sort_by_key(|&seat| saved.get(seat).is_some());
    spare.into_iter()
}
