//! Opens captured datagrams with the secrets of a key log. It is no part of a shard, so it may allocate.

use std::collections::HashMap;
use std::net::SocketAddr;

use super::protection::epoch_of;
use super::wire::WireId;
use super::wire::handshake::ToClient;
use super::wire::header::{HEADER, Header, NUMBER_BITS};
use super::wire::sealed::layout_of;
use crate::config::limits::MAX_DATAGRAM;
use crate::delivery::FIRST_PACKET;
use crate::delivery::sequence::expand;
use crate::security::{Key, KeyLogEntry, TAG};

/// A capture that begins in mid-connection has only the low bits of a packet number. This many wraps of them
/// are tried, which is three months of a game at 30 Hz.
const WRAPS: u64 = 16;
/// A flow whose packets no key has opened this many times in a row is not searched for again.
const MAX_SEARCHES: u8 = 8;

/// A line of a key log that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct KeyLogError {
    line: usize,
    problem: &'static str,
}

/// What [`Decryptor::decrypt`] made of a datagram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decrypted {
    /// It held this many packets, which are now in the clear.
    Packets(usize),
    /// It looks like a sealed packet, but no key in the log opens it.
    NoKey,
    /// It has nothing sealed, or is of another protocol.
    Plain,
}

/// One direction of a connection: an entry of the log, and which of its ends the packets go to.
type Direction = (usize, usize);

#[derive(Default)]
struct Flow {
    /// With the number of the packet that was last opened.
    found: Option<(Direction, u64)>,
    failed_searches: u8,
}

/// Decrypts the datagrams of a packet capture with a [key log](crate::Config::key_log).
pub struct Decryptor {
    entries: Vec<KeyLogEntry>,
    by_nonce: HashMap<u64, usize>,
    by_id: HashMap<WireId, Vec<Direction>>,
    /// By source and destination.
    flows: HashMap<(SocketAddr, SocketAddr), Flow>,
    /// The secrets of each epoch from the first on, as far as they have been needed.
    secrets: HashMap<Direction, Vec<[u8; 32]>>,
}

impl Decryptor {
    /// What stands in place of the tag of a packet that has been decrypted.
    pub const MARK: [u8; TAG] = *b"tickwire-decrypt";

    /// Takes the text of a key log, or of several one after another.
    pub fn new(key_log: &str) -> Result<Self, KeyLogError> {
        let parse = |(text, line)| {
            KeyLogEntry::parse(text).map_err(|problem| KeyLogError { line, problem }).transpose()
        };
        let entries: Vec<KeyLogEntry> =
            key_log.lines().zip(1..).filter_map(parse).collect::<Result<_, _>>()?;
        let (mut by_nonce, mut by_id) = (HashMap::new(), HashMap::<WireId, Vec<Direction>>::new());
        for (index, entry) in entries.iter().enumerate() {
            by_nonce.insert(entry.nonce, index);
            (0..2).for_each(|end| by_id.entry(entry.ids[end]).or_default().push((index, end)));
        }
        Ok(Self { entries, by_nonce, by_id, flows: HashMap::new(), secrets: HashMap::new() })
    }

    /// How many connections the log has.
    pub fn connections(&self) -> usize {
        self.by_nonce.len()
    }

    /// Decrypts a UDP payload in place, and puts [`MARK`](Self::MARK) over its tag. Give it the datagrams in the
    /// order of the capture. A capture on the sending machine can show a segmented send as one, which is fine.
    pub fn decrypt(&mut self, from: SocketAddr, to: SocketAddr, payload: &mut [u8]) -> Decrypted {
        let opened = match (layout_of(payload), Header::parse(payload)) {
            (Some(layout), _) => self.open_handshake((from, to), layout, payload).map_or(0, |()| 1),
            (_, Some(_)) => {
                let segments = payload.chunks_mut(segment_len(payload));
                segments.filter_map(|segment| self.open_data((from, to), segment)).count()
            }
            _ => return Decrypted::Plain,
        };
        if opened > 0 { Decrypted::Packets(opened) } else { Decrypted::NoKey }
    }

    fn open_handshake(
        &mut self,
        (from, to): (SocketAddr, SocketAddr),
        (header_len, number, is_to_server): (usize, u64, bool),
        datagram: &mut [u8],
    ) -> Option<()> {
        let (entry, end) =
            (*self.by_nonce.get(&ToClient::addressee(datagram)?.nonce)?, usize::from(is_to_server));
        self.open((entry, end), number, header_len, datagram)?;
        self.remember((from, to), (entry, end), FIRST_PACKET);
        Some(())
    }

    /// The way back is of the same connection, which saves a search among the many clients that have one id.
    fn remember(&mut self, (from, to): (SocketAddr, SocketAddr), (entry, end): Direction, number: u64) {
        self.flows.insert((from, to), Flow { found: Some(((entry, end), number)), failed_searches: 0 });
        let back = self.flows.entry((to, from)).or_default();
        if back.found.is_none_or(|((known, _), _)| known != entry) {
            *back = Flow { found: Some(((entry, 1 - end), FIRST_PACKET)), failed_searches: 0 };
        }
    }

    fn open_data(&mut self, addresses: (SocketAddr, SocketAddr), datagram: &mut [u8]) -> Option<()> {
        let header = Header::parse(datagram)?;
        let Flow { found, failed_searches } = *self.flows.entry(addresses).or_default();
        let expected = found.map(|(direction, last)| (direction, expand(header.number, NUMBER_BITS, last)));
        let mut opens = |&(direction, number): &(Direction, u64)| {
            self.open(direction, number, HEADER, datagram).is_some()
        };
        let opened = expected.filter(&mut opens).or_else(|| {
            let candidates =
                self.by_id.get(&header.destination).filter(|_| failed_searches < MAX_SEARCHES)?.clone();
            let numbers = (0..=WRAPS).map(|wraps| wraps << NUMBER_BITS | u64::from(header.number));
            let mut guesses =
                numbers.flat_map(|number| candidates.iter().map(move |&direction| (direction, number)));
            guesses.find(|&(direction, number)| self.open(direction, number, HEADER, datagram).is_some())
        });
        match opened {
            Some((direction, number)) => self.remember(addresses, direction, number),
            None => {
                _ = self
                    .flows
                    .insert(addresses, Flow { found, failed_searches: failed_searches.saturating_add(1) })
            }
        }
        opened.map(drop)
    }

    /// It works on a copy, since a failure destroys the bytes.
    fn open(
        &mut self,
        direction: Direction,
        number: u64,
        header_len: usize,
        datagram: &mut [u8],
    ) -> Option<()> {
        let (header, sealed) = datagram.split_at_mut_checked(header_len)?;
        let mut copy = sealed.to_vec();
        let plain = self.key(direction, number)?.open(number, header, &mut copy)?;
        let (body, tag) = sealed.split_at_mut(plain.len());
        body.copy_from_slice(plain);
        tag.copy_from_slice(&Self::MARK);
        Some(())
    }

    fn key(&mut self, direction @ (entry, end): Direction, number: u64) -> Option<Key> {
        let (KeyLogEntry { cipher, secrets, .. }, epoch) =
            (self.entries[entry], (epoch_of(number) - epoch_of(0)) as usize);
        let chain = self.secrets.entry(direction).or_insert_with(|| vec![secrets[end]]);
        while chain.len() <= epoch {
            chain.push(*Key::new(cipher, chain.last()?)?.next_secret()?);
        }
        Key::new(cipher, &chain[epoch])
    }
}

/// The length of the first of a payload's packets. The next has the same destination and one of the next two numbers.
fn segment_len(payload: &[u8]) -> usize {
    let is_next = |&at: &usize| {
        Header::parse(payload).zip(Header::parse(&payload[at..])).is_some_and(|(first, next)| {
            let step = next.number.wrapping_sub(first.number) % (1 << NUMBER_BITS);
            next.destination == first.destination && (1..=2).contains(&step)
        })
    };
    (HEADER + TAG..payload.len().min(MAX_DATAGRAM + 1)).find(is_next).unwrap_or(payload.len())
}

impl std::fmt::Debug for Decryptor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Decryptor").field("connections", &self.connections()).finish_non_exhaustive()
    }
}
