//! The options with which a player joins a room.

use std::fmt;
use std::time::Duration;

use super::refusal::Refusal;
use crate::base::bytes::{Reader, VecWriter};
use crate::base::time::{MILLISECOND, Micros, SECOND, micros};
use crate::lockstep::{Game, MatchParams, Name};

/// A room to join. The first player to name it creates it, and only that player's settings apply.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Room {
    name: String,
    seats: Option<usize>,
    min_players: Option<usize>,
    late_joins: bool,
    countdown: Duration,
    ticket: Option<Ticket>,
}

impl Room {
    /// The room with this name, in any letter case.
    pub fn new(name: impl Into<String>) -> Self {
        let countdown = Duration::from_secs(3);
        Self { name: name.into(), seats: None, min_players: None, late_joins: false, countdown, ticket: None }
    }

    /// How many players it holds, up to [`Game::MAX_SEATS`]. Default: 8, or that if it is less.
    pub fn seats(self, count: usize) -> Self {
        Self { seats: Some(count), ..self }
    }

    /// How many players a match needs to start. Default: 2, or 1 if there is one seat.
    pub fn min_players(self, count: usize) -> Self {
        Self { min_players: Some(count), ..self }
    }

    /// Lets new players take free seats in mid-match. Default: `false`.
    pub fn late_joins(self, allowed: bool) -> Self {
        Self { late_joins: allowed, ..self }
    }

    /// The time from when all are ready to the first tick, from 1 to 60 s. The first snapshot is
    /// downloaded meanwhile. Default: 3 s.
    pub fn countdown(self, countdown: Duration) -> Self {
        Self { countdown, ..self }
    }

    /// Claims the seat that an earlier process had. If the seat is no longer held, this is an ordinary
    /// join. A player with a user id needs no ticket.
    pub fn ticket(self, ticket: Ticket) -> Self {
        Self { ticket: Some(ticket), ..self }
    }

    pub(super) fn join_params(
        &self,
        game: &impl Game,
        player: Name,
        attempt: u8,
    ) -> Result<JoinParams, Refusal> {
        let room = Name::new(&self.name).ok_or(Refusal::BadName)?;
        let seats = self.seats.unwrap_or(game.rules().max_seats.min(8));
        let min_players = self.min_players.unwrap_or(seats.min(2));
        let room_params = MatchParams::of(game, seats)
            .and_then(|params| RoomParams::new(params, min_players, self.late_joins, micros(self.countdown)));
        Ok(JoinParams {
            attempt,
            room,
            player,
            room_params: room_params.ok_or(Refusal::BadRoom)?,
            ticket: self.ticket,
        })
    }
}

/// The secret that proves ownership of a seat. Store it to get the seat back after a crash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(u128);

impl Ticket {
    /// The reverse of [`to_bytes`](Self::to_bytes).
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }

    /// The ticket, for storing.
    pub const fn to_bytes(&self) -> [u8; 16] {
        self.0.to_be_bytes()
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Ticket(..)")
    }
}

/// A room's validated settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RoomParams {
    pub params: MatchParams,
    pub min_players: usize,
    pub late_joins: bool,
    pub countdown: Micros,
}

impl RoomParams {
    fn new(params: MatchParams, min_players: usize, late_joins: bool, countdown: Micros) -> Option<Self> {
        let allowed =
            (1..=params.seats).contains(&min_players) && (SECOND..=60 * SECOND).contains(&countdown);
        allowed.then_some(Self { params, min_players, late_joins, countdown })
    }

    fn write(&self, out: &mut VecWriter) {
        self.params.write(out);
        out.u8(self.min_players as u8).u8(self.late_joins.into()).u16((self.countdown / MILLISECOND) as u16);
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        let (params, min_players, late_joins) =
            (MatchParams::read(reader)?, reader.u8()?.into(), reader.u8()? != 0);
        Self::new(params, min_players, late_joins, Micros::from(reader.u16()?) * MILLISECOND)
    }
}

/// A validated request to join a room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct JoinParams {
    /// Numbers a member's joins. The reply echoes it, so that a late reply is not mistaken for a later
    /// join's.
    pub attempt: u8,
    pub room: Name,
    pub player: Name,
    pub room_params: RoomParams,
    pub ticket: Option<Ticket>,
}

impl JoinParams {
    pub fn match_params(&self) -> &MatchParams {
        &self.room_params.params
    }

    pub fn write(&self, out: &mut VecWriter) {
        self.room.write(out.u8(self.attempt));
        self.player.write(out);
        self.room_params.write(out);
        if let Some(ticket) = self.ticket {
            out.bytes(&ticket.to_bytes());
        }
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        Some(Self {
            attempt: reader.u8()?,
            room: Name::read(reader)?,
            player: Name::read(reader)?,
            room_params: RoomParams::read(reader)?,
            ticket: reader.array().map(Ticket::from_bytes),
        })
    }
}
