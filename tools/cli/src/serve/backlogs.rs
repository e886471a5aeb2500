//! Queues of messages that wait for room to be sent, one for each client.
//!
//! They share chunks of memory that is reserved at the start, and that the system supplies only when it is used.

use tickwire::{ConnectionId, Delivery, Mode, SendError, Server};

const CHUNK: usize = 4096;
/// A paused client can still send its receive window and the large messages that it has been granted.
const BYTES_PER_CLIENT: usize = 8 << 20;
const MAX_BYTES: usize = 512 << 20;
/// A message's length, key, mode and channel.
const HEADER: usize = 10;
const NO_KEY: u32 = u32::MAX;

struct Chunk {
    bytes: [u8; CHUNK],
    next: usize,
}

/// Bytes in a chain of chunks. It has none while it is empty.
#[derive(Clone, Copy, Default)]
struct Queue {
    first: usize,
    last: usize,
    /// Where the bytes start in the first chunk.
    start: usize,
    len: usize,
}

pub struct Backlogs {
    chunks: Vec<Chunk>,
    free: Vec<usize>,
    /// By connection index.
    queues: Vec<Queue>,
}

fn encode(delivery: Delivery, len: usize) -> [u8; HEADER] {
    let ([a, b, c, d], [e, f, g, h]) =
        ((len as u32).to_le_bytes(), delivery.key().map_or(NO_KEY, u32::from).to_le_bytes());
    let mode = Mode::ALL.iter().position(|&mode| mode == delivery.mode()).unwrap_or_default();
    [a, b, c, d, e, f, g, h, mode as u8, delivery.channel()]
}

fn decode([a, b, c, d, e, f, g, h, mode, channel]: [u8; HEADER]) -> Option<(Delivery, usize)> {
    let (delivery, key) = (Mode::ALL.get(usize::from(mode))?.on(channel), u32::from_le_bytes([e, f, g, h]));
    Some((
        u16::try_from(key).map_or(delivery, |key| delivery.with_key(key)),
        u32::from_le_bytes([a, b, c, d]) as usize,
    ))
}

impl Backlogs {
    pub fn new(clients: usize) -> Self {
        let chunks = clients.saturating_mul(BYTES_PER_CLIENT).min(MAX_BYTES) / CHUNK;
        Self {
            chunks: Vec::with_capacity(chunks),
            free: Vec::with_capacity(chunks),
            queues: vec![Queue::default(); clients],
        }
    }

    /// The bytes that wait for a client.
    pub fn len(&self, client: ConnectionId) -> usize {
        self.queues[client.index()].len
    }

    /// Returns whether there was room.
    pub fn push(&mut self, client: ConnectionId, delivery: Delivery, bytes: &[u8]) -> bool {
        let vacant = self.chunks.capacity() - self.chunks.len() + self.free.len();
        let has_room = (HEADER + bytes.len()).div_ceil(CHUNK) <= vacant;
        if has_room {
            self.write(client.index(), &encode(delivery, bytes.len()));
            self.write(client.index(), bytes);
        }
        has_room
    }

    /// Sends a client's messages until the answer is "full".
    pub fn send(&mut self, client: ConnectionId, server: &mut Server) {
        while self.len(client) > 0 {
            let mut header = [0; HEADER];
            self.read(client.index(), 0, &mut header);
            let Some((delivery, len)) = decode(header) else { return };
            if server.send_with(client, delivery, len, |bytes| self.read(client.index(), HEADER, bytes))
                == Err(SendError::Full)
            {
                return;
            }
            self.consume(client.index(), HEADER + len);
        }
    }

    pub fn save(&self, client: ConnectionId) -> Vec<u8> {
        let mut bytes = vec![0; self.len(client)];
        self.read(client.index(), 0, &mut bytes);
        bytes
    }

    /// `None` if the bytes are damaged, or there is no room.
    pub fn restore(&mut self, client: ConnectionId, mut bytes: &[u8]) -> Option<()> {
        while let Some((&header, rest)) = bytes.split_first_chunk() {
            let (delivery, len) = decode(header)?;
            let (message, rest) = rest.split_at_checked(len)?;
            bytes = self.push(client, delivery, message).then_some(rest)?;
        }
        bytes.is_empty().then_some(())
    }

    pub fn clear(&mut self, client: ConnectionId) {
        self.consume(client.index(), self.len(client));
    }

    fn write(&mut self, index: usize, mut bytes: &[u8]) {
        let queue = &mut self.queues[index];
        while !bytes.is_empty() {
            let at = (queue.start + queue.len) % CHUNK;
            if at == 0 {
                let chunk = self.free.pop().unwrap_or_else(|| {
                    self.chunks.push(Chunk { bytes: [0; CHUNK], next: 0 });
                    self.chunks.len() - 1
                });
                *(if queue.len == 0 { &mut queue.first } else { &mut self.chunks[queue.last].next }) = chunk;
                queue.last = chunk;
            }
            let (part, rest) = bytes.split_at(bytes.len().min(CHUNK - at));
            self.chunks[queue.last].bytes[at..][..part.len()].copy_from_slice(part);
            (queue.len, bytes) = (queue.len + part.len(), rest);
        }
    }

    /// Fills `target` from `offset` on, and returns its length.
    fn read(&self, index: usize, offset: usize, target: &mut [u8]) -> usize {
        let (mut chunk, mut at, mut filled) =
            (self.queues[index].first, self.queues[index].start + offset, 0);
        while filled < target.len() {
            if at >= CHUNK {
                (chunk, at) = (self.chunks[chunk].next, at - CHUNK);
            }
            let len = (CHUNK - at).min(target.len() - filled);
            target[filled..][..len].copy_from_slice(&self.chunks[chunk].bytes[at..][..len]);
            (at, filled) = (at + len, filled + len);
        }
        filled
    }

    fn consume(&mut self, index: usize, len: usize) {
        let queue = &mut self.queues[index];
        let end = queue.start + len;
        queue.len -= len;
        // An empty queue gives up its last chunk too.
        let (chunks, start) =
            if queue.len == 0 { (end.div_ceil(CHUNK), 0) } else { (end / CHUNK, end % CHUNK) };
        for _ in 0..chunks {
            self.free.push(queue.first);
            queue.first = self.chunks[queue.first].next;
        }
        queue.start = start;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn queues_keep_their_bytes_apart_and_give_all_chunks_back() {
        let (mut backlogs, mut models) = (Backlogs::new(3), vec![VecDeque::new(); 3]);
        for step in 0..3000_usize {
            let (index, len) = (step * 7 % 3, step * step % 9001 / (1 + step % 4 * 50) * (step % 11).min(1));
            let model: &mut VecDeque<u8> = &mut models[index];
            if step % 5 < 2 {
                let bytes: Vec<u8> = (0..len).map(|at| (at + step) as u8).collect();
                backlogs.write(index, &bytes);
                model.extend(bytes);
            } else {
                let mut bytes = vec![0; len.min(model.len())];
                backlogs.read(index, 0, &mut bytes);
                backlogs.consume(index, bytes.len());
                assert!(model.drain(..bytes.len()).eq(bytes));
            }
        }
        (0..3).for_each(|index| backlogs.consume(index, models[index].len()));
        assert_eq!(backlogs.free.len(), backlogs.chunks.len());
    }
}
