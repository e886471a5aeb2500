//! The players of one room, and the rules for their names and seats.

use std::ops::{Deref, DerefMut};

use super::replies::ReplyQueues;
use crate::ConnectionId;
use crate::base::time::Micros;
use crate::lobby::message::Reply;
use crate::lobby::refusal::Refusal;
use crate::lobby::room::Ticket;
use crate::lobby::roster::Player;
use crate::lockstep::{Identity, Name, Seating, ServerMessage};

#[derive(Debug)]
pub(super) struct RoomPlayer {
    pub identity: Identity,
    pub seat: usize,
    pub ticket: Ticket,
    /// `None` while it is disconnected and its seat is held.
    pub connection: Option<ConnectionId>,
    /// The attempt number of its last join.
    pub attempt: u8,
    /// Whether it has sent anything since its welcome, and so is known to have its ticket.
    pub has_ticket: bool,
    pub is_ready: bool,
    pub has_finished: bool,
    /// Whether it is the leader and has chosen a save for the next match. It then stays the leader
    /// even while it is disconnected.
    pub is_resuming: bool,
    pub round_trip: Micros,
}

impl RoomPlayer {
    pub fn new(identity: Identity, seat: usize, ticket: Ticket) -> Self {
        Self {
            identity,
            seat,
            ticket,
            connection: None,
            attempt: 0,
            has_ticket: false,
            is_ready: false,
            has_finished: false,
            is_resuming: false,
            round_trip: 0,
        }
    }

    /// Moves the player to a new connection, and tells the old one that it has been replaced.
    pub fn attach(
        &mut self,
        connection: ConnectionId,
        identity: Identity,
        attempt: u8,
        replies: &mut ReplyQueues,
    ) {
        self.send_removed(Refusal::Replaced, replies);
        (self.identity, self.connection, self.attempt) = (identity, Some(connection), attempt);
        // The new connection must measure the server's clock first, and then report both again.
        (self.is_ready, self.has_finished) = (false, false);
    }

    /// Whether it could prove who it is on a new connection.
    pub fn can_reclaim_seat(&self) -> bool {
        self.has_ticket || self.identity.user_id.is_some()
    }

    pub fn send(&self, reply: &Reply, replies: &mut ReplyQueues) {
        if let Some(connection) = self.connection {
            replies.push(connection, reply);
        }
    }

    fn send_removed(&self, refusal: Refusal, replies: &mut ReplyQueues) {
        self.send(&Reply::Removed { attempt: self.attempt, refusal }, replies);
    }
}

/// A room's players, in the order that they joined.
#[derive(Debug, Default)]
pub(super) struct RoomPlayers(Vec<RoomPlayer>);

impl Deref for RoomPlayers {
    type Target = [RoomPlayer];

    fn deref(&self) -> &[RoomPlayer] {
        &self.0
    }
}

impl DerefMut for RoomPlayers {
    fn deref_mut(&mut self) -> &mut [RoomPlayer] {
        &mut self.0
    }
}

impl RoomPlayers {
    /// Returns the new player's index.
    pub fn add(&mut self, player: RoomPlayer) -> usize {
        self.0.push(player);
        self.len() - 1
    }

    pub fn remove(&mut self, index: usize) -> RoomPlayer {
        self.0.remove(index)
    }

    /// Frees the seats that were held.
    pub fn remove_disconnected(&mut self) {
        self.0.retain(|player| player.connection.is_some());
    }

    pub fn index_of(&self, connection: ConnectionId) -> Option<usize> {
        self.iter().position(|player| player.connection == Some(connection))
    }

    pub fn index_of_name(&self, name: &Name) -> Option<usize> {
        self.iter().position(|player| player.identity.name.looks_like(name))
    }

    /// Finds the entry of a returning player. An entry with a user id belongs to that user, whoever
    /// has its ticket.
    pub fn index_of_returning(&self, identity: &Identity, ticket: Option<Ticket>) -> Option<usize> {
        let matches_ticket = |player: &RoomPlayer| {
            player.identity == Identity { user_id: None, ..*identity } && Some(player.ticket) == ticket
        };
        let by_user = self.iter().position(|player| player.identity.is_same_user(identity));
        by_user.or_else(|| self.iter().position(matches_ticket))
    }

    pub fn connected(&self) -> impl Iterator<Item = &RoomPlayer> {
        self.iter().filter(|player| player.connection.is_some())
    }

    fn leader(&self) -> Option<&RoomPlayer> {
        self.iter().find(|player| player.connection.is_some() || player.is_resuming)
    }

    pub fn leader_connection(&self) -> Option<ConnectionId> {
        self.leader()?.connection
    }

    /// The seat for a new player: its own in the save if that is free, or else a spare one.
    pub fn seat_for(&self, identity: &Identity, saved: &Seating, seats: usize) -> Option<usize> {
        let free = || (0..seats).filter(|&seat| self.iter().all(|player| player.seat != seat));
        free()
            .find(|&seat| Some(seat) == saved.seat_of(identity))
            .or_else(|| spare_seats(free(), saved).next())
    }

    /// Gives everybody their seats from a save, and removes those whom it leaves without a name or a
    /// seat. If that would remove the leader, nothing changes and the reason is returned.
    pub fn reseat(
        &mut self,
        saved: &Seating,
        seats: usize,
        replies: &mut ReplyQueues,
    ) -> Result<(), Refusal> {
        let assigned: Vec<Result<usize, Refusal>> = self.seats_in(saved, seats);
        assigned[0]?;
        for (player, seat) in std::mem::take(&mut self.0).into_iter().zip(assigned) {
            match seat {
                Ok(seat) => self.0.push(RoomPlayer { seat, ..player }),
                Err(refusal) => player.send_removed(refusal, replies),
            }
        }
        Ok(())
    }

    /// For each player, its seat in a saved match, or why it cannot have one.
    fn seats_in(&self, saved: &Seating, seats: usize) -> Vec<Result<usize, Refusal>> {
        let own_seat = |player: &RoomPlayer| {
            if saved.is_impersonated_by(&player.identity) {
                return Err(Refusal::NameTaken);
            }
            Ok(saved.seat_of(&player.identity))
        };
        let free = (0..seats).filter(|&seat| self.iter().all(|player| own_seat(player) != Ok(Some(seat))));
        let mut spare = spare_seats(free, saved);
        self.iter()
            .map(|player| own_seat(player)?.or_else(|| spare.next()).ok_or(Refusal::RoomFull))
            .collect()
    }

    pub fn roster(&self) -> Vec<Player> {
        let leader = self.leader().map(|leader| leader.seat);
        let entry = |player: &RoomPlayer| Player {
            identity: player.identity,
            seat: player.seat,
            is_ready: player.is_ready,
            is_connected: player.connection.is_some(),
            is_leader: Some(player.seat) == leader,
        };
        let mut roster: Vec<Player> = self.iter().map(entry).collect();
        roster.sort_by_key(Player::seat);
        roster
    }

    pub fn broadcast(&self, reply: &Reply, replies: &mut ReplyQueues) {
        self.iter().for_each(|player| player.send(reply, replies));
    }

    pub fn broadcast_roster(&self, replies: &mut ReplyQueues) {
        self.broadcast(&Reply::Roster(self.roster()), replies);
    }

    /// A callback for the match server, which queues each message for the connection of its seat.
    pub fn send_to_seat<'a>(&'a self, replies: &'a mut ReplyQueues) -> impl FnMut(usize, ServerMessage) + 'a {
        move |seat, message| {
            if let Some(player) = self.iter().find(|player| player.seat == seat) {
                player.send(&Reply::Match(message), replies);
            }
        }
    }
}

/// The free seats that a newcomer may take: first those that were empty in the save, then those that
/// were saved without a user id.
fn spare_seats(free: impl Iterator<Item = usize>, saved: &Seating) -> impl Iterator<Item = usize> {
    let mut spare: Vec<usize> =
        free.filter(|&seat| saved.get(seat).is_none_or(|player| player.user_id.is_none())).collect();
    spare.sort_by_key(|&seat| saved.get(seat).is_some());
    spare.into_iter()
}
