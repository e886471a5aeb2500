//! Connects `Lobby` and `Member` to a host. No other file of the module uses one.

use std::borrow::Borrow;
use std::time::Duration;

use super::member::Member;
use super::server::Lobby;
use crate::lockstep::Game;
use crate::lockstep::message_queue::CHANNELS;
use crate::{Client, Event, Events, Host};

impl Lobby {
    /// Handles the events of a poll, sends what is due and flushes. Returns the timeout for the
    /// server's next `wait`.
    ///
    /// Messages on channels other than 30 and 31 are ignored. To handle those yourself, pass `&events`.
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
        let timeout = self.transmit(server.clock(), |to, delivery, bytes| server.send(to, delivery, bytes));
        server.flush();
        timeout
    }
}

impl<G: Game> Member<G> {
    /// Handles the events of a poll, plays the ticks that are due, sends and flushes. Returns the
    /// timeout for the client's next `wait`. See [`advance`](Self::advance) for `input`.
    ///
    /// To reconnect, call this with a new client. Messages on channels other than 30 and 31 are
    /// ignored. To handle those yourself, pass `&events`.
    pub fn update(
        &mut self,
        client: &mut Client,
        events: impl Borrow<Events>,
        input: impl FnMut(&G) -> G::Input,
    ) -> Duration {
        // The client may have connected before the member saw it, or may replace one that is still
        // connected.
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
        self.drive(client, input)
    }

    /// The rest of [`update`](Self::update), for a game that has passed the events on itself.
    pub fn drive(&mut self, client: &mut Client, input: impl FnMut(&G) -> G::Input) -> Duration {
        match (client.is_connected(), self.is_connected()) {
            (true, false) => self.connect(),
            (true, true) => {}
            (false, _) => self.disconnect(),
        }
        self.advance(client.clock(), input);
        let timeout = self.transmit(client.clock(), |delivery, bytes| client.send(delivery, bytes));
        client.flush();
        timeout
    }
}
