//! What is counted for the clients of one group on one server.

use serde::{Deserialize, Serialize};

use super::bounded::at_most;
use super::counts::{ModeCounts, add_each};
use super::entities::EntityCounts;
use super::histogram::DurationHistogram;
use super::operation::{CONNECT, OperationResults};
use super::timeline::{MessageInterval, Timeline};
use crate::limits::MAX_OPERATIONS;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupResults {
    pub name: String,
    /// The server's position among those of the test.
    #[serde(default)]
    pub server: usize,
    pub connections: u64,
    pub dropped_connections: u64,
    pub failed_dials: u64,
    #[serde(default)]
    pub redirects: u64,
    #[serde(default)]
    pub failed_redirects: u64,
    pub last_drop: Option<String>,
    /// Why a connection refused a message, other than for being full.
    #[serde(default)]
    pub refusal: Option<String>,
    pub modes: ModeCounts,
    #[serde(default, skip_serializing_if = "EntityCounts::is_empty")]
    pub entities: EntityCounts,
    pub latency: DurationHistogram,
    /// The transport's own counters, for the direction towards the server.
    pub packets_sent: u64,
    pub packets_lost: u64,
    pub resends: u64,
    /// Format 1 has none. Otherwise the first is [`CONNECT`].
    #[serde(default, deserialize_with = "at_most::<MAX_OPERATIONS, _, _>")]
    pub operations: Vec<OperationResults>,
    #[serde(default)]
    pub timeline: Timeline<MessageInterval>,
}

impl GroupResults {
    pub fn new(name: &str, server: usize) -> Self {
        let operations = vec![OperationResults::new(CONNECT, false)];
        Self { name: name.to_owned(), server, operations, ..Self::default() }
    }

    pub fn is_same_row(&self, other: &Self) -> bool {
        (&self.name, self.server) == (&other.name, other.server)
    }

    pub fn operation(&self, name: &str) -> Option<&OperationResults> {
        self.operations.iter().find(|operation| operation.name == name)
    }

    pub fn add(&mut self, other: &Self) {
        add_each(
            [&mut self.connections, &mut self.dropped_connections, &mut self.failed_dials],
            [other.connections, other.dropped_connections, other.failed_dials],
        );
        add_each(
            [&mut self.packets_sent, &mut self.packets_lost, &mut self.resends],
            [other.packets_sent, other.packets_lost, other.resends],
        );
        add_each(
            [&mut self.redirects, &mut self.failed_redirects],
            [other.redirects, other.failed_redirects],
        );
        self.last_drop = other.last_drop.clone().or(self.last_drop.take());
        self.refusal = self.refusal.take().or(other.refusal.clone());
        self.entities.add(&other.entities);
        self.modes.add(&other.modes);
        self.latency.add(&other.latency);
        self.timeline.add(&other.timeline);
        for operation in &other.operations {
            match self.operations.iter_mut().find(|own| own.name == operation.name) {
                Some(own) => own.add(operation),
                None => self.operations.push(operation.clone()),
            }
        }
    }
}
