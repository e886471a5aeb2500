//! The messages outside any connection: pings, and the first half of the handshake.

use std::net::SocketAddr;

use super::{IP_HEADERS, address};
use crate::base::DenyReason;
use crate::base::bytes::{Reader, Writer};

const MAGIC: [u8; 16] = 0x00FFFF00_FEFEFEFE_FDFDFDFD_12345678_u128.to_be_bytes();

const PING: u8 = 0x01;
const PING_IF_OPEN: u8 = 0x02;
const REQUEST_1: u8 = 0x05;
const REPLY_1: u8 = 0x06;
const REQUEST_2: u8 = 0x07;
const REPLY_2: u8 = 0x08;
const WRONG_VERSION: u8 = 0x19;
const PONG: u8 = 0x1C;

/// The refusals, which differ only in their ids.
pub(crate) const FAILED: u8 = 0x11;
pub(crate) const ALREADY_CONNECTED: u8 = 0x12;
pub(crate) const FULL: u8 = 0x14;
const BANNED: u8 = 0x17;
pub(crate) const TOO_RECENT: u8 = 0x1A;

/// The libraries of Minecraft's family refuse a pong without a 16-bit length, so this stands for an empty reply.
const NO_REPLY: &[u8] = &[0, 0];

fn expect_magic(reader: &mut Reader) -> Option<()> {
    (reader.array()? == MAGIC).then_some(())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToServer {
    Ping {
        time: u64,
        only_if_open: bool,
    },
    /// Its size is the MTU that it tries.
    Request1 {
        version: u8,
        mtu: u16,
    },
    Request2 {
        cookie: Option<u32>,
        mtu: u16,
        guid: u64,
    },
}

impl ToServer {
    /// Nothing in a request says whether it has a cookie.
    pub fn parse(datagram: &[u8], has_cookies: bool) -> Option<Self> {
        let mut reader = Reader(datagram);
        let id = reader.u8()?;
        let time = if matches!(id, PING | PING_IF_OPEN) { reader.u64()? } else { 0 };
        expect_magic(&mut reader)?;
        match id {
            PING | PING_IF_OPEN => Some(Self::Ping { time, only_if_open: id == PING_IF_OPEN }),
            REQUEST_1 => Some(Self::Request1 {
                version: reader.u8()?,
                mtu: u16::try_from(datagram.len()).ok()?.saturating_add(IP_HEADERS),
            }),
            REQUEST_2 => {
                let cookie = if has_cookies { Some(reader.u32().zip(reader.u8())?.0) } else { None };
                address::skip(&mut reader)?;
                Some(Self::Request2 { cookie, mtu: reader.u16()?, guid: reader.u64()? })
            }
            _ => None,
        }
    }

    /// Returns the datagram's length.
    pub fn write(self, datagram: &mut [u8], server: SocketAddr) -> usize {
        let mut writer = Writer::new(datagram);
        match self {
            Self::Ping { time, only_if_open } => {
                writer.u8(if only_if_open { PING_IF_OPEN } else { PING }).u64(time).bytes(&MAGIC).u64(0)
            }
            Self::Request1 { version, mtu } => {
                let len = writer.u8(REQUEST_1).bytes(&MAGIC).u8(version).len();
                writer.zeros(usize::from(mtu - IP_HEADERS) - len)
            }
            Self::Request2 { cookie, mtu, guid } => {
                writer.u8(REQUEST_2).bytes(&MAGIC);
                cookie.map(|cookie| writer.u32(cookie).u8(0));
                address::write(&mut writer, server);
                writer.u16(mtu).u64(guid)
            }
        }
        .len()
    }
}

/// Each also has the server's guid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToClient<'a> {
    Pong { time: u64, reply: &'a [u8] },
    Reply1 { cookie: Option<u32>, mtu: u16 },
    Reply2 { mtu: u16, is_encrypted: bool },
    WrongVersion(u8),
    Refusal(u8),
}

impl<'a> ToClient<'a> {
    /// Returns the server's guid too.
    pub fn parse(datagram: &'a [u8]) -> Option<(Self, u64)> {
        let mut reader = Reader(datagram);
        let id = reader.u8()?;
        if id == PONG {
            let (time, guid) = (reader.u64()?, reader.u64()?);
            let reply = expect_magic(&mut reader).map(|()| reader.rest())?;
            return Some((Self::Pong { time, reply: if reply == NO_REPLY { &[] } else { reply } }, guid));
        }
        let version = if id == WRONG_VERSION { reader.u8()? } else { 0 };
        let guid = expect_magic(&mut reader).and_then(|()| reader.u64())?;
        let message = match id {
            REPLY_1 => Self::Reply1 {
                cookie: if reader.u8()? == 0 { None } else { Some(reader.u32()?) },
                mtu: reader.u16()?,
            },
            REPLY_2 => Self::Reply2 {
                mtu: address::skip(&mut reader).and_then(|()| reader.u16())?,
                is_encrypted: reader.u8()? != 0,
            },
            WRONG_VERSION => Self::WrongVersion(version),
            FAILED | ALREADY_CONNECTED | FULL | BANNED | TOO_RECENT => Self::Refusal(id),
            _ => return None,
        };
        Some((message, guid))
    }

    /// Returns the datagram's length.
    pub fn write(self, datagram: &mut [u8], guid: u64, client: SocketAddr) -> usize {
        let mut writer = Writer::new(datagram);
        match self {
            Self::Pong { time, reply } => writer
                .u8(PONG)
                .u64(time)
                .u64(guid)
                .bytes(&MAGIC)
                .bytes(if reply.is_empty() { NO_REPLY } else { reply }),
            Self::Reply1 { cookie, mtu } => {
                writer.u8(REPLY_1).bytes(&MAGIC).u64(guid).u8(cookie.is_some().into());
                cookie.map(|cookie| writer.u32(cookie));
                writer.u16(mtu)
            }
            Self::Reply2 { mtu, is_encrypted } => {
                address::write(writer.u8(REPLY_2).bytes(&MAGIC).u64(guid), client);
                writer.u16(mtu).u8(is_encrypted.into())
            }
            Self::WrongVersion(version) => writer.u8(WRONG_VERSION).u8(version).bytes(&MAGIC).u64(guid),
            Self::Refusal(id) => writer.u8(id).bytes(&MAGIC).u64(guid),
        }
        .len()
    }
}

/// What the id of a [`ToClient::Refusal`] means to the game.
pub(crate) fn denial(id: u8) -> DenyReason {
    match id {
        FULL => DenyReason::Full,
        ALREADY_CONNECTED => DenyReason::AlreadyConnected,
        TOO_RECENT => DenyReason::SourceLimit,
        _ => DenyReason::Refused(id.into()),
    }
}
