//! What all rooms share: the post, the log, and the limits.

use std::collections::{HashMap, VecDeque};

use crate::base::{ConnectionId, Delivery, SendError};
use crate::lobby::message::Reply;
use crate::lobby::{Limits, Player, Refusal, Ticket, push_unread};
use crate::lockstep::Outbox;
use crate::security::Entropy;

/// Something that a server may want to log. Its names are safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// A match has begun its countdown.
    #[non_exhaustive]
    Started {
        /// The room's name.
        room: String,
        /// Who plays.
        players: Vec<Player>,
    },
    /// A player's state came out differently from the one that most have.
    #[non_exhaustive]
    Desync {
        /// The room's name.
        room: String,
        /// The first tick after which it differed.
        tick: u32,
        /// Whose it was.
        player: Player,
    },
    /// A match has been finished or deserted, or nobody had its state any more.
    #[non_exhaustive]
    Ended {
        /// The room's name.
        room: String,
        /// The tick after its last.
        tick: u32,
    },
    /// The players' states came out differently, and the vote was tied, so nobody can be blamed.
    #[non_exhaustive]
    UndecidedDesync {
        /// The room's name.
        room: String,
        /// The first tick after which they differed.
        tick: u32,
    },
}

pub(super) struct Desk {
    pub limits: Limits,
    pub activities: VecDeque<Activity>,
    /// Whether any connection has had a user id. Until then nobody could claim a saved seat by one.
    pub has_user_ids: bool,
    entropy: Entropy,
    matches: u8,
    outboxes: HashMap<ConnectionId, Outbox>,
    /// The connections whose outboxes are not empty, in the order that they were written to.
    addressed: Vec<ConnectionId>,
}

impl Desk {
    pub fn new(limits: Limits, entropy: Entropy) -> Self {
        let (activities, outboxes) = Default::default();
        Self { limits, activities, has_user_ids: false, entropy, matches: 0, outboxes, addressed: Vec::new() }
    }

    pub fn log(&mut self, activity: Activity) {
        push_unread(&mut self.activities, activity);
    }

    pub fn new_ticket(&mut self) -> Option<Ticket> {
        self.entropy.bytes().map(Ticket::from_bytes)
    }

    pub fn new_serial(&mut self) -> u8 {
        self.matches = self.matches.wrapping_add(1);
        self.matches
    }

    pub fn post(&mut self, to: ConnectionId, reply: &Reply) {
        let outbox = self.outboxes.entry(to).or_default();
        if outbox.is_empty() {
            self.addressed.push(to);
        }
        outbox.push(reply);
    }

    pub fn forget(&mut self, connection: ConnectionId) {
        self.outboxes.remove(&connection);
    }

    pub fn has_mail(&self) -> bool {
        !self.addressed.is_empty()
    }

    /// Returns the connections that have lost reliable messages, and so cannot stay in their rooms.
    pub fn transmit(
        &mut self,
        mut send: impl FnMut(ConnectionId, Delivery, &[u8]) -> Result<(), SendError>,
    ) -> Vec<(ConnectionId, Refusal)> {
        let mut failures: Vec<(ConnectionId, Refusal)> = Vec::new();
        self.addressed.retain(|&to| {
            let Some(outbox) = self.outboxes.get_mut(&to) else { return false };
            let failure = match outbox.transmit(|delivery, bytes| send(to, delivery, bytes)) {
                Err(SendError::TooLarge { .. }) => Refusal::SnapshotTooLarge,
                _ if outbox.len() > self.limits.max_backlog() => Refusal::TooSlow,
                _ => return !outbox.is_empty(),
            };
            *outbox = Outbox::default();
            failures.push((to, failure));
            false
        });
        failures
    }
}
