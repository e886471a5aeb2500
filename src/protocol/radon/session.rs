//! One peer on the engine.

use super::{EndpointState, HEADER, Header, InFlight, PeerState, Store};
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::List;
use crate::base::time::{Micros, NEVER};
use crate::base::{CHANNELS, Counter, MessageInfo, Mode, Slot, StreamId};
use crate::delivery::{
    Backlog, Context, Fit, Lanes, Mtu, PacketWriter, Part, PartNumbers, Piece, Recovery, Repeats, Sender,
};
use crate::protocol::connection::{Connection, Side};
use crate::protocol::session::MAX_BURST;
use crate::queues::BufferClass;

pub(crate) struct Session {
    pub(super) connection: Connection,
    backlog: Backlog,
    /// A server knows nothing of a client that has sent no message, so its silence means nothing.
    is_known: bool,
    peer_state: PeerState<List<Piece>>,
}

/// A datagram's payload, which is one message.
struct Packer<'a> {
    room: &'a mut [u8],
    /// The message's channel and length.
    written: Option<(u8, usize)>,
}

impl PacketWriter for Packer<'_> {
    fn number(&self) -> u64 {
        0
    }

    fn remaining(&self) -> usize {
        self.room.len() - self.written.map_or(0, |(_, len)| len)
    }

    fn fit(&self, _: &Part, _: usize) -> Fit {
        if self.written.is_none() { Fit::Here } else { Fit::NextPacket }
    }

    fn fragment_room(&self, _: &Part) -> usize {
        0
    }

    fn write(&mut self, part: &Part, bytes: &[u8], _: PartNumbers) {
        self.room[..bytes.len()].copy_from_slice(bytes);
        self.written = Some((part.stream.channel, bytes.len()));
    }
}

impl Session {
    /// It is open at once. `first` is the header that a client has made itself known with.
    pub(super) fn open(state: &mut EndpointState, slot: Slot, path: Path, first: Option<&Header>) -> Self {
        let (side, size) = (
            if first.is_some() { Side::Server } else { Side::Client },
            state.config.link_datagram(path.remote),
        );
        let recovery = Recovery::new(&state.cx, Mtu::new(size, size));
        let mut connection =
            Connection::new(&state.cx, (slot, side, path), recovery, Sender::new(slot, 0), HEADER);
        connection.open(&mut state.cx);
        let earlier = state.store[slot as usize].filter(|_| side == Side::Client);
        let rng = fastrand::Rng::with_seed(state.entropy.u64().unwrap_or(state.cx.now));
        Self {
            connection,
            backlog: Backlog::default(),
            is_known: first.is_some(),
            peer_state: PeerState::new(state.cx.now, first, earlier, rng),
        }
    }

    /// An error is a drop's reason.
    #[inline]
    pub(super) fn receive(
        &mut self,
        state: &mut EndpointState,
        header: &Header,
        payload: &[u8],
    ) -> Result<(), Counter> {
        let (cx, connection) = (&mut state.cx, &mut self.connection);
        connection.admit_packet(cx, &state.config, HEADER + payload.len())?;
        if connection.carries_messages() {
            let number = (!payload.is_empty()).then_some(header.number.into());
            connection.on_heard(cx, number, HEADER + payload.len());
            // Nothing acknowledges a lone header, so an idle peer can only show that it is there.
            connection.recovery.outage.on_answer();
            self.peer_state.on_header(header, |InFlight { number, payload, sent_at, resends }| {
                // After a resend there is no telling which copy was acknowledged.
                connection.recovery.observe_ack(
                    cx,
                    (connection.slot, number.into()),
                    (resends == 0).then_some(sent_at),
                );
                connection.sender.on_acked(cx, payload);
            });
            connection.on_measured(cx);
        }
        if payload.is_empty() {
            Ok(())
        } else if self.peer_state.on_packet(header, payload, cx.now) {
            // A resend has its old number, so it makes up for no gap.
            if let Some(skipped) = self.peer_state.skipped_by(header.number) {
                self.connection.diagnosis.inbound.on_number(skipped.into(), 0);
            }
            self.deliver(cx, header.stream, payload)?;
            self.peer_state.accept(header, payload, cx.now, state.config.radon.timeout);
            Ok(())
        } else {
            Err(Counter::DroppedDuplicate)
        }
    }

    /// What is not delivered is not acknowledged, so its sender tries again or is told.
    #[inline]
    fn deliver(&mut self, cx: &mut Context, stream: u16, payload: &[u8]) -> Result<(), Counter> {
        let channel = u8::try_from(stream)
            .ok()
            .filter(|&channel| usize::from(channel) < CHANNELS)
            .ok_or(Counter::DroppedMalformed)?;
        let stream = StreamId { channel, mode: Mode::Reliable };
        if payload.len() > cx.rules.received_limit(stream) {
            return Err(Counter::DroppedMalformed);
        } else if !self.connection.carries_messages() {
            return Err(Counter::DroppedUnknown);
        }
        let buffer = self
            .backlog
            .admits(cx, stream.mode, payload.len())
            .then(|| cx.events.pool.allocate_copy(self.connection.slot, payload, BufferClass::Urgent));
        self.backlog.deliver(
            cx,
            self.connection.slot,
            MessageInfo::plain(stream),
            (buffer.flatten().ok_or(Counter::Deferred)?, payload.len()),
        );
        Ok(())
    }

    #[inline]
    fn next_datagram(&mut self, state: &mut EndpointState, datagram: &mut [u8]) -> Option<(Header, usize)> {
        let (now, mut packer) = (state.cx.now, Packer { room: &mut datagram[HEADER..], written: None });
        let flight = self
            .connection
            .carries_messages()
            .then(|| self.resend(state, &mut packer).or_else(|| self.send(&mut state.cx, &mut packer)));
        let (header, len) = match (flight.flatten(), packer.written) {
            (Some(flight), Some((channel, len))) => {
                self.connection.recovery.on_try(now);
                (self.peer_state.on_sent(flight, channel.into(), now), len)
            }
            _ if now >= self.peer_state.ack_deadline().min(self.keep_alive_at(state)) => {
                (self.peer_state.ack(now), 0)
            }
            _ => return None,
        };
        header.write(datagram);
        self.connection.recovery.on_untracked(&state.cx, HEADER + len);
        Some((header, HEADER + len))
    }

    /// Writes the oldest packet that has timed out, and gives up those before it that may not go again.
    fn resend(&mut self, state: &mut EndpointState, packer: &mut Packer) -> Option<InFlight<List<Piece>>> {
        let (cx, timeout) = (&mut state.cx, state.config.radon.timeout);
        loop {
            let lost = self.peer_state.take_if(|flight| cx.now >= flight.sent_at + timeout)?;
            self.connection.recovery.observe_loss(
                cx,
                (self.connection.slot, lost.number.into()),
                lost.sent_at,
            );
            self.connection.on_measured(cx);
            let payload = self.connection.sender.refill(cx, packer, lost.payload);
            if !payload.is_empty() {
                return Some(InFlight { payload, resends: lost.resends.saturating_add(1), ..lost });
            }
            self.peer_state.settle();
        }
    }

    #[inline]
    fn send(&mut self, cx: &mut Context, packer: &mut Packer) -> Option<InFlight<List<Piece>>> {
        let connection = &mut self.connection;
        connection.sender.held_back = self.peer_state.is_full();
        let may_go = connection.sender.has_data(cx) && connection.recovery.send_time(cx) <= cx.now;
        let payload = may_go
            .then(|| connection.sender.fill(cx, packer, Lanes::All, Repeats::NONE))
            .filter(|payload| !payload.is_empty())?;
        if !std::mem::replace(&mut self.is_known, true) {
            connection.last_received_at = cx.now;
        }
        Some(self.peer_state.begin(payload))
    }

    /// Nothing answers a lone header, so each side must show by itself that it is there.
    fn keep_alive_at(&self, state: &EndpointState) -> Micros {
        let silence = state.config.keep_alive.filter(|_| self.is_known && self.connection.carries_messages());
        silence.map_or(NEVER, |silence| self.peer_state.last_sent_at + silence)
    }

    /// There is no ping either, so a keep-alive that does not come stands for an unanswered one.
    fn quiet_deadline(&self, state: &EndpointState) -> Micros {
        let Connection { recovery, last_received_at, .. } = &self.connection;
        let interval =
            state.config.keep_alive.filter(|_| self.is_known && self.connection.carries_messages());
        interval.map_or(NEVER, |interval| recovery.outage.ping_at(*last_received_at, interval))
    }

    /// There is no close: the peer finds out by its timeout.
    fn deadline(&mut self, state: &mut EndpointState) -> Micros {
        self.connection.close_if_flushed(&mut state.cx);
        if let Some(reason) = self.connection.due_close(state.cx.now) {
            self.connection.end(&mut state.cx, reason);
        }
        let resend_at = if self.connection.carries_messages() {
            self.peer_state.resend_deadline(state.config.radon.timeout)
        } else {
            NEVER
        };
        let common = self.connection.deadline(&mut state.cx, &state.config);
        let own = [
            resend_at,
            self.peer_state.ack_deadline(),
            self.keep_alive_at(state),
            self.quiet_deadline(state),
        ];
        own.into_iter().fold(common, Micros::min)
    }
}

impl crate::protocol::session::Session for Session {
    type Store = Store;

    #[inline]
    fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    fn on_consumed(&mut self, _: &mut Context, stream: StreamId, len: usize) -> bool {
        self.backlog.release(stream.mode, len);
        false
    }

    fn pause(&mut self, _: &mut Context, paused: bool) {
        self.backlog.paused = paused;
    }

    fn on_timer(&mut self, state: &mut EndpointState) {
        if !self.is_known {
            self.connection.last_received_at = state.cx.now;
        }
        if state.cx.now >= self.quiet_deadline(state) {
            self.connection.recovery.on_try(state.cx.now);
        }
        self.connection.on_timer(&mut state.cx, &state.config);
    }

    fn transmit(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Option<Micros> {
        for _ in 0..MAX_BURST {
            let Some((header, len)) = self.next_datagram(state, outbox.space()?) else {
                return Some(self.deadline(state));
            };
            self.connection.count_sent(&state.cx, (len > HEADER).then_some(header.number.into()), len);
            outbox.commit(&self.connection.path, len);
        }
        None
    }

    fn forget(&mut self, state: &mut EndpointState) {
        state.store[self.connection.slot as usize] = Some(self.peer_state.resumption());
    }

    fn drop_held(&mut self, state: &mut EndpointState) {
        while let Some(flight) = self.peer_state.take_if(|_| true) {
            self.connection.sender.forget(&mut state.cx, flight.payload);
        }
        self.peer_state.settle();
    }
}
