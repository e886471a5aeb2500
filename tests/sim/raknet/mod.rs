//! RakNet: between two Tickwire hosts, and against bytes written by hand.

mod delivery;
mod frames;
mod handshake;
mod receipts;
mod slow_acks;

use tickwire::sim::Simulator;
use tickwire::{Config, Protocol, Server};

use crate::pair::{CLIENT, SERVER};
use crate::support::raknet::RawClient;
use crate::support::{Log, numbered, small};

const GUID: u64 = 0x0102_0304_0506_0708;

fn config() -> Config {
    small().protocol(Protocol::RakNet).raknet_guid(GUID)
}

/// A [`numbered`] message behind a byte that RakNet passes on.
fn message(number: u32, len: usize) -> Vec<u8> {
    [&[0xFE], &numbered(number, len - 1)[..]].concat()
}

/// A server, and a client whose every byte the test writes.
struct Bench {
    sim: Simulator,
    server: Server,
    raw: RawClient,
    log: Log,
}

impl Bench {
    fn new(config: Config) -> Self {
        let mut sim = Simulator::new(1);
        Self {
            server: sim.server(SERVER, config).unwrap(),
            sim,
            raw: RawClient::new(CLIENT, SERVER),
            log: Log::default(),
        }
    }

    fn connected(config: Config) -> Self {
        let mut bench = Self::new(config);
        bench.raw.connect(&mut bench.sim, 1);
        assert_eq!(bench.poll().connected.len(), 1);
        bench
    }

    fn exchange(&mut self, datagram: &[u8]) -> Vec<Vec<u8>> {
        self.raw.exchange(&mut self.sim, datagram)
    }

    fn send(&mut self, frames: &[u8]) -> Vec<Vec<u8>> {
        self.raw.send(&mut self.sim, frames)
    }

    fn poll(&mut self) -> &Log {
        self.log.take(self.server.poll().unwrap());
        self.server.flush();
        &self.log
    }

    /// The second byte of each message that has come since the last call.
    fn take_marks(&mut self) -> Vec<u8> {
        self.poll();
        self.log.messages.drain(..).map(|message| message.bytes[1]).collect()
    }
}
