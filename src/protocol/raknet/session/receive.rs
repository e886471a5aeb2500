//! Takes a connected datagram.

use super::Session;
use crate::base::time::{MILLISECOND, Micros};
use crate::base::{Counter, DenyReason, DisconnectReason, Mode};
use crate::delivery::sequence::expand;
use crate::delivery::{Ack, Acked, Context, PacketSet, Rejection};
use crate::protocol::connection::{Phase, Side};
use crate::protocol::raknet::EndpointState;
use crate::protocol::raknet::receive::is_expendable;
use crate::protocol::raknet::wire::frame::{Frame, Frames};
use crate::protocol::raknet::wire::message::{self, Message};
use crate::protocol::raknet::wire::offline::{self, ToClient};
use crate::protocol::raknet::wire::ranges::Ranges;
use crate::protocol::raknet::wire::{Datagram, NUMBER_BITS};

/// A datagram further ahead than this is not from this connection.
const MAX_LEAD: u64 = 50_000;
/// Peers resend after little more than the usual round trip, so a reliable frame's ack cannot wait long.
const RELIABLE_ACK_DELAY: Micros = 10 * MILLISECOND;

impl Session {
    /// An error is a drop's reason.
    #[inline]
    pub(in crate::protocol::raknet) fn receive(
        &mut self,
        state: &mut EndpointState,
        datagram: Datagram,
        len: usize,
    ) -> Result<(), Counter> {
        self.connection.admit_packet(&state.cx, &state.config, len)?;
        let is_data = matches!(datagram, Datagram::Data { .. });
        match datagram {
            Datagram::Data { number, frames } => self.on_data(state, number, frames)?,
            Datagram::Ack(ranges) => self.on_ack(&mut state.cx, &ranges),
            Datagram::Nack(ranges) => self.for_each_span(&mut state.cx, &ranges, |session, cx, missing| {
                session.connection.recovery.on_nack(cx, &mut session.connection.sender, missing);
                session.connection.on_measured(cx);
            }),
            Datagram::Disconnect => self.on_disconnect(&mut state.cx),
        }
        // A handshake has a fixed time, however many packets arrive in it.
        if self.connection.carries_messages() {
            self.connection.on_heard(&state.cx, is_data.then(|| self.received.newest_seen()), len);
            self.connection.recovery.on_packet_received();
        }
        Ok(())
    }

    /// A server that has filled up since it agreed on the MTU can still refuse.
    pub(in crate::protocol::raknet) fn on_offline(
        &mut self,
        cx: &mut Context,
        answer: ToClient,
    ) -> Result<(), Counter> {
        match (answer, self.connection.phase) {
            (ToClient::Refusal(id), Phase::Joining) if id != offline::ALREADY_CONNECTED => {
                self.is_requesting = false;
                self.connection.end(cx, DisconnectReason::Denied(offline::denial(id)));
                Ok(())
            }
            _ => Err(Counter::DroppedDuplicate),
        }
    }

    #[inline]
    fn on_ack(&mut self, cx: &mut Context, ranges: &Ranges) {
        for acknowledged in self.pending.iter().filter(|pending| pending.is_acknowledged_by(ranges.clone())) {
            if let (Message::Disconnect, Phase::Closing { reason, .. }) =
                (acknowledged.message, self.connection.phase)
            {
                self.connection.end(cx, reason);
            }
        }
        self.pending.retain(|pending| !pending.is_acknowledged_by(ranges.clone()));
        if self.is_confirming() {
            // A receipt or a close would come too soon. A later ack, or a resend, settles these.
            return;
        }
        self.for_each_span(cx, ranges, |session, cx, ack| {
            let acked = session.connection.recovery.on_untimed_ack(cx, &mut session.connection.sender, ack);
            session.acked = session.acked.into_iter().chain(acked).reduce(Acked::merge);
        });
    }

    /// Takes one sample from all the acks of a pass. Some peers acknowledge only on a timer, go-raknet every
    /// 100 ms, and for all but the newest packet that wait would look like a queue.
    #[inline]
    pub(super) fn measure(&mut self, cx: &Context) {
        if let Some(acked) = self.acked.take().filter(|_| self.connection.carries_messages()) {
            self.connection.recovery.measure_untimed(cx, &acked);
            self.connection.on_measured(cx);
        }
    }

    /// Cuts ranges down to the datagrams in flight, and passes them on in sets, the oldest first.
    #[inline]
    fn for_each_span(
        &mut self,
        cx: &mut Context,
        ranges: &Ranges,
        mut apply: impl FnMut(&mut Self, &mut Context, &Ack),
    ) {
        let Some(oldest) = self.connection.recovery.in_flight(cx).next().map(|packet| packet.number) else {
            return;
        };
        for start in (oldest..self.next_number).step_by(PacketSet::SPAN as usize) {
            let end = self.next_number.min(start + PacketSet::SPAN);
            let spans = ranges
                .clone()
                .map(|range| {
                    let first = expand(*range.start(), NUMBER_BITS, start);
                    first.max(start)..end.min(first + u64::from(range.end() - range.start()) + 1)
                })
                .filter(|span| !span.is_empty());
            let Some(after_newest) = spans.clone().map(|span| span.end).max() else { continue };
            let mut ack = Ack {
                newest: after_newest - 1,
                packets: PacketSet::default(),
                delay: None,
                arrived_at: None,
            };
            spans.for_each(|span| {
                ack.packets.insert_range(after_newest - span.end..after_newest - span.start)
            });
            apply(self, cx, &ack);
        }
        self.has_new_acks = true;
    }

    #[inline]
    fn on_data(&mut self, state: &mut EndpointState, number: u32, mut frames: Frames) -> Result<(), Counter> {
        let (expected, now) = (self.received.newest_seen() + 1, state.cx.now);
        let number = expand(number, NUMBER_BITS, expected);
        if number > expected + MAX_LEAD {
            return Err(Counter::DroppedUnknown);
        }
        let is_fresh = self.received.is_fresh(number);
        if is_fresh {
            self.connection.diagnosis.inbound.on_number(number, expected);
        }
        self.received.mark_seen(number);
        if number > expected {
            self.gap = Some((self.gap.map_or(expected, |(oldest, _)| oldest), number - 1));
        }
        let (mut withheld, mut is_awaited) = (false, false);
        while let Some(frame) = frames.next() {
            is_awaited |= frame.mode().is_reliable();
            // Some peers resend under the old number, so that makes a duplicate only of an unreliable frame.
            let is_done =
                if frame.mode().is_reliable() { self.receiver.has_taken(&frame) } else { !is_fresh }
                    || self.connection.carries_messages()
                        && self.receiver.take_run(&mut state.cx, &frame, &mut frames).is_some();
            withheld |= !is_done && !self.on_frame(state, &frame);
            // The first copy's unreliable message may be why that got no ack.
            withheld |= !is_fresh && frame.mode() == Mode::Unreliable && !self.received.is_accepted(number);
        }
        if !withheld {
            self.received.accept(number);
            self.received.owe_ack(
                number,
                now,
                if is_awaited { usize::MAX } else { 0 },
                number != expected || !self.connection.carries_messages(),
            );
            if is_awaited {
                self.received.ack_by(now + RELIABLE_ACK_DELAY);
            }
        }
        if !frames.ended_cleanly() {
            state.cx.count(Counter::DroppedMalformed);
        } else if !is_fresh {
            state.cx.count(Counter::DroppedDuplicate);
        }
        Ok(())
    }

    /// Returns whether the frame may be acknowledged.
    #[inline]
    fn on_frame(&mut self, state: &mut EndpointState, frame: &Frame) -> bool {
        let cx = &mut state.cx;
        let is_own = frame.split.is_none() && !message::is_for_application(frame.bytes);
        if is_own {
            self.on_message(cx, frame.bytes);
        } else if let (Phase::Joining, Side::Server) = (self.connection.phase, self.connection.side) {
            // The client would not send this before it had been accepted, so its confirmation was lost.
            self.connection.open(cx);
        }
        if is_own && self.connection.is_over() {
            // What waited for a confirmation has been dropped, so its sender must not take it for delivered.
            return !matches!(Message::parse(frame.bytes), Some(Message::Confirmed { .. }));
        } else if !is_own && !self.connection.carries_messages() {
            return is_expendable(frame.mode());
        }
        let taken = self.receiver.on_frame(cx, &mut state.store, frame);
        if let Err(Rejection::Fatal(reason)) = taken {
            self.connection.fail(cx, reason);
        } else if self.receiver.is_finished() {
            self.on_disconnect(cx);
        }
        taken.is_ok()
    }

    /// These are acted on as they come. Only a disconnect waits for the messages before it.
    fn on_message(&mut self, cx: &mut Context, bytes: &[u8]) {
        let Some(message) = Message::parse(bytes) else { return cx.count(Counter::DroppedUnknown) };
        match (message, self.connection.phase, self.connection.side) {
            (Message::Ping { time }, ..) => _ = self.pongs_due.try_push(time),
            (Message::Pong { echo, time }, _, Side::Client) if echo <= self.pinged_at / MILLISECOND => {
                // Only the last ping's time is known to the microsecond.
                let asked_at =
                    if echo == self.pinged_at / MILLISECOND { self.pinged_at } else { echo * MILLISECOND };
                let time = time.wrapping_mul(MILLISECOND).wrapping_add(MILLISECOND / 2);
                if let Some(offset) = self.clock.on_answer(cx.now, asked_at, 0, time) {
                    cx.connection_stats(self.connection.slot).set_clock_offset(offset);
                }
            }
            (Message::Accepted { time, .. }, Phase::Joining, Side::Client) => {
                self.pending.clear();
                self.is_requesting = false;
                self.queue_control(Message::Confirmed { echo: time, time: 0 }, Mode::ReliableOrdered);
                self.connection.open(cx);
            }
            (Message::Confirmed { .. }, Phase::Joining, Side::Server) => self.connection.open(cx),
            (Message::WrongPassword { .. }, Phase::Joining, Side::Client) => {
                self.is_requesting = false;
                self.connection
                    .end(cx, DisconnectReason::Denied(DenyReason::Refused(message::WRONG_PASSWORD.into())))
            }
            (Message::Disconnect, ..) if !self.connection.carries_messages() => self.on_disconnect(cx),
            _ => {}
        }
    }

    fn on_disconnect(&mut self, cx: &mut Context) {
        let is_refusal = matches!(self.connection.phase, Phase::Joining);
        self.pending.clear();
        self.is_requesting = false;
        self.connection.on_close(
            cx,
            if is_refusal {
                DisconnectReason::Denied(DenyReason::Draining)
            } else {
                DisconnectReason::ClosedByPeer(0)
            },
        );
    }
}
