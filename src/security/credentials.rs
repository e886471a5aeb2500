//! Whom a client trusts, and what it says for itself.

use std::fmt;

use arrayvec::ArrayVec;

use super::{ConnectToken, MAX_TOKEN, PublicKey};
use crate::base::bytes::Reader;

pub(crate) const MAX_HELLO: usize = 128;

/// Whom a client trusts, and what it tells the server before it is admitted.
#[derive(Clone)]
#[must_use]
pub struct Credentials {
    server_key: Option<PublicKey>,
    token: Option<ConnectToken>,
    hello: Result<ArrayVec<u8, MAX_HELLO>, usize>,
}

impl Credentials {
    /// The longest hello.
    pub const MAX_HELLO: usize = MAX_HELLO;

    /// Trusts whoever answers. Traffic is hidden from listeners, but not from someone who can put
    /// themselves in the middle: use it in development.
    pub fn trust_anyone() -> Self {
        Self { server_key: None, token: None, hello: Ok(ArrayVec::new()) }
    }

    /// Trusts only the server that has this key.
    pub fn trust_key(key: PublicKey) -> Self {
        Self { server_key: Some(key), ..Self::trust_anyone() }
    }

    /// Presents a token, and trusts only the server whose key is in it.
    pub fn token(token: ConnectToken) -> Self {
        Self { server_key: Some(token.server_key()), token: Some(token), ..Self::trust_anyone() }
    }

    /// Adds up to 128 bytes that the server's game sees before it accepts the connection. On
    /// RakNet they are the password.
    pub fn hello(self, hello: &[u8]) -> Self {
        Self { hello: hello.try_into().map_err(|_| hello.len()), ..self }
    }

    /// The form in which they cross to a shard, or what is wrong with them.
    pub(crate) fn encode(
        &self,
        is_encrypted: bool,
        takes_hello: bool,
    ) -> Result<EncodedCredentials, CredentialsError> {
        let hello = self.hello.as_ref().map_err(|&len| CredentialsError::LongHello(len))?;
        if !is_encrypted && self.server_key.is_some() {
            return Err(CredentialsError::NeedsEncryption);
        } else if !takes_hello && !hello.is_empty() {
            return Err(CredentialsError::NoHandshake);
        }
        let token = self.token.as_ref().map_or(&[][..], ConnectToken::as_bytes);
        Ok(DecodedCredentials { server_key: self.server_key, hello, token }.encode())
    }
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum CredentialsError {
    #[error("a hello of {0} bytes is over the limit of {MAX_HELLO}")]
    LongHello(usize),
    #[error("a pinned key or a token needs the native protocol, with encryption")]
    NeedsEncryption,
    #[error("this protocol has no handshake to carry a hello")]
    NoHandshake,
}

pub(crate) type EncodedCredentials = ArrayVec<u8, { 34 + MAX_HELLO + MAX_TOKEN }>;

impl From<ConnectToken> for Credentials {
    fn from(token: ConnectToken) -> Self {
        Self::token(token)
    }
}

impl From<PublicKey> for Credentials {
    fn from(key: PublicKey) -> Self {
        Self::trust_key(key)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("server_key", &self.server_key)
            .field("token", &self.token)
            .finish_non_exhaustive()
    }
}

/// Encoded [`Credentials`], as a shard reads them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct DecodedCredentials<'a> {
    pub server_key: Option<PublicKey>,
    pub hello: &'a [u8],
    pub token: &'a [u8],
}

impl<'a> DecodedCredentials<'a> {
    /// The hello and the token are within their limits.
    pub fn encode(&self) -> EncodedCredentials {
        let mut bytes = EncodedCredentials::new();
        bytes.push(self.server_key.is_some().into());
        bytes.extend(self.server_key.map_or([0; 32], |key| key.to_bytes()));
        bytes.push(self.hello.len() as u8);
        bytes.extend(self.hello.iter().chain(self.token).copied());
        bytes
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let (pinned, key, hello_len) = (reader.u8()? == 1, reader.array()?, reader.u8()?);
        let server_key = pinned.then(|| PublicKey::from_bytes(key));
        let (hello, token) = (reader.bytes(hello_len.into())?, reader.rest());
        (hello.len() <= MAX_HELLO && token.len() <= MAX_TOKEN).then_some(Self { server_key, hello, token })
    }
}
