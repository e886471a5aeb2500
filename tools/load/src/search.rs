//! Finds the most clients with which a test passes.

use std::collections::BTreeMap;
use std::time::Duration;

use tickwire::DisconnectReason;

use crate::error::Error;
use crate::limits::MAX_CLIENTS;
use crate::load_test::LoadTest;
use crate::progress::Progress;
use crate::report::{Report, Threshold, Verdict};
use crate::schedule::Schedule;

/// A search ends when its bounds are within one part in this many.
const PRECISION: usize = 20;

fn passes(report: &Report) -> bool {
    matches!(report.verdict(), Verdict::Passed | Verdict::Partial) && report.dropped_connections() == 0
}

impl LoadTest {
    /// Finds the most clients, up to `limit` and to within 5%, with which the test passes, meets these
    /// extra thresholds and keeps every connection. It doubles the clients from the test's own peak
    /// until a run fails, and then bisects. It returns the best run's report, if any run passed.
    /// `on_run` gets each run's number of clients, its outcome, and whether it passed.
    ///
    /// A search that is interrupted, loses its server or meets an error has found no limit. It
    /// returns the best run so far, or else the unfinished one, with the verdict [`Verdict::Failed`].
    pub fn search(
        &self,
        thresholds: &[Threshold],
        limit: usize,
        mut on_run: impl FnMut(usize, Result<&Report, &Error>, bool),
    ) -> Result<Option<Report>, Error> {
        let test = self.clone().thresholds(thresholds);
        let limit = limit.min(MAX_CLIENTS.saturating_sub(self.misbehaving_clients()));
        let (mut best, mut passed, mut failed) = (None, 0, None);
        let mut clients = self.schedule.peak().min(limit).max(1);
        while clients > passed {
            let test = test.clone().scaled_to(clients);
            if failed.is_some() && test.empty_group().is_some() {
                break;
            }
            let outcome = test.run();
            let has_passed = outcome.as_ref().is_ok_and(passes);
            on_run(clients, outcome.as_ref(), has_passed);
            match outcome {
                Ok(report) if has_passed => (best, passed) = (Some(report), clients),
                Ok(report) if self.is_stopped() => best = best.or(Some(report)),
                Ok(report) if report.is_complete() => failed = Some(clients),
                Err(error @ Error::Connect { connected: 0, .. }) if best.is_none() => return Err(error),
                Ok(_) | Err(Error::Connect { .. }) if best.is_some() && self.has_lost_server() => {
                    let cause = format!("the server stopped answering at {clients} clients");
                    return Ok(best.map(|best| best.end_search(cause)));
                }
                Ok(_) | Err(Error::Connect { .. }) => failed = Some(clients),
                Err(error) => return best.map(|best| Some(best.end_search(error.to_string()))).ok_or(error),
            }
            if self.is_stopped() {
                return Ok(best.map(Report::mark_interrupted));
            }
            clients = match failed {
                None => limit.min(2 * clients),
                Some(failed) if (failed - passed) * PRECISION > failed => passed.midpoint(failed),
                Some(_) => passed,
            };
        }
        Ok(best)
    }

    /// Tries one client, to tell a server that was overloaded from one that is gone.
    fn has_lost_server(&self) -> bool {
        let one_client = Self {
            groups: self.groups.iter().find(|group| group.share > 0).cloned().into_iter().collect(),
            schedule: Schedule { initial: 1, stages: vec![(Duration::from_millis(1), 1)] },
            misbehaving: BTreeMap::new(),
            generator: 0,
            generators: 1,
            progress: Progress::Silent,
            ..self.clone()
        };
        match one_client.run() {
            Ok(report) => report.has_lost_server(),
            Err(error) => matches!(error, Error::Connect { reason: DisconnectReason::NoAnswer, .. }),
        }
    }
}
