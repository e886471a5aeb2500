//! Each connection's account with its shard.

use crate::base::memory::PAGE;
use crate::config::limits::MESSAGE_OVERHEAD;

/// What one connection has in the send pool, which its limits are checked against.
#[derive(Default)]
pub(crate) struct QueuedSends {
    pub messages: u32,
    /// The number of payloads, which is less where messages are bundled.
    pub(super) payloads: u32,
    /// The position of the newest in the command queue.
    pub(super) newest_command: u32,
    small_bytes: u32,
    pub(super) large_bytes: u32,
}

impl QueuedSends {
    pub fn bytes(&self) -> usize {
        self.small_bytes as usize + self.large_bytes as usize
    }

    /// About what the small messages take of the pool.
    pub fn small_cost(&self) -> usize {
        self.small_bytes as usize + self.payloads as usize * MESSAGE_OVERHEAD
    }

    #[inline]
    pub fn add(&mut self, len: usize) {
        self.payloads += 1;
        self.add_to_bundle(len);
    }

    #[inline]
    pub fn add_to_bundle(&mut self, len: usize) {
        self.messages += 1;
        *self.bytes_like(len) += len as u32;
    }

    #[inline]
    pub fn remove(&mut self, payload_len: usize, messages: u16) {
        // A bundle has a length byte for each member, which was never counted.
        let len = payload_len - if messages > 1 { messages.into() } else { 0 };
        (self.payloads, self.messages) = (self.payloads - 1, self.messages - u32::from(messages));
        *self.bytes_like(len) -= len as u32;
    }

    fn bytes_like(&mut self, len: usize) -> &mut u32 {
        if len > PAGE { &mut self.large_bytes } else { &mut self.small_bytes }
    }
}
