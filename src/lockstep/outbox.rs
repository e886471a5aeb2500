//! What waits to be sent to one peer. A reliable message stays here until the host has room for it.

use super::Put;
use crate::base::bytes::Reader;
use crate::base::{Delivery, Mode, SendError};

/// For reliable and for unreliable messages. They are apart so that inputs pass a snapshot.
pub(crate) const CHANNELS: [u8; 2] = [30, 31];

/// The capacity that an emptied queue keeps.
const KEPT: usize = 4096;
/// More than ordinary traffic leaves waiting.
const BACKED_UP: usize = 64 << 10;

pub(crate) trait Outgoing {
    fn is_reliable(&self) -> bool;

    fn write(&self, out: &mut Vec<u8>);
}

/// Two queues of messages, each message after its length.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    reliable: Vec<u8>,
    unreliable: Vec<u8>,
}

impl Outbox {
    pub fn push(&mut self, message: &impl Outgoing) {
        let queue = if message.is_reliable() { &mut self.reliable } else { &mut self.unreliable };
        let start = queue.u32(0).len();
        message.write(queue);
        let len = (queue.len() - start) as u32;
        queue[start - size_of::<u32>()..start].copy_from_slice(&len.to_be_bytes());
    }

    pub fn len(&self) -> usize {
        self.reliable.len() + self.unreliable.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Then no snapshot is added, so a server that keeps asking cannot make the queue grow.
    pub fn is_backed_up(&self) -> bool {
        self.len() > BACKED_UP
    }

    /// Stops at a reliable message that finds the host full. One that fails otherwise is dropped,
    /// and its error returned.
    pub fn transmit(
        &mut self,
        mut send: impl FnMut(Delivery, &[u8]) -> Result<(), SendError>,
    ) -> Result<(), SendError> {
        for message in messages(&self.unreliable) {
            // The next one repeats all that this one says.
            let _ = send(Mode::Unreliable.on(CHANNELS[1]), message);
        }
        self.unreliable.clear();
        let (mut taken, mut outcome) = (0, Ok(()));
        for message in messages(&self.reliable) {
            match send(Mode::ReliableOrdered.on(CHANNELS[0]), message) {
                Err(SendError::Full) => break,
                sent => outcome = outcome.and(sent),
            }
            taken += size_of::<u32>() + message.len();
        }
        self.reliable.drain(..taken);
        if self.reliable.is_empty() {
            self.reliable.shrink_to(KEPT);
        }
        outcome
    }
}

fn messages(queue: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut reader = Reader(queue);
    std::iter::from_fn(move || reader.u32().and_then(|len| reader.bytes(len as usize)))
}
