//! The checksum wire, written from `docs/protocol.md` and sharing no code with the library.
//! Tests use it to say things that an honest peer never would.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::sim::Simulator;

pub const FIRST_PACKET: u64 = 0xFF_FF00;
pub const FIRST_ID: u16 = 0xFFF0;
pub const PROTOCOL_ID: [u8; 8] = [0; 8];
pub const HEADER: usize = 17;

/// The first bytes of packets.
pub const COOKIE: u8 = 0x21;
pub const DENY: u8 = 0x22;
pub const REPLY: u8 = 0x23;
pub const JOIN: u8 = 0x24;
pub const VERDICT: u8 = 0x25;
pub const DATA: u8 = 0x28;
pub const RESET_PROBE: u8 = 0x2A;
pub const RESET: u8 = 0x2B;

/// Appends the checksum of `salt` followed by the packet.
pub fn with_checksum(salt: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let packet = parts.concat();
    let checksum = crc32fast::hash(&[salt, &packet].concat());
    [&packet[..], &checksum.to_be_bytes()].concat()
}

pub fn varint(mut value: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value > 0x7F {
        bytes.push(0x80 | value as u8);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

pub fn parameter(tag: u32, value: &[u8]) -> Vec<u8> {
    [&varint(tag)[..], &varint(value.len() as u32), value].concat()
}

/// Modes count from 1, in the order of `Mode::ALL`.
pub fn whole(mode: u8, channel: u8, id: u16, bytes: &[u8]) -> Vec<u8> {
    let id = if mode > 2 { &id.to_be_bytes()[..] } else { &[] };
    [&[mode << 5 | channel], id, &varint(bytes.len() as u32), bytes].concat()
}

/// For an unreliable mode, `id` is how many packets ago the message began.
pub fn fragment(mode: u8, channel: u8, id: u16, offset: u32, total: u32, bytes: &[u8]) -> Vec<u8> {
    let id = if mode > 2 { id.to_be_bytes().to_vec() } else { varint(id.into()) };
    [
        &[0xC0 | channel, mode << 5 | 1 << 2],
        &id[..],
        &varint(offset / 16),
        &varint(total),
        &varint(bytes.len() as u32),
        bytes,
    ]
    .concat()
}

/// `members` already have their length bytes.
pub fn bundle(mode: u8, channel: u8, id: u16, members: &[u8]) -> Vec<u8> {
    let id = if mode > 2 { &id.to_be_bytes()[..] } else { &[] };
    [&[0xC0 | channel, mode << 5 | 0x10], id, &varint(members.len() as u32), members].concat()
}

pub fn offer(mode: u8, channel: u8, id: u16, total: u32) -> Vec<u8> {
    [&[0xC0 | channel, mode << 5 | 2 << 2], &id.to_be_bytes()[..], &varint(total), &[0]].concat()
}

pub struct RawClient {
    pub address: SocketAddr,
    pub server: SocketAddr,
    pub nonce: [u8; 8],
    pub id: [u8; 4],
    pub server_id: [u8; 4],
    pub next_number: u64,
    /// The number and history that its packets acknowledge.
    pub ack: (u64, u32),
    pub parameters: Vec<u8>,
}

impl RawClient {
    pub fn new(address: SocketAddr, server: SocketAddr, nonce: u64) -> Self {
        let (nonce, ack) = (nonce.to_be_bytes(), (FIRST_PACKET - 1, 0));
        let (id, server_id, parameters) = ([0, 0, 0, 7], [0; 4], Vec::new());
        Self { address, server, nonce, id, server_id, next_number: FIRST_PACKET, ack, parameters }
    }

    /// The request of 64 bytes that every version has.
    pub fn bare_request(&self, version: u8, security: u8) -> Vec<u8> {
        with_checksum(
            &PROTOCOL_ID,
            &[&[version << 4], &[0xFF; 4], &self.nonce, &self.id, &PROTOCOL_ID, &[security], &[0; 34]],
        )
    }

    /// `offer` is the suite and Noise's message. It is padded to `len`.
    pub fn request(&self, security: u8, cookie: &[u8], offer: &[u8], len: usize) -> Vec<u8> {
        let destination = if cookie == [0; 16] { [0xFF; 4] } else { [cookie[0], 0, 0, 0] };
        let mut packet =
            [&[0x20], &destination[..], &self.nonce, &self.id, &PROTOCOL_ID, &[security], cookie, offer]
                .concat();
        packet.resize(packet.len().max(len - 4), 0);
        with_checksum(&PROTOCOL_ID, &[&packet])
    }

    /// A request with a key that nobody has the secret of.
    pub fn offer(&self, cookie: &[u8]) -> Vec<u8> {
        self.request(1, cookie, &[&[0][..], &[9; 32]].concat(), 256)
    }

    pub fn join_header(&self, cookie: &[u8]) -> Vec<u8> {
        [&[JOIN, cookie[0], 0, 0, 0], &self.nonce[..], &self.id, cookie].concat()
    }

    pub fn salt(&self) -> Vec<u8> {
        [&PROTOCOL_ID[..], &self.nonce, &[0]].concat()
    }

    pub fn join(&self, cookie: &[u8]) -> Vec<u8> {
        with_checksum(&self.salt(), &[&self.join_header(cookie), &[0, 0], &self.parameters])
    }

    /// Sends a datagram, and returns the server's answers.
    pub fn exchange(&self, sim: &mut Simulator, datagram: &[u8]) -> Vec<Vec<u8>> {
        sim.capture();
        sim.inject(self.address, self.server, datagram);
        sim.advance(Duration::from_micros(10));
        sim.capture()
            .into_iter()
            .filter(|answer| answer.to == self.address)
            .map(|answer| answer.bytes)
            .collect()
    }

    pub fn connect(mut self, sim: &mut Simulator) -> Self {
        let reply = self.exchange(sim, &self.request(0, &[0; 16], &[], 548)).remove(0);
        let verdict = self.exchange(sim, &self.join(&reply[13..29])).remove(0);
        assert_eq!((verdict[0], verdict[13]), (VERDICT, 0), "not an acceptance");
        self.server_id = verdict[14..18].try_into().unwrap();
        self
    }

    pub fn header(&mut self) -> Vec<u8> {
        let (number, ack) = (self.next_number.to_be_bytes(), self.ack.0.to_be_bytes());
        self.next_number += 1;
        [&[DATA], &self.server_id[..], &number[5..], &ack[5..], &self.ack.1.to_be_bytes()[1..], &[0xFF; 3]]
            .concat()
    }

    pub fn packet(&mut self, frames: &[u8]) -> Vec<u8> {
        let header = self.header();
        with_checksum(&self.salt(), &[&header, frames])
    }

    pub fn send(&mut self, sim: &mut Simulator, frames: &[u8]) -> Vec<Vec<u8>> {
        let packet = self.packet(frames);
        self.exchange(sim, &packet)
    }
}
