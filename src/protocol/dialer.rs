//! What a client's handshake has on every protocol, until it has a session.

use super::state::EndpointState;
use crate::base::datagram::{Outbox, Path};
use crate::base::time::Micros;
use crate::base::{Counter, DisconnectReason, RedirectError, Slot};
use crate::delivery::Context;
use crate::queues::{Payload, RecvBuffer};
use crate::security::DecodedCredentials;

/// Where a dialer's encoded credentials lie.
pub(crate) enum StoredCredentials {
    /// In the game's pool.
    Own(Payload),
    /// In the shard's, since they came with a redirect.
    Received(RecvBuffer),
}

pub(crate) struct DialState {
    credentials: Option<StoredCredentials>,
    pub path: Path,
    pub send_at: Micros,
    pub give_up_at: Micros,
    /// The game has closed it, or the host is going away. It ends once it has told the server.
    pub closed: Option<DisconnectReason>,
}

impl DialState {
    pub fn new<S>(state: &EndpointState<S>, path: Path, credentials: StoredCredentials) -> Self {
        Self {
            credentials: Some(credentials),
            path,
            send_at: state.cx.now,
            give_up_at: state.cx.now + state.config.connect_timeout,
            closed: None,
        }
    }

    pub fn decoded_credentials<'a>(&'a self, cx: &'a Context) -> DecodedCredentials<'a> {
        let bytes = self.credentials.as_ref().map(|stored| match stored {
            StoredCredentials::Own(payload) => cx.completions.bytes(payload),
            StoredCredentials::Received(buffer) => cx.events.pool.bytes(buffer),
        });
        bytes.and_then(DecodedCredentials::decode).unwrap_or_default()
    }

    pub fn free_credentials(&mut self, cx: &mut Context, slot: Slot) {
        match self.credentials.take() {
            Some(StoredCredentials::Own(payload)) => cx.completions.complete(slot, payload, 1),
            Some(StoredCredentials::Received(buffer)) => cx.events.pool.free(slot, buffer),
            None => {}
        }
    }

    pub fn is_redirect(&self) -> bool {
        matches!(self.credentials, Some(StoredCredentials::Received(_)))
    }

    /// Tells the game how a redirect has ended. The credentials go with the event.
    pub fn report_redirect(&mut self, cx: &mut Context, slot: Slot, outcome: Result<(), RedirectError>) {
        if let Some(StoredCredentials::Received(buffer)) = self.credentials.take() {
            cx.events.send_redirected(slot, buffer, outcome.map(|()| self.path.remote));
        }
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
