//! The messages queued for one peer. A reliable message stays queued until the host accepts it.

use crate::base::bytes::{Reader, VecWriter};
use crate::{Delivery, Mode, SendError};

/// The channels for reliable and for unreliable messages. They are separate so that inputs are not
/// blocked behind a large snapshot.
pub const CHANNELS: [u8; 2] = [30, 31];

/// The capacity that the reliable queue keeps once it is empty.
const IDLE_CAPACITY: usize = 4096;
/// Ordinary traffic never leaves this many bytes queued.
const BACKED_UP_BYTES: usize = 64 << 10;

pub(crate) trait OutgoingMessage {
    fn is_reliable(&self) -> bool;

    fn write(&self, out: &mut VecWriter);
}

/// A reliable and an unreliable queue. Each message is stored after its length, a `u32`.
#[derive(Debug, Default)]
pub(crate) struct MessageQueue {
    reliable: Vec<u8>,
    unreliable: Vec<u8>,
}

impl MessageQueue {
    pub fn push(&mut self, message: &impl OutgoingMessage) {
        let queue = if message.is_reliable() { &mut self.reliable } else { &mut self.unreliable };
        let start = queue.len() + size_of::<u32>();
        message.write(VecWriter::appending(queue).u32(0));
        let len = (queue.len() - start) as u32;
        queue[start - size_of::<u32>()..start].copy_from_slice(&len.to_be_bytes());
    }

    pub fn len(&self) -> usize {
        self.reliable.len() + self.unreliable.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// No snapshot is added to a backed-up queue, so a server that keeps requesting them cannot make it
    /// grow.
    pub fn is_backed_up(&self) -> bool {
        self.len() > BACKED_UP_BYTES
    }

    /// Passes the queued messages to `send`. A reliable message that gets `SendError::Full` stays
    /// queued, with all after it. One that gets another error is dropped, and the first such error is
    /// returned.
    pub fn transmit(
        &mut self,
        mut send: impl FnMut(Delivery, &[u8]) -> Result<(), SendError>,
    ) -> Result<(), SendError> {
        for message in messages(&self.unreliable) {
            // A failure needs no handling, because the next message repeats this one's content.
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
            self.reliable.shrink_to(IDLE_CAPACITY);
        }
        outcome
    }
}

fn messages(queue: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut reader = Reader(queue);
    std::iter::from_fn(move || reader.u32().and_then(|len| reader.bytes(len as usize)))
}
