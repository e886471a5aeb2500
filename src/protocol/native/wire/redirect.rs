//! The bodies of the two frames of a redirect.

use std::net::{Ipv6Addr, SocketAddr};

use super::denial::Denial;
use super::header::HEADER;
use crate::base::RedirectError;
use crate::base::bytes::{Reader, Writer};
use crate::config::limits::MIN_DATAGRAM;
use crate::queues::OtherServer;
use crate::security::{DecodedCredentials, MAX_HELLO, MAX_TOKEN, PublicKey, SealedToken, TAG};

/// The answers that are not denials. Those have their reason's number.
const LEAVING: u8 = 0;
const UNREACHABLE: u8 = 254;
const NO_ANSWER: u8 = 255;

const _: () = assert!(HEADER + 20 + (2 + MAX_HELLO) + (2 + MAX_TOKEN) + TAG <= MIN_DATAGRAM);

/// `number` tells one of a connection's redirects from the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RedirectFrame<'a> {
    Request { number: u8, server: OtherServer, credentials: DecodedCredentials<'a> },
    Answer { number: u8, answer: Result<(), RedirectError> },
}

impl<'a> RedirectFrame<'a> {
    /// Whom to trust is a token, which has the key in it, a key alone, or nothing.
    pub(super) fn read_request(reader: &mut Reader<'a>) -> Option<Self> {
        let number = reader.u8()?;
        let server =
            OtherServer::new(SocketAddr::from((Ipv6Addr::from(reader.array::<16>()?), reader.u16()?)))?;
        let (hello, trusted) =
            (reader.counted().filter(|hello| hello.len() <= MAX_HELLO)?, reader.counted()?);
        let (server_key, token) = match trusted.try_into() {
            Ok(key) => (Some(PublicKey::from_bytes(key)), &[][..]),
            Err(_) if trusted.is_empty() => (None, trusted),
            Err(_) => (Some(SealedToken::parse(trusted)?.server_key), trusted),
        };
        Some(Self::Request { number, server, credentials: DecodedCredentials { server_key, hello, token } })
    }

    pub(super) fn read_answer(reader: &mut Reader) -> Option<Self> {
        let (number, outcome, code) = (reader.u8()?, reader.u8()?, reader.u32()?);
        let answer = match (outcome, Denial::decode(outcome, code)) {
            (LEAVING, _) => Ok(()),
            (UNREACHABLE, _) => Err(RedirectError::Unreachable),
            (NO_ANSWER, _) | (_, Denial::Retry) => Err(RedirectError::NoAnswer),
            (_, Denial::Final(reason)) => Err(RedirectError::Denied(reason)),
        };
        Some(Self::Answer { number, answer })
    }

    /// All but the first byte.
    pub(super) fn write(&self, writer: &mut Writer) {
        match *self {
            Self::Request {
                number,
                server,
                credentials: DecodedCredentials { server_key, hello, token },
            } => {
                let ((ip, port), key) = (server.parts(), server_key.map(|key| key.to_bytes()));
                let trusted = key.as_ref().filter(|_| token.is_empty()).map_or(token, |key| &key[..]);
                writer.u8(number).bytes(&ip.octets()).u16(port).counted(hello).counted(trusted);
            }
            Self::Answer { number, answer } => {
                let (outcome, code) = match answer {
                    Ok(()) => (LEAVING, 0),
                    Err(RedirectError::Denied(reason)) => Denial::Final(reason).encode(),
                    Err(RedirectError::Unreachable) => (UNREACHABLE, 0),
                    Err(_) => (NO_ANSWER, 0),
                };
                writer.u8(number).u8(outcome).u32(code);
            }
        }
    }
}
