//! How a client gets its credentials.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tickwire::{ConnectToken, Credentials, PublicKey, TokenClaims, TokenError, TokenKey};

use crate::error::{Error, invalid};

const TOKEN_LIFETIME: Duration = Duration::from_secs(30);

/// The clock and the randomness that tokens are made with, which a simulation has of its own.
pub trait TokenIssuer {
    fn wall_clock(&self) -> SystemTime;

    fn seal_token(&mut self, claims: &TokenClaims, key: &TokenKey) -> Result<ConnectToken, TokenError>;
}

#[derive(Clone)]
pub struct Tokens {
    pub key: TokenKey,
    pub server_keys: Vec<PublicKey>,
    pub user_data: String,
}

/// A list of keys has one for all servers, or one for each.
#[derive(Clone)]
pub enum Login {
    TrustAnyone,
    TrustKeys(Vec<PublicKey>),
    Tokens(Tokens),
    /// From the client's number.
    Custom(Rc<dyn Fn(usize) -> Result<Credentials, Error>>),
}

impl Login {
    pub fn check(&self, servers: usize) -> Result<(), Error> {
        match self {
            Self::TrustKeys(keys) | Self::Tokens(Tokens { server_keys: keys, .. })
                if ![1, servers].contains(&keys.len()) =>
            {
                Err(invalid(format_args!(
                    "there are {} server keys for {servers} server(s); give one, or one for each",
                    keys.len()
                )))
            }
            _ => Ok(()),
        }
    }

    /// `server` is its position among the test's, and its address.
    pub fn credentials(
        &self,
        client: usize,
        (server, address): (usize, SocketAddr),
        issuer: &mut dyn TokenIssuer,
    ) -> Result<Credentials, Error> {
        let key_of = |keys: &[PublicKey]| keys[server % keys.len()];
        match self {
            Self::TrustAnyone => Ok(Credentials::trust_anyone()),
            Self::TrustKeys(keys) => Ok(Credentials::trust_key(key_of(keys))),
            Self::Tokens(Tokens { key, server_keys, user_data }) => {
                let expiry = issuer.wall_clock() + TOKEN_LIFETIME;
                let claims = TokenClaims::new(client as u64, address, key_of(server_keys), expiry);
                issuer
                    .seal_token(&claims.user_data(user_data.as_bytes()), key)
                    .map(Credentials::token)
                    .map_err(invalid)
            }
            Self::Custom(make) => make(client),
        }
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::TrustAnyone => "any server key",
            Self::TrustKeys(_) => "a pinned server key",
            Self::Tokens(_) => "connect tokens",
            Self::Custom(_) => "credentials set in code",
        }
    }
}
