//! What the two ends of a game send. The caller has the clock, so it runs on real sockets too.

use std::time::Duration;

use tickwire::{Client, ConnectionId, Event, Host, Mode};

use super::outcome::Outcome;

const SNAPSHOT_CHANNEL: u8 = 0;
const BULK_CHANNEL: u8 = 1;
pub const CHUNK: usize = 16 << 10;
const DOWNLOAD_QUEUE: usize = 1 << 20;
pub const INPUT_RATE: u32 = 30;
pub const INPUT: [u8; 32] = [0; 32];
/// A snapshot starts with its number.
const SMALLEST_SNAPSHOT: usize = size_of::<u32>();

/// What the server sends at each tick.
#[derive(Debug, Clone, Copy)]
pub struct Snapshots {
    pub mode: Mode,
    pub size: usize,
    pub ticks_per_second: u32,
    pub per_tick: usize,
    /// Shrinks each to the send budget, and skips it if there is none.
    pub obeys_budget: bool,
}

impl Snapshots {
    pub const fn of(size: usize, ticks_per_second: u32) -> Self {
        Self { mode: Mode::UnreliableSequenced, size, ticks_per_second, per_tick: 1, obeys_budget: false }
    }
}

/// The large, ordered messages beside the snapshots.
#[derive(Debug, Clone, Copy)]
pub enum Bulk {
    None,
    /// Messages of 16 KiB, with 1 MiB always queued.
    Download,
    /// One message of this size.
    Message(usize),
    /// The client keeps this many under way, and the server sends each back.
    Echo {
        size: usize,
        outstanding: usize,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct Game {
    pub snapshots: Option<Snapshots>,
    /// Whether the client sends 32 unreliable bytes at 30 Hz.
    pub inputs: bool,
    pub bulk: Bulk,
    /// The large messages start then, or as soon after as the client has connected.
    pub bulk_from: Duration,
}

impl Game {
    /// Snapshots of 200 bytes at 30 Hz, and inputs.
    pub const PLAIN: Self = Self {
        snapshots: Some(Snapshots::of(200, 30)),
        inputs: true,
        bulk: Bulk::None,
        bulk_from: Duration::ZERO,
    };
    pub const WITH_DOWNLOAD: Self = Self { bulk: Bulk::Download, ..Self::PLAIN };

    pub const fn sending(snapshots: Snapshots) -> Self {
        Self { snapshots: Some(snapshots), ..Self::PLAIN }
    }

    /// Large messages and nothing else.
    pub const fn only(bulk: Bulk) -> Self {
        Self { snapshots: None, inputs: false, bulk, ..Self::PLAIN }
    }
}

/// Says when a tick is due. Ticks that were missed are skipped.
#[derive(Default)]
struct Ticker {
    last: Option<u64>,
}

impl Ticker {
    fn is_due(&mut self, now: Duration, per_second: u32) -> bool {
        let tick = Some((now * per_second).as_secs());
        std::mem::replace(&mut self.last, tick) != tick
    }
}

/// One player's game, at both ends.
pub struct Session {
    game: Game,
    pub outcome: Outcome,
    server_ticks: Ticker,
    client_ticks: Ticker,
    echoes_under_way: usize,
}

impl Session {
    pub fn new(game: Game, outcome: Outcome) -> Self {
        let (server_ticks, client_ticks) = Default::default();
        Self { game, outcome, server_ticks, client_ticks, echoes_under_way: 0 }
    }

    /// The server's turn. What the connection refuses counts as lost.
    pub fn serve(&mut self, server: &mut Host, client: ConnectionId, now: Duration) {
        if let Some(snapshots) = self.game.snapshots
            && self.server_ticks.is_due(now, snapshots.ticks_per_second)
        {
            (0..snapshots.per_tick).for_each(|_| self.send_snapshot(server, client, snapshots, now));
        }
        if now >= self.game.bulk_from {
            self.send_bulk(server, client, now);
        }
    }

    fn send_snapshot(
        &mut self,
        server: &mut Host,
        client: ConnectionId,
        snapshots: Snapshots,
        now: Duration,
    ) {
        let budget = if snapshots.obeys_budget {
            server.channel_budget(client, SNAPSHOT_CHANNEL).unwrap_or(0)
        } else {
            usize::MAX
        };
        if budget >= SMALLEST_SNAPSHOT {
            let bytes = self.outcome.next_snapshot(snapshots.size.min(budget), now);
            let _ = server.send(client, snapshots.mode.on(SNAPSHOT_CHANNEL), &bytes);
        }
    }

    fn send_bulk(&mut self, server: &mut Host, client: ConnectionId, now: Duration) {
        let delivery = Mode::ReliableOrdered.on(BULK_CHANNEL);
        match self.game.bulk {
            Bulk::Download => {
                while server.queued_bytes(client) < Some(DOWNLOAD_QUEUE)
                    && server.send(client, delivery, &[0; CHUNK]).is_ok()
                {}
            }
            Bulk::Message(size) if self.outcome.bulk_started_at.is_none() => {
                server.send(client, delivery, &vec![0; size]).expect("the message fits the queue");
            }
            _ => return,
        }
        self.outcome.bulk_started_at.get_or_insert(now);
    }

    /// One frame of the client: it reads, sends and flushes.
    pub fn play(&mut self, client: &mut Client, now: Duration) {
        for event in &client.poll().expect("the client runs") {
            if let Event::Message(message) = event {
                self.receive(message.channel(), message.bytes(), now);
            }
        }
        if self.game.inputs && self.client_ticks.is_due(now, INPUT_RATE) {
            let _ = client.send(Mode::Unreliable, &INPUT);
        }
        while let Bulk::Echo { size, outstanding } = self.game.bulk
            && now >= self.game.bulk_from
            && self.echoes_under_way < outstanding
            && client.is_connected()
            && client.send(Mode::ReliableOrdered.on(BULK_CHANNEL), &vec![0; size]).is_ok()
        {
            self.echoes_under_way += 1;
        }
        client.flush();
    }

    fn receive(&mut self, channel: u8, bytes: &[u8], now: Duration) {
        if channel == BULK_CHANNEL {
            self.outcome.bulk_bytes.add(now, bytes.len());
            self.echoes_under_way = self.echoes_under_way.saturating_sub(1);
        } else {
            self.outcome.on_snapshot(bytes, now);
        }
    }
}

/// Reads the server's events, and sends large messages back.
pub fn poll_server(server: &mut Host) {
    for event in &server.poll().expect("the server runs") {
        if let Event::Message(message) = event
            && message.channel() == BULK_CHANNEL
        {
            let _ = server.send(message.connection(), message.delivery(), message.bytes());
        }
    }
}
