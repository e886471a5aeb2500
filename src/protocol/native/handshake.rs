//! What a finished handshake gives to a session.

use super::EndpointState;
use super::protection::Protection;
use super::wire::FullId;
use super::wire::handshake::Attempt;
use super::wire::parameters::SessionParameters;
use crate::base::Counter;
use crate::base::datagram::Path;
use crate::base::time::{MILLISECOND, Micros};
use crate::protocol::connection::Side;
use crate::security::{KeyLogEntry, ResetToken};

/// How long a server keeps a client that has not yet sent a data packet, and has stopped repeating its Join.
pub(super) const CONFIRM_TIMEOUT: Micros = 2500 * MILLISECOND;

/// What a handshake has agreed.
pub(super) struct Handshake {
    pub side: Side,
    pub path: Path,
    pub attempt: Attempt,
    pub server_id: FullId,
    pub reset_token: ResetToken,
    pub peer: SessionParameters,
    pub protection: Protection,
}

impl Handshake {
    pub fn log_keys(&self, state: &mut EndpointState) {
        if let Some(log) = &mut state.key_log
            && let Some((cipher, secrets)) = self.protection.first_secrets(self.side)
        {
            let (nonce, ids) = (self.attempt.nonce, [self.attempt.client_id, self.server_id.id]);
            let is_logged = log.push(KeyLogEntry { nonce, ids, secrets, cipher });
            state.cx.add(Counter::UnloggedKeys, (!is_logged).into());
        }
    }
}
