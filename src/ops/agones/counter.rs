//! Keeps the counter `players` up to date.
//!
//! The SDK changes a counter's count or its capacity in one call, never both. It refuses a count over the
//! capacity, and a counter that the GameServer does not declare.

use std::time::{Duration, Instant};

use minreq::Method;

use super::sidecar::{Failure, Sidecar};

const PATH: &str = "/v1beta1/counters/players";
/// A counter that is missing is asked for again this seldom.
const RETRY_MISSING: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct PlayerCounter {
    reported: Option<u64>,
    missing_since: Option<Instant>,
}

impl PlayerCounter {
    pub fn report(&mut self, sidecar: &mut Sidecar, players: u64, slots: u64) {
        if self.reported == Some(players) || self.missing_since.is_some_and(|at| at.elapsed() < RETRY_MISSING)
        {
            return;
        }
        // An allocation can change the capacity, so it is read each time. The API writes 64-bit numbers as text.
        let declared: Option<u64> = match sidecar.call(Method::Get, PATH, "") {
            Ok(counter) => counter["capacity"].as_str().and_then(|text| text.parse().ok()),
            Err(Failure::Refused) => return self.missing_since = Some(Instant::now()),
            Err(Failure::Unreachable) => return,
        };
        let capacity = declared.map_or(slots, |declared| declared.min(slots));
        let mut set = |field: &str, value: u64| {
            sidecar.call(Method::Patch, PATH, &format!(r#"{{"{field}":"{value}"}}"#)).is_ok()
        };
        if (declared == Some(capacity) || set("capacity", capacity)) && set("count", players.min(capacity)) {
            self.reported = Some(players);
        }
    }
}
