//! One connection after its handshake.

mod receive;
mod roaming;
mod transmit;

use roaming::Roaming;

use super::protection::Protection;
use super::wire::WireId;
use super::wire::frame::MAX_WHOLE_HEADER;
use super::wire::header::HEADER;
use super::{Env, KeyCache};
use crate::datagram::{Outbox, Path};
use crate::delivery::{
    ClockEstimate, Context, DisconnectReason, FIRST_PACKET, ReceivedPackets, Receiver, Recovery, Sender,
    Slot, Stream,
};
use crate::protocol::connection::{Connection, Side};
use crate::time::{Micros, NEVER};

/// What a handshake has settled.
pub(super) struct Agreement {
    pub side: Side,
    pub path: Path,
    pub local_id: WireId,
    pub peer_id: WireId,
    pub peer_window: u32,
    pub protection: Protection,
}

/// A client's question about the time, to be answered in the next packet.
#[derive(Clone, Copy)]
struct TimeQuestion {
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
    /// The first packet that said farewell.
    first_farewell: u64,
    ping_due: bool,
    received: ReceivedPackets,
    receiver: Receiver,
    roaming: Roaming,
    clock: ClockEstimate,
    time_question: Option<TimeQuestion>,
    pub(super) protection: Protection,
}

impl Session {
    pub(super) fn new(env: &mut Env, slot: Slot, agreement: Agreement) -> Self {
        let Agreement { side, path, local_id, peer_id, peer_window, protection } = agreement;
        let cx = &mut env.cx;
        let (recovery, sender) =
            (Recovery::new(cx, env.settings.mtu_for(path.remote)), Sender::new(slot, peer_window));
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
            first_farewell: u64::MAX,
            // The first ack gives the first round trip.
            ping_due: true,
            received: ReceivedPackets::starting_at(FIRST_PACKET),
            receiver: Receiver::new(cx, slot),
            roaming: Roaming::default(),
            clock: ClockEstimate::default(),
            time_question: None,
            protection,
        }
    }

    /// What a data packet takes beside its frames.
    fn framing(&self) -> usize {
        HEADER + self.protection.trailer()
    }

    /// Has the credit and grants that were in lost packets sent again.
    fn repair_marks(&mut self, cx: &mut Context) {
        let lost = self.connection.recovery.take_lost_marks();
        if lost.credit {
            self.receiver.on_credit_lost();
        }
        if lost.grants {
            self.receiver.on_grants_lost(cx);
        }
    }

    /// Packets in flight are probed for already, and at a quicker pace.
    fn keep_alive_at(&self, env: &Env) -> Micros {
        let silence = env.settings.keep_alive.filter(|_| self.connection.recovery.is_idle());
        silence.map_or(NEVER, |silence| self.connection.heard_at + silence)
    }

    #[inline]
    fn deadline(&mut self, env: &mut Env) -> Micros {
        let common = self.connection.deadline(&mut env.cx, &env.settings);
        if !self.connection.carries_messages() {
            return common;
        }
        let cx = &env.cx;
        let control_at = if self.has_control(cx) { cx.now } else { NEVER };
        [control_at, self.received.ack_deadline(), self.receiver.deadline(cx), self.keep_alive_at(env)]
            .into_iter()
            .fold(common, Micros::min)
    }
}

impl crate::protocol::wire::Session<KeyCache> for Session {
    #[inline]
    fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    #[inline]
    fn on_consumed(&mut self, cx: &mut Context, stream: Stream, len: usize) -> bool {
        self.receiver.release(cx, stream, len);
        stream.mode.is_reliable() && self.receiver.has_news(cx)
    }

    fn pause(&mut self, cx: &mut Context, paused: bool) {
        self.receiver.set_paused(cx, paused);
    }

    fn grant(&mut self, cx: &mut Context) -> bool {
        self.receiver.grant(cx)
    }

    fn on_timer(&mut self, env: &mut Env) {
        if self.connection.on_timer(&mut env.cx, &env.settings) {
            self.repair_marks(&mut env.cx);
            self.ping_due |= env.cx.now >= self.keep_alive_at(env);
            if self.receiver.on_timer(&mut env.cx) {
                self.connection.fail(&mut env.cx, DisconnectReason::Stalled);
            }
        }
    }

    #[inline]
    fn transmit(&mut self, env: &mut Env, outbox: &mut Outbox) -> Option<Micros> {
        self.write_burst(env, outbox).then(|| self.deadline(env))
    }

    fn drop_held(&mut self, env: &mut Env) {
        self.receiver.clear(&mut env.cx);
    }

    fn forget(&mut self, env: &mut Env) {
        env.store.forget(self.connection.slot);
    }
}
