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
    ) -> Result<ArrayVec<u8, { 34 + MAX_HELLO + MAX_TOKEN }>, String> {
        let hello = self
            .hello
            .as_ref()
            .map_err(|len| format!("a hello of {len} bytes is over the limit of {MAX_HELLO}"))?;
        if !is_encrypted && self.server_key.is_some() {
            return Err("a pinned key or a token needs the native protocol, with encryption".to_owned());
        } else if !takes_hello && !hello.is_empty() {
            return Err("this protocol has no handshake to carry a hello".to_owned());
        }
        let mut bytes = ArrayVec::new();
        bytes.push(self.server_key.is_some().into());
        bytes.extend(self.server_key.map_or([0; 32], |key| key.to_bytes()));
        bytes.push(hello.len() as u8);
        bytes.extend(hello.iter().chain(self.token.iter().flat_map(ConnectToken::as_bytes)).copied());
        Ok(bytes)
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
#[derive(Default)]
pub(crate) struct DecodedCredentials<'a> {
    pub server_key: Option<PublicKey>,
    pub hello: &'a [u8],
    pub token: &'a [u8],
}

impl<'a> DecodedCredentials<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let (pinned, key, hello_len) = (reader.u8()? == 1, reader.array()?, reader.u8()?);
        let server_key = pinned.then(|| PublicKey::from_bytes(key));
        Some(Self { server_key, hello: reader.bytes(hello_len.into())?, token: reader.rest() })
    }
}
