//! Keys, tokens, ciphers and the Noise handshake. The primitives are `ring`'s, graviola's and dalek's.

mod cipher;
mod credentials;
mod entropy;
mod ip_prefix;
mod key_log;
mod keys;
pub(crate) mod noise;
mod primitives;
mod redact;
mod reset;
mod token;
mod x25519;

pub use cipher::Cipher;
pub use credentials::Credentials;
pub use ip_prefix::{IpPrefix, ParseIpPrefixError};
pub(crate) use key_log::{KeyLog, KeyLogEntry};
pub use keys::{KeyError, PublicKey, ServerKey, TokenKey};
pub use redact::redacted;
pub use token::{ConnectToken, TokenClaims, TokenError};

pub(crate) use cipher::{Key, TAG};
pub(crate) use credentials::{CredentialsError, DecodedCredentials, MAX_HELLO};
pub(crate) use entropy::Entropy;
pub(crate) use ip_prefix::to_ipv6;
pub(crate) use reset::{ResetKey, ResetToken};
pub(crate) use token::{MAX_TOKEN, SealedToken};

/// How packets are protected. Both ends must have the same setting: neither can be talked down.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Security {
    /// A Noise handshake, then an AEAD on every packet.
    #[default]
    Encrypted,
    /// A salted CRC32, which stops strays and accidents but no attacker. For trusted networks.
    Checksum,
}
