//! Decides whether a packet is to go, and writes it.

use super::Session;
use crate::base::bytes::Writer;
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::List;
use crate::delivery::{Context, PacketFlags, PacketWriter, SentPacket};
use crate::protocol::connection::{Connection, Phase, Side};
use crate::protocol::native::EndpointState;
use crate::protocol::native::protection::Salt;
use crate::protocol::native::wire::frame::{self, Close, Control};
use crate::protocol::native::wire::handshake::ToServer;
use crate::protocol::native::wire::header::{HEADER, HISTORY, Header};
use crate::protocol::native::wire::packer::Packer;
use crate::protocol::session::MAX_BURST;
use crate::queues::Direction;

impl Session {
    /// Returns whether it has sent all that may go now.
    #[inline]
    pub(super) fn write_burst(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> bool {
        let cx = &mut state.cx;
        for _ in 0..MAX_BURST {
            if self.has_nothing_to_send(cx) {
                return true;
            }
            let (Some(datagram), number) = (outbox.space(), self.numbering.peek()) else { break };
            let sealed = self.next_packet(cx, datagram).filter(|&len| {
                let memo = state.store.keys.memo(self.connection.slot, Direction::Sent);
                self.protection.seal(memo, number, &mut datagram[..len], HEADER).is_some()
            });
            let Some(len) = sealed else {
                return !self.keep_alive.reset_probe_due || self.send_reset_probe(state, outbox);
            };
            self.connection.count_sent(cx, Some(number), len);
            outbox.commit(&self.connection.path, len);
        }
        false
    }

    /// A quick answer for the usual case, after an input has come or a snapshot has left. `false` only means "look".
    #[inline(always)]
    fn has_nothing_to_send(&self, cx: &Context) -> bool {
        let Connection { phase, sender, recovery, .. } = &self.connection;
        matches!(phase, Phase::Open)
            && cx.now < self.received.ack_deadline()
            && !(recovery.probe_due() || recovery.mtu.is_searching())
            && !(self.keep_alive.lone_ping_due || self.keep_alive.reset_probe_due)
            && !(self.path_response.is_some() || self.has_control(cx))
            && (sender.is_idle() || !sender.has_data(cx) && cx.now < sender.repeat_deadline(cx))
    }

    /// Sends a packet outside of a burst. Returns whether the outbox had room.
    pub(super) fn send_one(
        &mut self,
        state: &mut EndpointState,
        (outbox, to): (&mut Outbox, &Path),
        write: impl FnOnce(&mut Self, &mut Context, &mut [u8]) -> usize,
    ) -> bool {
        let (Some(datagram), number) = (outbox.space(), self.numbering.peek()) else { return false };
        let len = write(self, &mut state.cx, datagram);
        let memo = state.store.keys.memo(self.connection.slot, Direction::Sent);
        if self.protection.seal(memo, number, &mut datagram[..len], HEADER).is_some() {
            self.connection.count_sent(&state.cx, Some(number), len);
            outbox.commit(to, len);
        }
        true
    }

    /// Returns whether the outbox had room.
    fn send_reset_probe(&mut self, state: &EndpointState, outbox: &mut Outbox) -> bool {
        let (salt, server_id) = (Salt::of(state.config.protocol_id), self.server_id());
        let probe =
            |datagram: &mut [u8]| ToServer::write_reset_probe(datagram, salt, server_id, self.local_id);
        self.keep_alive.reset_probe_due = state.send(outbox, &self.connection.path, probe).is_err();
        !self.keep_alive.reset_probe_due
    }

    #[inline]
    fn next_packet(&mut self, cx: &mut Context, datagram: &mut [u8]) -> Option<usize> {
        self.connection.close_if_flushed(cx);
        if !self.connection.carries_messages() {
            let close = self.connection.due_close(cx.now).map(|reason| Control::Close(Close::of(reason)));
            if close.is_some() {
                self.first_close = self.first_close.min(self.numbering.peek());
            }
            let acks_close = self.connection.has_ended() && cx.now >= self.received.ack_deadline();
            (close.is_some() || acks_close).then(|| self.write_lone(cx, datagram, close))
        } else if std::mem::take(&mut self.keep_alive.lone_ping_due) {
            self.connection.recovery.on_try(cx.now);
            Some(self.write_lone(cx, datagram, Some(Control::Ping)))
        } else {
            let has_data = self.connection.sender.has_data(cx);
            match self.connection.recovery.wanted_mtu_probe(cx, has_data) {
                Some(size) => Some(self.write_mtu_probe(cx, &mut datagram[..size])),
                None => self.write_data(cx, datagram, has_data),
            }
        }
    }

    /// Whether there is a control frame that must be acknowledged.
    #[inline]
    pub(super) fn has_control(&self, cx: &Context) -> bool {
        self.keep_alive.ping_due || self.receiver.has_update(cx)
    }

    #[inline]
    fn packer<'a>(&self, datagram: &'a mut [u8]) -> Packer<'a> {
        let end = datagram.len() - self.protection.trailer();
        Packer::new(
            &mut datagram[HEADER..end],
            self.numbering.peek(),
            self.connection.recovery.mtu.current() - self.framing(),
            self.peer_frames,
        )
    }

    /// A packet with at most one frame, which is not followed to its ack.
    pub(super) fn write_lone(&mut self, cx: &Context, datagram: &mut [u8], frame: Option<Control>) -> usize {
        let mut packer = self.packer(datagram);
        if let Some(frame) = frame {
            packer.control(frame);
        }
        let len = packer.writer.len() + self.framing();
        // A challenge goes elsewhere, so the acks in its header do not count as sent.
        if !matches!(frame, Some(Control::PathChallenge(_))) {
            self.received.on_ack_sent();
        }
        self.finish(cx, &mut datagram[..len], frame == Some(Control::Ping))
    }

    /// A redirect's frame has a packet to itself, since it may fill the smallest. `write` writes it.
    pub(super) fn write_redirect(
        &mut self,
        cx: &mut Context,
        datagram: &mut [u8],
        write: impl FnOnce(&Context, &mut Writer),
    ) -> usize {
        let mut packer = self.packer(datagram);
        write(cx, &mut packer.writer);
        let (len, flags) =
            (packer.writer.len() + self.framing(), PacketFlags { redirect: true, ..PacketFlags::default() });
        let packet = SentPacket::new(self.numbering.peek(), cx.now, len, flags, List::default());
        self.connection.recovery.on_sent(cx, &mut self.connection.sender, packet);
        self.finish(cx, &mut datagram[..len], true)
    }

    /// It is likely to be lost, so the acks in its header do not count as sent.
    fn write_mtu_probe(&mut self, cx: &mut Context, datagram: &mut [u8]) -> usize {
        let mut packer = self.packer(datagram);
        packer.control(Control::Ping);
        packer.pad();
        let flags = PacketFlags { mtu_probe: true, ..PacketFlags::default() };
        self.connection.recovery.mtu.on_probe_sent();
        let packet = SentPacket::new(self.numbering.peek(), cx.now, datagram.len(), flags, List::default());
        self.connection.recovery.on_sent(cx, &mut self.connection.sender, packet);
        self.finish(cx, datagram, true)
    }

    #[inline]
    fn write_data(&mut self, cx: &mut Context, datagram: &mut [u8], has_data: bool) -> Option<usize> {
        let probe = self.connection.recovery.probe_due();
        let may_track = probe || self.connection.recovery.has_record(cx);
        let must_go = probe
            || cx.now >= self.received.ack_deadline()
            || self.path_response.is_some()
            || (may_track && self.has_control(cx));
        if !(must_go || has_data || cx.now >= self.connection.sender.repeat_deadline(cx)) {
            return None;
        }
        let lanes = self.connection.recovery.open_lanes(cx, &self.connection.sender);
        if !must_go && lanes.is_none() {
            return None;
        }
        let size = self.connection.recovery.packet_size();
        let mut packer = self.packer(&mut datagram[..size]);
        let ping = may_track && (std::mem::take(&mut self.keep_alive.ping_due) || probe);
        if ping {
            self.keep_alive.on_ping(&self.connection, cx.now);
        }
        let flags = self.write_control(cx, &mut packer, may_track, ping);
        let pieces = if self.connection.recovery.probe_is_bare() {
            List::default()
        } else if self.connection.recovery.probe_is_minimal() {
            self.connection.sender.fill_with_oldest(cx, &mut packer)
        } else if let Some(lanes) = lanes {
            self.connection.sender.fill(cx, &mut packer, lanes, self.connection.recovery.repeats())
        } else {
            List::default()
        };
        if !must_go && packer.writer.len() == 0 {
            return None;
        }
        // Datagrams of one size can leave in one segmented send, which is worth a few bytes.
        if has_data && packer.remaining() <= size / 16 && self.connection.sender.has_data(cx) {
            packer.pad();
        }
        let (len, tracked) = (packer.writer.len() + self.framing(), packer.elicits_ack());
        if tracked {
            let packet = SentPacket::new(self.numbering.peek(), cx.now, len, flags, pieces);
            self.connection.recovery.on_sent(cx, &mut self.connection.sender, packet);
        } else {
            self.connection.recovery.on_untracked(cx, len);
        }
        self.received.on_ack_sent();
        let closing = matches!(self.connection.phase, Phase::Flushing { .. } | Phase::Redirected { .. })
            && self.connection.sender.backlog() == 0;
        Some(self.finish(
            cx,
            &mut datagram[..len],
            tracked && (ping || closing || self.connection.recovery.wants_quick_ack()),
        ))
    }

    /// Together these frames are far smaller than the smallest packet, grants aside.
    #[inline]
    fn write_control(
        &mut self,
        cx: &mut Context,
        packer: &mut Packer,
        may_track: bool,
        mut ping: bool,
    ) -> PacketFlags {
        if self.received.reach() > HISTORY {
            frame::write_ack_ranges(&mut packer.writer, self.received.accepted(), self.received.reach());
        }
        if let Some(token) = self.path_response.take() {
            packer.control(Control::PathResponse(u64::from_ne_bytes(token)));
        }
        if let Some(question) = self.time_request.take() {
            let held = (cx.now - question.arrived_at) as u32;
            packer.control(Control::TimeReply { asked_at: question.asked_at, held, time: cx.now });
            ping |= may_track && question.active;
        }
        let Connection { diagnosis, recovery, .. } = &mut self.connection;
        if let Some(report) =
            diagnosis.take_report(cx, recovery).filter(|_| self.peer_frames.has(frame::REPORT))
        {
            packer.control(Control::Report(report));
        }
        let mut flags = PacketFlags::default();
        if !may_track {
            return flags;
        }
        if ping {
            packer.control(Control::Ping);
        }
        if self.connection.side == Side::Client
            && self.clock.wants_sample(cx.now)
            && self.peer_frames.has(frame::TIME_REQUEST)
        {
            self.clock.on_asked(cx.now);
            packer.control(Control::TimeRequest(cx.now as u32));
        }
        if let Some(limit) = self.receiver.take_credit(cx, self.connection.recovery.rtt.measured()) {
            packer.control(Control::Credit(limit));
            flags.credit = true;
        }
        self.receiver.take_answers(cx, |stream, id, answer| {
            let fits = packer.remaining() >= Control::MAX_LEN;
            if fits {
                packer.control(Control::Answer(stream, id, answer));
            }
            flags.grants |= fits;
            fits
        });
        flags
    }

    /// Writes the header, and returns the datagram's length.
    #[inline]
    fn finish(&mut self, cx: &Context, datagram: &mut [u8], ack_now: bool) -> usize {
        let (number, arrived_at) =
            (self.numbering.take(self.connection.sender.backlog() > 0), self.received.timed_at());
        self.keep_alive.last_sent_at = cx.now;
        let header = Header {
            ack_now,
            destination: self.peer_id,
            number: number as u32,
            ack: self.received.newest_accepted() as u32,
            history: (self.received.accepted().recent() >> 1) as u32,
            arrived_at,
            ack_delay: Some(cx.now.saturating_sub(arrived_at)),
        };
        header.write(datagram);
        datagram.len()
    }
}
