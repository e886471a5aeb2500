//! Long-lived keys and their text form: a label that says what the key is, and 64 hex digits.

use std::fmt;
use std::str::FromStr;

use data_encoding::HEXLOWER_PERMISSIVE as HEX;
use zeroize::Zeroizing;

use super::{Entropy, x25519};

pub(super) const SERVER_LABEL: &str = "tickwire-server-key:";
pub(super) const TOKEN_LABEL: &str = "tickwire-token-key:";

/// A key could not be made or read. The message never holds the text that was given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The system gave no random bytes.
    #[error("the system's random number generator is not available")]
    NoRandomness,
    /// The text is not this kind of key.
    #[error("expected {0}")]
    Expected(&'static str),
}

/// Reads a key as editors and shells leave it: with a byte order mark, spaces or line ends around.
fn parse(text: &str, label: &str) -> Option<Zeroizing<[u8; 32]>> {
    let (found, digits) = text.trim_start_matches('\u{feff}').trim().split_at_checked(label.len())?;
    let mut key = Zeroizing::new([0; 32]);
    let fits = found.eq_ignore_ascii_case(label) && digits.len() == 64;
    (fits && HEX.decode_mut(digits.as_bytes(), &mut *key).is_ok()).then_some(key)
}

/// What a client needs to be sure that it talks to one particular server. Shown as 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// An X25519 public key.
    pub const fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The key's bytes.
    pub const fn to_bytes(&self) -> [u8; 32] {
        self.0
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HEX.encode_write(&self.0, f)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({self})")
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        parse(text, "").map(|key| Self(*key)).ok_or(KeyError::Expected("a public key of 64 hex digits"))
    }
}

/// A server's identity. `Debug` shows only the public half.
#[derive(Clone)]
pub struct ServerKey {
    secret: Zeroizing<[u8; 32]>,
    public: PublicKey,
}

impl ServerKey {
    /// A new random key.
    pub fn generate() -> Result<Self, KeyError> {
        Entropy::System.bytes().map(Self::from_bytes).ok_or(KeyError::NoRandomness)
    }

    /// The key with this X25519 secret.
    pub fn from_bytes(secret: [u8; 32]) -> Self {
        Self { public: PublicKey(x25519::public_key(&secret)), secret: Zeroizing::new(secret) }
    }

    /// The half to give to clients and matchmakers.
    pub fn public_key(&self) -> PublicKey {
        self.public
    }

    /// The text of a key file, which `parse` reads back.
    pub fn to_secret_string(&self) -> String {
        format!("{SERVER_LABEL}{}", HEX.encode(&*self.secret))
    }

    pub(crate) fn secret(&self) -> &[u8; 32] {
        &self.secret
    }
}

impl fmt::Debug for ServerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerKey").field("public", &self.public).finish_non_exhaustive()
    }
}

impl FromStr for ServerKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let expected = KeyError::Expected("a server key: `tickwire-server-key:` and 64 hex digits");
        parse(text, SERVER_LABEL).map(|secret| Self::from_bytes(*secret)).ok_or(expected)
    }
}

/// The secret that a matchmaker seals connect tokens with, and servers open them with.
#[derive(Clone)]
pub struct TokenKey(Zeroizing<[u8; 32]>);

impl TokenKey {
    /// A new random key.
    pub fn generate() -> Result<Self, KeyError> {
        Entropy::System.bytes().map(Self::from_bytes).ok_or(KeyError::NoRandomness)
    }

    /// The key with these bytes.
    pub fn from_bytes(secret: [u8; 32]) -> Self {
        Self(Zeroizing::new(secret))
    }

    /// The text of a key file, which `parse` reads back.
    pub fn to_secret_string(&self) -> String {
        format!("{TOKEN_LABEL}{}", HEX.encode(&*self.0))
    }

    pub(crate) fn secret(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Debug for TokenKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenKey").finish_non_exhaustive()
    }
}

impl FromStr for TokenKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let expected = KeyError::Expected("a token key: `tickwire-token-key:` and 64 hex digits");
        parse(text, TOKEN_LABEL).map(Self).ok_or(expected)
    }
}
