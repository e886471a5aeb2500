//! The two ends of one connection, and the events that each may get.

use fastrand::Rng;
use tickwire::{Config, ConnectionId, DisconnectReason, Event, Host, Protocol};

use crate::flow::Flow;

pub const CLIENT_SIDE: usize = 0;
pub const SERVER_SIDE: usize = 1;

#[derive(Default)]
struct End {
    sent: Flow,
    connected: bool,
    closed: bool,
    ended: Option<DisconnectReason>,
}

#[derive(Default)]
pub struct Conversation {
    pub protocol: Protocol,
    ends: [End; 2],
    crashed: bool,
    is_unconfirmed: bool,
}

impl End {
    fn new(protocol: Protocol) -> Self {
        Self { sent: Flow::new(protocol, 0), ..Self::default() }
    }
}

impl Conversation {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, ends: [protocol; 2].map(End::new), ..Self::default() }
    }

    pub fn send_burst(&mut self, side: usize, rng: Rng, config: &Config, end: (&mut Host, ConnectionId)) {
        let End { sent, connected, closed, .. } = &mut self.ends[side];
        assert!(sent.send_burst(rng, config, end) == 0 || *connected && !*closed);
    }

    pub fn on_closed(&mut self, side: usize) {
        self.ends[side].closed = true;
    }

    pub fn on_crashed(&mut self) {
        self.crashed = true;
    }

    /// The server has given up a client that it never heard from after the handshake. That client starts
    /// again or, if it had been admitted, is reset.
    pub fn on_unconfirmed(&mut self) {
        (self.ends[SERVER_SIDE].ended, self.is_unconfirmed) = (Some(DisconnectReason::TimedOut), true);
    }

    pub fn delivered_to(&self, side: usize) -> usize {
        self.ends[1 - side].sent.delivered()
    }

    pub fn has_crashed(&self, side: usize) -> bool {
        self.crashed && side == CLIENT_SIDE
    }

    pub fn is_open(&self) -> bool {
        !self.crashed && self.ends.iter().all(|end| end.connected && !end.closed && end.ended.is_none())
    }

    pub fn is_over(&self) -> bool {
        self.ends[SERVER_SIDE].ended.is_some() && (self.crashed || self.ends[CLIENT_SIDE].ended.is_some())
    }

    pub fn delivered(&self) -> usize {
        self.delivered_to(CLIENT_SIDE) + self.delivered_to(SERVER_SIDE)
    }

    pub fn on_event(&mut self, side: usize, event: Event) {
        if side == SERVER_SIDE
            && matches!(event, Event::Connected(_))
            && std::mem::take(&mut self.is_unconfirmed)
        {
            assert_eq!(self.delivered_to(CLIENT_SIDE), 0);
            self.ends[SERVER_SIDE] = End::new(self.protocol);
        }
        let end = &mut self.ends[side];
        assert_eq!(end.ended, None, "{event:?} after the disconnect");
        assert_eq!(
            std::mem::replace(&mut end.connected, true),
            !matches!(event, Event::Connected(_)),
            "{event:?}"
        );
        match event {
            Event::Message(message) => self.ends[1 - side].sent.on_arrival(&message, 0),
            Event::Delivered(receipt) => end.sent.on_receipt(&receipt, true),
            Event::Lost(receipt) => end.sent.on_receipt(&receipt, false),
            Event::Disconnected(_, reason) => {
                end.ended = Some(reason);
                let [own, other] = [side, 1 - side].map(|side| self.ends[side].closed);
                let has_cause = match reason {
                    DisconnectReason::Closed(code) => own && code == side as u32,
                    DisconnectReason::ClosedByPeer(code) => {
                        other && code == if self.protocol == Protocol::Native { 1 - side as u32 } else { 0 }
                    }
                    // Every copy of a close can be lost in an outage.
                    DisconnectReason::TimedOut => self.crashed || other,
                    // The server's game may not have polled that it gave the client up. `check_complete` asks.
                    DisconnectReason::Reset => side == CLIENT_SIDE,
                    _ => false,
                };
                assert!(has_cause, "side {side} ended without cause: {reason:?}");
            }
            _ => {}
        }
    }

    /// Once nothing is in motion any more.
    pub fn check_complete(&self) {
        let is_reset = self.ends[CLIENT_SIDE].ended == Some(DisconnectReason::Reset);
        assert!(!is_reset || self.is_unconfirmed || self.ends[SERVER_SIDE].closed, "a reset without cause");
        for (side, end) in self.ends.iter().enumerate() {
            if !self.has_crashed(1 - side) {
                end.sent.check_reports();
            }
            if !self.crashed && (self.is_open() || matches!(end.ended, Some(DisconnectReason::Closed(_)))) {
                end.sent.check_fates();
            }
        }
    }
}
