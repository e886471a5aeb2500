//! A RakNet client written from the wire format alone, sharing no code with the library.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::sim::Simulator;

pub const MAGIC: [u8; 16] =
    [0, 0xFF, 0xFF, 0, 0xFE, 0xFE, 0xFE, 0xFE, 0xFD, 0xFD, 0xFD, 0xFD, 0x12, 0x34, 0x56, 0x78];
const SOME_ADDRESS: [u8; 7] = [4, 0x80, 0xFF, 0xFF, 0xFE, 0x4A, 0xBC];

fn u24(value: u32) -> Vec<u8> {
    value.to_le_bytes()[..3].to_vec()
}

pub fn request_1(version: u8, mtu: usize) -> Vec<u8> {
    [&[5], &MAGIC[..], &[version], &vec![0; mtu - 46]].concat()
}

/// `cookie` is empty, or has the cookie and a zero.
pub fn request_2(cookie: &[u8], mtu: u16, guid: u64) -> Vec<u8> {
    [&[7], &MAGIC[..], cookie, &SOME_ADDRESS, &mtu.to_be_bytes(), &guid.to_be_bytes()].concat()
}

/// A frame's header. `mode` is its value on the wire.
#[derive(Debug, Default, Clone, Copy)]
pub struct Frame {
    pub mode: u8,
    pub index: u32,
    pub sequence: u32,
    pub order: u32,
    pub channel: u8,
    /// The count, the id and the index.
    pub split: Option<(u32, u16, u32)>,
}

impl Frame {
    pub fn with(self, bytes: &[u8]) -> Vec<u8> {
        let field =
            |modes: &[u8], bytes: Vec<u8>| if modes.contains(&self.mode) { bytes } else { Vec::new() };
        let split = self.split.map(|(count, id, index)| {
            [&count.to_be_bytes()[..], &id.to_be_bytes(), &index.to_be_bytes()].concat()
        });
        [
            vec![self.mode << 5 | u8::from(split.is_some()) << 4],
            (8 * bytes.len() as u16).to_be_bytes().to_vec(),
            field(&[2, 3, 4], u24(self.index)),
            field(&[1, 4], u24(self.sequence)),
            field(&[1, 3, 4], [u24(self.order), vec![self.channel]].concat()),
            split.unwrap_or_default(),
            bytes.to_vec(),
        ]
        .concat()
    }
}

/// The numbers in all the ACKs, or all the NACKs, among these datagrams.
pub fn listed(kind: u8, datagrams: &[Vec<u8>]) -> Vec<u32> {
    let mut numbers = Vec::new();
    for mut records in datagrams.iter().filter(|datagram| datagram[0] == kind).map(|datagram| &datagram[3..])
    {
        while let Some(record) = records.split_off(..if records.first() == Some(&1) { 4 } else { 7 }) {
            let number = |bytes: &[u8]| u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]);
            numbers.extend(number(&record[1..])..=number(&record[record.len() - 3..]));
        }
    }
    numbers
}

pub struct RawClient {
    pub address: SocketAddr,
    pub server: SocketAddr,
    pub next_number: u32,
    next_index: u32,
}

impl RawClient {
    pub fn new(address: SocketAddr, server: SocketAddr) -> Self {
        Self { address, server, next_number: 0, next_index: 0 }
    }

    /// Returns what the server sends in the next 11 ms.
    pub fn exchange(&self, sim: &mut Simulator, datagram: &[u8]) -> Vec<Vec<u8>> {
        sim.capture();
        sim.inject(self.address, self.server, datagram);
        sim.advance(Duration::from_millis(11));
        sim.capture()
            .iter()
            .filter(|datagram| datagram.to == self.address)
            .map(|datagram| datagram.bytes.clone())
            .collect()
    }

    /// A header in this mode, with the next reliable index if it needs one.
    pub fn frame(&mut self, mode: u8) -> Frame {
        let frame = Frame { mode, index: self.next_index, ..Frame::default() };
        self.next_index += u32::from(mode >= 2);
        frame
    }

    pub fn send(&mut self, sim: &mut Simulator, frames: &[u8]) -> Vec<Vec<u8>> {
        self.next_number = self.next_number.wrapping_add(1);
        self.exchange(sim, &[&[0x84], &u24(self.next_number.wrapping_sub(1))[..], frames].concat())
    }

    /// Sends the connection request, and returns the answers.
    pub fn request(&mut self, sim: &mut Simulator, guid: u64, password: &[u8]) -> Vec<Vec<u8>> {
        let frame = self
            .frame(2)
            .with(&[&[9], &guid.to_be_bytes()[..], &77_u64.to_be_bytes(), &[0], password].concat());
        self.send(sim, &frame)
    }

    /// Acknowledges the acceptance, and confirms it with ordering index 0 on channel 0.
    pub fn confirm(&mut self, sim: &mut Simulator) {
        self.exchange(sim, &[0xC0, 0, 1, 1, 0, 0, 0]);
        let frame = self.frame(3).with(&[&[0x13], &SOME_ADDRESS[..], &[0; 16]].concat());
        self.send(sim, &frame);
    }

    pub fn connect(&mut self, sim: &mut Simulator, guid: u64) {
        self.exchange(sim, &request_2(&[], 1400, guid));
        self.request(sim, guid, b"");
        self.confirm(sim);
    }
}
