//! The handshake packets that are sealed under the connection's keys: Join, Verdict and Withdraw.
//!
//! Every copy of one has the same bytes, so sealing it again does not reuse a nonce for anything new.

use arrayvec::ArrayVec;

use super::denial::Denial;
use super::frame::Close;
use super::handshake::{Attempt, Cookie, PREFIX, Unreadable, begin};
use super::parameters::MAX_PARAMETERS;
use super::{FullId, VERSION, kind};
use crate::base::bytes::{Reader, Writer};
use crate::config::limits::MAX_HANDSHAKE;
use crate::protocol::native::protection::{KeyMemo, Protection};
use crate::security::{MAX_HELLO, MAX_TOKEN, ResetToken, TAG};

/// The packet numbers of the client's direction.
const JOIN_NUMBER: u64 = 0;
const WITHDRAW_NUMBER: u64 = 1;

const JOIN_HEADER: usize = WITHDRAW_HEADER + Cookie::LEN;
const WITHDRAW_HEADER: usize = PREFIX + 4;
const VERDICT_HEADER: usize = PREFIX + 1;
const MAX_VERDICT: usize = VERDICT_HEADER + 4 + 8 + size_of::<ResetToken>() + TAG;

const _: () = assert!(JOIN_HEADER + 4 + MAX_HELLO + MAX_TOKEN + MAX_PARAMETERS + TAG <= MAX_HANDSHAKE);

/// Of a sealed handshake packet: its header's length, its packet number, and whether it goes to the server.
pub(crate) fn layout_of(datagram: &[u8]) -> Option<(usize, u64, bool)> {
    match datagram.first()?.checked_sub(VERSION << 4)? {
        kind::JOIN => Some((JOIN_HEADER, JOIN_NUMBER, true)),
        kind::WITHDRAW => Some((WITHDRAW_HEADER, WITHDRAW_NUMBER, true)),
        kind::VERDICT => Some((VERDICT_HEADER, (*datagram.get(PREFIX)?).into(), false)),
        _ => None,
    }
}

pub(crate) type VerdictPacket = ArrayVec<u8, MAX_VERDICT>;

/// Seals the `len` bytes that have been written, and returns the datagram's length.
fn seal(
    protection: &mut Protection,
    number: u64,
    buffer: &mut [u8],
    (header_len, len): (usize, usize),
) -> Option<usize> {
    let len = len + protection.trailer();
    protection.seal(&mut KeyMemo::default(), number, &mut buffer[..len], header_len).map(|()| len)
}

fn open<'a>(
    protection: &mut Protection,
    number: u64,
    datagram: &'a mut [u8],
    header_len: usize,
) -> Result<Reader<'a>, Unreadable> {
    protection
        .open(&mut KeyMemo::default(), number, datagram, header_len)
        .map(Reader)
        .ok_or(Unreadable::Corrupt)
}

/// The sealed part of a Join.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct JoinBody<'a> {
    pub hello: &'a [u8],
    pub token: &'a [u8],
    pub parameters: &'a [u8],
}

impl<'a> JoinBody<'a> {
    pub fn open(datagram: &'a mut [u8], protection: &mut Protection) -> Result<Self, Unreadable> {
        let mut reader = open(protection, JOIN_NUMBER, datagram, JOIN_HEADER)?;
        let mut read = || {
            let hello = reader.counted().filter(|hello| hello.len() <= MAX_HELLO)?;
            Some(Self { hello, token: reader.counted()?, parameters: reader.rest() })
        };
        read().ok_or(Unreadable::Malformed)
    }

    pub fn write(
        &self,
        buffer: &mut [u8],
        attempt: Attempt,
        cookie: &Cookie,
        protection: &mut Protection,
    ) -> Option<usize> {
        let mut writer = begin(buffer, kind::JOIN, cookie.destination(), attempt.nonce);
        cookie.write(writer.u32(attempt.client_id));
        let len = writer.counted(self.hello).counted(self.token).bytes(self.parameters).len();
        seal(protection, JOIN_NUMBER, buffer, (JOIN_HEADER, len))
    }
}

/// Takes back a Join.
pub(crate) fn write_withdraw(
    buffer: &mut [u8],
    (attempt, cookie): (Attempt, &Cookie),
    close: Close,
    protection: &mut Protection,
) -> Option<usize> {
    let mut writer = begin(buffer, kind::WITHDRAW, cookie.destination(), attempt.nonce);
    close.write(writer.u32(attempt.client_id));
    let len = writer.len();
    seal(protection, WITHDRAW_NUMBER, buffer, (WITHDRAW_HEADER, len))
}

pub(crate) fn open_withdraw(datagram: &mut [u8], protection: &mut Protection) -> Result<Close, Unreadable> {
    Close::read(&mut open(protection, WITHDRAW_NUMBER, datagram, WITHDRAW_HEADER)?)
        .ok_or(Unreadable::Malformed)
}

/// The answer to a Join.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Accept(FullId, ResetToken),
    Deny(Denial),
}

impl Verdict {
    /// Its reason is its packet number. One key never seals two verdicts with one reason and different codes.
    pub fn seal(self, attempt: Attempt, protection: &mut Protection) -> VerdictPacket {
        let mut packet = VerdictPacket::from([0; _]);
        let mut writer = begin(&mut packet, kind::VERDICT, attempt.client_id, attempt.nonce);
        let len = self.write(&mut writer).len();
        let len = seal(protection, packet[PREFIX].into(), &mut packet, (VERDICT_HEADER, len));
        packet.truncate(len.unwrap_or(0));
        packet
    }

    fn write<'w, 'b>(self, writer: &'w mut Writer<'b>) -> &'w mut Writer<'b> {
        match self {
            Self::Accept(FullId { id, tail }, token) => {
                writer.u8(0).u32(id).u64(tail).bytes(&token.to_be_bytes())
            }
            Self::Deny(denial) => writer.u8(denial.encode().0).u32(denial.encode().1),
        }
    }

    pub fn open(datagram: &mut [u8], protection: &mut Protection) -> Option<Self> {
        let reason = *datagram.get(PREFIX)?;
        let mut reader = open(protection, reason.into(), datagram, VERDICT_HEADER).ok()?;
        Some(match (reason, reader.u32()?) {
            (0, id) => {
                Self::Accept(FullId { id, tail: reader.u64()? }, ResetToken::from_be_bytes(reader.array()?))
            }
            (_, code) => Self::Deny(Denial::decode(reason, code)),
        })
    }
}
