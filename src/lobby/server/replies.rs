//! The replies that are queued for each connection.

use std::collections::HashMap;

use crate::lobby::message::Reply;
use crate::lobby::refusal::Refusal;
use crate::lockstep::MessageQueue;
use crate::{ConnectionId, Delivery, SendError};

#[derive(Default)]
pub(super) struct ReplyQueues {
    queues: HashMap<ConnectionId, MessageQueue>,
    /// The connections whose queues are not empty, in the order that they were first written to.
    pending: Vec<ConnectionId>,
}

impl ReplyQueues {
    pub fn push(&mut self, to: ConnectionId, reply: &Reply) {
        let queue = self.queues.entry(to).or_default();
        if queue.is_empty() {
            self.pending.push(to);
        }
        queue.push(reply);
    }

    pub fn remove(&mut self, connection: ConnectionId) {
        self.queues.remove(&connection);
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Passes the queued replies to `send`. Returns the connections that have lost reliable messages,
    /// and so cannot stay in their rooms.
    pub fn transmit(
        &mut self,
        max_backlog: usize,
        mut send: impl FnMut(ConnectionId, Delivery, &[u8]) -> Result<(), SendError>,
    ) -> Vec<(ConnectionId, Refusal)> {
        let mut failures: Vec<(ConnectionId, Refusal)> = Vec::new();
        self.pending.retain(|&to| {
            let Some(queue) = self.queues.get_mut(&to) else { return false };
            let failure = match queue.transmit(|delivery, bytes| send(to, delivery, bytes)) {
                Err(SendError::TooLarge { .. }) => Refusal::SnapshotTooLarge,
                _ if queue.len() > max_backlog => Refusal::TooSlow,
                _ => return !queue.is_empty(),
            };
            *queue = MessageQueue::default();
            failures.push((to, failure));
            false
        });
        failures
    }
}
