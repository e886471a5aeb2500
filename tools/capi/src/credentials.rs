//! Whom a client trusts.

use std::ffi::{c_char, c_void};

use engine::Credentials;

use crate::pointers::{items, parsed, read_sized};
use crate::status::{Outcome, bad_argument};

/// Whom a client trusts, and what it tells the server. Set exactly one of the first three after `size`.
#[repr(C)]
pub struct tickwire_credentials {
    pub size: usize,
    /// The server's public key, as 64 hex digits.
    pub server_key: *const c_char,
    /// A connect token, as text.
    pub token: *const c_char,
    /// 1 trusts whoever answers, for development.
    pub trust_anyone: u32,
    /// Up to 128 bytes that the server's game sees first.
    pub hello: *const c_void,
    pub hello_len: usize,
}

pub(crate) unsafe fn read_credentials(credentials: *const tickwire_credentials) -> Outcome<Credentials> {
    let given = read_sized(credentials, "credentials")?;
    let trust = match (given.server_key.is_null(), given.token.is_null(), given.trust_anyone) {
        (false, true, 0) => Credentials::trust_key(parsed(given.server_key, "server_key")?),
        (true, false, 0) => Credentials::token(parsed(given.token, "token")?),
        (true, true, 1) => Credentials::trust_anyone(),
        _ => {
            return Err(bad_argument(
                "`credentials` needs exactly one of server_key, token and trust_anyone",
            ));
        }
    };
    Ok(trust.hello(items(given.hello.cast(), given.hello_len, "hello")?))
}
