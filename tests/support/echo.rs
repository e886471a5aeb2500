//! A game that survives hot restarts, and a player who checks that nothing went missing in them.

use std::collections::HashMap;
use std::error::Error;

use tickwire::{Client, ConnectionId, DisconnectReason, Event, GameState, Host, Mode, Restartable, Server};

use super::numbered;

/// Echoes reliable messages, which must come in the order of their numbers.
#[derive(Default)]
pub struct EchoGame {
    pub next: HashMap<ConnectionId, u32>,
    pub ends: Vec<DisconnectReason>,
    /// How many processes have had its state before.
    pub generation: u8,
    pub refusal: Option<&'static str>,
}

impl EchoGame {
    pub fn serve(&mut self, host: &mut Host) {
        host.poll().unwrap().iter().for_each(|event| self.event(host, event));
        host.flush();
    }
}

impl Restartable for EchoGame {
    fn event(&mut self, host: &mut Host, event: Event) {
        match event {
            Event::Connected(peer) => assert_eq!(self.next.insert(peer.connection(), 0), None),
            Event::Message(message) => {
                let next = self.next.get_mut(&message.connection()).unwrap();
                assert!(message.bytes() == numbered(*next, message.bytes().len()), "{next} is not next");
                *next += 1;
                host.send(message.connection(), message.delivery(), message.bytes()).unwrap();
            }
            Event::Disconnected(connection, reason) => {
                self.next.remove(&connection);
                self.ends.push(reason);
            }
            _ => {}
        }
    }

    fn save(&mut self, _: &Server, state: &mut GameState) {
        state.set_server([self.generation]);
        self.next.iter().for_each(|(&connection, next)| state.set_connection(connection, next.to_le_bytes()));
    }

    fn restore(&mut self, _: &mut Server, state: &mut GameState) -> Result<(), Box<dyn Error>> {
        self.generation = state.server()[0] + 1;
        for (connection, bytes) in state.connections() {
            self.next.insert(connection, u32::from_le_bytes(bytes.try_into()?));
        }
        self.refusal.map_or(Ok(()), |reason| Err(reason.into()))
    }
}

pub struct EchoPlayer {
    pub client: Client,
    pub sent: u32,
    pub echoed: u32,
    pub end: Option<DisconnectReason>,
}

impl EchoPlayer {
    pub fn new(client: Client) -> Self {
        Self { client, sent: 0, echoed: 0, end: None }
    }

    /// Now and then the message takes several packets.
    pub fn send(&mut self) {
        let message = numbered(self.sent, if self.sent % 16 == 7 { 5000 } else { 60 });
        self.sent += u32::from(self.client.send(Mode::ReliableOrdered, &message).is_ok());
        self.client.flush();
    }

    pub fn poll(&mut self) {
        for event in &self.client.poll().unwrap() {
            match event {
                Event::Message(message) if message.channel() == 0 => {
                    let expected = numbered(self.echoed, message.bytes().len());
                    assert!(message.bytes() == expected, "echo {} is not next", self.echoed);
                    self.echoed += 1;
                }
                Event::Disconnected(_, reason) => self.end = Some(reason),
                _ => {}
            }
        }
    }

    pub fn has_every_echo(&self) -> bool {
        self.end.is_none() && self.client.is_connected() && self.sent == self.echoed
    }
}
