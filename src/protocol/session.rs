//! What a protocol supplies for each established connection.

use super::connection::Connection;
use super::state::EndpointState;
use crate::base::StreamId;
use crate::base::datagram::Outbox;
use crate::base::time::Micros;
use crate::delivery::Context;
use crate::queues::{OtherServer, Payload, RecvBuffer};

/// The most datagrams that one connection sends before the others get a turn: one segmented send.
pub(super) const MAX_BURST: usize = 44;

/// A [`Connection`], and what one protocol adds to it.
pub(crate) trait Session {
    /// The protocol's own state for the whole shard.
    type Store;

    fn connection(&mut self) -> &mut Connection;

    /// The application has released a message. Returns whether the peer should hear of it soon.
    fn on_consumed(&mut self, cx: &mut Context, stream: StreamId, len: usize) -> bool;

    fn pause(&mut self, cx: &mut Context, paused: bool);

    /// Asks its client to go to another server. The game asks only where the protocol can.
    fn redirect(
        &mut self,
        state: &mut EndpointState<Self::Store>,
        _server: OtherServer,
        credentials: Payload,
    ) {
        state.cx.completions.complete(self.connection().slot, credentials, 1);
    }

    /// It gets the buffer that it has waited for.
    fn on_buffer(&mut self, cx: &mut Context, buffer: RecvBuffer) {
        cx.cancel_transfer(self.connection().slot, buffer);
    }

    /// Gives up the arena's buffers of its unfinished messages, as far as the protocol can.
    fn recall(&mut self, _state: &mut EndpointState<Self::Store>) {}

    fn on_timer(&mut self, state: &mut EndpointState<Self::Store>);

    /// Sends what may go now. Returns its next deadline, or `None` if it has more.
    fn transmit(&mut self, state: &mut EndpointState<Self::Store>, outbox: &mut Outbox) -> Option<Micros>;

    /// Frees the incoming messages that it holds, once it is over. It may be called many times.
    fn drop_held(&mut self, _state: &mut EndpointState<Self::Store>) {}

    /// Its slot is being emptied.
    fn forget(&mut self, _state: &mut EndpointState<Self::Store>) {}
}
