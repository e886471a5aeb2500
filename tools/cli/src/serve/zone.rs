//! The `zone` app.

use tickwire::{Config, ConnectionId, Event, Host, SendError, Server};
use tickwire_load::zone::{CHAT_CHANNEL, SIDE, Zone};

use super::close_code::{SHUTTING_DOWN, TOO_SLOW};
use super::game::{Damaged, Game};
use super::ticker::Ticker;

pub struct ZoneApp {
    zone: Zone,
    ticker: Ticker,
}

impl ZoneApp {
    pub fn new(npcs: usize, config: &Config) -> anyhow::Result<Self> {
        Ok(Self {
            zone: Zone::new(npcs, config.connection_limit(), SIDE).map_err(crate::error::usage)?,
            ticker: Ticker::new(config.tick_length()),
        })
    }
}

impl Game for ZoneApp {
    const FORMAT: &str = "zone 1";

    fn step(&mut self, server: &mut Server) -> anyhow::Result<()> {
        self.ticker.wait(server);
        for event in &server.poll()? {
            self.on_event(server, event);
        }
        self.zone.step(server.clock())?;
        self.zone.replicator.send(&self.zone.world, &mut **server)?;
        server.flush();
        Ok(())
    }

    fn on_event(&mut self, host: &mut Host, event: Event) {
        match event {
            Event::Message(chat) if chat.channel() == CHAT_CHANNEL => {
                let outcome = host.send(chat.connection(), chat.delivery(), chat.bytes());
                if outcome == Err(SendError::Full) && chat.mode().is_reliable() {
                    host.close(chat.connection(), TOO_SLOW);
                }
            }
            // Only a world that was restored with more NPCs than `npcs` can be full.
            _ if self.zone.on_event(&event).is_err() => host.close(event.connection(), SHUTTING_DOWN),
            _ => {}
        }
    }

    fn save(&self) -> Vec<u8> {
        [&self.ticker.save()[..], &self.zone.world.save()].concat()
    }

    fn save_client(&self, client: ConnectionId) -> Vec<u8> {
        self.zone.replicator.save_client(client).unwrap_or_default()
    }

    fn restore(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        let (&ticker, world) = bytes.split_first_chunk().ok_or(Damaged)?;
        self.ticker.restore(ticker);
        Ok(self.zone.restore(world)?)
    }

    fn restore_client(&mut self, _: &mut Host, client: ConnectionId, bytes: &[u8]) -> anyhow::Result<()> {
        Ok(if bytes.is_empty() { Ok(()) } else { self.zone.restore_client(client, bytes) }?)
    }
}
