//! Connect tokens for a scenario's clients.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tickwire::{Credentials, PublicKey, TokenClaims, TokenKey};

use crate::error::{Error, invalid};
use crate::group::MakeCredentials;

const TOKEN_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Tokens {
    pub key: TokenKey,
    pub server_key: PublicKey,
    pub user_data: String,
}

impl Tokens {
    pub fn make_credentials(&self, address: &str) -> Result<Rc<MakeCredentials>, Error> {
        let (tokens, address) = (
            self.clone(),
            address
                .parse()
                .map_err(|_| invalid("with tokens, the server's address must be an IP address and a port"))?,
        );
        Ok(Rc::new(move |client| {
            let claims = TokenClaims::new(
                client as u64,
                address,
                tokens.server_key,
                SystemTime::now() + TOKEN_LIFETIME,
            );
            claims
                .user_data(tokens.user_data.as_bytes())
                .seal(&tokens.key)
                .map(Credentials::token)
                .map_err(invalid)
        }))
    }
}
