//! What a client's handshake has on every protocol, until it has a session.

use super::state::EndpointState;
use crate::base::datagram::{Outbox, Path};
use crate::base::time::Micros;
use crate::base::{Counter, DisconnectReason};
use crate::delivery::Context;
use crate::queues::Payload;
use crate::security::DecodedCredentials;

pub(crate) struct DialState {
    /// Encoded credentials, in the game's pool.
    pub credentials: Payload,
    pub path: Path,
    pub send_at: Micros,
    pub give_up_at: Micros,
    /// The game has closed it, or the host is going away. It ends once it has told the server.
    pub closed: Option<DisconnectReason>,
}

impl DialState {
    pub fn new<S>(state: &EndpointState<S>, path: Path, credentials: Payload) -> Self {
        Self {
            credentials,
            path,
            send_at: state.cx.now,
            give_up_at: state.cx.now + state.config.connect_timeout,
            closed: None,
        }
    }

    pub fn decoded_credentials<'a>(&'a self, cx: &'a Context) -> DecodedCredentials<'a> {
        DecodedCredentials::decode(cx.completions.bytes(&self.credentials)).unwrap_or_default()
    }

    /// The first answer may come from any of the server's addresses, and the others only from that one.
    pub fn check_sender<S>(
        &self,
        state: &EndpointState<S>,
        path: &Path,
        is_first: bool,
    ) -> Result<(), Counter> {
        let is_server =
            path.remote == self.path.remote || is_first && state.config.candidates.contains(&path.remote);
        is_server.then_some(()).ok_or(Counter::DroppedWrongAddress)
    }

    /// `jitter`, a random number, keeps clients that were dropped together from redialling together.
    pub fn resend_after(&mut self, now: Micros, interval: Micros, jitter: u64) {
        self.send_at = now + interval + jitter % (interval / 4);
    }

    pub fn deadline(&self) -> Micros {
        self.send_at.min(self.give_up_at)
    }
}

/// The part of a client's handshake that comes before it has a session.
pub(crate) trait Dialer<S> {
    fn dial(&mut self) -> &mut DialState;

    /// As [`Session::transmit`](super::session::Session::transmit).
    fn transmit(&mut self, state: &mut EndpointState<S>, outbox: &mut Outbox) -> Option<Micros>;

    /// Writes what tells the server that it has given up, if the server may have given it a slot.
    fn write_withdraw(&mut self, _reason: DisconnectReason, _datagram: &mut [u8]) -> Option<usize> {
        None
    }
}
