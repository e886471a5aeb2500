//! Keys and connect tokens, as text.

use std::ffi::{c_char, c_void};
use std::time::{Duration, SystemTime};

use engine::{ServerKey, TokenClaims, TokenKey};

use crate::pointers::{items, parsed, read_sized, require_zeros, write_text};
use crate::status::{Outcome, TICKWIRE_ERROR_SYSTEM, bad_argument, failure, guard, tickwire_status};

/// Enough room for the text of any key, and of any token.
pub const TICKWIRE_KEY_CAPACITY: usize = 96;
pub const TICKWIRE_TOKEN_CAPACITY: usize = 512;

/// The contents of a connect token, which a matchmaker seals.
#[repr(C)]
pub struct tickwire_claims {
    pub size: usize,
    pub user_id: u64,
    /// The intended server's IP address and port, and its public key.
    pub server_address: *const c_char,
    pub server_key: *const c_char,
    /// Up to 256 bytes for the server's game.
    pub user_data: *const c_void,
    pub user_data_len: usize,
    /// How long from now the token can be used.
    pub lifetime_seconds: u32,
    /// Zero. It fills what would be padding, so that any later field changes the size.
    pub reserved: [u8; 4],
}

pub(crate) unsafe fn read_claims<'a>(
    claims: *const tickwire_claims,
    now: SystemTime,
) -> Outcome<TokenClaims<'a>> {
    let given = read_sized(claims, "claims")?;
    require_zeros(&given.reserved, "claims")?;
    let (address, server_key) =
        (parsed(given.server_address, "server_address")?, parsed(given.server_key, "server_key")?);
    let claims = TokenClaims::new(
        given.user_id,
        address,
        server_key,
        now + Duration::from_secs(given.lifetime_seconds.into()),
    );
    Ok(claims.user_data(items(given.user_data.cast(), given.user_data_len, "user_data")?))
}

/// Writes a new secret key for a server.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_generate_server_key(
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| {
        let key = ServerKey::generate().map_err(|error| failure(TICKWIRE_ERROR_SYSTEM, error))?;
        write_text(buffer, capacity, key.to_secret_string())
    })
}

/// Writes the public key that belongs to a server's secret key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_public_key_of(
    server_key: *const c_char,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| write_text(buffer, capacity, parsed::<ServerKey>(server_key, "server_key")?.public_key()))
}

/// Writes a new secret for a matchmaker to share with its servers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_generate_token_key(
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| {
        let key = TokenKey::generate().map_err(|error| failure(TICKWIRE_ERROR_SYSTEM, error))?;
        write_text(buffer, capacity, key.to_secret_string())
    })
}

/// Writes a connect token.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_seal_token(
    token_key: *const c_char,
    claims: *const tickwire_claims,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| {
        let token = read_claims(claims, SystemTime::now())?.seal(&parsed(token_key, "token_key")?);
        write_text(buffer, capacity, token.map_err(bad_argument)?.to_secret_string())
    })
}
