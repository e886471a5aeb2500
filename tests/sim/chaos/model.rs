//! What each end of a connection has sent, and what the other may and must therefore see.

use std::collections::HashMap;

use tickwire::{Delivery, DisconnectReason, Event, Message, Mode, Protocol, Receipt};

use crate::support::numbered;

pub const CLIENT_SIDE: usize = 0;
pub const SERVER_SIDE: usize = 1;

type Track = (u8, Mode, Option<u16>);

fn track(delivery: &Delivery) -> Track {
    (delivery.channel(), delivery.mode(), delivery.key())
}

#[derive(Debug)]
struct Sent {
    delivery: Delivery,
    size: usize,
    bounded: bool,
    arrived: bool,
    /// Whether its receipt said "delivered".
    receipt: Option<bool>,
}

fn has_order(sent: &Sent) -> bool {
    !matches!(sent.delivery.mode(), Mode::Unreliable | Mode::Reliable)
}

#[derive(Default)]
struct End {
    sent: Vec<Sent>,
    /// The newest of its messages that has arrived, by track.
    newest: HashMap<Track, usize>,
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

pub fn prefix(protocol: Protocol) -> &'static [u8] {
    if protocol == Protocol::RakNet { &[0xFE] } else { &[] }
}

impl Conversation {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }

    pub fn next_number(&self, side: usize) -> u32 {
        self.ends[side].sent.len() as u32
    }

    pub fn on_sent(&mut self, side: usize, delivery: Delivery, size: usize, bounded: bool) {
        assert!(self.ends[side].connected && !self.ends[side].closed);
        self.ends[side].sent.push(Sent { delivery, size, bounded, arrived: false, receipt: None });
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
        self.ends[1 - side].sent.iter().filter(|sent| sent.arrived).count()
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
            self.ends[SERVER_SIDE] = End::default();
        }
        let end = &mut self.ends[side];
        assert_eq!(end.ended, None, "{event:?} after the disconnect");
        assert_eq!(
            std::mem::replace(&mut end.connected, true),
            !matches!(event, Event::Connected(_)),
            "{event:?}"
        );
        match event {
            Event::Message(message) => self.ends[1 - side].on_arrival(&message, self.protocol),
            Event::Delivered(receipt) => end.on_receipt(&receipt, true),
            Event::Lost(receipt) => end.on_receipt(&receipt, false),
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
        // A receipt is true however the connection has ended, unless its receiver crashed.
        for (side, end) in self.ends.iter().enumerate().filter(|&(side, _)| !self.has_crashed(1 - side)) {
            let misreported = end.sent.iter().find(|sent| sent.receipt == Some(true) && !sent.arrived);
            assert!(misreported.is_none(), "side {side} has a false receipt: {misreported:?}");
        }
        for (side, end) in self.ends.iter().enumerate().filter(|_| !self.crashed) {
            if self.is_open() || matches!(end.ended, Some(DisconnectReason::Closed(_))) {
                (0..end.sent.len()).for_each(|number| end.check_fate(side, number, self.protocol));
            }
        }
    }
}

impl End {
    fn on_arrival(&mut self, message: &Message, protocol: Protocol) {
        let bytes = message.bytes().strip_prefix(prefix(protocol)).unwrap();
        let number = u32::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
        let (sent, track) = (&mut self.sent[number], track(&message.delivery()));
        assert!(bytes == numbered(number as u32, sent.size), "{number} is damaged");
        assert_eq!(track, self::track(&sent.delivery));
        assert!(!std::mem::replace(&mut sent.arrived, true), "{number} came twice: {sent:?}");
        if protocol == Protocol::RakNet
            && (message.mode().is_sequenced() || message.mode() == Mode::ReliableOrdered)
        {
            let mut on_channel = self
                .sent
                .iter()
                .enumerate()
                .filter(|(_, other)| other.delivery.channel() == track.0 && has_order(other));
            let is_in_turn = |(other, sent): (usize, &Sent)| {
                if other > number {
                    !sent.arrived
                } else {
                    sent.arrived || sent.delivery.mode().is_sequenced()
                }
            };
            assert!(on_channel.all(is_in_turn), "{number} broke its channel's one order");
        }
        let sent = &self.sent[number];
        let newest = self.newest.insert(track, number);
        if message.mode().is_sequenced() || message.mode() == Mode::ReliableOrdered {
            assert!(newest < Some(number), "{number} came after {newest:?}: {sent:?}");
        }
        if message.mode() == Mode::ReliableOrdered {
            let passed = &self.sent[newest.map_or(0, |newest| newest + 1)..number];
            assert!(
                passed.iter().all(|sent| sent.bounded || self::track(&sent.delivery) != track),
                "{number} jumped the queue"
            );
        }
    }

    fn on_receipt(&mut self, receipt: &Receipt, delivered: bool) {
        let sent = &mut self.sent[receipt.tag().unwrap() as usize];
        assert_eq!((receipt.channel(), receipt.mode()), (sent.delivery.channel(), sent.delivery.mode()));
        assert_eq!(sent.receipt.replace(delivered), None, "two receipts for {sent:?}");
        let may_be_lost = sent.bounded || !matches!(receipt.mode(), Mode::Reliable | Mode::ReliableOrdered);
        assert!(delivered || may_be_lost, "{sent:?} was given up");
    }

    fn check_fate(&self, side: usize, number: usize, protocol: Protocol) {
        let sent = &self.sent[number];
        let mode = sent.delivery.mode();
        // On RakNet, any later message in the channel's one order makes it obsolete.
        let competes = |later: &Sent| {
            track(&later.delivery) == track(&sent.delivery)
                || protocol == Protocol::RakNet
                    && later.arrived
                    && has_order(later)
                    && later.delivery.channel() == sent.delivery.channel()
        };
        let superseded = || self.sent[number + 1..].iter().any(competes);
        let accounted_for = sent.arrived
            || !mode.is_reliable()
            || sent.receipt == Some(false) && sent.bounded
            || mode.is_sequenced() && superseded();
        assert!(accounted_for, "side {side}: {number} vanished: {sent:?}");
        assert_eq!(
            sent.receipt.is_some(),
            sent.delivery.receipt().is_some(),
            "side {side}: {number}: {sent:?}"
        );
    }
}
