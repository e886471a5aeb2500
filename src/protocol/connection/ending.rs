//! The ways in which a connection ends.

use super::{CLOSE_TRIES, Connection, Phase, Side};
use crate::base::time::{Micros, SECOND};
use crate::base::{Counter, DisconnectReason};
use crate::delivery::Context;

/// A peer can make its round trip seem as long as it likes.
const MAX_CLOSE_INTERVAL: Micros = SECOND;
/// How long an ended connection goes on acknowledging its peer's close, unless its slot is needed.
const LINGER: Micros = 3 * SECOND;

impl Connection {
    /// Closes once the messages already accepted have been acknowledged.
    pub fn close(&mut self, cx: &mut Context, code: u32, timeout: Micros) {
        match &mut self.phase {
            Phase::Joining => self.end(cx, DisconnectReason::Closed(code)),
            Phase::Open => {
                self.phase = Phase::Flushing { code, until: cx.now + timeout, awaits_worker: false }
            }
            Phase::Flushing { awaits_worker: awaits @ true, .. }
            | Phase::Redirected { awaits_worker: awaits @ true, .. } => *awaits = false,
            Phase::Flushing { until, .. } | Phase::Redirected { until, .. } => {
                *until = (cx.now + timeout).min(*until)
            }
            _ => {}
        }
    }

    /// Starts a close that also waits for what the connection's worker sends before it hears of it.
    pub fn close_after_worker(&mut self, cx: &mut Context, code: u32, timeout: Micros) {
        match &mut self.phase {
            Phase::Open => {
                self.phase = Phase::Flushing { code, until: cx.now + timeout, awaits_worker: true };
                cx.events.send_draining(self.slot, code);
            }
            Phase::Flushing { until, .. } | Phase::Redirected { until, .. } => {
                *until = (cx.now + timeout).min(*until)
            }
            _ => {}
        }
    }

    /// Goes on to the close packets if a close has nothing left to wait for.
    #[inline]
    pub fn close_if_flushed(&mut self, cx: &mut Context) {
        if let Phase::Flushing { code, awaits_worker: false, .. } = self.phase
            && self.sender.is_idle()
        {
            self.fail(cx, DisconnectReason::Closed(code));
        }
    }

    /// The same for a client that is leaving. It is asked after the packets are written, so that the last snapshot goes too.
    pub fn close_if_redirected(&mut self, cx: &mut Context) {
        if matches!(self.phase, Phase::Redirected { awaits_worker: false, .. }) && !self.sender.has_reliable()
        {
            self.fail(cx, DisconnectReason::Redirected);
        }
    }

    /// Closes at once because the host is going away.
    pub fn shut_down(&mut self, cx: &mut Context) {
        self.close_if_flushed(cx);
        self.close_if_redirected(cx);
        self.fail(cx, DisconnectReason::PeerShutDown);
    }

    /// Drops what is unsent, and tells the peer why.
    pub fn fail(&mut self, cx: &mut Context, reason: DisconnectReason) {
        if self.carries_messages() {
            self.clear(cx);
            self.phase = Phase::Closing { reason, tries: 0, send_at: cx.now };
        } else if !self.is_over() {
            self.end(cx, reason);
        }
    }

    /// The reason to send now, if a close packet is due.
    pub fn due_close(&mut self, now: Micros) -> Option<DisconnectReason> {
        let Phase::Closing { reason, tries, send_at } = &mut self.phase else { return None };
        (now >= *send_at && *tries < CLOSE_TRIES).then(|| {
            (*tries, *send_at) = (*tries + 1, now + self.recovery.probe_interval().min(MAX_CLOSE_INTERVAL));
            *reason
        })
    }

    /// The peer has closed. When both close at once, each gets its own reason if it had nothing left to send.
    pub fn on_close(&mut self, cx: &mut Context, reason: DisconnectReason) {
        self.close_if_flushed(cx);
        self.end(cx, reason);
    }

    /// Ends the connection without sending anything more. A reason of our own comes first.
    pub fn end(&mut self, cx: &mut Context, reason: DisconnectReason) {
        let reason = match self.phase {
            Phase::Ended { .. } => return,
            Phase::Closing { reason, .. } => reason,
            _ => reason,
        };
        let was_open = !matches!(self.phase, Phase::Joining | Phase::Requested { .. });
        if was_open {
            self.publish_ended(cx, reason);
        }
        cx.add(Counter::Evictions, (reason == DisconnectReason::Evicted && self.side == Side::Server).into());
        self.clear(cx);
        self.phase = Phase::Ended { until: cx.now + LINGER, repeats_close: false };
        if was_open || self.side == Side::Client {
            cx.events.send_disconnected(self.slot, reason);
        } else {
            cx.events.send_withdrawn(self.slot);
        }
    }

    pub(in crate::protocol) fn clear(&mut self, cx: &mut Context) {
        if let Some(buffer) = self.peer_info.take() {
            cx.events.pool.free(self.slot, buffer);
        }
        self.recovery.clear(cx, &mut self.sender);
        self.sender.clear(cx);
    }
}
