//! Several game threads on one server, each with connections of its own.

use super::connections::Presence;
use super::{Host, wrap_host};
use crate::base::{ConnectionId, SendError};
use crate::queues::{Command, CommandSender};

/// One of a server's further game threads, from [`Server::take_workers`](crate::Server::take_workers).
/// It has all the methods of [`Host`], for the connections that are handed over to it.
///
/// It has its own queues to every shard, so its messages pass through no other thread. Keep it
/// polled for as long as the server runs.
#[derive(Debug)]
pub struct Worker {
    pub(super) host: Host,
}

wrap_host!(Worker);

impl Host {
    /// This worker's number. The server itself is 0, and every connection starts with it.
    pub fn worker_index(&self) -> usize {
        self.senders.iter().next().map_or(0, CommandSender::worker)
    }

    /// Gives a connection to another worker, with nothing lost or reordered in either direction.
    ///
    /// It stays this worker's until its [`Left`](crate::Event::Left) event, or its disconnected event
    /// if that comes first. The other gets [`Arrived`](crate::Event::Arrived) only after this one has
    /// polled or flushed again, so whatever this one passes on when it sees `Left` is there in time.
    /// Receipts still go to the worker that sent the message.
    pub fn hand_over(&mut self, connection: ConnectionId, worker: usize) -> Result<(), SendError> {
        if worker >= self.config.workers || worker == self.worker_index() {
            return Err(SendError::NoSuchWorker(worker));
        }
        let (entry, sender) = (self.table.movable(connection)?, &mut self.senders[connection.shard()]);
        sender.try_send(Command::HandOver { slot: sender.slot(connection), to: worker as u8 })?;
        entry.presence = Presence::Leaving;
        Ok(())
    }
}
