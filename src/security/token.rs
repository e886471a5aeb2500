//! Connect tokens: a matchmaker's sealed statement that one player may join one server.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use arrayvec::ArrayVec;
use data_encoding::BASE64URL_NOPAD as BASE64;

use super::{Cipher, Entropy, Key, PublicKey, TAG, TokenKey, ip_prefix};
use crate::base::bytes::{Reader, Writer};
use crate::base::time::{SECOND, unix_micros};

const VERSION: u8 = 2;
/// The version, the server's key and address, the times of issue and expiry, and the nonce.
const HEADER: usize = 1 + 32 + 18 + 8 + 4 + 12;
const MIN_TOKEN: usize = HEADER + 8 + TAG;
pub(crate) const MAX_TOKEN: usize = MIN_TOKEN + ConnectToken::MAX_USER_DATA;

/// A token could not be made or read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    /// There is too much user data.
    #[error("{0} bytes of user data is more than the 256 that a token holds")]
    UserDataTooLong(usize),
    /// The system gave no random bytes.
    #[error("the system's random number generator is not available")]
    NoRandomness,
    /// The bytes or text are not a token.
    #[error("not a connect token, or one that was cut short")]
    Malformed,
    /// The token has a format version that this library does not know.
    #[error("the connect token has format version {0}, and this program reads version {VERSION}")]
    UnknownVersion(u8),
}

/// What a matchmaker vouches for.
#[derive(Clone)]
#[must_use]
pub struct TokenClaims<'a> {
    user_id: u64,
    user_data: &'a [u8],
    address: SocketAddr,
    server_key: PublicKey,
    expires_at: SystemTime,
}

impl<'a> TokenClaims<'a> {
    /// Lets a user join the server with this address and key until `expires_at`.
    pub fn new(user_id: u64, address: SocketAddr, server_key: PublicKey, expires_at: SystemTime) -> Self {
        Self { user_id, user_data: &[], address, server_key, expires_at }
    }

    /// Adds up to 256 bytes for the server, which the client can neither read nor change.
    pub fn user_data(self, user_data: &'a [u8]) -> Self {
        Self { user_data, ..self }
    }

    /// Makes the token. It carries the present time, and a server with a stored key denies tokens
    /// from before its start, since they may have been used before a restart.
    pub fn seal(&self, key: &TokenKey) -> Result<ConnectToken, TokenError> {
        self.seal_at(
            key,
            unix_micros(SystemTime::now()),
            Entropy::System.bytes().ok_or(TokenError::NoRandomness)?,
        )
    }

    /// `issued_at` is in microseconds since 1970.
    pub(crate) fn seal_at(
        &self,
        key: &TokenKey,
        issued_at: u64,
        nonce: [u8; 12],
    ) -> Result<ConnectToken, TokenError> {
        if self.user_data.len() > ConnectToken::MAX_USER_DATA {
            return Err(TokenError::UserDataTooLong(self.user_data.len()));
        }
        let expires_at = (unix_micros(self.expires_at) / SECOND).try_into().unwrap_or(u32::MAX);
        let mut bytes = [0; MAX_TOKEN];
        let mut writer = Writer::new(&mut bytes);
        writer.u8(VERSION).bytes(&self.server_key.to_bytes());
        writer.bytes(&ip_prefix::to_ipv6(self.address.ip()).octets()).u16(self.address.port());
        writer.u64(issued_at).u32(expires_at).bytes(&nonce);
        writer.u64(self.user_id).bytes(self.user_data);
        let len = writer.len() + TAG;
        let (header, body) = bytes[..len].split_at_mut(HEADER);
        let sealed =
            Key::new(Cipher::ChaChaPoly, key.secret()).and_then(|key| key.seal_with(nonce, header, body));
        sealed.ok_or(TokenError::Malformed)?;
        ConnectToken::from_bytes(&bytes[..len])
    }
}

impl fmt::Debug for TokenClaims<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenClaims")
            .field("user_id", &self.user_id)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}

/// A token's bytes, with the part that anyone can read taken apart.
pub(crate) struct SealedToken<'a> {
    pub server_key: PublicKey,
    pub address: SocketAddr,
    /// Microseconds since 1970.
    pub issued_at: u64,
    /// Seconds since 1970.
    pub expires_at: u64,
    pub nonce: [u8; 12],
    bytes: &'a [u8],
}

impl<'a> SealedToken<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        if reader.u8()? != VERSION || !(MIN_TOKEN..=MAX_TOKEN).contains(&bytes.len()) {
            return None;
        }
        Some(Self {
            server_key: PublicKey::from_bytes(reader.array()?),
            address: SocketAddr::new(Ipv6Addr::from(reader.array::<16>()?).to_canonical(), reader.u16()?),
            issued_at: reader.u64()?,
            expires_at: reader.u32()?.into(),
            nonce: reader.array()?,
            bytes,
        })
    }

    /// The user id and the user data, one after the other.
    pub fn open(&self, key: &TokenKey) -> Option<ArrayVec<u8, MAX_TOKEN>> {
        let (header, sealed) = self.bytes.split_at(HEADER);
        let mut body = ArrayVec::try_from(sealed).ok()?;
        let len = Key::new(Cipher::ChaChaPoly, key.secret())?.open_with(self.nonce, header, &mut body)?.len();
        body.truncate(len);
        Some(body)
    }
}

/// A sealed token. Whoever holds it can use it, so it should reach the client over TLS.
///
/// [`to_secret_string`](Self::to_secret_string) and `parse` convert it to and from base64url.
#[derive(Clone)]
pub struct ConnectToken {
    bytes: ArrayVec<u8, MAX_TOKEN>,
    server_key: PublicKey,
    address: SocketAddr,
    expires_at: u64,
}

impl ConnectToken {
    /// The most user data that a token holds.
    pub const MAX_USER_DATA: usize = 256;

    /// Reads a token. Only a server can tell whether it is authentic.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, TokenError> {
        if let [version, ..] = *bytes
            && version != VERSION
            && bytes.len() >= HEADER
        {
            return Err(TokenError::UnknownVersion(version));
        }
        let SealedToken { server_key, address, expires_at, .. } =
            SealedToken::parse(bytes).ok_or(TokenError::Malformed)?;
        Ok(Self {
            bytes: bytes.try_into().map_err(|_| TokenError::Malformed)?,
            server_key,
            address,
            expires_at,
        })
    }

    /// The token's bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The token as text.
    pub fn to_secret_string(&self) -> String {
        BASE64.encode(&self.bytes)
    }

    /// Where the intended server is.
    pub fn server_address(&self) -> SocketAddr {
        self.address
    }

    /// The intended server's key.
    pub fn server_key(&self) -> PublicKey {
        self.server_key
    }

    /// When the token stops admitting. A connection that it has admitted goes on.
    pub fn expires_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.expires_at)
    }
}

impl fmt::Debug for ConnectToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectToken").field("server_address", &self.address).finish_non_exhaustive()
    }
}

impl FromStr for ConnectToken {
    type Err = TokenError;

    /// Takes the text with or without padding, and with white space or a byte order mark around it.
    fn from_str(text: &str) -> Result<Self, TokenError> {
        let text = text.trim_start_matches('\u{feff}').trim().trim_end_matches('=');
        Self::from_bytes(&BASE64.decode(text.as_bytes()).map_err(|_| TokenError::Malformed)?)
    }
}
