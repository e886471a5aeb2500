//! What the test suites share.
#![allow(dead_code, reason = "each suite uses its own part")]

pub mod echo;
#[cfg(all(feature = "shards", target_os = "linux"))]
pub mod live;
pub mod raknet;
pub mod raw;
pub mod seeds;
#[cfg(all(feature = "shards", target_os = "linux"))]
pub mod sidecar;
pub mod snapshot;
#[cfg(all(feature = "shards", target_os = "linux"))]
pub mod veth;
pub mod zones;

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::{Config, ConnectionId, Delivery, DisconnectReason, Event, Events, LinkQuality, Mode};

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

pub fn p99(mut spans: Vec<Duration>) -> Duration {
    spans.sort_unstable();
    spans[spans.len() * 99 / 100]
}

/// The defaults, with tables that are quick to set up.
pub fn small() -> Config {
    Config::default().max_connections(8)
}

/// The same, with room for several connections to queue all that one may.
pub fn roomy() -> Config {
    small().max_queued_messages(16_384).small_message_pool(8 << 20).large_message_pool(16 << 20)
}

/// A message of any length whose content follows from its number, which it starts with.
pub fn numbered(number: u32, len: usize) -> Vec<u8> {
    let filler = (0u32..).flat_map(|index| (index.wrapping_mul(0x9E37_79B1) ^ number).to_le_bytes());
    filler.take(len).collect()
}

/// A Radon datagram.
pub fn radon(stream: u16, number: u32, ack: u32, history: u32, payload: &[u8]) -> Vec<u8> {
    [
        &[0x6E, 0x52],
        &stream.to_le_bytes()[..],
        &number.to_le_bytes(),
        &ack.to_le_bytes(),
        &history.to_le_bytes(),
        payload,
    ]
    .concat()
}

#[derive(Debug, Clone)]
pub struct Received {
    pub connection: ConnectionId,
    pub delivery: Delivery,
    pub bytes: Vec<u8>,
    pub arrived_at: Duration,
}

impl Received {
    /// The number of a [`numbered`] message, which must be intact.
    pub fn number(&self) -> u32 {
        let number = u32::from_le_bytes(*self.bytes.first_chunk().unwrap());
        assert!(self.bytes == numbered(number, self.bytes.len()), "message {number} is damaged");
        number
    }
}

/// An owned copy of a host's events. It also holds them to their promised order.
#[derive(Debug, Default)]
pub struct Log {
    pub requests: Vec<(ConnectionId, Vec<u8>)>,
    pub connected: Vec<ConnectionId>,
    pub hellos: Vec<Vec<u8>>,
    pub users: Vec<Option<(u64, Vec<u8>)>>,
    pub messages: Vec<Received>,
    pub delivered: Vec<u64>,
    pub lost: Vec<Option<u64>>,
    pub qualities: Vec<LinkQuality>,
    pub moves: Vec<SocketAddr>,
    pub disconnected: Vec<(ConnectionId, DisconnectReason)>,
    open: std::collections::HashMap<ConnectionId, bool>,
}

impl Log {
    pub fn take(&mut self, events: Events) {
        for event in &events {
            self.check_order(&event);
            match event {
                Event::Request(peer) => self.requests.push((peer.connection(), peer.hello().to_vec())),
                Event::Connected(peer) => {
                    self.connected.push(peer.connection());
                    self.hellos.push(peer.hello().to_vec());
                    self.users.push(peer.user_id().map(|id| (id, peer.user_data().to_vec())));
                }
                Event::Message(message) => self.messages.push(Received {
                    connection: message.connection(),
                    delivery: message.delivery(),
                    bytes: message.bytes().to_vec(),
                    arrived_at: message.arrived_at(),
                }),
                Event::Delivered(receipt) => self.delivered.push(receipt.tag().unwrap()),
                Event::Lost(receipt) => self.lost.push(receipt.tag()),
                Event::QualityChanged(_, quality) => self.qualities.push(quality),
                Event::Moved(_, address) => self.moves.push(address),
                Event::Disconnected(connection, reason) => self.disconnected.push((connection, reason)),
                other => panic!("unexpected {other:?}"),
            }
        }
    }

    fn check_order(&mut self, event: &Event) {
        let open = self.open.get(&event.connection()).copied();
        match event {
            Event::Request(_) => assert_eq!(open, None, "{event:?}"),
            Event::Connected(_) => assert_eq!(self.open.insert(event.connection(), true), None, "{event:?}"),
            Event::Disconnected(..) => {
                assert_ne!(self.open.insert(event.connection(), false), Some(false), "{event:?}")
            }
            _ => assert_eq!(open, Some(true), "{event:?}"),
        }
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.messages.iter().map(Received::number).collect()
    }

    pub fn numbers_in(&self, mode: Mode) -> Vec<u32> {
        self.messages.iter().filter(|message| message.delivery.mode() == mode).map(Received::number).collect()
    }

    pub fn reasons(&self) -> Vec<DisconnectReason> {
        self.disconnected.iter().map(|&(_, reason)| reason).collect()
    }
}

/// Holds the numbers that arrived, of `0..sent`, to the promise of their mode.
pub fn assert_keeps_promise(mode: Mode, sent: u32, numbers: &[u32]) {
    let mut distinct = numbers.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    assert_eq!(distinct.len(), numbers.len(), "{mode}: a message came twice");
    assert!(numbers.iter().all(|&number| number < sent), "{mode}: a message that was never sent");
    if mode.is_sequenced() || mode == Mode::ReliableOrdered {
        assert!(numbers.is_sorted(), "{mode}: an older message came after a newer");
    }
    match mode {
        Mode::Reliable | Mode::ReliableOrdered => {
            assert_eq!(numbers.len(), sent as usize, "{mode}: some are missing")
        }
        Mode::ReliableSequenced => {
            assert_eq!(numbers.last().copied(), sent.checked_sub(1), "{mode}: the last is missing")
        }
        _ => {}
    }
}
