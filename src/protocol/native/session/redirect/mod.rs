//! Moves a client from one server to another. `docs/redirects.md` has the steps.
//!
//! Few connections are in a redirect at a time, so what one needs lies in a table of the shard's, and not in every session.

mod client;
mod reach;
mod server;

use client::Move;
use server::Request;

use super::Session;
use crate::base::datagram::Outbox;
use crate::base::memory::{OutOfMemory, Preallocator, SparseMap};
use crate::base::time::{MILLISECOND, Micros, SECOND};
use crate::protocol::connection::Side;
use crate::protocol::native::EndpointState;
use crate::protocol::native::wire::redirect::RedirectFrame;
use crate::protocol::role::Role;

/// The most that a server's shard, and a swarm's, has under way. A swarm's further ones wait their turn.
const MAX_REQUESTS: usize = 16_384;
const MAX_MOVES: usize = 1024;
/// The longest that a client tries the new server.
const MAX_DIAL: Micros = 10 * SECOND;
/// How soon to try again when the shard has no record left for a packet.
const RETRY: Micros = 5 * MILLISECOND;

/// By slot.
pub(crate) struct Redirects {
    requests: SparseMap<Request>,
    moves: SparseMap<Move>,
}

impl Redirects {
    pub fn new(
        slots: usize,
        role: &Role,
        secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        let (requests, moves) =
            if matches!(role, Role::Listen(_)) { (MAX_REQUESTS, 0) } else { (0, MAX_MOVES) };
        Ok(Self {
            requests: SparseMap::new(slots.min(requests), secret, memory)?,
            moves: SparseMap::new(slots.min(moves), secret, memory)?,
        })
    }

    /// On a server.
    pub fn memory_needed(slots: usize) -> usize {
        slots.min(MAX_REQUESTS) * SparseMap::<Request>::BYTES_PER_VALUE
    }
}

#[derive(Default)]
pub(crate) struct RedirectState {
    /// That of the latest request.
    number: u8,
    is_active: bool,
    /// This end's frame must be sent, or sent again.
    pub(super) is_due: bool,
}

impl RedirectState {
    #[inline]
    pub fn is_active(&self) -> bool {
        self.is_active
    }
}

impl Session {
    /// Returns whether the frame was taken.
    #[cold]
    pub(super) fn on_redirect_frame(&mut self, state: &mut EndpointState, frame: &RedirectFrame) -> bool {
        match (*frame, self.connection.side) {
            _ if !self.connection.carries_messages() => {}
            (RedirectFrame::Request { number, server, credentials }, Side::Client) => {
                return self.on_redirect_request(state, number, server, credentials);
            }
            (RedirectFrame::Answer { number, answer }, Side::Server) => {
                self.on_redirect_answer(state, number, answer)
            }
            _ => {}
        }
        true
    }

    /// As `transmit`.
    #[cold]
    pub(super) fn transmit_in_redirect(
        &mut self,
        state: &mut EndpointState,
        outbox: &mut Outbox,
    ) -> Option<Micros> {
        let has_more = !self.write_burst(state, outbox);
        let next_step_at = match self.connection.side {
            Side::Client => self.advance_move(state, outbox)?,
            Side::Server => self.advance_request(state, outbox),
        };
        let is_waiting = self.redirect.is_due && self.connection.carries_messages();
        let retry_at = if is_waiting { state.cx.now + RETRY } else { next_step_at };
        (!has_more && self.write_burst(state, outbox))
            .then(|| self.deadline(state).min(next_step_at).min(retry_at))
    }

    /// Whether this end's frame is to go now.
    fn take_due_frame(&mut self, state: &EndpointState, outbox: &Outbox) -> bool {
        !outbox.is_full()
            && self.connection.recovery.has_record(&state.cx)
            && std::mem::take(&mut self.redirect.is_due)
    }

    /// Frees what a redirect holds.
    pub(super) fn end_redirect(&mut self, state: &mut EndpointState) {
        (self.redirect.is_active, self.redirect.is_due) = (false, false);
        let slot = self.connection.slot;
        if let Some(request) = state.store.redirects.requests.remove(slot) {
            request.free(&mut state.cx, slot);
        }
        if let Some(mut attempt) = state.store.redirects.moves.remove(slot) {
            attempt.free(&mut state.cx, slot);
        }
    }
}
