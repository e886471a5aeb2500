//! The `echo` app. It loses no reliable message, and a client that does not read slows only itself.
//!
//! An echo for which `send` has no room waits in the client's backlog, and the client is paused until that is empty.

use std::time::Duration;

use tickwire::{Channel, Config, ConnectionId, Event, Host, Message, Mode, Protocol, SendError, Server};

use super::backlogs::Backlogs;
use super::close_code::TOO_SLOW;
use super::game::{Damaged, Game};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Echo {
    backlogs: Backlogs,
    /// The clients that have a backlog, or have yet to be resumed, the longest waiting first.
    paused: Vec<ConnectionId>,
    is_paused: Vec<bool>,
}

/// A configuration in which the server can send back any message that it accepts.
pub fn defaults(protocol: Protocol, config: Config) -> Config {
    let config = config.protocol(protocol);
    if protocol != Protocol::RakNet {
        return config;
    }
    // RakNet peers split messages in any mode.
    let largest = config.message_size_limit(Mode::ReliableOrdered);
    config.all_channels(
        Mode::ALL.iter().fold(Channel::default(), |channel, &mode| channel.max_message_size(mode, largest)),
    )
}

impl Game for Echo {
    const FORMAT: &str = "echo 1";

    fn step(&mut self, server: &mut Server) -> anyhow::Result<()> {
        let events = server.wait(POLL_INTERVAL)?;
        self.send_backlogs(server);
        events.iter().for_each(|event| self.on_event(server, event));
        Ok(())
    }

    fn on_event(&mut self, host: &mut Host, event: Event) {
        match event {
            Event::Message(message) => self.echo(host, &message),
            Event::Disconnected(client, _) => self.forget(client),
            _ => {}
        }
    }

    fn save(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Whether it is paused, and its backlog.
    fn save_client(&self, client: ConnectionId) -> Vec<u8> {
        [vec![self.is_paused[client.index()].into()], self.backlogs.save(client)].concat()
    }

    fn restore(&mut self, _: &[u8]) -> anyhow::Result<()> {
        Ok(())
    }

    fn restore_client(&mut self, host: &mut Host, client: ConnectionId, bytes: &[u8]) -> anyhow::Result<()> {
        let (&is_paused, backlog) = bytes.split_first().unwrap_or((&0, &[]));
        if is_paused != 0 {
            self.pause(host, client);
        }
        Ok(self.backlogs.restore(client, backlog).ok_or(Damaged)?)
    }
}

impl Echo {
    pub fn new(clients: usize) -> Self {
        Self {
            backlogs: Backlogs::new(clients),
            paused: Vec::with_capacity(clients),
            is_paused: vec![false; clients],
        }
    }

    fn echo(&mut self, server: &mut Host, message: &Message) {
        let (client, is_reliable) = (message.connection(), message.mode().is_reliable());
        let is_behind_others = is_reliable && self.backlogs.len(client) > 0;
        let is_unsent = is_behind_others
            || server.send(client, message.delivery(), message.bytes()) == Err(SendError::Full);
        if is_unsent && is_reliable {
            self.hold(server, message);
        }
    }

    /// When all backlogs together are full, the client with the longest is closed.
    fn hold(&mut self, server: &mut Host, message: &Message) {
        let client = message.connection();
        while !self.backlogs.push(client, message.delivery(), message.bytes()) {
            let longest =
                self.paused.iter().copied().chain([client]).max_by_key(|&other| self.backlogs.len(other));
            let longest = longest.unwrap_or(client);
            server.close(longest, TOO_SLOW);
            self.forget(longest);
            if longest == client {
                return;
            }
        }
        self.pause(server, client);
    }

    fn pause(&mut self, server: &mut Host, client: ConnectionId) {
        if !std::mem::replace(&mut self.is_paused[client.index()], true) {
            self.paused.push(client);
            // If the command queue is full, the backlogs' limit is what stops the client.
            let _ = server.pause_receiving(client, true);
        }
    }

    fn send_backlogs(&mut self, server: &mut Server) {
        self.paused.retain(|&client| {
            self.backlogs.send(client, server);
            let stays = self.backlogs.len(client) > 0
                || server.pause_receiving(client, false) == Err(SendError::Full);
            self.is_paused[client.index()] = stays;
            stays
        });
    }

    fn forget(&mut self, client: ConnectionId) {
        if std::mem::take(&mut self.is_paused[client.index()]) {
            self.backlogs.clear(client);
            self.paused.retain(|&other| other != client);
        }
    }
}
