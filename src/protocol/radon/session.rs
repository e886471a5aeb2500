//! One peer on the engine.

use super::{Env, Flight, HEADER, Header, Link, Store};
use crate::datagram::{Outbox, Path};
use crate::delivery::{
    Backlog, CHANNELS, Context, Counter, Fit, Label, Mode, Mtu, Need, PacketWriter, Part, Piece, Recovery,
    Sender, Slot, Stamp, Stream,
};
use crate::memory::List;
use crate::protocol::connection::{Connection, Side};
use crate::protocol::wire::MAX_BURST;
use crate::time::{Micros, NEVER};

pub(crate) struct Session {
    pub(super) connection: Connection,
    backlog: Backlog,
    /// A server knows nothing of a client that has sent no message, so its silence means nothing.
    is_known: bool,
    link: Link<List<Piece>>,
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

    fn write(&mut self, part: &Part, bytes: &[u8], _: Stamp) {
        self.room[..bytes.len()].copy_from_slice(bytes);
        self.written = Some((part.stream.channel, bytes.len()));
    }
}

impl Session {
    /// It is open at once. `first` is the header that a client has made itself known with.
    pub(super) fn open(env: &mut Env, slot: Slot, path: Path, first: Option<&Header>) -> Self {
        let (side, size) = (
            if first.is_some() { Side::Server } else { Side::Client },
            env.settings.link_datagram(path.remote),
        );
        let recovery = Recovery::new(&env.cx, Mtu::new(size, size));
        let mut connection =
            Connection::new(&env.cx, (slot, side, path), recovery, Sender::new(slot, 0), HEADER);
        connection.open(&mut env.cx);
        let earlier = env.store[slot as usize].filter(|_| side == Side::Client);
        let rng = fastrand::Rng::with_seed(env.entropy.u64().unwrap_or(env.cx.now));
        Self {
            connection,
            backlog: Backlog::default(),
            is_known: first.is_some(),
            link: Link::new(env.cx.now, first, earlier, rng),
        }
    }

    /// An error is a drop's reason.
    #[inline]
    pub(super) fn receive(&mut self, env: &mut Env, header: &Header, payload: &[u8]) -> Result<(), Counter> {
        let (cx, connection) = (&mut env.cx, &mut self.connection);
        connection.admit_packet(cx, &env.settings, HEADER + payload.len())?;
        if connection.carries_messages() {
            connection.heard_at = cx.now;
            self.link.on_header(header, |Flight { load, sent_at, resends, .. }| {
                // After a resend there is no telling which copy was acknowledged.
                connection.recovery.observe_ack(cx, (resends == 0).then_some(cx.now - sent_at));
                connection.sender.on_acked(cx, load);
            });
            connection.on_measured(cx);
        }
        if payload.is_empty() {
            Ok(())
        } else if self.link.on_packet(header, payload, cx.now) {
            self.deliver(cx, header.stream, payload)?;
            self.link.accept(header, payload, cx.now, env.settings.radon.timeout);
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
        let stream = Stream { channel, mode: Mode::Reliable };
        if payload.len() > cx.rules.received_limit(stream) {
            return Err(Counter::DroppedMalformed);
        } else if !self.connection.carries_messages() {
            return Err(Counter::DroppedUnknown);
        }
        let buffer = self
            .backlog
            .admits(cx, stream.mode, payload.len())
            .then(|| cx.uplink.claim_copy(payload, Need::Urgent));
        self.backlog.deliver(
            cx,
            self.connection.slot,
            Label::plain(stream),
            (buffer.flatten().ok_or(Counter::Deferred)?, payload.len()),
        );
        Ok(())
    }

    #[inline]
    fn next_datagram(&mut self, env: &mut Env, datagram: &mut [u8]) -> Option<usize> {
        let (now, mut packer) = (env.cx.now, Packer { room: &mut datagram[HEADER..], written: None });
        let flight = self
            .connection
            .carries_messages()
            .then(|| self.resend(env, &mut packer).or_else(|| self.send(&mut env.cx, &mut packer)));
        let (header, len) = match (flight.flatten(), packer.written) {
            (Some(flight), Some((channel, len))) => (self.link.launch(flight, channel.into(), now), len),
            _ if now >= self.link.ack_deadline().min(self.keep_alive_at(env)) => (self.link.ack(now), 0),
            _ => return None,
        };
        header.write(datagram);
        self.connection.recovery.on_untracked(&env.cx, HEADER + len);
        Some(HEADER + len)
    }

    /// Writes the oldest packet that has timed out, and gives up those before it that may not go again.
    fn resend(&mut self, env: &mut Env, packer: &mut Packer) -> Option<Flight<List<Piece>>> {
        let (cx, timeout) = (&mut env.cx, env.settings.radon.timeout);
        loop {
            let lost = self.link.take_if(|flight| cx.now >= flight.sent_at + timeout)?;
            self.connection.recovery.observe_loss(cx);
            self.connection.on_measured(cx);
            let load = self.connection.sender.refill(cx, packer, lost.load);
            if !load.is_empty() {
                return Some(Flight { load, resends: lost.resends.saturating_add(1), ..lost });
            }
            self.link.settle();
        }
    }

    #[inline]
    fn send(&mut self, cx: &mut Context, packer: &mut Packer) -> Option<Flight<List<Piece>>> {
        let connection = &mut self.connection;
        connection.sender.held_back = self.link.is_full();
        let may_go = connection.sender.has_data(cx) && connection.recovery.send_time(cx) <= cx.now;
        let load = may_go.then(|| connection.sender.fill(cx, packer, 1)).filter(|load| !load.is_empty())?;
        if !std::mem::replace(&mut self.is_known, true) {
            connection.heard_at = cx.now;
        }
        Some(self.link.begin(load))
    }

    /// Nothing answers a lone header, so each side must show by itself that it is there.
    fn keep_alive_at(&self, env: &Env) -> Micros {
        let silence = env.settings.keep_alive.filter(|_| self.is_known && self.connection.carries_messages());
        silence.map_or(NEVER, |silence| self.link.spoke_at + silence)
    }

    /// There is no farewell: the peer finds out by its timeout.
    fn deadline(&mut self, env: &mut Env) -> Micros {
        self.connection.close_if_drained(&mut env.cx);
        if let Some(reason) = self.connection.due_farewell(env.cx.now) {
            self.connection.end(&mut env.cx, reason);
        }
        let resend_at = if self.connection.carries_messages() {
            self.link.resend_deadline(env.settings.radon.timeout)
        } else {
            NEVER
        };
        let common = self.connection.deadline(&mut env.cx, &env.settings);
        common.min(resend_at).min(self.link.ack_deadline()).min(self.keep_alive_at(env))
    }
}

impl crate::protocol::wire::Session<Store> for Session {
    #[inline]
    fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    fn on_consumed(&mut self, _: &mut Context, stream: Stream, len: usize) -> bool {
        self.backlog.release(stream.mode, len);
        false
    }

    fn pause(&mut self, _: &mut Context, paused: bool) {
        self.backlog.paused = paused;
    }

    fn on_timer(&mut self, env: &mut Env) {
        if !self.is_known {
            self.connection.heard_at = env.cx.now;
        }
        self.connection.on_timer(&mut env.cx, &env.settings);
    }

    fn transmit(&mut self, env: &mut Env, outbox: &mut Outbox) -> Option<Micros> {
        for _ in 0..MAX_BURST {
            let Some(len) = self.next_datagram(env, outbox.space()?) else { return Some(self.deadline(env)) };
            self.connection.count_sent(&env.cx, len);
            outbox.commit(&self.connection.path, len);
        }
        None
    }

    fn forget(&mut self, env: &mut Env) {
        env.store[self.connection.slot as usize] = Some(self.link.resumption());
    }

    fn drop_held(&mut self, env: &mut Env) {
        while let Some(flight) = self.link.take_if(|_| true) {
            self.connection.sender.forget(&mut env.cx, flight.load);
        }
        self.link.settle();
    }
}
