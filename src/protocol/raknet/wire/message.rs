//! The protocol's own messages inside frames. Times are in milliseconds, on their writer's clock.

use std::net::{Ipv4Addr, SocketAddr};

use super::address;
use crate::base::bytes::{Reader, Writer};

const PING: u8 = 0x00;
const PONG: u8 = 0x03;
const PROBE: u8 = 0x04;
const REQUEST: u8 = 0x09;
const ACCEPTED: u8 = 0x10;
const CONFIRMED: u8 = 0x13;
pub(super) const DISCONNECT: u8 = 0x15;
pub(crate) const WRONG_PASSWORD: u8 = 0x18;
/// From here on, ids mean something only to applications and to the original's plugins.
const FIRST_PASSED_ID: u8 = 0x1B;
pub(crate) const FIRST_USER_ID: u8 = 0x86;

/// The number of a host's own addresses that the original library reads.
const LISTED_ADDRESSES: usize = 10;
/// No message that is written here is longer.
pub(crate) const MAX_LEN: usize = 18 + crate::security::MAX_HELLO;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Message<'a> {
    Ping {
        time: u64,
    },
    Pong {
        echo: u64,
        time: u64,
    },
    /// It only asks for an ack.
    Probe,
    Request {
        guid: u64,
        time: u64,
        password: &'a [u8],
    },
    Accepted {
        echo: u64,
        time: u64,
    },
    Confirmed {
        echo: u64,
        time: u64,
    },
    WrongPassword {
        guid: u64,
    },
    Disconnect,
}

#[inline]
pub(crate) fn is_for_application(bytes: &[u8]) -> bool {
    bytes.first() >= Some(&FIRST_PASSED_ID)
}

impl<'a> Message<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        // The number of addresses before the two times is not given.
        let times = || {
            bytes
                .last_chunk::<16>()
                .map(|times| Reader(&times[..]))
                .and_then(|mut times| times.u64().zip(times.u64()))
        };
        Some(match reader.u8()? {
            PING => Self::Ping { time: reader.u64()? },
            PONG => Self::Pong { echo: reader.u64()?, time: reader.u64()? },
            PROBE => Self::Probe,
            REQUEST => Self::Request {
                guid: reader.u64()?,
                time: reader.u64()?,
                password: reader.0.get(1..).unwrap_or_default(),
            },
            ACCEPTED => times().map(|(echo, time)| Self::Accepted { echo, time })?,
            CONFIRMED => times().map(|(echo, time)| Self::Confirmed { echo, time })?,
            WRONG_PASSWORD => Self::WrongPassword { guid: reader.u64().unwrap_or(0) },
            DISCONNECT => Self::Disconnect,
            _ => return None,
        })
    }

    pub fn write(self, buffer: &mut [u8; MAX_LEN], peer: SocketAddr) -> &[u8] {
        let mut writer = Writer::new(buffer);
        match self {
            Self::Ping { time } => writer.u8(PING).u64(time),
            Self::Pong { echo, time } => writer.u8(PONG).u64(echo).u64(time),
            Self::Probe => writer.u8(PROBE),
            Self::Request { guid, time, password } => {
                writer.u8(REQUEST).u64(guid).u64(time).u8(0).bytes(password)
            }
            Self::Accepted { echo, time } => {
                address::write(writer.u8(ACCEPTED), peer);
                list_no_addresses(writer.u16(0)).u64(echo).u64(time)
            }
            Self::Confirmed { echo, time } => {
                address::write(writer.u8(CONFIRMED), peer);
                list_no_addresses(&mut writer).u64(echo).u64(time)
            }
            Self::WrongPassword { guid } => writer.u8(WRONG_PASSWORD).u64(guid),
            Self::Disconnect => writer.u8(DISCONNECT),
        };
        let len = writer.len();
        &buffer[..len]
    }
}

fn list_no_addresses<'w, 'b>(writer: &'w mut Writer<'b>) -> &'w mut Writer<'b> {
    (0..LISTED_ADDRESSES).for_each(|_| address::write(writer, (Ipv4Addr::UNSPECIFIED, 0).into()));
    writer
}
