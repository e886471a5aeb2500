//! The packets that make a connection.
//!
//! ```text
//! client  Request --> | KeyOffer --> | Join -->
//! server   <-- Cookie | <-- KeyReply | <-- Verdict
//! ```
//!
//! The middle exchange is left out with checksums. A server can answer any step with a Deny.

use arrayvec::ArrayVec;

use super::{VERSION, WireId};
use crate::base::DenyReason;
use crate::base::bytes::{Reader, Writer};
use crate::config::limits::MIN_DATAGRAM;
use crate::protocol::native::protection::{CHECKSUM, KeyMemo, Protection, Salt};
use crate::security::noise::Suite;
use crate::security::{Cipher, MAX_HELLO, MAX_TOKEN, Security, TAG};

const REQUEST: u8 = 0;
const COOKIE: u8 = 1;
const DENY: u8 = 2;
const KEY_OFFER: u8 = 3;
const KEY_REPLY: u8 = 4;
const JOIN: u8 = 5;
const VERDICT: u8 = 6;
const ADDRESS_PROBE: u8 = 7;

/// The kind, the destination and the nonce.
const PREFIX: usize = 13;
/// A request is padded to more than any answer to it, so a forged source amplifies nothing.
const REQUEST_LEN: usize = 64;
const JOIN_HEADER: usize = PREFIX + 4 + Cookie::LEN;
const VERDICT_HEADER: usize = PREFIX + 1;
const VERDICT_BODY: usize = 8;

const _: () = assert!(JOIN_HEADER + 5 + MAX_HELLO + MAX_TOKEN + TAG <= MIN_DATAGRAM);

pub(crate) type VerdictPacket = ArrayVec<u8, { VERDICT_HEADER + VERDICT_BODY + TAG }>;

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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cookie {
    pub shard: u8,
    pub issued_at: u64,
    pub mac: u128,
}

impl Cookie {
    const LEN: usize = 25;

    fn read(reader: &mut Reader) -> Option<Self> {
        Some(Self {
            shard: reader.u8()?,
            issued_at: reader.u64()?,
            mac: u128::from_be_bytes(reader.array()?),
        })
    }

    fn write(&self, writer: &mut Writer) {
        writer.u8(self.shard).u64(self.issued_at).bytes(&self.mac.to_be_bytes());
    }
}

/// Why a handshake does not go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Denial {
    /// The client should start again from its request.
    Retry,
    Final(DenyReason),
}

/// In the order of their codes, which start at 3.
const PLAIN_REASONS: [DenyReason; 13] = [
    DenyReason::WrongVersion,
    DenyReason::WrongProtocolId,
    DenyReason::WrongSecurity,
    DenyReason::Full,
    DenyReason::Draining,
    DenyReason::SourceLimit,
    DenyReason::WrongKey,
    DenyReason::TokenRequired,
    DenyReason::TokenInvalid,
    DenyReason::TokenExpired,
    DenyReason::TokenForeign,
    DenyReason::TokenReused,
    DenyReason::TokenStale,
];

impl Denial {
    fn encode(self) -> (u8, u32) {
        match self {
            Self::Retry => (1, 0),
            Self::Final(DenyReason::Refused(code)) => (2, code),
            Self::Final(reason) => {
                (3 + PLAIN_REASONS.iter().take_while(|&&known| known != reason).count() as u8, 0)
            }
        }
    }

    /// A reason from a later version reads as a refusal.
    fn decode(reason: u8, code: u32) -> Self {
        let plain = usize::from(reason).checked_sub(3).and_then(|index| PLAIN_REASONS.get(index));
        if reason == 1 {
            Self::Retry
        } else {
            Self::Final(plain.copied().unwrap_or(DenyReason::Refused(code)))
        }
    }
}

impl From<DenyReason> for Denial {
    fn from(reason: DenyReason) -> Self {
        Self::Final(reason)
    }
}

/// Why a datagram is no handshake packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Malformed,
    Corrupt,
}

fn begin(buffer: &mut [u8], kind: u8, destination: WireId, nonce: u64) -> Writer<'_> {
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

fn security_code(security: Security) -> u8 {
    u8::from(security == Security::Encrypted)
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ToServer<'a> {
    /// Its layout is the same in every version, so that any server can say why it refuses.
    Request {
        version: u8,
        protocol_id: u64,
        security: Option<Security>,
    },
    KeyOffer {
        cookie: Cookie,
        suite: Suite,
        message: &'a [u8],
    },
    /// The rest is for [`JoinBody::open`].
    Join {
        cookie: Cookie,
    },
    /// From a server to an address that may be its own. The nonce is the challenge.
    AddressProbe,
}

impl<'a> ToServer<'a> {
    pub fn parse(datagram: &'a [u8], salt: Salt) -> Result<(Attempt, Self), Unreadable> {
        let (attempt, packet) = Self::read(datagram).ok_or(Unreadable::Malformed)?;
        let salt = match packet {
            Self::Request { protocol_id, .. } => Salt::of(protocol_id),
            Self::KeyOffer { .. } | Self::AddressProbe => salt,
            Self::Join { .. } => return Ok((attempt, packet)),
        };
        salt.open(datagram).map(|_| (attempt, packet)).ok_or(Unreadable::Corrupt)
    }

    fn read(datagram: &'a [u8]) -> Option<(Attempt, Self)> {
        let mut reader = Reader(datagram.get(..datagram.len().checked_sub(CHECKSUM)?)?);
        let (first, _, nonce) = (reader.u8()?, reader.u32()?, reader.u64()?);
        let attempt = Attempt { client_id: reader.u32()?, nonce };
        let packet = match (first >> 4, first & 15) {
            (version, REQUEST) if datagram.len() == REQUEST_LEN => {
                let (protocol_id, code) = (reader.u64()?, reader.u8()?);
                let security = [Security::Checksum, Security::Encrypted].get(usize::from(code)).copied();
                Self::Request { version, protocol_id, security }
            }
            (VERSION, KEY_OFFER) => {
                let (cookie, suite) = (Cookie::read(&mut reader)?, reader.u8().filter(|&suite| suite < 4)?);
                let cipher = if suite & 2 == 0 { Cipher::AesGcm } else { Cipher::ChaChaPoly };
                let suite = Suite { cipher, knows_server: suite & 1 == 1 };
                let expected = if suite.knows_server { 32 + TAG } else { 32 };
                Self::KeyOffer {
                    cookie,
                    suite,
                    message: Some(reader.rest()).filter(|rest| rest.len() == expected)?,
                }
            }
            (VERSION, JOIN) if datagram.len() <= MIN_DATAGRAM => {
                Self::Join { cookie: Cookie::read(&mut reader)? }
            }
            (VERSION, ADDRESS_PROBE) => Self::AddressProbe,
            _ => return None,
        };
        Some((attempt, packet))
    }

    pub fn write_request(buffer: &mut [u8], attempt: Attempt, protocol_id: u64, security: Security) -> usize {
        write_plain(buffer, Salt::of(protocol_id), (REQUEST, WireId::MAX, attempt.nonce), |writer| {
            writer.u32(attempt.client_id).u64(protocol_id).u8(security_code(security));
            writer.zeros(REQUEST_LEN - CHECKSUM - writer.len());
        })
    }

    pub fn write_address_probe(buffer: &mut [u8], salt: Salt, shard: u8, challenge: u64) -> usize {
        write_plain(buffer, salt, (ADDRESS_PROBE, u32::from(shard) << 24, challenge), |writer| {
            _ = writer.u32(0)
        })
    }

    pub fn write_key_offer(
        buffer: &mut [u8],
        salt: Salt,
        attempt: Attempt,
        cookie: &Cookie,
        suite: Suite,
        message: &[u8],
    ) -> usize {
        write_plain(buffer, salt, (KEY_OFFER, u32::from(cookie.shard) << 24, attempt.nonce), |writer| {
            cookie.write(writer.u32(attempt.client_id));
            writer
                .u8(u8::from(suite.cipher == Cipher::ChaChaPoly) << 1 | u8::from(suite.knows_server))
                .bytes(message);
        })
    }
}

/// The sealed part of a Join. It is packet number 0 of the client's direction.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct JoinBody<'a> {
    pub receive_window: u32,
    pub hello: &'a [u8],
    pub token: &'a [u8],
}

impl<'a> JoinBody<'a> {
    pub fn open(datagram: &'a mut [u8], protection: &mut Protection) -> Result<Self, Unreadable> {
        let mut reader = Reader(
            protection.open(&mut KeyMemo::default(), 0, datagram, JOIN_HEADER).ok_or(Unreadable::Corrupt)?,
        );
        let mut read = || {
            let receive_window = reader.u32()?;
            let hello_len = reader.u8().map(usize::from).filter(|&len| len <= MAX_HELLO)?;
            Some(Self { receive_window, hello: reader.bytes(hello_len)?, token: reader.rest() })
        };
        read().ok_or(Unreadable::Malformed)
    }

    /// Every copy has the same bytes, so sealing it again does not reuse a nonce for anything new.
    pub fn write(
        &self,
        buffer: &mut [u8],
        attempt: Attempt,
        cookie: &Cookie,
        protection: &mut Protection,
    ) -> Option<usize> {
        let mut writer = begin(buffer, JOIN, u32::from(cookie.shard) << 24, attempt.nonce);
        cookie.write(writer.u32(attempt.client_id));
        writer.u32(self.receive_window).u8(self.hello.len() as u8).bytes(self.hello).bytes(self.token);
        let len = writer.len() + protection.trailer();
        protection.seal(&mut KeyMemo::default(), 0, &mut buffer[..len], JOIN_HEADER).map(|()| len)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ToClient<'a> {
    Cookie(Cookie),
    /// Its layout is the same in every version.
    Deny(Denial),
    KeyReply(&'a [u8]),
    /// The rest is for [`Verdict::open`].
    Verdict,
}

impl<'a> ToClient<'a> {
    /// The attempt that a datagram claims to answer.
    pub fn addressee(datagram: &[u8]) -> Option<Attempt> {
        let mut reader = Reader(datagram.get(1..)?);
        Some(Attempt { client_id: reader.u32()?, nonce: reader.u64()? })
    }

    pub fn parse(datagram: &'a [u8], salt: Salt) -> Result<Self, Unreadable> {
        let first = *datagram.first().ok_or(Unreadable::Malformed)?;
        if first == VERSION << 4 | VERDICT {
            return Ok(Self::Verdict);
        }
        let body = salt.open(datagram).ok_or(Unreadable::Corrupt)?.get(PREFIX..);
        let read = |mut reader: Reader<'a>| match (first >> 4, first & 15) {
            (VERSION, COOKIE) => Cookie::read(&mut reader).map(Self::Cookie),
            (VERSION, KEY_REPLY) => Some(reader.rest()).filter(|rest| rest.len() <= 96).map(Self::KeyReply),
            (_, DENY) => Some(Self::Deny(Denial::decode(reader.u8()?, reader.u32()?))),
            _ => None,
        };
        body.map(Reader).and_then(read).ok_or(Unreadable::Malformed)
    }

    /// Writes any kind but the verdict, which is sealed.
    pub fn write(&self, buffer: &mut [u8], salt: Salt, attempt: Attempt) -> usize {
        let kind = match self {
            Self::Cookie(_) => COOKIE,
            Self::Deny(_) => DENY,
            Self::KeyReply(_) => KEY_REPLY,
            Self::Verdict => VERDICT,
        };
        write_plain(buffer, salt, (kind, attempt.client_id, attempt.nonce), |writer| match self {
            Self::Cookie(cookie) => cookie.write(writer),
            Self::Deny(denial) => _ = writer.u8(denial.encode().0).u32(denial.encode().1),
            Self::KeyReply(message) => _ = writer.bytes(message),
            Self::Verdict => {}
        })
    }
}

/// The answer to a Join.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Accept { server_id: WireId, receive_window: u32 },
    Deny(Denial),
}

impl Verdict {
    /// Its reason code is its packet number, so two different verdicts never share a nonce.
    pub fn seal(self, attempt: Attempt, protection: &mut Protection) -> VerdictPacket {
        let (reason, first, second) = match self {
            Self::Accept { server_id, receive_window } => (0, server_id, receive_window),
            Self::Deny(denial) => (denial.encode().0, denial.encode().1, 0),
        };
        let mut packet = VerdictPacket::from([0; _]);
        begin(&mut packet, VERDICT, attempt.client_id, attempt.nonce).u8(reason).u32(first).u32(second);
        packet.truncate(VERDICT_HEADER + VERDICT_BODY + protection.trailer());
        if protection.seal(&mut KeyMemo::default(), reason.into(), &mut packet, VERDICT_HEADER).is_none() {
            packet.clear();
        }
        packet
    }

    pub fn open(datagram: &mut [u8], protection: &mut Protection) -> Option<Self> {
        let reason = *datagram.get(PREFIX)?;
        let mut reader =
            Reader(protection.open(&mut KeyMemo::default(), reason.into(), datagram, VERDICT_HEADER)?);
        let (first, second) = (reader.u32()?, reader.u32()?);
        Some(match reason {
            0 => Self::Accept { server_id: first, receive_window: second },
            _ => Self::Deny(Denial::decode(reason, first)),
        })
    }
}
