//! What is counted for the misbehaving clients, apart from the rest of a report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::counts::add_each;
use super::operation::describe_reasons;
use crate::misbehavior::Misbehavior;

/// What happened to the clients that misbehaved in one way, over the whole test.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MisbehavingCounts {
    /// The clients that these generators ran.
    pub clients: u64,
    /// The clients that connected at least once.
    pub connected: u64,
    /// The handshakes that failed.
    pub failed_dials: u64,
    /// The connections that the server closed, or that timed out.
    pub closed: u64,
    /// How many of the closed connections and failed handshakes had each reason.
    pub reasons: BTreeMap<String, u64>,
    /// The messages that their connections accepted, including those that never left the send queue.
    pub sent: u64,
    /// The messages that their bots counted.
    pub received: u64,
    /// The bytes of the received messages.
    pub received_bytes: u64,
}

impl MisbehavingCounts {
    fn add(&mut self, other: &Self) {
        add_each(
            [&mut self.clients, &mut self.connected, &mut self.failed_dials, &mut self.closed],
            [other.clients, other.connected, other.failed_dials, other.closed],
        );
        add_each(
            [&mut self.sent, &mut self.received, &mut self.received_bytes],
            [other.sent, other.received, other.received_bytes],
        );
        for (reason, &count) in &other.reasons {
            add_each([self.reasons.entry(reason.clone()).or_default()], [count]);
        }
    }

    /// Such as `3 timed out; 1 closed by the peer with code 1`. A saved reason may hold any character.
    pub(super) fn describe_reasons(&self) -> String {
        describe_reasons(&self.reasons)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MisbehavingResults {
    /// How many of each kind the whole test has, which tells its results from those of another test.
    pub(super) planned: BTreeMap<Misbehavior, usize>,
    pub(super) counts: BTreeMap<Misbehavior, MisbehavingCounts>,
}

impl MisbehavingResults {
    pub fn new(planned: BTreeMap<Misbehavior, usize>) -> Self {
        Self { counts: planned.keys().map(|&kind| (kind, MisbehavingCounts::default())).collect(), planned }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn add_counts(&mut self, kind: Misbehavior, counts: &MisbehavingCounts) {
        self.counts.entry(kind).or_default().add(counts);
    }

    pub fn add(&mut self, other: &Self) {
        other.counts.iter().for_each(|(&kind, counts)| self.add_counts(kind, counts));
    }
}
