//! The `world` app: the traffic of an action game, without the game.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tickwire::{ConnectionId, Delivery, Event, SendError, Server};

use tickwire_load::protocols;
use tickwire_load::world::{self, InputEcho, Position, TICK, TICK_RATE, TICKS_PER_EVENT};

use super::close_code::TOO_SLOW;

/// A world that has fallen this many ticks behind skips them instead of catching up.
const MAX_CATCH_UP: u32 = 3;

#[derive(Clone, Copy, Default)]
struct Player {
    input: InputEcho,
    snapshots: Position,
    events: Position,
    ticks_per_snapshot: u32,
}

pub struct World {
    /// By connection index.
    players: Vec<Player>,
    follows_quality: bool,
    tick: u32,
}

impl World {
    pub fn new(server: &Server, follows_quality: bool) -> Self {
        Self { players: vec![Player::default(); server.max_connections()], follows_quality, tick: 0 }
    }

    pub fn run(mut self, server: &mut Server, stop: &AtomicBool) -> anyhow::Result<()> {
        let mut due = Instant::now();
        while !stop.load(Ordering::Relaxed) {
            for event in &server.poll()? {
                self.on_event(server, event);
            }
            for position in 0..server.connections().len() {
                self.update(server, server.connections()[position]);
            }
            server.flush();
            self.tick = self.tick.wrapping_add(1);
            due += TICK;
            let behind = due.elapsed().div_duration_f64(TICK) as u32;
            if behind >= MAX_CATCH_UP {
                self.skip(server, behind);
                due += TICK * behind;
            }
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        Ok(())
    }

    /// Skips ticks. Later messages carry the count, so that clients do not report the gap as loss.
    fn skip(&mut self, server: &Server, ticks: u32) {
        for client in server.connections() {
            let (player, player_tick) =
                (&mut self.players[client.index()], self.tick.wrapping_add(client.index() as u32));
            let until_event = (TICKS_PER_EVENT - player_tick % TICKS_PER_EVENT) % TICKS_PER_EVENT;
            player.snapshots.skip(ticks);
            player.events.skip(ticks.saturating_sub(until_event).div_ceil(TICKS_PER_EVENT));
        }
        self.tick = self.tick.wrapping_add(ticks);
    }

    fn on_event(&mut self, server: &Server, event: Event) {
        let player = &mut self.players[event.connection().index()];
        match event {
            Event::Connected(_) => *player = Player { ticks_per_snapshot: 1, ..Player::default() },
            Event::Message(input) => {
                player.input = protocols::strip_prefix(server.protocol(), input.bytes())
                    .first_chunk()
                    .copied()
                    .unwrap_or(player.input)
            }
            Event::QualityChanged(client, _) if self.follows_quality => {
                let rate = server.stats(client).map_or(TICK_RATE, |stats| stats.suggested_send_rate());
                player.ticks_per_snapshot = TICK_RATE.div_ceil(rate);
            }
            _ => {}
        }
    }

    fn update(&mut self, server: &mut Server, client: ConnectionId) {
        let (player, [snapshots, events]) =
            (&mut self.players[client.index()], world::deliveries(server.protocol()));
        // Each player's schedule is offset by its index, so that every tick sends the same number of
        // events.
        let player_tick = self.tick.wrapping_add(client.index() as u32);
        // A snapshot that does not fit in the queue is skipped, since the next one replaces it.
        let is_sent = player_tick.is_multiple_of(player.ticks_per_snapshot)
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
