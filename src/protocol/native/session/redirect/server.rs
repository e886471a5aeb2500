//! The old server's part: it asks, waits for the answer, and closes once its reliable messages have arrived.

use std::net::SocketAddr;

use super::{MAX_DIAL, Session};
use crate::base::bytes::Writer;
use crate::base::datagram::{Outbox, Path};
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter, require};
use crate::base::time::{Micros, NEVER};
use crate::base::{DisconnectReason, RedirectError, Slot};
use crate::delivery::Context;
use crate::protocol::connection::Phase;
use crate::protocol::native::EndpointState;
use crate::protocol::native::wire::frame::{self, Close, Control, write_redirect};
use crate::protocol::native::wire::redirect::RedirectFrame;
use crate::queues::{OtherServer, Payload, PayloadReader, PayloadWriter};
use crate::security::DecodedCredentials;

pub(super) struct Request {
    server: OtherServer,
    credentials: Payload,
    /// A client that has neither left nor given up by then is stalling.
    until: Micros,
}

impl Request {
    pub fn free(self, cx: &mut Context, slot: Slot) {
        cx.completions.complete(slot, self.credentials, 1);
    }

    fn answer(mut self, cx: &mut Context, slot: Slot, answer: Result<(), RedirectError>) {
        cx.events.send_redirect_answer(slot, &mut self.credentials, answer);
        self.free(cx, slot);
    }
}

impl Session {
    /// The game asks for one at a time.
    pub(in crate::protocol::native::session) fn request_redirect(
        &mut self,
        state: &mut EndpointState,
        server: OtherServer,
        credentials: Payload,
    ) {
        let (cx, slot, requests) = (&mut state.cx, self.connection.slot, &mut state.store.redirects.requests);
        let request = Request { server, credentials, until: cx.now + MAX_DIAL + cx.rules.stall_timeout };
        if !matches!(self.connection.phase, Phase::Open) {
            request.free(cx, slot);
        } else if !self.peer_frames.has(frame::REDIRECT) {
            request.answer(cx, slot, Err(RedirectError::Unsupported));
        } else if requests.is_full() {
            request.answer(cx, slot, Err(RedirectError::Busy));
        } else {
            requests.insert(slot, request);
            self.redirect.number = self.redirect.number.wrapping_add(1);
            (self.redirect.is_active, self.redirect.is_due) = (true, true);
        }
    }

    pub(super) fn on_redirect_answer(
        &mut self,
        state: &mut EndpointState,
        number: u8,
        answer: Result<(), RedirectError>,
    ) {
        let is_awaited = number == self.redirect.number && matches!(self.connection.phase, Phase::Open);
        let Some(request) =
            is_awaited.then(|| state.store.redirects.requests.remove(self.connection.slot)).flatten()
        else {
            return;
        };
        request.answer(&mut state.cx, self.connection.slot, answer);
        self.redirect.is_active = answer.is_ok();
        if answer.is_ok() {
            self.connection.phase =
                Phase::Redirected { until: state.cx.now + state.config.close_timeout, awaits_worker: true };
        }
    }

    /// Whether a packet that comes now is from a client that the closes of its redirect have not reached.
    #[inline]
    pub(in crate::protocol::native::session) fn has_missed_release(&self, is_on_path: bool) -> bool {
        match self.connection.phase {
            Phase::Closing { reason: DisconnectReason::Redirected, .. } => !is_on_path,
            Phase::Ended { repeats_close, .. } => repeats_close,
            _ => false,
        }
    }

    #[cold]
    pub(in crate::protocol::native::session) fn repeat_release(
        &mut self,
        state: &mut EndpointState,
        to: (&mut Outbox, &Path),
    ) {
        let close = Control::Close(Close::of(DisconnectReason::Redirected));
        self.send_one(state, to, |session, cx, datagram| session.write_lone(cx, datagram, Some(close)));
    }

    pub(in crate::protocol::native::session) fn save_redirect(
        &self,
        out: &mut StateWriter,
        state: &EndpointState,
        payloads: &mut PayloadWriter,
    ) {
        let is_open = matches!(self.connection.phase, Phase::Open);
        let request = state.store.redirects.requests.get(self.connection.slot).filter(|_| is_open);
        out.put((self.redirect.number, request.is_some()));
        if let Some(Request { server, credentials, until }) = request {
            let (ip, port) = server.parts();
            payloads.save(
                out.put((SocketAddr::from((ip.to_canonical(), port)), *until)),
                &state.cx.completions,
                credentials,
            );
        }
    }

    /// Returns whether it waits for the client's answer. The request then goes once more.
    pub(in crate::protocol::native::session) fn restore_redirect(
        &mut self,
        input: &mut StateReader,
        state: &mut EndpointState,
        payloads: &mut PayloadReader,
    ) -> Restored<bool> {
        let (slot, has_request): (Slot, bool);
        (slot, (self.redirect.number, has_request)) = (self.connection.slot, input.get()?);
        if has_request {
            let (server, until) = input.get()?;
            let server = OtherServer::new(server).ok_or(RestoreError::Damaged)?;
            let credentials = payloads.restore(input, state.cx.connection_id(slot), (1, true))?;
            let is_valid = DecodedCredentials::decode(state.cx.completions.bytes(&credentials)).is_some();
            require(is_valid && !state.store.redirects.requests.is_full())?;
            state.store.redirects.requests.insert(slot, Request { server, credentials, until });
        }
        self.redirect.is_due = has_request;
        self.redirect.is_active = has_request || matches!(self.connection.phase, Phase::Redirected { .. });
        Ok(has_request)
    }

    /// Returns when it must be called again.
    pub(super) fn advance_request(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Micros {
        self.connection.close_if_redirected(&mut state.cx);
        match self.connection.phase {
            Phase::Open => return self.send_request(state, outbox),
            Phase::Redirected { .. } => self.redirect.is_due = false,
            _ => self.end_redirect(state),
        }
        NEVER
    }

    fn send_request(&mut self, state: &mut EndpointState, outbox: &mut Outbox) -> Micros {
        let (slot, path, number) = (self.connection.slot, self.connection.path, self.redirect.number);
        let Some(request) = state.store.redirects.requests.remove(slot) else { return NEVER };
        let Request { server, until, .. } = request;
        let write = |cx: &Context, writer: &mut Writer| {
            let credentials =
                DecodedCredentials::decode(cx.completions.bytes(&request.credentials)).unwrap_or_default();
            write_redirect(writer, &RedirectFrame::Request { number, server, credentials });
        };
        if state.cx.now >= until {
            self.connection.fail(&mut state.cx, DisconnectReason::Stalled);
        } else if self.take_due_frame(state, outbox) {
            self.send_one(state, (outbox, &path), |session, cx, datagram| {
                session.write_redirect(cx, datagram, write)
            });
        }
        state.store.redirects.requests.insert(slot, request);
        until
    }
}
