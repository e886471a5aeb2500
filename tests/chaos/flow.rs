//! The messages that one end has sent, and what the other may and must therefore see.

use std::collections::HashMap;

use fastrand::Rng;
use tickwire::{Config, ConnectionId, Delivery, Host, Message, Mode, Protocol, Receipt, SendError};

use crate::choices;
use crate::support::numbered;

/// A message's number has its flow's name above these bits.
const INDEX_BITS: u32 = 24;

type Track = (u8, Mode, Option<u16>);

fn track(delivery: &Delivery) -> Track {
    (delivery.channel(), delivery.mode(), delivery.key())
}

#[derive(Debug)]
struct Sent {
    delivery: Delivery,
    size: usize,
    bounded: bool,
    /// Which receiver got it. A client has a new one after each redirect.
    arrived_at: Option<u8>,
    /// Whether its receipt said "delivered".
    receipt: Option<bool>,
}

impl Sent {
    fn has_arrived(&self) -> bool {
        self.arrived_at.is_some()
    }

    fn has_order(&self) -> bool {
        !matches!(self.delivery.mode(), Mode::Unreliable | Mode::Reliable)
    }
}

#[derive(Default)]
pub struct Flow {
    protocol: Protocol,
    name: u8,
    sent: Vec<Sent>,
    /// The newest message that has arrived, by receiver and track.
    newest: HashMap<(u8, Track), usize>,
}

fn prefix(protocol: Protocol) -> &'static [u8] {
    if protocol == Protocol::RakNet { &[0xFE] } else { &[] }
}

/// The name of the flow that a native message is of.
pub fn name_of(message: &Message) -> u8 {
    message.bytes()[3]
}

impl Flow {
    pub fn new(protocol: Protocol, name: u8) -> Self {
        Self { protocol, name, ..Self::default() }
    }

    fn content(&self, index: usize, size: usize) -> Vec<u8> {
        [prefix(self.protocol), &numbered(u32::from(self.name) << INDEX_BITS | index as u32, size)].concat()
    }

    /// Sends some messages of one size. Returns how many were taken.
    pub fn send_burst(
        &mut self,
        mut rng: Rng,
        config: &Config,
        (host, id): (&mut Host, ConnectionId),
    ) -> usize {
        let (protocol, before) = (self.protocol, self.sent.len());
        let delivery = choices::delivery(&mut rng, protocol);
        let (size, count) =
            choices::burst(&mut rng, config.message_size_limit(delivery) - prefix(protocol).len());
        for _ in 0..count {
            let (delivery, bounded) = choices::options(&mut rng, delivery, self.sent.len() as u32, protocol);
            match host.send(id, delivery, &self.content(self.sent.len(), size)) {
                Ok(()) => self.sent.push(Sent { delivery, size, bounded, arrived_at: None, receipt: None }),
                // The limit of what RakNet does not split follows the MTU.
                Err(SendError::TooLarge { .. }) if protocol == Protocol::RakNet => {}
                // Nor has it receipts for an unreliable message that it splits.
                Err(SendError::Unsupported(_))
                    if protocol == Protocol::RakNet && delivery.mode() == Mode::Unreliable => {}
                Err(SendError::Moving) => assert!(delivery.mode().is_reliable()),
                Err(error) => assert!(matches!(error, SendError::Full | SendError::NotConnected), "{error}"),
            }
        }
        self.sent.len() - before
    }

    pub fn delivered(&self) -> usize {
        self.sent.iter().filter(|sent| sent.has_arrived()).count()
    }

    pub fn on_arrival(&mut self, message: &Message, receiver: u8) {
        let number =
            u32::from_le_bytes(*message.bytes()[prefix(self.protocol).len()..].first_chunk().unwrap());
        let (index, track) = (number as usize % (1 << INDEX_BITS), track(&message.delivery()));
        assert!(message.bytes() == self.content(index, self.sent[index].size), "{index} is damaged");
        let sent = &mut self.sent[index];
        assert_eq!(track, self::track(&sent.delivery));
        assert_eq!(sent.arrived_at.replace(receiver), None, "{index} came twice: {sent:?}");
        let (sent, newest) = (&self.sent[index], self.newest.insert((receiver, track), index));
        if !sent.has_order() {
            return;
        }
        assert!(newest < Some(index), "{index} came after {newest:?}: {sent:?}");
        if self.protocol == Protocol::RakNet {
            self.check_raknet_order(index);
        }
        // What came before a later receiver's first went to an earlier one, whose game may not have read it yet.
        if let (Mode::ReliableOrdered, Some(next)) =
            (track.1, newest.map(|newest| newest + 1).or((receiver == 0).then_some(0)))
        {
            let may_be_passed = |other: &Sent| other.bounded || self::track(&other.delivery) != track;
            assert!(self.sent[next..index].iter().all(may_be_passed), "{index} jumped the queue");
        }
    }

    fn check_raknet_order(&self, index: usize) {
        let channel = self.sent[index].delivery.channel();
        let is_in_turn =
            |(other, sent): (usize, &Sent)| match sent.delivery.channel() == channel && sent.has_order() {
                true if other > index => !sent.has_arrived(),
                true => sent.has_arrived() || sent.delivery.mode().is_sequenced(),
                false => true,
            };
        assert!(self.sent.iter().enumerate().all(is_in_turn), "{index} broke its channel's one order");
    }

    pub fn on_receipt(&mut self, receipt: &Receipt, delivered: bool) {
        let sent = &mut self.sent[receipt.tag().unwrap() as usize];
        assert_eq!((receipt.channel(), receipt.mode()), (sent.delivery.channel(), sent.delivery.mode()));
        assert_eq!(sent.receipt.replace(delivered), None, "two receipts for {sent:?}");
        let may_be_lost = sent.bounded || !matches!(receipt.mode(), Mode::Reliable | Mode::ReliableOrdered);
        assert!(delivered || may_be_lost, "{sent:?} was given up");
    }

    /// These hold however the connection has ended, once a receiver that has not crashed has read everything.
    pub fn check_reports(&self) {
        let misreported = self.sent.iter().find(|sent| sent.receipt == Some(true) && !sent.has_arrived());
        assert!(misreported.is_none(), "a false receipt: {misreported:?}");
        let mut receivers = HashMap::new();
        for sent in self
            .sent
            .iter()
            .filter(|sent| sent.delivery.mode() == Mode::ReliableOrdered && sent.has_arrived())
        {
            let earlier = receivers.insert(track(&sent.delivery), sent.arrived_at).flatten();
            assert!(
                earlier <= sent.arrived_at,
                "{sent:?} went to an earlier server than the message before it"
            );
        }
    }

    /// For a connection that is drained, or has ended cleanly.
    pub fn check_fates(&self) {
        self.check_reliable_fates();
        let unanswered =
            self.sent.iter().find(|sent| sent.receipt.is_some() != sent.delivery.receipt().is_some());
        assert!(unanswered.is_none(), "no receipt for {unanswered:?}");
    }

    /// A server that has redirected its client does not wait to hear of its last unreliable messages.
    pub fn check_reliable_fates(&self) {
        for (index, sent) in self.sent.iter().enumerate() {
            let mode = sent.delivery.mode();
            let accounted_for = sent.has_arrived()
                || !mode.is_reliable()
                || sent.receipt == Some(false) && sent.bounded
                || mode.is_sequenced()
                    && self.sent[index + 1..].iter().any(|later| self.supersedes(later, sent));
            assert!(accounted_for, "{index} vanished: {sent:?}");
        }
    }

    /// On RakNet, any later message in the channel's one order makes a sequenced one obsolete.
    fn supersedes(&self, later: &Sent, sent: &Sent) -> bool {
        track(&later.delivery) == track(&sent.delivery)
            || self.protocol == Protocol::RakNet
                && later.has_arrived()
                && later.has_order()
                && later.delivery.channel() == sent.delivery.channel()
    }
}
