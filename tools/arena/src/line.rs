//! A member with a connection that is dialled again whenever it drops. Players and bots share it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tickwire::lobby::{Member, Notice, Room};
use tickwire::{Client, Config, Credentials, DisconnectReason, Event, PublicKey, Stats};

use crate::game::{Arena, Controls, SEATS};

const REDIAL_PAUSE: Duration = Duration::from_secs(1);

/// Where to play, and what a round is like if this player comes to be the leader.
#[derive(Debug, Clone)]
pub struct Venue {
    pub server: Vec<SocketAddr>,
    pub server_key: Option<PublicKey>,
    pub room: String,
    pub min_players: usize,
    pub round_seconds: u16,
}

pub struct Line {
    pub member: Member<Arena>,
    pub venue: Venue,
    client: Option<Client>,
    dial_at: Instant,
    /// Why the last connection ended.
    pub trouble: Option<DisconnectReason>,
}

impl Line {
    pub fn new(name: &str, venue: Venue) -> anyhow::Result<Self> {
        let mut member = Member::new(name, Arena::new(venue.round_seconds))?;
        member.join(Room::new(&venue.room).seats(SEATS).min_players(venue.min_players).late_joins(true))?;
        Ok(Self { member, venue, client: None, dial_at: Instant::now(), trouble: None })
    }

    /// Plays what is due, with `pilot` at the controls of a seat.
    pub fn update(&mut self, mut pilot: impl FnMut(&Arena, usize) -> Controls) -> anyhow::Result<()> {
        if self.client.is_none() && Instant::now() >= self.dial_at {
            let credentials =
                self.venue.server_key.map_or_else(Credentials::trust_anyone, Credentials::trust_key);
            self.client =
                Some(Client::connect_in_background(&self.venue.server[..], &credentials, Config::default())?);
        }
        let Some(client) = &mut self.client else { return Ok(()) };
        let (events, seat) = (client.poll()?, self.member.player().map_or(0, |player| player.seat()));
        self.member.update(client, &events, |arena| pilot(arena, seat));
        if self.member.game().is_over() {
            self.member.finish();
        }
        for event in &events {
            if let Event::Disconnected(_, reason) = event {
                self.trouble = Some(reason);
                self.hang_up();
            }
        }
        Ok(())
    }

    /// Also sets up the next round when one ends.
    pub fn next_notice(&mut self) -> Option<Notice> {
        let notice = self.member.next_notice()?;
        if let (Notice::Ended { .. }, Some(arena)) = (&notice, self.member.game_mut()) {
            *arena = Arena::new(self.venue.round_seconds);
        }
        Some(notice)
    }

    pub fn hang_up(&mut self) {
        (self.client, self.dial_at) = (None, Instant::now() + REDIAL_PAUSE);
        self.member.disconnect();
    }

    pub fn stats(&self) -> Option<Stats> {
        self.client.as_ref()?.stats()
    }

    /// Gives the seat up, where merely dropping the connection would leave it held.
    pub fn leave(&mut self) -> anyhow::Result<()> {
        self.member.leave();
        if self.member.is_connected() { self.update(|_, _| Controls::default()) } else { Ok(()) }
    }
}
