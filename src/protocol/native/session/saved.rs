//! Carries a server's session through a hot restart.

use super::Session;
use super::numbering::Numbering;
use crate::base::Slot;
use crate::base::datagram::Path;
use crate::base::saved::{Field, Restored, StateReader, StateWriter, require};
use crate::delivery::ReceivedPackets;
use crate::protocol::connection::Side;
use crate::protocol::native::EndpointState;
use crate::protocol::native::handshake::Handshake;
use crate::protocol::native::wire::frame::OptionalFrames;
use crate::protocol::native::wire::handshake::Attempt;
use crate::protocol::native::wire::parameters::SessionParameters;
use crate::protocol::native::wire::{FullId, WireId};
use crate::queues::{PayloadReader, PayloadWriter, RestoredStage};

impl Session {
    /// All but its id, which says where it goes.
    pub(in crate::protocol::native) fn save(
        &self,
        out: &mut StateWriter,
        state: &EndpointState,
        payloads: &mut PayloadWriter,
    ) {
        let Path { remote, local, .. } = self.connection.path;
        out.put((remote, local, self.peer_id, self.id_tail, self.peer_largest_datagram));
        self.protection.save(out.counted(&self.peer_frames.to_list()));
        self.numbering.save(out);
        self.received.save(out);
        out.put(Some(self.first_close).filter(|&number| number != u64::MAX));
        self.connection.save(out, &state.cx, payloads);
        self.receiver.save(out, &state.cx);
        self.save_redirect(out, state, payloads);
    }

    /// Makes one from the first part of what was saved. [`restore`](Self::restore) reads the rest.
    pub(in crate::protocol::native) fn begin_restoring(
        input: &mut StateReader,
        state: &mut EndpointState,
        (slot, id): (Slot, WireId),
    ) -> Restored<Self> {
        let (remote, local, client_id, tail, largest_datagram) = input.get()?;
        let handshake = Handshake {
            side: Side::Server,
            path: Path { local, ..Path::to(remote) },
            attempt: Attempt { client_id, nonce: 0 },
            server_id: FullId { id, tail },
            // Only a verdict has it, and that has been sealed.
            reset_token: 0,
            peer: SessionParameters::kept(OptionalFrames::from_list(input.counted()?), largest_datagram),
            protection: input.get()?,
        };
        Ok(Self::unlogged(state, slot, handshake))
    }

    pub(in crate::protocol::native) fn restore(
        &mut self,
        input: &mut StateReader,
        state: &mut EndpointState,
        payloads: &mut PayloadReader,
    ) -> Restored<RestoredStage> {
        self.numbering = Numbering::restore(input)?;
        self.received = ReceivedPackets::restore(input, state.cx.now)?;
        self.first_close = input.get::<Option<u64>>()?.unwrap_or(u64::MAX);
        let (next_sent, newest_received) = (self.numbering.peek(), self.received.newest_seen());
        require(self.protection.is_in_step(next_sent, newest_received))?;
        self.keep_alive.ping_due = false;
        self.connection.restore(input, (&mut state.cx, payloads), next_sent)?;
        self.receiver.restore(input, &mut state.cx, newest_received)?;
        let is_redirecting = self.restore_redirect(input, state, payloads)?;
        Ok(if is_redirecting { RestoredStage::Redirecting } else { self.connection.restored_stage() })
    }

    /// Call it once all of the shard's sessions are restored, since it may take memory that those had.
    pub(in crate::protocol::native) fn resume(&mut self, state: &mut EndpointState) {
        self.resend_lost_control(&mut state.cx);
        self.receiver.resume(&mut state.cx, self.connection.diagnosis.is_paused);
    }
}
