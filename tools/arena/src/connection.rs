//! A lobby member that reconnects whenever its connection drops. Players and bots both use it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tickwire::lobby::{Member, Notice, Room};
use tickwire::{Client, Config, Credentials, DisconnectReason, Event, PublicKey, Stats};

use crate::game::{Arena, Controls, SEATS};

const RECONNECT_DELAY: Duration = Duration::from_secs(1);

/// The server and room to join, and the settings that apply if this player becomes the leader.
#[derive(Debug, Clone)]
pub struct RoomOptions {
    pub server: Vec<SocketAddr>,
    pub server_key: Option<PublicKey>,
    pub room: String,
    pub min_players: usize,
    pub round_seconds: u16,
}

pub struct ReconnectingMember {
    pub member: Member<Arena>,
    pub options: RoomOptions,
    client: Option<Client>,
    connect_at: Instant,
    /// Why the last connection ended.
    pub last_disconnect: Option<DisconnectReason>,
}

impl ReconnectingMember {
    pub fn new(name: &str, options: RoomOptions) -> anyhow::Result<Self> {
        let mut member = Member::new(name, Arena::new(options.round_seconds))?;
        member
            .join(Room::new(&options.room).seats(SEATS).min_players(options.min_players).late_joins(true))?;
        Ok(Self { member, options, client: None, connect_at: Instant::now(), last_disconnect: None })
    }

    /// Plays the ticks that are due. `pilot` gives the controls for the member's seat.
    pub fn update(&mut self, mut pilot: impl FnMut(&Arena, usize) -> Controls) -> anyhow::Result<()> {
        if self.client.is_none() && Instant::now() >= self.connect_at {
            let credentials =
                self.options.server_key.map_or_else(Credentials::trust_anyone, Credentials::trust_key);
            self.client = Some(Client::connect_in_background(
                &self.options.server[..],
                &credentials,
                Config::default(),
            )?);
        }
        let Some(client) = &mut self.client else { return Ok(()) };
        let (events, seat) = (client.poll()?, self.member.player().map_or(0, |player| player.seat()));
        self.member.update(client, &events, |arena| pilot(arena, seat));
        if self.member.game().is_over() {
            self.member.finish();
        }
        for event in &events {
            if let Event::Disconnected(_, reason) = event {
                self.last_disconnect = Some(reason);
                self.disconnect();
            }
        }
        Ok(())
    }

    /// The member's next notice. When a round ends, this also sets up the next one.
    pub fn next_notice(&mut self) -> Option<Notice> {
        let notice = self.member.next_notice()?;
        if let (Notice::Ended { .. }, Some(arena)) = (&notice, self.member.game_mut()) {
            *arena = Arena::new(self.options.round_seconds);
        }
        Some(notice)
    }

    pub fn disconnect(&mut self) {
        (self.client, self.connect_at) = (None, Instant::now() + RECONNECT_DELAY);
        self.member.disconnect();
    }

    pub fn room(&self) -> &str {
        &self.options.room
    }

    pub fn stats(&self) -> Option<Stats> {
        self.client.as_ref()?.stats()
    }

    /// Gives up the seat. Only dropping the connection would leave it held.
    pub fn leave(&mut self) -> anyhow::Result<()> {
        self.member.leave();
        if self.member.is_connected() { self.update(|_, _| Controls::default()) } else { Ok(()) }
    }
}
