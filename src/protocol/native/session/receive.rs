//! Takes a data packet. The checks run from the cheapest to the most costly, and nothing changes until
//! the packet is authenticated.

use super::{Session, TimeRequest};
use crate::base::datagram::{Outbox, Path};
use crate::base::{Counter, DisconnectReason};
use crate::delivery::sequence::expand;
use crate::delivery::{Ack, Context, FIRST_PACKET, MAX_PARTS, PacketSet, Rejection};
use crate::protocol::connection::{Phase, Side};
use crate::protocol::native::EndpointState;
use crate::protocol::native::wire::frame::{self, Control, Frame, Parser};
use crate::protocol::native::wire::header::{HEADER, Header, NUMBER_BITS};
use crate::protocol::native::wire::redirect::RedirectFrame;
use crate::queues::Direction;
use crate::security::ResetToken;

/// What the frames of one packet amount to.
#[derive(Default)]
struct Contents<'a> {
    parts: usize,
    elicits_ack: bool,
    has_reliable: bool,
    reliable_bytes: usize,
    /// Something in it was not taken, so it must not be acknowledged.
    withheld: bool,
    time_asked_at: Option<u32>,
    /// The peer has closed the connection.
    close: Option<DisconnectReason>,
    redirect: Option<RedirectFrame<'a>>,
}

impl Session {
    /// `may_roam` says whether the connection may move to this path. An error is a drop's reason.
    #[inline]
    pub(in crate::protocol::native) fn receive(
        &mut self,
        state: &mut EndpointState,
        (path, may_roam): (&Path, bool),
        header: &Header,
        datagram: &mut [u8],
        outbox: &mut Outbox,
    ) -> Result<(), Counter> {
        // A client has one server, but its own address may change under it.
        let on_path = if self.connection.side == Side::Client {
            path.remote == self.connection.path.remote
        } else {
            *path == self.connection.path
        };
        let has_missed_release = self.has_missed_release(on_path);
        if matches!(self.connection.phase, Phase::Requested { .. }) {
            return Err(Counter::DroppedUnknown);
        } else if !(on_path || may_roam && (self.connection.carries_messages() || has_missed_release)) {
            return Err(Counter::DroppedWrongAddress);
        }
        let number = expand(header.number, NUMBER_BITS, self.received.newest_seen() + 1);
        if !self.received.is_fresh(number) {
            return Err(Counter::DroppedDuplicate);
        } else if self.connection.is_over_rate(state.cx.now) {
            return Err(Counter::DroppedRateLimited);
        }
        self.connection.recovery.prefetch_oldest(&state.cx);
        let len = datagram.len();
        let memo = state.store.keys.memo(self.connection.slot, Direction::Received);
        let Some(frames) = self.protection.open(memo, number, datagram, HEADER) else {
            if self.protection.is_exhausted() {
                self.connection.fail(&mut state.cx, DisconnectReason::ProtocolViolation);
            }
            return Err(Counter::DroppedCorrupt);
        };
        if let Some(slot) = state.store.upcoming.take() {
            state.store.keys.prefetch(slot, Direction::Received);
            state.cx.prefetch_receive(slot);
        }
        if has_missed_release {
            self.received.mark_seen(number);
            self.repeat_release(state, (outbox, path));
            return Ok(());
        } else if !on_path && !self.on_other_path(state, (path, outbox), number, frames) {
            return Err(Counter::DroppedWrongAddress);
        }
        self.connection.path.next_hop = path.next_hop;
        if !self.peer_frames.has(frame::REPORT) {
            self.connection.diagnosis.inbound.on_number(number, self.received.newest_seen() + 1);
        }
        let in_order = self.received.mark_seen(number);
        self.connection.admit_packet(&state.cx, &state.config, len)?;
        let newest_acked = self.on_packet(state, header, number, in_order, frames)?;
        if self.numbering.needs_skip(newest_acked) {
            self.numbering.plan_skip(state.entropy.u64().unwrap_or(state.cx.now));
        }
        Ok(())
    }

    /// A server says that it does not have the connection. Only the one that made it knows the token.
    pub(in crate::protocol::native) fn on_reset(
        &mut self,
        state: &mut EndpointState,
        token: ResetToken,
    ) -> Result<(), Counter> {
        if token != self.reset_token {
            return Err(Counter::DroppedCorrupt);
        }
        if !self.move_on(state, DisconnectReason::Reset) {
            self.connection.end(&mut state.cx, DisconnectReason::Reset);
        }
        Ok(())
    }

    #[inline]
    fn check_ack(&mut self, cx: &mut Context, ack: &Ack) -> Result<(), Counter> {
        if self.numbering.is_false(ack) {
            self.connection.fail(cx, DisconnectReason::ProtocolViolation);
            return Err(Counter::DroppedMalformed);
        }
        Ok(())
    }

    /// Returns the newest packet that it acknowledges.
    #[inline]
    fn on_packet(
        &mut self,
        state: &mut EndpointState,
        header: &Header,
        number: u64,
        in_order: bool,
        frames: &[u8],
    ) -> Result<u64, Counter> {
        let newest = expand(header.ack, NUMBER_BITS, self.numbering.peek());
        // A server has been waiting for any packet, and a client for an answer to one of its own.
        if self.connection.side == Side::Server || newest >= FIRST_PACKET {
            self.connection.confirm_timeout = None;
        }
        let mut ack = Ack {
            newest,
            packets: PacketSet::from_recent(u64::from(header.history) << 1 | 1),
            delay: header.ack_delay,
            arrived_at: Some(header.arrived_at),
        };
        let mut contents = self
            .read_frames(&mut state.cx, number, frames, &mut ack.packets)
            .ok_or(Counter::DroppedMalformed)?;
        self.check_ack(&mut state.cx, &ack)?;
        if let Some(frame) = &contents.redirect {
            contents.withheld |= !self.on_redirect_frame(state, frame);
        }
        if contents.withheld && self.redirect.is_active() {
            self.drop_early(state);
        }
        let cx = &mut state.cx;
        self.connection.on_heard(cx, Some(number), frames.len() + self.framing());
        if !contents.withheld {
            self.received.accept(number);
            if contents.elicits_ack {
                self.received.time(number, cx.arrived_at);
            }
        }
        if contents.elicits_ack && (self.connection.carries_messages() || contents.close.is_some()) {
            // Its sender need not hurry to hear of a gap that its repeats have filled.
            let is_repaired = contents.has_reliable && self.receiver.is_whole();
            let at_once = header.ack_now || !(in_order || is_repaired) || contents.close.is_some();
            self.received.owe_ack(number, cx.now, contents.reliable_bytes, at_once);
        }
        if let Some(asked_at) = contents.time_asked_at {
            self.time_request =
                Some(TimeRequest { asked_at, arrived_at: cx.arrived_at, active: contents.parts > 0 });
        }
        self.on_ack(cx, &ack);
        match contents.close {
            Some(DisconnectReason::Redirected) => self.on_released(state),
            Some(reason) => self.connection.on_close(cx, reason),
            None => {}
        }
        Ok(newest)
    }

    #[inline]
    fn on_ack(&mut self, cx: &mut Context, ack: &Ack) {
        match self.connection.phase {
            Phase::Closing { reason, .. } if ack.newest >= self.first_close => {
                self.connection.end(cx, reason)
            }
            Phase::Open | Phase::Flushing { .. } | Phase::Redirected { .. } => {
                self.connection.recovery.on_packet_received();
                if self.connection.recovery.on_ack(cx, &mut self.connection.sender, ack) {
                    self.resend_lost_control(cx);
                    self.connection.on_measured(cx);
                }
            }
            _ => {}
        }
    }

    /// `None` if a frame is malformed. Those before it stand, but the packet is not acknowledged.
    #[inline]
    fn read_frames<'a>(
        &mut self,
        cx: &mut Context,
        number: u64,
        frames: &'a [u8],
        acked: &mut PacketSet,
    ) -> Option<Contents<'a>> {
        let (mut parser, mut contents) = (Parser::new(frames), Contents::default());
        while !parser.is_done() {
            match parser.frame(acked)? {
                Frame::Part(..) if contents.parts == MAX_PARTS => return None,
                Frame::Part(..) if !self.connection.carries_messages() => contents.withheld = true,
                Frame::Part(part, bytes) => {
                    contents.parts += 1;
                    contents.elicits_ack = true;
                    if part.stream.mode.is_reliable() {
                        contents.has_reliable = true;
                        contents.reliable_bytes += bytes.len();
                    }
                    if let Err(rejection) = self.receiver.on_part(cx, number, &part, bytes) {
                        contents.withheld = true;
                        if let Rejection::Fatal(reason) = rejection {
                            self.connection.fail(cx, reason);
                        }
                    }
                }
                Frame::Control(control) => self.on_control(cx, control, &mut contents),
                Frame::Redirect(frame) => (contents.redirect, contents.elicits_ack) = (Some(frame), true),
                Frame::Handled => {}
            }
        }
        Some(contents)
    }

    fn on_control(&mut self, cx: &mut Context, control: Control, contents: &mut Contents) {
        contents.elicits_ack |= control.elicits_ack();
        match (control, self.connection.side) {
            (Control::Close(close), _) => contents.close = Some(close.reason()),
            (Control::Report(report), _) => self.connection.diagnosis.on_report(report),
            (Control::Credit(limit), _) => self.connection.sender.on_credit(limit),
            (Control::Answer(stream, id, answer), _) => {
                self.connection.sender.on_answer(cx, stream, id, answer)
            }
            (Control::PathChallenge(token), Side::Client) if self.peer_frames.has(frame::PATH_RESPONSE) => {
                self.path_response = Some(token.to_ne_bytes())
            }
            (Control::TimeRequest(asked_at), Side::Server) if self.peer_frames.has(frame::TIME_REPLY) => {
                contents.time_asked_at = Some(asked_at)
            }
            (Control::TimeReply { asked_at, held, time }, Side::Client) => {
                let asked_at = expand(asked_at, u32::BITS, cx.now);
                if let Some(offset) = self.clock.on_answer(cx.arrived_at, asked_at, held.into(), time) {
                    cx.connection_stats(self.connection.slot).set_clock_offset(offset);
                }
            }
            _ => {}
        }
    }
}
