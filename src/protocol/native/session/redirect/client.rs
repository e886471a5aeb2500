//! The client's part: it dials the new server beside its session, finishes its reliable messages to the old, and then
//! changes sessions in the same slot.

use arrayvec::ArrayVec;

use super::{MAX_DIAL, Session, reach};
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::PAGE;
use crate::base::time::{Micros, NEVER, SECOND};
use crate::base::{Counter, DisconnectReason, RedirectError, Slot};
use crate::delivery::Context;
use crate::protocol::dialer::{Dialer as _, StoredCredentials};
use crate::protocol::native::EndpointState;
use crate::protocol::native::dialer::{Dialer, Outcome};
use crate::protocol::native::wire::frame::{self, write_redirect};
use crate::protocol::native::wire::header::Header;
use crate::protocol::native::wire::redirect::RedirectFrame;
use crate::queues::{BufferClass, OtherServer, RecvBuffer};
use crate::security::DecodedCredentials;

/// A second of snapshots. The new server resends what matters of any more.
const MAX_EARLY: usize = 32;
/// A client leaves only on an acceptance this recent, since the new server may have timed an older one out.
const MAX_VERDICT_AGE: Micros = SECOND;
/// The old server's close is acknowledged this often, since nothing answers its repeats.
const CLOSE_ACKS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Dialling,
    /// It has told the old server that it leaves, and so cannot stay.
    Leaving,
    /// The old server has closed.
    Released,
    /// It stays. The record is kept until the server has the answer.
    Failed(RedirectError),
}

pub(super) struct Move {
    stage: Stage,
    dialer: Dialer,
    /// When the newest copy of the new server's acceptance came.
    accepted_at: Micros,
    /// The new server's first data packets, with their times of arrival. They wait until the old has closed.
    early: ArrayVec<(RecvBuffer, Micros), MAX_EARLY>,
}

impl Move {
    pub fn free(&mut self, cx: &mut Context, slot: Slot) {
        self.dialer.dial.free_credentials(cx, slot);
        self.drop_early(cx, slot);
    }

    fn drop_early(&mut self, cx: &mut Context, slot: Slot) {
        self.early.drain(..).for_each(|(buffer, _)| cx.events.pool.free(slot, buffer));
    }

    /// One that has said that it leaves has nothing to gain by giving up. The old server limits how long it waits.
    fn renew_deadline(&mut self) {
        self.dialer.dial.give_up_at =
            if self.stage == Stage::Dialling { self.accepted_at + MAX_DIAL } else { NEVER };
    }

    fn is_fresh(&self, now: Micros) -> bool {
        now <= self.accepted_at + MAX_VERDICT_AGE
    }

    fn is_from_new_server(&self, path: &Path) -> bool {
        path.remote == self.dialer.dial.path.remote && !matches!(self.stage, Stage::Failed(_))
    }

    /// Returns whether the outbox had room.
    fn withdraw(&mut self, cx: &Context, outbox: &mut Outbox) -> bool {
        let Some(datagram) = outbox.space() else { return false };
        if let Some(len) = self.dialer.write_withdraw(DisconnectReason::PeerShutDown, datagram) {
            cx.count_datagram_sent(len);
            outbox.commit(&self.dialer.dial.path, len);
        }
        true
    }
}

impl Session {
    /// Returns whether there was room for it.
    pub(super) fn on_redirect_request(
        &mut self,
        state: &mut EndpointState,
        number: u8,
        server: OtherServer,
        credentials: DecodedCredentials,
    ) -> bool {
        let (slot, own) = (self.connection.slot, self.connection.path);
        let is_busy = state
            .store
            .redirects
            .moves
            .get(slot)
            .is_some_and(|attempt| !matches!(attempt.stage, Stage::Failed(_)));
        let is_new = number.wrapping_sub(self.redirect.number) as i8 > 0;
        if !is_new || is_busy || !self.peer_frames.has(frame::REDIRECT_ANSWER) {
            return true;
        }
        self.end_redirect(state);
        let has_room = !state.store.redirects.moves.is_full();
        let store = || state.cx.events.pool.allocate_copy(slot, &credentials.encode(), BufferClass::Urgent);
        let Some(buffer) = has_room.then(store).flatten() else { return false };
        let path = Path { remote: reach::target(server, own.remote), ..own };
        let mut dialer = Dialer::new(state, self.local_id, path, StoredCredentials::Received(buffer));
        dialer.dial.give_up_at = dialer.dial.give_up_at.min(state.cx.now + MAX_DIAL);
        let mut attempt = Move { stage: Stage::Dialling, dialer, accepted_at: 0, early: ArrayVec::new() };
        (self.redirect.number, self.redirect.is_active) = (number, true);
        if !reach::may_dial(path.remote, own.remote, &state.config.candidates) {
            self.fail_move(&mut state.cx, &mut attempt, RedirectError::Unreachable);
        }
        state.store.redirects.moves.insert(slot, attempt);
        true
    }

    fn fail_move(&mut self, cx: &mut Context, attempt: &mut Move, error: RedirectError) {
        let slot = self.connection.slot;
        attempt.dialer.dial.report_redirect(cx, slot, Err(error));
        (self.connection.sender.is_on_hold, self.redirect.is_due) = (false, true);
        attempt.free(cx, slot);
        attempt.stage = Stage::Failed(error);
    }

    /// Takes a handshake packet, if it is from the server that the client has been redirected to.
    pub(in crate::protocol::native) fn on_new_servers_answer(
        &mut self,
        state: &mut EndpointState,
        path: &Path,
        datagram: &mut [u8],
    ) -> Option<Result<(), Counter>> {
        let (slot, moves) = (self.connection.slot, &mut state.store.redirects.moves);
        moves
            .get(slot)
            .filter(|attempt| attempt.is_from_new_server(path) && self.connection.carries_messages())?;
        let mut attempt = moves.remove(slot)?;
        // A client that has said that it leaves holds to its admission. If it has roamed, the new server denies its
        // Joins and takes its data packets.
        let outcome = match attempt.stage {
            Stage::Dialling => attempt.dialer.receive(state, path, datagram),
            _ => attempt.dialer.receive_repeated_verdict(datagram),
        };
        let taken = outcome.map(|outcome| match outcome {
            // What came earlier was for a handshake that has been started again.
            Outcome::Pending => attempt.drop_early(&mut state.cx, slot),
            Outcome::Accepted => {
                (self.connection.sender.is_on_hold, attempt.accepted_at) = (true, state.cx.now);
                attempt.renew_deadline()
            }
            Outcome::Denied(reason) => {
                self.fail_move(&mut state.cx, &mut attempt, RedirectError::Denied(reason))
            }
        });
        state.store.redirects.moves.insert(slot, attempt);
        Some(taken)
    }

    /// Returns whether a data packet is from that server, and has been kept for later.
    #[cold]
    pub(in crate::protocol::native) fn keep_early(
        &self,
        state: &mut EndpointState,
        path: &Path,
        datagram: &[u8],
    ) -> bool {
        let (cx, slot) = (&mut state.cx, self.connection.slot);
        // A larger one is a probe of the path, and would cut up the arena that the old server's messages need.
        let attempt = state.store.redirects.moves.get_mut(slot).filter(|_| datagram.len() <= PAGE);
        let Some(attempt) =
            attempt.filter(|attempt| attempt.is_from_new_server(path) && !attempt.early.is_full())
        else {
            return false;
        };
        let buffer = cx.events.pool.allocate_copy(slot, datagram, BufferClass::Waiting);
        buffer.map(|buffer| attempt.early.push((buffer, cx.arrived_at))).is_some()
    }

    /// The old server's messages lack room, and the client cannot leave before it has them.
    #[cold]
    pub(in crate::protocol::native::session) fn drop_early(&self, state: &mut EndpointState) {
        if let Some(attempt) = state.store.redirects.moves.get_mut(self.connection.slot) {
            attempt.drop_early(&mut state.cx, self.connection.slot);
        }
    }

    /// The peer has closed the connection as redirected, which only a server does that has been told to.
    #[cold]
    pub(in crate::protocol::native::session) fn on_released(&mut self, state: &mut EndpointState) {
        match state.store.redirects.moves.get_mut(self.connection.slot).map(|attempt| &mut attempt.stage) {
            Some(stage @ (Stage::Leaving | Stage::Released)) => *stage = Stage::Released,
            _ => self.connection.on_close(&mut state.cx, DisconnectReason::ProtocolViolation),
        }
    }

    /// The old server is gone, most likely after a close that was lost. Returns whether the client has a new one to go to.
    #[cold]
    pub(in crate::protocol::native::session) fn move_on(
        &mut self,
        state: &mut EndpointState,
        reason: DisconnectReason,
    ) -> bool {
        let attempt = state.store.redirects.moves.get_mut(self.connection.slot);
        // If both servers are silent, it is the client's own link that is gone.
        let is_admitted = |attempt: &&mut Move| {
            matches!(attempt.stage, Stage::Leaving | Stage::Released)
                && (reason == DisconnectReason::Reset || attempt.is_fresh(state.cx.now))
        };
        attempt.filter(is_admitted).map(|attempt| attempt.stage = Stage::Released).is_some()
    }

    /// Returns when it must be called again, or `None` if the outbox is too full for it.
    pub(super) fn advance_move(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Option<Micros> {
        let slot = self.connection.slot;
        let Some(mut attempt) = state.store.redirects.moves.remove(slot) else { return Some(NEVER) };
        let next_step_at = self.step(state, &mut attempt, outbox);
        if self.redirect.is_active {
            state.store.redirects.moves.insert(slot, attempt);
        } else {
            attempt.free(&mut state.cx, slot);
        }
        next_step_at
    }

    fn step(&mut self, state: &mut EndpointState, attempt: &mut Move, outbox: &mut Outbox) -> Option<Micros> {
        if self.connection.is_over() {
            attempt.withdraw(&state.cx, outbox).then_some(())?;
            self.redirect.is_active = false;
            return Some(NEVER);
        } else if let Stage::Failed(error) = attempt.stage {
            self.send_answer(state, outbox, Err(error));
            self.redirect.is_active = self.redirect.is_due
                || self.connection.recovery.in_flight(&state.cx).any(|packet| packet.flags.redirect);
            return Some(NEVER);
        } else if state.cx.now >= attempt.dialer.dial.give_up_at {
            attempt.withdraw(&state.cx, outbox).then_some(())?;
            self.fail_move(&mut state.cx, attempt, RedirectError::NoAnswer);
            return Some(state.cx.now);
        }
        let dial_at = attempt.dialer.transmit(state, outbox)?;
        let is_fresh = attempt.is_fresh(state.cx.now);
        match (attempt.stage, attempt.dialer.is_accepted()) {
            (Stage::Released, true) => return self.change_server(state, attempt, outbox).then_some(NEVER),
            (Stage::Dialling, true)
                if is_fresh && !self.connection.sender.has_started_reliable(&state.cx) =>
            {
                (attempt.stage, self.redirect.is_due) = (Stage::Leaving, true);
                attempt.renew_deadline()
            }
            (Stage::Dialling | Stage::Released, _) => self.redirect.is_due = false,
            _ => {}
        }
        self.send_answer(state, outbox, Ok(()));
        Some(dial_at)
    }

    fn send_answer(
        &mut self,
        state: &mut EndpointState,
        outbox: &mut Outbox,
        answer: Result<(), RedirectError>,
    ) {
        let (frame, path) =
            (RedirectFrame::Answer { number: self.redirect.number, answer }, self.connection.path);
        if self.take_due_frame(state, outbox) {
            self.send_one(state, (outbox, &path), |session, cx, datagram| {
                session.write_redirect(cx, datagram, |_, writer| write_redirect(writer, &frame))
            });
        }
    }

    /// Returns whether the outbox had room.
    fn change_server(&mut self, state: &mut EndpointState, attempt: &mut Move, outbox: &mut Outbox) -> bool {
        let (slot, old_path) = (self.connection.slot, self.connection.path);
        let mut ack = || {
            self.send_one(state, (outbox, &old_path), |session, cx, datagram| {
                session.write_lone(cx, datagram, None)
            })
        };
        let acks = (0..CLOSE_ACKS).filter(|_| ack()).count();
        let Some(handshake) = (acks > 0).then(|| attempt.dialer.finish(&state.cx)).flatten() else {
            return false;
        };
        self.connection.recovery.abandon(&mut state.cx, &mut self.connection.sender);
        self.receiver.clear(&mut state.cx);
        let earlier = std::mem::replace(self, Self::new(state, slot, handshake));
        self.receiver.take_unread(&earlier.receiver);
        self.connection.continue_from(&mut state.cx, earlier.connection);
        self.receiver.set_paused(&mut state.cx, self.connection.diagnosis.is_paused);
        attempt.dialer.dial.report_redirect(&mut state.cx, slot, Ok(()));
        for (buffer, arrived_at) in attempt.early.drain(..) {
            self.receive_early(state, (buffer, arrived_at), outbox);
        }
        true
    }

    fn receive_early(
        &mut self,
        state: &mut EndpointState,
        (buffer, arrived_at): (RecvBuffer, Micros),
        outbox: &mut Outbox,
    ) {
        let datagram = &mut [0; PAGE][..buffer.len().min(PAGE)];
        datagram.copy_from_slice(&state.cx.events.pool.bytes(&buffer)[..datagram.len()]);
        state.cx.events.pool.free(self.connection.slot, buffer);
        let (path, header) = (self.connection.path, Header::parse(datagram).ok_or(Counter::DroppedMalformed));
        state.cx.arrived_at = arrived_at;
        if let Err(reason) =
            header.and_then(|header| self.receive(state, (&path, false), &header, datagram, outbox))
        {
            state.cx.count(reason);
        }
    }
}
