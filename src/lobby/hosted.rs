//! Ties the two state machines to hosts. Nothing else in the module sees one.

use std::borrow::Borrow;
use std::time::Duration;

use super::{Lobby, Member};
use crate::host::{Client, Event, Events, Host};
use crate::lockstep::{CHANNELS, Game};

impl Lobby {
    /// Takes the events of a poll, sends what is due and flushes. Returns how long the server can
    /// wait for more.
    ///
    /// Messages on channels other than 30 and 31 are left to the caller, who can lend the events
    /// instead of giving them.
    pub fn update(&mut self, server: &mut Host, events: impl Borrow<Events>) -> Duration {
        for event in events.borrow() {
            match event {
                Event::Connected(peer) if let Some(user_id) = peer.user_id() => {
                    self.identify(peer.connection(), user_id, peer.user_data())
                }
                Event::Message(message) if CHANNELS.contains(&message.channel()) => {
                    self.receive(message.arrived_at(), message.connection(), message.bytes())
                }
                Event::Disconnected(connection, _) | Event::Left(connection, _) => {
                    self.disconnect(server.clock(), connection)
                }
                _ => {}
            }
        }
        let patience = self.transmit(server.clock(), |to, delivery, bytes| server.send(to, delivery, bytes));
        server.flush();
        patience
    }
}

impl<G: Game> Member<G> {
    /// Takes the events of a poll, plays the ticks that are due, sends and flushes. Returns how
    /// long the client can wait for more. See [`advance`](Self::advance) for `input`.
    ///
    /// To reconnect, go on with a new client. Messages on channels other than 30 and 31 are left
    /// to the caller, who can lend the events instead of giving them.
    pub fn update(
        &mut self,
        client: &mut Client,
        events: impl Borrow<Events>,
        input: impl FnMut(&G) -> G::Input,
    ) -> Duration {
        // A member may be given a client that has connected already, or one in place of a live one.
        if events.borrow().iter().any(|event| matches!(event, Event::Connected(_)))
            || (client.is_connected() && !self.is_connected())
        {
            self.connect();
        }
        for event in events.borrow() {
            if let Event::Message(message) = event
                && CHANNELS.contains(&message.channel())
            {
                self.receive(message.arrived_at(), message.bytes());
            }
        }
        if !client.is_connected() {
            self.disconnect();
        }
        self.advance(client.clock(), input);
        let patience = self.transmit(client.clock(), |delivery, bytes| client.send(delivery, bytes));
        client.flush();
        patience
    }
}
