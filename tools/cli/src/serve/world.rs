//! The `world` app: the traffic of an action game, without the game.

use tickwire::{ConnectionId, Delivery, Event, Host, SendError, Server};

use tickwire_load::protocols;
use tickwire_load::world::{self, InputEcho, Position, TICK_RATE, TICKS_PER_EVENT};

use super::close_code::TOO_SLOW;
use super::game::{Damaged, Game};
use super::ticker::Ticker;

#[derive(Clone, Copy, Default)]
struct Player {
    input: InputEcho,
    snapshots: Position,
    events: Position,
    ticks_per_snapshot: u8,
    /// Shifts its schedule, so that every tick sends the same number of events.
    offset: u32,
}

pub struct World {
    /// By connection index.
    players: Vec<Player>,
    follows_quality: bool,
    tick: u32,
    ticker: Ticker,
}

impl Game for World {
    const FORMAT: &str = "world 1";

    fn step(&mut self, server: &mut Server) -> anyhow::Result<()> {
        match self.ticker.wait(server) {
            0 => {}
            skipped => self.skip(server, skipped),
        }
        for event in &server.poll()? {
            self.on_event(server, event);
        }
        for position in 0..server.connections().len() {
            self.update(server, server.connections()[position]);
        }
        server.flush();
        self.tick = self.tick.wrapping_add(1);
        Ok(())
    }

    fn on_event(&mut self, host: &mut Host, event: Event) {
        let index = event.connection().index();
        let player = &mut self.players[index];
        match event {
            Event::Connected(_) => {
                *player = Player { ticks_per_snapshot: 1, offset: index as u32, ..Player::default() }
            }
            Event::Message(input) => {
                let bytes = protocols::strip_prefix(host.protocol(), input.bytes());
                player.input = bytes.first_chunk().copied().unwrap_or(player.input)
            }
            Event::QualityChanged(client, _) if self.follows_quality => {
                let rate = host.stats(client).map_or(TICK_RATE, |stats| stats.suggested_send_rate());
                player.ticks_per_snapshot = TICK_RATE.div_ceil(rate) as u8;
            }
            _ => {}
        }
    }

    fn save(&self) -> Vec<u8> {
        [&self.tick.to_le_bytes()[..], &self.ticker.save()].concat()
    }

    fn save_client(&self, client: ConnectionId) -> Vec<u8> {
        let Player { input, snapshots, events, ticks_per_snapshot, offset } = self.players[client.index()];
        [&input[..], &snapshots.to_bytes(), &events.to_bytes(), &offset.to_le_bytes(), &[ticks_per_snapshot]]
            .concat()
    }

    fn restore(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        let (&tick, due) = bytes.split_first_chunk().ok_or(Damaged)?;
        self.tick = u32::from_le_bytes(tick);
        self.ticker.restore(due.try_into()?);
        Ok(())
    }

    /// A connection that is closing has no bytes.
    fn restore_client(&mut self, _: &mut Host, client: ConnectionId, bytes: &[u8]) -> anyhow::Result<()> {
        let (&[input, snapshots, events], &[a, b, c, d, ticks_per_snapshot]) = bytes.as_chunks() else {
            return if bytes.is_empty() { Ok(()) } else { Err(Damaged.into()) };
        };
        let [snapshots, events] = [snapshots, events].map(Position::from_bytes);
        let offset = u32::from_le_bytes([a, b, c, d]);
        self.players[client.index()] = Player { input, snapshots, events, ticks_per_snapshot, offset };
        Ok(())
    }
}

impl World {
    pub fn new(clients: usize, follows_quality: bool) -> Self {
        Self {
            players: vec![Player::default(); clients],
            follows_quality,
            tick: 0,
            ticker: Ticker::new(world::TICK),
        }
    }

    /// Skips ticks. Later messages carry the count, so that clients do not report the gap as loss.
    fn skip(&mut self, server: &Server, ticks: u32) {
        for client in server.connections() {
            let player = &mut self.players[client.index()];
            let player_tick = self.tick.wrapping_add(player.offset);
            let until_event = (TICKS_PER_EVENT - player_tick % TICKS_PER_EVENT) % TICKS_PER_EVENT;
            player.snapshots.skip(ticks);
            player.events.skip(ticks.saturating_sub(until_event).div_ceil(TICKS_PER_EVENT));
        }
        self.tick = self.tick.wrapping_add(ticks);
    }

    fn update(&mut self, server: &mut Server, client: ConnectionId) {
        let (player, [snapshots, events]) =
            (&mut self.players[client.index()], world::deliveries(server.protocol()));
        let player_tick = self.tick.wrapping_add(player.offset);
        // A snapshot that does not fit in the queue is skipped, since the next one replaces it.
        let is_sent = player_tick.is_multiple_of(player.ticks_per_snapshot.into())
            && send(server, client, snapshots, &world::snapshot(player.snapshots, player.input)).is_ok();
        player.snapshots.advance(is_sent);
        if player_tick.is_multiple_of(TICKS_PER_EVENT) {
            let event = world::event(player.events);
            let outcome = send(server, client, events, &event);
            if outcome == Err(SendError::Full) {
                server.close(client, TOO_SLOW);
            }
            player.events.advance(outcome.is_ok());
        }
    }
}

fn send(
    server: &mut Server,
    client: ConnectionId,
    delivery: Delivery,
    bytes: &[u8],
) -> Result<(), SendError> {
    let prefix = protocols::prefix(server.protocol());
    server.send_with(client, delivery, prefix.len() + bytes.len(), |message| {
        let (head, body) = message.split_at_mut(prefix.len());
        head.copy_from_slice(prefix);
        body.copy_from_slice(bytes);
        message.len()
    })
}
