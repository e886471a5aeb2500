//! The messages that a scenario's clients send: a sequence number, the time at which the message was
//! due, and a filler that the client can verify in the echo.

use std::time::Duration;

pub const HEADER_LEN: usize = 8;
/// The filler is a slice of one fixed pattern. It starts at one of this many offsets, chosen by the
/// client's and the message's numbers.
const OFFSETS: usize = 251;

#[derive(Clone, Copy)]
pub struct PayloadHeader {
    pub number: u32,
    /// The low bits of a count of microseconds, which is enough for round trips of up to an hour.
    due: u32,
}

impl PayloadHeader {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (number, rest) = bytes.split_first_chunk()?;
        Some(Self { number: u32::from_le_bytes(*number), due: u32::from_le_bytes(*rest.first_chunk()?) })
    }

    /// When the message was due, given that this was not long before `now`.
    pub fn due(self, now: Duration) -> Duration {
        now.saturating_sub(Duration::from_micros((now.as_micros() as u32).wrapping_sub(self.due).into()))
    }
}

/// Composes and verifies the messages of one stream. All clients of a group share it.
pub struct Payloads {
    pattern: Vec<u8>,
    /// The protocol's prefix, and then the message.
    message: Vec<u8>,
    size: usize,
}

impl Payloads {
    pub fn new(prefix: &[u8], size: usize) -> Self {
        let pattern = (0..(size + OFFSETS) as u32).map(|index| (index.wrapping_mul(0x9E37_79B1) >> 24) as u8);
        Self { pattern: pattern.collect(), message: [prefix, &vec![0; size]].concat(), size }
    }

    fn filler(&self, client: usize, number: u32) -> std::ops::Range<usize> {
        let start = (client + number as usize) % OFFSETS;
        start..start + self.size - HEADER_LEN
    }

    pub fn compose(&mut self, client: usize, number: u32, due: Duration) -> &[u8] {
        let filler = self.filler(client, number);
        let start = self.message.len() - self.size;
        let message = &mut self.message[start..];
        message[..4].copy_from_slice(&number.to_le_bytes());
        message[4..HEADER_LEN].copy_from_slice(&(due.as_micros() as u32).to_le_bytes());
        message[HEADER_LEN..].copy_from_slice(&self.pattern[filler]);
        &self.message
    }

    /// The message's header, if it is one that this client could have sent.
    pub fn verify(&self, client: usize, message: &[u8]) -> Option<PayloadHeader> {
        PayloadHeader::read(message)
            .filter(|header| message[HEADER_LEN..] == self.pattern[self.filler(client, header.number)])
    }
}
