//! The packets that are outside a connection's numbering, and have only a checksum. The three with
//! a seal are in [`sealed`](super::sealed).
//!
//! ```text
//! client  (Request --> ) | Request -->  | Join -->
//! server  (  <-- Cookie) |    <-- Reply |  <-- Verdict
//! ```
//!
//! The first exchange happens only under load. A server can answer any step with a Deny.

use super::denial::Denial;
use super::{FullId, VERSION, WireId, kind};
use crate::base::Counter;
use crate::base::bytes::{Reader, Writer};
use crate::config::limits::MAX_HANDSHAKE;
use crate::protocol::native::protection::{CHECKSUM, Salt};
use crate::security::noise::Suite;
use crate::security::{Cipher, ResetToken, Security};

/// The kind, the destination and the nonce.
pub(super) const PREFIX: usize = 13;
/// What a packet takes beside its body.
pub(crate) const FRAMING: usize = PREFIX + CHECKSUM;
/// The shortest request, which is longer than a Cookie or a Deny. A server of any version reads it.
pub(crate) const BARE_REQUEST: usize = 64;
/// It is longer than the reset that answers it.
const RESET_PROBE_LEN: usize = 40;

/// One try at connecting: the id that the client chose for itself, and a random number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Attempt {
    pub client_id: WireId,
    pub nonce: u64,
}

impl Attempt {
    /// What Noise binds the keys to.
    pub fn prologue(self, protocol_id: u64) -> [u8; 29] {
        let mut prologue = [0; 29];
        Writer::new(&mut prologue)
            .bytes(b"tickwire")
            .u8(VERSION)
            .u64(protocol_id)
            .u32(self.client_id)
            .u64(self.nonce);
        prologue
    }
}

/// A server's proof to itself that a client receives at its address. Clients read only the shard.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Cookie {
    pub shard: u8,
    /// It has seven bytes on the wire.
    pub issued_at: u64,
    pub mac: u64,
}

impl Cookie {
    pub const LEN: usize = 16;

    pub fn read(reader: &mut Reader) -> Option<Self> {
        let first = reader.u64()?;
        Some(Self { shard: (first >> 56) as u8, issued_at: first << 8 >> 8, mac: reader.u64()? })
    }

    pub fn write(&self, writer: &mut Writer) {
        writer.u64(u64::from(self.shard) << 56 | self.issued_at).u64(self.mac);
    }

    /// Where the packets that echo it go.
    pub(super) fn destination(&self) -> WireId {
        u32::from(self.shard) << 24
    }
}

/// Why a datagram is no handshake packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Malformed,
    Corrupt,
}

impl From<Unreadable> for Counter {
    fn from(unreadable: Unreadable) -> Self {
        match unreadable {
            Unreadable::Malformed => Self::DroppedMalformed,
            Unreadable::Corrupt => Self::DroppedCorrupt,
        }
    }
}

pub(super) fn begin(buffer: &mut [u8], kind: u8, destination: WireId, nonce: u64) -> Writer<'_> {
    let mut writer = Writer::new(buffer);
    writer.u8(VERSION << 4 | kind).u32(destination).u64(nonce);
    writer
}

/// Writes a packet that has only the handshake's checksum, and returns its length.
fn write_plain(
    buffer: &mut [u8],
    salt: Salt,
    (kind, destination, nonce): (u8, WireId, u64),
    body: impl FnOnce(&mut Writer),
) -> usize {
    let mut writer = begin(buffer, kind, destination, nonce);
    body(&mut writer);
    let len = writer.len() + CHECKSUM;
    salt.seal(&mut buffer[..len]);
    len
}

fn pad_to(writer: &mut Writer, len: usize) {
    writer.zeros(len.saturating_sub(writer.len() + CHECKSUM));
}

/// A client's first packet. Its fields up to `security` are the same in every version, so that any
/// server can say why it refuses.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Request<'a> {
    pub version: u8,
    pub protocol_id: u64,
    pub security: Option<Security>,
    pub cookie: Option<Cookie>,
    /// Noise's first message.
    pub offer: Option<(Suite, &'a [u8])>,
    /// With its padding. An address that has not echoed a cookie gets no more than this.
    pub len: usize,
}

impl<'a> Request<'a> {
    const SECURITIES: [Security; 2] = [Security::Checksum, Security::Encrypted];

    fn read(version: u8, reader: &mut Reader<'a>, len: usize) -> Option<Self> {
        let (protocol_id, code) = (reader.u64()?, reader.u8()?);
        let cookie = Some(Cookie::read(reader)?).filter(|cookie| *cookie != Cookie::default());
        let suite = reader.u8().filter(|&suite| suite < 4).map(|suite| Suite {
            cipher: if suite & 2 == 0 { Cipher::AesGcm } else { Cipher::ChaChaPoly },
            knows_server: suite & 1 == 1,
        });
        let offer = suite.and_then(|suite| Some((suite, reader.bytes(suite.offer_len())?)));
        let security = Self::SECURITIES.get(usize::from(code)).copied();
        Some(Self { version, protocol_id, security, cookie, offer, len })
    }

    pub fn write(&self, buffer: &mut [u8], attempt: Attempt) -> usize {
        let destination = self.cookie.as_ref().map_or(WireId::MAX, Cookie::destination);
        let salt = Salt::of(self.protocol_id);
        write_plain(buffer, salt, (kind::REQUEST, destination, attempt.nonce), |writer| {
            let is_encrypted = self.security == Some(Security::Encrypted);
            writer.u32(attempt.client_id).u64(self.protocol_id).u8(is_encrypted.into());
            self.cookie.unwrap_or_default().write(writer);
            if let Some((Suite { cipher, knows_server }, message)) = self.offer {
                writer
                    .u8(u8::from(cipher == Cipher::ChaChaPoly) << 1 | u8::from(knows_server))
                    .bytes(message);
            }
            pad_to(writer, self.len);
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ToServer<'a> {
    Request(Request<'a>),
    /// The rest is for [`JoinBody::open`](super::sealed::JoinBody::open).
    Join(Cookie),
    /// The rest is for [`open_withdraw`](super::sealed::open_withdraw).
    Withdraw,
    /// From a server to an address that may be its own. The nonce is the challenge.
    AddressProbe,
    /// From a client that gets no answers. The nonce is the id's tail.
    ResetProbe(FullId),
}

impl<'a> ToServer<'a> {
    pub fn parse(datagram: &'a [u8], salt: Salt) -> Result<(Attempt, Self), Unreadable> {
        let (attempt, packet) = Self::read(datagram).ok_or(Unreadable::Malformed)?;
        let salt = match &packet {
            Self::Request(request) => Salt::of(request.protocol_id),
            Self::AddressProbe | Self::ResetProbe(_) => salt,
            Self::Join(_) | Self::Withdraw => return Ok((attempt, packet)),
        };
        salt.open(datagram).map(|_| (attempt, packet)).ok_or(Unreadable::Corrupt)
    }

    fn read(datagram: &'a [u8]) -> Option<(Attempt, Self)> {
        let len = Some(datagram.len()).filter(|&len| len <= MAX_HANDSHAKE)?;
        let mut reader = Reader(&datagram[..len.checked_sub(CHECKSUM)?]);
        let (first, id, nonce) = (reader.u8()?, reader.u32()?, reader.u64()?);
        let attempt = Attempt { client_id: reader.u32()?, nonce };
        let packet = match (first >> 4, first & 15) {
            (version, kind::REQUEST) if len >= BARE_REQUEST => {
                Self::Request(Request::read(version, &mut reader, len)?)
            }
            (VERSION, kind::JOIN) => Self::Join(Cookie::read(&mut reader)?),
            (VERSION, kind::WITHDRAW) => Self::Withdraw,
            (VERSION, kind::ADDRESS_PROBE) => Self::AddressProbe,
            (VERSION, kind::RESET_PROBE) if len >= RESET_PROBE_LEN => {
                Self::ResetProbe(FullId { id, tail: nonce })
            }
            _ => return None,
        };
        Some((attempt, packet))
    }

    pub fn write_address_probe(buffer: &mut [u8], salt: Salt, shard: u8, challenge: u64) -> usize {
        write_plain(buffer, salt, (kind::ADDRESS_PROBE, u32::from(shard) << 24, challenge), |writer| {
            _ = writer.u32(0)
        })
    }

    pub fn write_reset_probe(buffer: &mut [u8], salt: Salt, server: FullId, client_id: WireId) -> usize {
        write_plain(buffer, salt, (kind::RESET_PROBE, server.id, server.tail), |writer| {
            pad_to(writer.u32(client_id), RESET_PROBE_LEN)
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ToClient<'a> {
    Cookie(Cookie),
    /// Its layout is the same in every version.
    Deny(Denial),
    /// A cookie and the server's parameters. With encryption they are the payload of Noise's second message.
    Reply(&'a [u8]),
    /// The rest is for [`Verdict::open`](super::sealed::Verdict::open).
    Verdict,
    Reset(ResetToken),
}

impl<'a> ToClient<'a> {
    /// The attempt that a datagram claims to answer.
    pub fn addressee(datagram: &[u8]) -> Option<Attempt> {
        let mut reader = Reader(datagram.get(1..)?);
        Some(Attempt { client_id: reader.u32()?, nonce: reader.u64()? })
    }

    pub fn parse(datagram: &'a [u8], salt: Salt) -> Result<Self, Unreadable> {
        let first = datagram.first().filter(|_| datagram.len() <= MAX_HANDSHAKE);
        let first = *first.ok_or(Unreadable::Malformed)?;
        if first == VERSION << 4 | kind::VERDICT {
            return Ok(Self::Verdict);
        }
        let body = salt.open(datagram).ok_or(Unreadable::Corrupt)?.get(PREFIX..);
        let read = |mut reader: Reader<'a>| match (first >> 4, first & 15) {
            (VERSION, kind::COOKIE) => Cookie::read(&mut reader).map(Self::Cookie),
            (VERSION, kind::REPLY) => Some(Self::Reply(reader.rest())),
            (VERSION, kind::RESET) => reader.array().map(ResetToken::from_be_bytes).map(Self::Reset),
            (_, kind::DENY) => Some(Self::Deny(Denial::decode(reader.u8()?, reader.u32()?))),
            _ => None,
        };
        body.map(Reader).and_then(read).ok_or(Unreadable::Malformed)
    }

    /// Writes any kind but the verdict, which is sealed.
    pub fn write(&self, buffer: &mut [u8], salt: Salt, attempt: Attempt) -> usize {
        let kind = match self {
            Self::Cookie(_) => kind::COOKIE,
            Self::Deny(_) => kind::DENY,
            Self::Reply(_) => kind::REPLY,
            Self::Verdict => kind::VERDICT,
            Self::Reset(_) => kind::RESET,
        };
        write_plain(buffer, salt, (kind, attempt.client_id, attempt.nonce), |writer| match self {
            Self::Cookie(cookie) => cookie.write(writer),
            Self::Deny(denial) => _ = writer.u8(denial.encode().0).u32(denial.encode().1),
            Self::Reply(message) => _ = writer.bytes(message),
            Self::Reset(token) => _ = writer.bytes(&token.to_be_bytes()),
            Self::Verdict => {}
        })
    }
}
