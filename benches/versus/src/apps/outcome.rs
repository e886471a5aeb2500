//! What a server or its clients measured.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub messages: u64,
    /// The share of the expected messages that arrived, in the worse direction.
    pub delivered: f64,
    /// The share of their schedule that the clients kept.
    pub offered: f64,
    pub latencies: Vec<Duration>,
}
