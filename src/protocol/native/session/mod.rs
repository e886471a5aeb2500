//! One connection after its handshake.

mod keep_alive;
mod numbering;
mod receive;
mod redirect;
mod roaming;
mod saved;
mod transmit;

use std::num::NonZeroU64;

use keep_alive::KeepAlive;
use numbering::Numbering;
use redirect::RedirectState;
pub(super) use redirect::Redirects;
use roaming::Roaming;

use super::handshake::{CONFIRM_TIMEOUT, Handshake};
use super::protection::Protection;
use super::wire::frame::{MAX_WHOLE_HEADER, OptionalFrames};
use super::wire::handshake::Attempt;
use super::wire::header::HEADER;
use super::wire::sealed::Verdict;
use super::wire::{FullId, WireId};
use super::{EndpointState, Store};
use crate::base::datagram::Outbox;
use crate::base::time::{Micros, NEVER};
use crate::base::{DisconnectReason, Slot, StreamId};
use crate::config::limits::OFFER_THRESHOLD;
use crate::delivery::{
    ClockEstimate, Context, FIRST_PACKET, Mtu, ReceivedPackets, Receiver, Recovery, Sender,
};
use crate::protocol::connection::{Connection, Side};
use crate::queues::{OtherServer, Payload, RecvBuffer};
use crate::security::ResetToken;

/// A client's request for the time, to be answered in the next packet.
#[derive(Clone, Copy)]
struct TimeRequest {
    asked_at: u32,
    arrived_at: Micros,
    /// The client is sending messages. Asking for an ack in return keeps the round trip fresh
    /// on a server that only listens.
    active: bool,
}

pub(crate) struct Session {
    pub(super) connection: Connection,
    pub(super) local_id: WireId,
    peer_id: WireId,
    /// The rest of the server's id, and what the server will say of that id if it loses the connection.
    id_tail: u64,
    reset_token: ResetToken,
    peer_frames: OptionalFrames,
    peer_largest_datagram: u16,
    numbering: Numbering,
    /// The first packet that carried a close frame.
    first_close: u64,
    keep_alive: KeepAlive,
    received: ReceivedPackets,
    receiver: Receiver,
    roaming: Roaming,
    pub(super) redirect: RedirectState,
    /// The challenge that the server wants back, as bytes so that it needs no padding.
    path_response: Option<[u8; 8]>,
    clock: ClockEstimate,
    time_request: Option<TimeRequest>,
    pub(super) protection: Protection,
}

impl Session {
    pub(super) fn new(state: &mut EndpointState, slot: Slot, handshake: Handshake) -> Self {
        handshake.log_keys(state);
        Self::unlogged(state, slot, handshake)
    }

    fn unlogged(state: &mut EndpointState, slot: Slot, handshake: Handshake) -> Self {
        let Handshake {
            side,
            path,
            attempt: Attempt { client_id, .. },
            server_id,
            reset_token,
            peer,
            protection,
        } = handshake;
        let (cx, config) = (&mut state.cx, &state.config);
        let recovery = Recovery::new(cx, Mtu::for_peer(config, path.remote, peer.largest_datagram()));
        let (sender, overhead) =
            (Sender::new(slot, peer.receive_window), HEADER + protection.trailer() + MAX_WHOLE_HEADER);
        let mut connection = Connection::new(cx, (slot, side, path), recovery, sender, overhead);
        let (local_id, peer_id) = match side {
            Side::Client => (client_id, server_id.id),
            Side::Server => (server_id.id, client_id),
        };
        let patience = match (side, peer.is_redirected) {
            // The first answer takes a round trip, which may be longer than the usual wait.
            (Side::Client, _) => config.timeout,
            // It is in the middle of a game, and sends nothing until the old server has closed. Its repeated Joins
            // would keep its place, but not from a new address.
            (Side::Server, true) => config.timeout.max(config.close_timeout),
            (Side::Server, false) => 0,
        };
        connection.confirm_timeout = NonZeroU64::new(CONFIRM_TIMEOUT.max(patience));
        Self {
            connection,
            local_id,
            peer_id,
            id_tail: server_id.tail,
            reset_token,
            peer_frames: peer.frames,
            peer_largest_datagram: peer.largest_datagram(),
            numbering: Numbering::new(state.entropy.u64().unwrap_or(cx.now)),
            first_close: u64::MAX,
            keep_alive: KeepAlive::new(config, side, peer.timeout(), cx.now),
            received: ReceivedPackets::starting_at(FIRST_PACKET),
            receiver: Receiver::new(cx, slot),
            roaming: Roaming::default(),
            redirect: RedirectState::default(),
            path_response: None,
            clock: ClockEstimate::default(),
            time_request: None,
            protection,
        }
    }

    pub(super) fn server_id(&self) -> FullId {
        let id = if self.connection.side == Side::Server { self.local_id } else { self.peer_id };
        FullId { id, tail: self.id_tail }
    }

    /// The verdict that admits its client.
    pub(super) fn acceptance(&self) -> Verdict {
        Verdict::Accept(self.server_id(), self.reset_token)
    }

    /// What a data packet takes beside its frames.
    fn framing(&self) -> usize {
        HEADER + self.protection.trailer()
    }

    /// Has the credit, grants and redirects that were in lost packets sent again.
    fn resend_lost_control(&mut self, cx: &mut Context) {
        let lost = self.connection.recovery.take_lost_flags();
        self.redirect.is_due |= lost.redirect;
        if lost.credit {
            self.receiver.on_credit_lost();
        }
        if lost.grants {
            self.receiver.on_answers_lost(cx);
        }
    }

    #[inline]
    fn deadline(&mut self, state: &mut EndpointState) -> Micros {
        let common = self.connection.deadline(&mut state.cx, &state.config);
        if !self.connection.carries_messages() {
            return common;
        }
        let cx = &state.cx;
        let control_at = if self.has_control(cx) { cx.now } else { NEVER };
        [
            control_at,
            self.received.ack_deadline(),
            self.receiver.deadline(cx),
            self.keep_alive.deadline(&self.connection),
            self.connection.quiet_deadline(),
        ]
        .into_iter()
        .fold(common, Micros::min)
    }
}

impl crate::protocol::session::Session for Session {
    type Store = Store;

    #[inline]
    fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    #[inline]
    fn on_consumed(&mut self, cx: &mut Context, stream: StreamId, len: usize) -> bool {
        self.receiver.release(cx, stream, len);
        // A large message may have been keeping an offer out of the queue, which has a timer.
        stream.mode.is_reliable() && (self.receiver.has_update(cx) || len > OFFER_THRESHOLD)
    }

    fn pause(&mut self, cx: &mut Context, paused: bool) {
        self.receiver.set_paused(cx, paused);
    }

    fn redirect(&mut self, state: &mut EndpointState, server: OtherServer, credentials: Payload) {
        self.request_redirect(state, server, credentials);
    }

    fn on_buffer(&mut self, cx: &mut Context, buffer: RecvBuffer) {
        self.receiver.on_buffer(cx, buffer);
    }

    fn recall(&mut self, state: &mut EndpointState) {
        self.receiver.recall(&mut state.cx);
    }

    fn on_timer(&mut self, state: &mut EndpointState) {
        if self.redirect.is_active()
            && self.connection.is_timed_out(state.cx.now, &state.config)
            && self.move_on(state, DisconnectReason::TimedOut)
        {
            return;
        }
        if self.connection.on_timer(&mut state.cx, &state.config) {
            self.resend_lost_control(&mut state.cx);
            self.keep_alive.on_timer(&self.connection, state.cx.now);
            let is_in_the_way = self.connection.is_in_the_way(&state.cx);
            if let Some(reason) = self.receiver.on_timer(&mut state.cx, is_in_the_way) {
                self.connection.fail(&mut state.cx, reason);
            }
        }
    }

    #[inline]
    fn transmit(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Option<Micros> {
        if self.redirect.is_active() {
            return self.transmit_in_redirect(state, outbox);
        }
        self.write_burst(state, outbox).then(|| self.deadline(state))
    }

    fn drop_held(&mut self, state: &mut EndpointState) {
        self.receiver.clear(&mut state.cx);
    }

    fn forget(&mut self, state: &mut EndpointState) {
        self.end_redirect(state);
        state.store.keys.forget(self.connection.slot);
        state.cx.stats.peer_limits.clear(self.connection.slot);
    }
}
