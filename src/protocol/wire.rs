//! What a protocol supplies to its [`Endpoint`](super::Endpoint).

use std::sync::Arc;

use super::admission::{Admission, Porter};
use super::connection::Connection;
use super::dialling::Dialling;
use super::table::Table;
use super::{Settings, Target};
use crate::datagram::{Outbox, Path};
use crate::delivery::{Capacity, Context, Counter, DenyReason, Slot, Stream};
use crate::memory::{Budget, Buffer, OutOfMemory};
use crate::security::Entropy;
use crate::time::Micros;

/// The most datagrams that one connection sends before the others get a turn: one segmented send.
pub(super) const MAX_BURST: usize = 44;

/// Whether an endpoint takes connections or makes them.
#[derive(Clone)]
pub(crate) enum Role {
    Listen(Arc<Admission>),
    Dial(Target),
}

/// What a [`Role`] becomes in a protocol's hands.
pub(super) enum Door<L> {
    Listener(L),
    Target(Target),
}

impl<L> Door<L> {
    pub fn open(
        role: Role,
        listen: impl FnOnce(Arc<Admission>) -> Result<L, OutOfMemory>,
    ) -> Result<Self, OutOfMemory> {
        match role {
            Role::Listen(admission) => listen(admission).map(Self::Listener),
            Role::Dial(target) => Ok(Self::Target(target)),
        }
    }

    #[inline]
    pub fn listener(&mut self) -> Option<&mut L> {
        if let Self::Listener(listener) = self { Some(listener) } else { None }
    }
}

/// What the connections of one shard work with.
pub(crate) struct Env<S> {
    pub cx: Context,
    pub settings: Settings,
    pub entropy: Entropy,
    /// Seconds since 1970. Only tokens are checked against it; every timer runs on `cx.now`.
    pub unix_time: u64,
    /// The protocol's own.
    pub store: S,
}

impl<S> Env<S> {
    /// Sends a datagram that belongs to no session. `write` returns its length.
    pub fn send(
        &self,
        outbox: &mut Outbox,
        path: &Path,
        write: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Counter> {
        let len = write(outbox.space().ok_or(Counter::DroppedBusy)?);
        self.cx.uplink.count_sent(len);
        outbox.commit(path, len);
        Ok(())
    }
}

/// One protocol's handshake and look-up, on one shard.
pub(crate) trait Wire: Sized {
    type Store;
    type Dialer: Dialer<Self::Store>;
    type Session: Session<Self::Store>;

    /// About how many bytes its sessions, its store and its listener take.
    fn memory_needed(capacity: &Capacity) -> usize;

    fn store(cx: &Context, hash_secret: u64, budget: &mut Budget) -> Result<Self::Store, OutOfMemory>;

    fn new(
        env: &Env<Self::Store>,
        shard: u8,
        role: Role,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory>;

    /// Only a listening endpoint has one.
    fn porter(&mut self) -> Option<&mut Porter>;

    /// Starts to fetch what a coming datagram will need.
    fn expect(&self, _env: &Env<Self::Store>, _table: &Table<Self>, _datagram: &[u8]) {}

    /// Starts to fetch what sending to a slot will need beside its session.
    fn expect_to_send(_env: &Env<Self::Store>, _slot: Slot) {}

    /// An error is a drop's reason. Only handshakes are answered at once.
    fn receive(
        &mut self,
        env: &mut Env<Self::Store>,
        table: &mut Table<Self>,
        path: &Path,
        datagram: &mut [u8],
        outbox: &mut Outbox,
    ) -> Result<(), Counter>;

    /// Starts a connection in an unused slot. The buffer holds encoded credentials.
    fn dial(&mut self, env: &mut Env<Self::Store>, table: &mut Table<Self>, slot: Slot, credentials: Buffer);

    /// Passes the game's verdict on a request to its client.
    fn pronounce(
        &mut self,
        env: &mut Env<Self::Store>,
        session: &mut Self::Session,
        verdict: Result<(), DenyReason>,
        outbox: &mut Outbox,
    );

    fn has_work(&self) -> bool {
        false
    }

    /// Does one pass's share of the work that belongs to no connection.
    fn work(&mut self, _env: &mut Env<Self::Store>, _outbox: &mut Outbox) {}
}

/// The part of a client's handshake that comes before it has a session.
pub(crate) trait Dialer<S> {
    fn dialling(&mut self) -> &mut Dialling;

    /// As [`Session::transmit`].
    fn transmit(&mut self, env: &mut Env<S>, outbox: &mut Outbox) -> Option<Micros>;
}

/// A [`Connection`], and what one protocol adds to it.
pub(crate) trait Session<S> {
    fn connection(&mut self) -> &mut Connection;

    /// The application has handed a message back. Returns whether the peer should hear of it soon.
    fn on_consumed(&mut self, cx: &mut Context, stream: Stream, len: usize) -> bool;

    fn pause(&mut self, cx: &mut Context, paused: bool);

    /// Grants room to what the peer has offered. Returns `false` if it must wait for the arena.
    fn grant(&mut self, _cx: &mut Context) -> bool {
        true
    }

    fn on_timer(&mut self, env: &mut Env<S>);

    /// Sends what may go now. Returns when it next needs attention, or `None` if it has more.
    fn transmit(&mut self, env: &mut Env<S>, outbox: &mut Outbox) -> Option<Micros>;

    /// Frees the incoming messages that it holds, once it is over. It may be called many times.
    fn drop_held(&mut self, _env: &mut Env<S>) {}

    /// Its slot is being emptied.
    fn forget(&mut self, _env: &mut Env<S>) {}
}
