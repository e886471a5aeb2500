//! One connection after its handshake.

mod receive;
mod roaming;
mod transmit;

use roaming::Roaming;

use super::protection::Protection;
use super::wire::WireId;
use super::wire::frame::MAX_WHOLE_HEADER;
use super::wire::header::HEADER;
use super::{EndpointState, KeyCache};
use crate::base::datagram::{Outbox, Path};
use crate::base::time::{Micros, NEVER};
use crate::base::{DisconnectReason, Slot, StreamId};
use crate::delivery::{
    ClockEstimate, Context, FIRST_PACKET, Mtu, ReceivedPackets, Receiver, Recovery, Sender,
};
use crate::protocol::connection::{Connection, Side};

/// What a handshake has agreed.
pub(super) struct SessionParams {
    pub side: Side,
    pub path: Path,
    pub local_id: WireId,
    pub peer_id: WireId,
    pub peer_window: u32,
    pub protection: Protection,
}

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
    next_number: u64,
    /// The first packet that carried a close frame.
    first_close: u64,
    ping_due: bool,
    received: ReceivedPackets,
    receiver: Receiver,
    roaming: Roaming,
    clock: ClockEstimate,
    time_request: Option<TimeRequest>,
    pub(super) protection: Protection,
}

impl Session {
    pub(super) fn new(state: &mut EndpointState, slot: Slot, params: SessionParams) -> Self {
        let SessionParams { side, path, local_id, peer_id, peer_window, protection } = params;
        let cx = &mut state.cx;
        let (recovery, sender) =
            (Recovery::new(cx, Mtu::for_peer(&state.config, path.remote)), Sender::new(slot, peer_window));
        Self {
            connection: Connection::new(
                cx,
                (slot, side, path),
                recovery,
                sender,
                HEADER + protection.trailer() + MAX_WHOLE_HEADER,
            ),
            local_id,
            peer_id,
            next_number: FIRST_PACKET,
            first_close: u64::MAX,
            // The first ack gives the first round trip.
            ping_due: true,
            received: ReceivedPackets::starting_at(FIRST_PACKET),
            receiver: Receiver::new(cx, slot),
            roaming: Roaming::default(),
            clock: ClockEstimate::default(),
            time_request: None,
            protection,
        }
    }

    /// What a data packet takes beside its frames.
    fn framing(&self) -> usize {
        HEADER + self.protection.trailer()
    }

    /// Has the credit and grants that were in lost packets sent again.
    fn resend_lost_control(&mut self, cx: &mut Context) {
        let lost = self.connection.recovery.take_lost_flags();
        if lost.credit {
            self.receiver.on_credit_lost();
        }
        if lost.grants {
            self.receiver.on_grants_lost(cx);
        }
    }

    /// Packets in flight are probed for already, and at a quicker pace.
    fn keep_alive_at(&self, state: &EndpointState) -> Micros {
        let silence = state.config.keep_alive.filter(|_| self.connection.recovery.is_idle());
        silence.map_or(NEVER, |silence| self.connection.last_received_at + silence)
    }

    #[inline]
    fn deadline(&mut self, state: &mut EndpointState) -> Micros {
        let common = self.connection.deadline(&mut state.cx, &state.config);
        if !self.connection.carries_messages() {
            return common;
        }
        let cx = &state.cx;
        let control_at = if self.has_control(cx) { cx.now } else { NEVER };
        [control_at, self.received.ack_deadline(), self.receiver.deadline(cx), self.keep_alive_at(state)]
            .into_iter()
            .fold(common, Micros::min)
    }
}

impl crate::protocol::session::Session for Session {
    type Store = KeyCache;

    #[inline]
    fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    #[inline]
    fn on_consumed(&mut self, cx: &mut Context, stream: StreamId, len: usize) -> bool {
        self.receiver.release(cx, stream, len);
        stream.mode.is_reliable() && self.receiver.has_update(cx)
    }

    fn pause(&mut self, cx: &mut Context, paused: bool) {
        self.receiver.set_paused(cx, paused);
    }

    fn grant(&mut self, cx: &mut Context) -> bool {
        self.receiver.grant(cx)
    }

    fn on_timer(&mut self, state: &mut EndpointState) {
        if self.connection.on_timer(&mut state.cx, &state.config) {
            self.resend_lost_control(&mut state.cx);
            self.ping_due |= state.cx.now >= self.keep_alive_at(state);
            if self.receiver.on_timer(&mut state.cx) {
                self.connection.fail(&mut state.cx, DisconnectReason::Stalled);
            }
        }
    }

    #[inline]
    fn transmit(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Option<Micros> {
        self.write_burst(state, outbox).then(|| self.deadline(state))
    }

    fn drop_held(&mut self, state: &mut EndpointState) {
        self.receiver.clear(&mut state.cx);
    }

    fn forget(&mut self, state: &mut EndpointState) {
        state.store.forget(self.connection.slot);
    }
}
