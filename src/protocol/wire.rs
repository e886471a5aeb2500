//! What a protocol supplies to its [`Endpoint`](super::Endpoint).

use super::admission::Acceptor;
use super::dialer::Dialer;
use super::role::Role;
use super::session::Session;
use super::state::EndpointState;
use super::table::Table;
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::base::saved::{Restored, StateReader, StateWriter};
use crate::base::{Counter, DenyReason, Slot};
use crate::queues::{Capacity, OtherServer, Payload, PayloadReader, RestoredConnection};

pub(super) type TableOf<W> = Table<<W as Wire>::Dialer, <W as Wire>::Session>;

/// One protocol's handshake and look-up, on one shard.
pub(crate) trait Wire: Sized {
    type Store;
    type Dialer: Dialer<Self::Store>;
    type Session: Session<Store = Self::Store>;

    /// About how many bytes its sessions, its store and its listener take.
    fn memory_needed(capacity: &Capacity) -> usize;

    fn store(
        state: &EndpointState<()>,
        role: &Role,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self::Store, OutOfMemory>;

    fn new(
        state: &EndpointState<Self::Store>,
        shard: u8,
        role: Role,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory>;

    /// Only a listening endpoint has one.
    fn acceptor(&mut self) -> Option<&mut Acceptor>;

    /// Starts to fetch what a coming datagram will need.
    fn prefetch(&self, _state: &mut EndpointState<Self::Store>, _table: &TableOf<Self>, _datagram: &[u8]) {}

    /// Starts to fetch what sending to a slot will need beside its session.
    fn prefetch_send(_state: &EndpointState<Self::Store>, _slot: Slot) {}

    /// An error is a drop's reason. Only handshakes are answered at once.
    fn receive(
        &mut self,
        state: &mut EndpointState<Self::Store>,
        table: &mut TableOf<Self>,
        path: &Path,
        datagram: &mut [u8],
        outbox: &mut Outbox,
    ) -> Result<(), Counter>;

    /// Starts a connection in an unused slot. The payload holds encoded credentials.
    fn dial(
        &mut self,
        state: &mut EndpointState<Self::Store>,
        table: &mut TableOf<Self>,
        slot: Slot,
        server: Option<OtherServer>,
        credentials: Payload,
    );

    /// Passes the game's verdict on a request to its client.
    fn on_approval(
        &mut self,
        state: &mut EndpointState<Self::Store>,
        session: &mut Self::Session,
        verdict: Result<(), DenyReason>,
        outbox: &mut Outbox,
    );

    /// A client that was waiting for the game's verdict must start again.
    fn on_request_withdrawn(&mut self, _slot: Slot) {}

    /// Writes a server's connections for a hot restart, if the protocol carries them.
    fn save(&mut self, _out: &mut StateWriter, _state: &EndpointState<Self::Store>, _table: &TableOf<Self>) {}

    /// Reads them into a shard that has not run yet.
    fn restore(
        &mut self,
        _input: &mut StateReader,
        _shard: (&mut EndpointState<Self::Store>, &mut TableOf<Self>),
        _payloads: &mut PayloadReader,
    ) -> Restored<Vec<RestoredConnection>> {
        Ok(Vec::new())
    }

    fn has_work(&self) -> bool {
        false
    }

    /// Does one pass's share of the work that belongs to no connection.
    fn work(&mut self, _state: &mut EndpointState<Self::Store>, _outbox: &mut Outbox) {}
}
