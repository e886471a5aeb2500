//! What a server's own metrics said during a test.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::bounded::at_most;
use super::operation::describe_reasons;
use crate::limits::MAX_SECONDS;

/// What two scrapes in a row tell of the time between them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerSample {
    /// When the second was made, from the start of the first stage.
    pub seconds: f64,
    pub connections: f64,
    /// The share of the time in which the busiest shard worked.
    pub busy: f64,
    /// The share that is in use of the fullest queue or pool.
    pub fill: f64,
    /// These four are per second.
    pub datagrams_received: f64,
    pub datagrams_sent: f64,
    pub dropped: f64,
    #[serde(default)]
    pub dropped_messages: f64,
    pub refused: f64,
    pub is_healthy: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerFigures {
    /// Where its metrics were read.
    pub address: String,
    #[serde(deserialize_with = "at_most::<MAX_SECONDS, _, _>")]
    pub samples: Vec<ServerSample>,
    pub failed_scrapes: u64,
    /// Over the whole test: what it dropped by reason, and the sends that it refused by resource.
    pub dropped: BTreeMap<String, u64>,
    pub refused: BTreeMap<String, u64>,
}

impl ServerFigures {
    /// `None` if no scrape succeeded.
    pub(super) fn peak(&self, figure: fn(&ServerSample) -> f64) -> Option<f64> {
        self.samples.iter().map(figure).max_by(f64::total_cmp)
    }

    pub(super) fn unhealthy_samples(&self) -> usize {
        self.samples.iter().filter(|sample| !sample.is_healthy).count()
    }

    /// One line. A reason may hold any character.
    pub(super) fn describe(&self) -> String {
        let percent = |figure: fn(&ServerSample) -> f64| self.peak(figure).map(|share| 100.0 * share);
        let listed =
            |counts: &BTreeMap<String, u64>| Some(describe_reasons(counts)).filter(|all| !all.is_empty());
        let parts = [
            self.peak(|sample| sample.connections).map(|count| format!("up to {count} connections")),
            percent(|sample| sample.busy).map(|busy| format!("a shard up to {busy:.0}% busy")),
            percent(|sample| sample.fill).map(|fill| format!("a queue or pool up to {fill:.0}% full")),
            listed(&self.dropped).map(|reasons| format!("dropped {reasons}")),
            listed(&self.refused).map(|resources| format!("refused sends for {resources}")),
            Some(self.unhealthy_samples())
                .filter(|&count| count > 0)
                .map(|count| format!("unhealthy {count} time(s)")),
            (self.failed_scrapes > 0).then(|| format!("{} scrape(s) failed", self.failed_scrapes)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
