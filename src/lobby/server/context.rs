//! The state that all rooms of a lobby share.

use super::activity::Activity;
use super::replies::ReplyQueues;
use crate::lobby::event_queue::EventQueue;
use crate::lobby::limits::Limits;
use crate::lobby::room::Ticket;
use crate::security::Entropy;

pub(super) struct LobbyContext {
    pub limits: Limits,
    pub replies: ReplyQueues,
    pub activities: EventQueue<Activity>,
    /// Whether any connection has had a user id. Until one has, nobody could claim a saved seat by user id.
    pub has_user_ids: bool,
    entropy: Entropy,
    last_match_id: u8,
}

impl LobbyContext {
    pub fn new(limits: Limits, entropy: Entropy) -> Self {
        let (replies, activities) = (ReplyQueues::default(), EventQueue::new());
        Self { limits, replies, activities, has_user_ids: false, entropy, last_match_id: 0 }
    }

    /// `None` if the system has no random bytes to give.
    pub fn new_ticket(&mut self) -> Option<Ticket> {
        self.entropy.bytes().map(Ticket::from_bytes)
    }

    pub fn new_match_id(&mut self) -> u8 {
        self.last_match_id = self.last_match_id.wrapping_add(1);
        self.last_match_id
    }
}
