//! One connection, from its request on.

mod numbering;
mod packer;
mod pending;
mod receive;
mod transmit;

use arrayvec::ArrayVec;
use numbering::Numbering;
use pending::Pending;

use super::EndpointState;
use super::half_open::HalfOpen;
use super::receive::{Receiver, Store};
use super::wire::message::Message;
use super::wire::{FIRST_NUMBER, IP_HEADERS, OVERHEAD};
use crate::base::datagram::{Outbox, Path};
use crate::base::time::{MILLISECOND, Micros, NEVER, SECOND};
use crate::base::{Mode, Slot, StreamId};
use crate::delivery::{Acked, ClockEstimate, Context, Mtu, ReceivedPackets, Recovery, Sender};
use crate::protocol::connection::{Connection, Phase, Side};
use crate::security::MAX_HELLO;

/// A client at the address of an unfinished handshake waits this long for that one to finish.
const HANDSHAKE_GRACE: Micros = SECOND;

pub(crate) struct Session {
    pub(super) connection: Connection,
    next_number: u64,
    last_sent_at: Micros,
    received: ReceivedPackets,
    /// The oldest and the newest of the datagrams that were skipped and have not been asked for.
    gap: Option<(u64, u64)>,
    ping_due: bool,
    /// On a client: the server may have a slot for it, which has to be told if it gives up.
    is_requesting: bool,
    /// What the acks of this pass have covered.
    acked: Option<Acked>,
    /// Whether anything has been acknowledged since the oldest open index was last looked for.
    has_new_acks: bool,
    /// The times of the pings that are owed a pong.
    pongs_due: ArrayVec<u64, 4>,
    pinged_at: Micros,
    clock: ClockEstimate,
    /// One of the handshake's, and a disconnect.
    pending: ArrayVec<Pending, 2>,
    receiver: Receiver,
    numbering: Numbering,
    pub(super) client_guid: u64,
    /// The time in the client's request, on a server.
    requested_at: u64,
    /// On a client.
    password: ArrayVec<u8, MAX_HELLO>,
}

impl Session {
    fn new(cx: &Context, (slot, side, path): (Slot, Side, Path), client_guid: u64, mtu: u16) -> Self {
        let recovery = Recovery::new(cx, Mtu::new(mtu - IP_HEADERS, mtu - IP_HEADERS));
        Self {
            connection: Connection::new(cx, (slot, side, path), recovery, Sender::new(slot, 0), OVERHEAD),
            next_number: FIRST_NUMBER,
            last_sent_at: cx.now,
            received: ReceivedPackets::starting_at(FIRST_NUMBER),
            gap: None,
            // The first ack gives the first round trip.
            ping_due: true,
            is_requesting: side == Side::Client,
            acked: None,
            has_new_acks: false,
            pongs_due: ArrayVec::new(),
            pinged_at: 0,
            clock: ClockEstimate::default(),
            pending: ArrayVec::new(),
            receiver: Receiver::new(slot),
            numbering: Numbering::default(),
            client_guid,
            requested_at: 0,
            password: ArrayVec::new(),
        }
    }

    /// A server's session, for a request that was made at `time` on the client's clock.
    pub(super) fn for_request(
        cx: &Context,
        slot: Slot,
        path: &Path,
        half_open: &HalfOpen,
        time: u64,
    ) -> Self {
        Self {
            requested_at: time,
            ..Self::new(cx, (slot, Side::Server, *path), half_open.guid, half_open.mtu)
        }
    }

    /// A client's session, which starts with its request.
    pub(super) fn requesting(
        cx: &Context,
        slot: Slot,
        path: &Path,
        (guid, mtu): (u64, u16),
        password: &[u8],
    ) -> Self {
        let mut session = Self::new(cx, (slot, Side::Client, *path), guid, mtu);
        session.password.extend(password.iter().copied().take(MAX_HELLO));
        session.queue_control(Message::Request { guid, time: 0, password: &[] }, Mode::Reliable);
        session
    }

    /// The connection opens when the client confirms.
    pub(super) fn accept(&mut self, now: Micros) {
        (self.connection.phase, self.connection.last_received_at) = (Phase::Joining, now);
        self.queue_control(Message::Accepted { echo: self.requested_at, time: 0 }, Mode::ReliableOrdered);
    }

    /// It goes on being sent for a while after the connection has ended.
    pub(super) fn refuse(&mut self, refusal: Message<'static>) {
        self.queue_control(refusal, Mode::Reliable);
    }

    /// Whether its peer has made way for a client with this guid at the same address. If it cannot tell yet, it asks the peer.
    pub(super) fn is_gone(&mut self, now: Micros, guid: u64) -> bool {
        let connection = &self.connection;
        if !connection.carries_messages() {
            let is_abandoned =
                guid != self.client_guid && now >= connection.last_received_at + HANDSHAKE_GRACE;
            return connection.is_over() || is_abandoned;
        }
        self.ping_due |= connection.recovery.is_idle();
        connection.recovery.is_peer_silent()
    }

    fn queue_control(&mut self, message: Message<'static>, mode: Mode) {
        let numbers = self.numbering.begin(StreamId { channel: 0, mode }, 1, false);
        let queued = self.pending.try_push(Pending::new(message, mode, numbers));
        debug_assert!(queued.is_ok(), "a handshake has one step under way");
    }

    /// Whether a client's confirmation is unacknowledged. It is first in channel 0's order, so until
    /// then the server may be holding messages that it has acknowledged and cannot deliver.
    #[inline]
    fn is_confirming(&self) -> bool {
        self.pending.iter().any(|pending| matches!(pending.message, Message::Confirmed { .. }))
    }

    /// Some peers time out when they receive nothing, even while they are sending. So a host that is
    /// withholding its acks must send keep-alives too.
    ///
    /// Packets in flight are usually probed for sooner. If not, the round trip is out of date, and while
    /// the peer withholds their acks only a ping can measure it again.
    fn keep_alive_at(&self, state: &EndpointState) -> Micros {
        let since = match self.connection.recovery.waiting_since() {
            Some(waiting_since) => waiting_since.max(self.pinged_at),
            None => self.connection.last_received_at.min(self.last_sent_at),
        };
        state.config.keep_alive.map_or(NEVER, |silence| since + silence).min(self.connection.quiet_deadline())
    }

    #[inline]
    fn deadline(&mut self, state: &mut EndpointState) -> Micros {
        let common = self.connection.deadline(&mut state.cx, &state.config).min(self.received.ack_deadline());
        let common = self.pending.iter().map(|pending| pending.send_at).fold(common, Micros::min);
        if !self.connection.carries_messages() {
            return common;
        }
        let ping_at = if self.ping_due { state.cx.now + MILLISECOND } else { self.keep_alive_at(state) };
        common.min(ping_at).min(self.receiver.deadline(&state.cx, &state.store))
    }
}

impl crate::protocol::session::Session for Session {
    type Store = Store;

    #[inline]
    fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    #[inline]
    fn on_consumed(&mut self, _: &mut Context, stream: StreamId, len: usize) -> bool {
        self.receiver.backlog.release(stream.mode, len);
        false
    }

    fn pause(&mut self, _: &mut Context, paused: bool) {
        self.receiver.backlog.paused = paused;
    }

    fn recall(&mut self, state: &mut EndpointState) {
        self.receiver.recall(&mut state.cx, &mut state.store);
    }

    fn on_timer(&mut self, state: &mut EndpointState) {
        if self.connection.on_timer(&mut state.cx, &state.config) {
            self.ping_due |= state.cx.now >= self.keep_alive_at(state);
            let is_in_the_way = self.connection.is_in_the_way(&state.cx);
            if let Some(reason) = self.receiver.on_timer(&mut state.cx, &mut state.store, is_in_the_way) {
                self.connection.fail(&mut state.cx, reason);
            }
        }
    }

    #[inline]
    fn transmit(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Option<Micros> {
        self.write_burst(&mut state.cx, outbox).then(|| self.deadline(state))
    }

    fn drop_held(&mut self, state: &mut EndpointState) {
        self.receiver.clear(&mut state.cx, &mut state.store);
    }
}
