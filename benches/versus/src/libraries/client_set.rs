//! Many polled clients, each with its own socket, behind one [`Host`].

use std::time::Duration;

use super::host::{Host, OnMessage, Reliability};

/// The most handshakes under way at once.
const MAX_CONNECTING: usize = 128;

/// A poll without a wait polls only the clients that have just sent, as each one's own game loop would, and the watched.
/// A poll with a wait polls them all, and returns at once.
pub struct ClientSet<C> {
    clients: Vec<C>,
    pending: Vec<usize>,
    watched: Vec<usize>,
    connected: usize,
}

impl<C: Host> ClientSet<C> {
    pub fn new(count: usize, make: impl Fn(usize) -> anyhow::Result<C>) -> anyhow::Result<Self> {
        Ok(Self {
            clients: (0..count).map(make).collect::<Result<_, _>>()?,
            pending: Vec::new(),
            watched: Vec::new(),
            connected: 0,
        })
    }
}

impl<C: Host> Host for ClientSet<C> {
    fn connections(&self) -> usize {
        self.connected
    }

    fn send(&mut self, to: usize, reliability: Reliability, bytes: &[u8]) {
        self.clients[to].send(0, reliability, bytes);
        self.pending.push(to);
    }

    fn flush(&mut self) {
        self.pending.dedup();
        self.pending.iter().for_each(|&index| self.clients[index].flush());
    }

    fn watch(&mut self, client: usize) {
        self.watched.push(client);
    }

    fn poll(&mut self, wait: Duration, on_message: OnMessage) {
        if wait.is_zero() {
            for index in self.pending.drain(..).chain(self.watched.iter().copied()) {
                self.clients[index].poll(wait, &mut |_, bytes| on_message(index, bytes));
            }
            return;
        }
        self.pending.clear();
        for (index, client) in self.clients.iter_mut().enumerate().take(self.connected + MAX_CONNECTING) {
            client.poll(Duration::ZERO, &mut |_, bytes| on_message(index, bytes));
            client.flush();
        }
        self.connected +=
            self.clients[self.connected..].iter().take_while(|client| client.connections() > 0).count();
    }
}
