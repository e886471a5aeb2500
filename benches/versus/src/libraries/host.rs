//! The interface through which the apps use every library.

use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Reliability {
    Unreliable,
    /// Reliable and ordered.
    Reliable,
}

/// Takes a connection's number and a message, and returns whether to send that back, reliably.
pub type OnMessage<'a> = &'a mut dyn FnMut(usize, &[u8]) -> bool;

/// A server, or a set of clients. Its connections are numbered from 0.
pub trait Host {
    fn connections(&self) -> usize;
    fn send(&mut self, to: usize, reliability: Reliability, bytes: &[u8]);
    fn flush(&mut self);
    /// Waits up to `wait` for messages.
    fn poll(&mut self, wait: Duration, on_message: OnMessage);

    /// Has every poll read this client, in a library whose clients read only when they are told to.
    fn watch(&mut self, _client: usize) {}

    /// Lets time pass while the game has nothing to do.
    fn idle(&mut self, span: Duration) {
        std::thread::sleep(span);
    }

    fn broadcast(&mut self, bytes: &[u8]) {
        (0..self.connections()).for_each(|to| self.send(to, Reliability::Unreliable, bytes));
    }
}
