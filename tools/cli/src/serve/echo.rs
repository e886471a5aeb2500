//! The `echo` app. It loses no reliable message, and a client that does not read slows only itself.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tickwire::{Channel, Config, ConnectionId, Event, Message, Mode, Protocol, SendError, Server};

use super::close_code::TOO_SLOW;

/// Receiving from a client is paused when this much is queued for it, and resumed at half of that.
const PAUSE_BYTES: usize = 3 << 20;
const PAUSE_MESSAGES: usize = 4096;
/// Room for `PAUSE_BYTES`, and for all that a client may still send after it is paused.
const SEND_QUEUE_LIMIT: usize = 10 << 20;
/// How long an echo may wait for room in the shard's pools before its client is closed. All other
/// clients wait meanwhile.
const SEND_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub struct Echo {
    paused: Vec<ConnectionId>,
    is_paused: Vec<bool>,
}

/// A configuration in which the server can send back any message that it accepts.
pub fn defaults(protocol: Protocol, config: Config) -> Config {
    let config = config.protocol(protocol).send_queue_limit(SEND_QUEUE_LIMIT);
    if protocol != Protocol::RakNet {
        return config;
    }
    // RakNet peers split messages in any mode.
    let largest = config.message_size_limit(Mode::ReliableOrdered);
    config.all_channels(
        Mode::ALL.iter().fold(Channel::default(), |channel, &mode| channel.max_message_size(mode, largest)),
    )
}

/// The length of a client's send queue, in units of half the pause threshold: 2 pauses, and 0 resumes.
fn backlog(server: &Server, client: ConnectionId) -> Option<usize> {
    Some(
        (2 * server.queued_bytes(client)? / PAUSE_BYTES)
            .max(2 * server.queued_messages(client)? / PAUSE_MESSAGES),
    )
}

impl Echo {
    pub fn new(server: &Server) -> Self {
        Self {
            paused: Vec::with_capacity(server.max_connections()),
            is_paused: vec![false; server.max_connections()],
        }
    }

    pub fn run(mut self, server: &mut Server, stop: &AtomicBool) -> anyhow::Result<()> {
        while !stop.load(Ordering::Relaxed) {
            let timeout = if self.paused.is_empty() { 100 * POLL_INTERVAL } else { POLL_INTERVAL };
            let events = server.wait(timeout)?;
            self.resume_drained(server);
            for event in &events {
                if let Event::Message(message) = event {
                    self.echo(server, &message)?;
                }
            }
        }
        Ok(())
    }

    fn echo(&mut self, server: &mut Server, message: &Message) -> anyhow::Result<()> {
        let client = message.connection();
        let mut full_since = None;
        while server.send(client, message.delivery(), message.bytes()) == Err(SendError::Full)
            && message.mode().is_reliable()
        {
            if full_since.get_or_insert_with(Instant::now).elapsed() > SEND_TIMEOUT {
                server.close(client, TOO_SLOW);
            }
            server.wait_for_room(POLL_INTERVAL)?;
        }
        if backlog(server, client) >= Some(2)
            && !self.is_paused[client.index()]
            && server.pause_receiving(client, true).is_ok()
        {
            self.is_paused[client.index()] = true;
            self.paused.push(client);
        }
        Ok(())
    }

    fn resume_drained(&mut self, server: &mut Server) {
        self.paused.retain(|&client| {
            let stays = backlog(server, client) >= Some(1)
                || server.pause_receiving(client, false) == Err(SendError::Full);
            self.is_paused[client.index()] = stays;
            stays
        });
    }
}
