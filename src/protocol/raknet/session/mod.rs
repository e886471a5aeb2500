//! One connection, from its request on.

mod numbering;
mod packer;
mod pending;
mod receive;
mod transmit;

use arrayvec::ArrayVec;
use numbering::Numbering;
use pending::Pending;

use super::Env;
use super::invitations::Invitation;
use super::receive::{Receiver, Store};
use super::wire::message::Message;
use super::wire::{FIRST_NUMBER, IP_HEADERS, OVERHEAD};
use crate::datagram::{Outbox, Path};
use crate::delivery::{
    ClockEstimate, Context, DisconnectReason, Mode, Mtu, ReceivedPackets, Recovery, Sender, Slot, Stream,
};
use crate::protocol::connection::{Connection, Phase, Side};
use crate::security::MAX_HELLO;
use crate::time::{MILLISECOND, Micros, NEVER};

pub(crate) struct Session {
    pub(super) connection: Connection,
    next_number: u64,
    spoke_at: Micros,
    received: ReceivedPackets,
    /// The oldest and the newest of the datagrams that were skipped and have not been asked for.
    gap: Option<(u64, u64)>,
    ping_due: bool,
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
            spoke_at: cx.now,
            received: ReceivedPackets::starting_at(FIRST_NUMBER),
            gap: None,
            // The first ack gives the first round trip.
            ping_due: true,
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
        invitation: &Invitation,
        time: u64,
    ) -> Self {
        Self {
            requested_at: time,
            ..Self::new(cx, (slot, Side::Server, *path), invitation.guid, invitation.mtu)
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
        session.say(Message::Request { guid, time: 0, password: &[] }, Mode::Reliable);
        session
    }

    /// The connection opens when the client confirms.
    pub(super) fn accept(&mut self, now: Micros) {
        (self.connection.phase, self.connection.heard_at) = (Phase::Joining, now);
        self.say(Message::Accepted { echo: self.requested_at, time: 0 }, Mode::ReliableOrdered);
    }

    /// It goes on being sent for a while after the connection has ended.
    pub(super) fn refuse(&mut self, refusal: Message<'static>) {
        self.say(refusal, Mode::Reliable);
    }

    fn say(&mut self, message: Message<'static>, mode: Mode) {
        let stamp = self.numbering.begin(Stream { channel: 0, mode }, 1, false);
        let queued = self.pending.try_push(Pending::new(message, mode, stamp));
        debug_assert!(queued.is_ok(), "a handshake has one step under way");
    }

    /// Whether a client's confirmation is unacknowledged. It is first in channel 0's order, so until
    /// then the server may be holding messages that it has acknowledged and cannot deliver.
    #[inline]
    fn is_confirming(&self) -> bool {
        self.pending.iter().any(|pending| matches!(pending.message, Message::Confirmed { .. }))
    }

    /// Some peers time out on what they hear even while they are the ones who send, so a host that
    /// only withholds its acks must speak too.
    fn keep_alive_at(&self, env: &Env) -> Micros {
        let silence = env.settings.keep_alive.filter(|_| self.connection.recovery.is_idle());
        silence.map_or(NEVER, |silence| self.connection.heard_at.min(self.spoke_at) + silence)
    }

    #[inline]
    fn deadline(&mut self, env: &mut Env) -> Micros {
        let common = self.connection.deadline(&mut env.cx, &env.settings).min(self.received.ack_deadline());
        let common = self.pending.iter().map(|pending| pending.send_at).fold(common, Micros::min);
        if !self.connection.carries_messages() {
            return common;
        }
        let ping_at = if self.ping_due { env.cx.now + MILLISECOND } else { self.keep_alive_at(env) };
        common.min(ping_at).min(self.receiver.deadline(&env.cx, &env.store))
    }
}

impl crate::protocol::wire::Session<Store> for Session {
    #[inline]
    fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    #[inline]
    fn on_consumed(&mut self, _: &mut Context, stream: Stream, len: usize) -> bool {
        self.receiver.backlog.release(stream.mode, len);
        false
    }

    fn pause(&mut self, _: &mut Context, paused: bool) {
        self.receiver.backlog.paused = paused;
    }

    fn on_timer(&mut self, env: &mut Env) {
        if self.connection.on_timer(&mut env.cx, &env.settings) {
            self.ping_due |= env.cx.now >= self.keep_alive_at(env);
            if self.receiver.on_timer(&mut env.cx, &mut env.store) {
                self.connection.fail(&mut env.cx, DisconnectReason::Stalled);
            }
        }
    }

    #[inline]
    fn transmit(&mut self, env: &mut Env, outbox: &mut Outbox) -> Option<Micros> {
        self.write_burst(&mut env.cx, outbox).then(|| self.deadline(env))
    }

    fn drop_held(&mut self, env: &mut Env) {
        self.receiver.clear(&mut env.cx, &mut env.store);
    }
}
