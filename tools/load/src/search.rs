//! Finds the most clients with which a test passes.

use std::collections::BTreeMap;
use std::time::Duration;

use tickwire::DisconnectReason;

use crate::error::Error;
use crate::limits::MAX_CLIENTS;
use crate::load_test::LoadTest;
use crate::load_test::Progress;
use crate::report::{Report, SearchLimit, SearchResults, SearchRun, Threshold, Verdict};
use crate::schedule::Schedule;

/// A search ends when its bounds are within one part in this many.
const PRECISION: usize = 20;

fn passes(report: &Report) -> bool {
    matches!(report.verdict(), Verdict::Passed | Verdict::Partial) && report.dropped_connections() == 0
}

/// The limit of the generator's that may have made a run fail.
fn generator_limit(outcome: Result<&Report, &Error>) -> Option<String> {
    match outcome {
        Ok(report) => report.generator_bottleneck(),
        Err(Error::Generator(limit)) => Some(limit.clone()),
        Err(Error::Swarm(error @ tickwire::Error::Memory { .. })) => Some(error.to_string()),
        Err(_) => None,
    }
}

impl Report {
    /// One line with its failures, the thresholds that it met and its operations, as for a run of a search.
    pub fn summary(&self) -> String {
        let met = self.thresholds().iter().filter(|threshold| threshold.is_met(self));
        let dropped = self.last_drop().map(|reason| format!("connections were dropped: {reason}"));
        let bottleneck =
            self.generator_bottleneck().map(|reasons| format!("the generator was the bottleneck: {reasons}"));
        let notes = self.failures().into_iter().chain(met.map(|threshold| threshold.describe(self)));
        notes
            .chain(dropped)
            .chain(bottleneck)
            .chain(self.describe_operations())
            .collect::<Vec<_>>()
            .join("; ")
    }
}

#[derive(Default)]
struct Search {
    best: Option<Report>,
    /// The most clients that have passed.
    passed: usize,
    /// The fewest that have failed, with the generator's limit if that is why.
    failed: Option<(usize, Option<String>)>,
    runs: Vec<SearchRun>,
}

impl Search {
    /// `None` once the bounds are close enough.
    fn next_clients(&self, limit: usize) -> Option<usize> {
        let clients = match self.failed {
            None => limit.min(2 * self.passed),
            Some((failed, _)) if (failed - self.passed) * PRECISION > failed => self.passed.midpoint(failed),
            Some(_) => self.passed,
        };
        (clients > self.passed).then_some(clients)
    }

    fn end(self, limited_by: SearchLimit, error: Option<String>) -> Option<Report> {
        let mut best = self.best?;
        (best.search, best.search_error) = (Some(SearchResults { limited_by, runs: self.runs }), error);
        Some(best)
    }

    /// The best run is the server's capacity only if the server failed the next one.
    fn finish(mut self) -> Option<Report> {
        match self.failed.take() {
            Some((clients, Some(limit))) => self.end(
                SearchLimit::Generator,
                Some(format!("the generator was the limit at {clients} clients: {limit}")),
            ),
            Some((_, None)) => self.end(SearchLimit::Server, None),
            None => self.end(SearchLimit::Maximum, None),
        }
    }

    fn interrupt(mut self, unfinished: Option<Report>) -> Option<Report> {
        self.best = self.best.or(unfinished);
        self.best.as_mut()?.interrupted = true;
        self.end(SearchLimit::Unknown, None)
    }
}

impl LoadTest {
    /// Finds the most clients, up to `limit` and to within 5%, with which the test passes, meets these
    /// extra thresholds and keeps every connection. It doubles the clients from the test's own peak
    /// until a run fails, and then bisects. It returns the best run's report, if any run passed.
    /// `on_run` gets each run's number of clients, its outcome, and whether it passed.
    ///
    /// A search that is interrupted, loses its server, meets an error or is limited by the generator has not
    /// found the server's capacity. It returns the best run so far, or else the unfinished one, with the
    /// verdict [`Verdict::Failed`].
    pub fn search(
        &self,
        thresholds: &[Threshold],
        limit: usize,
        mut on_run: impl FnMut(usize, Result<&Report, &Error>, bool),
    ) -> Result<Option<Report>, Error> {
        self.warn_of_trust_once();
        let (test, mut search) = (self.clone().thresholds(thresholds), Search::default());
        let limit = limit.min(MAX_CLIENTS.saturating_sub(self.misbehaving_clients()));
        let mut next = Some(self.schedule.peak().min(limit).max(1));
        while let Some(clients) = next {
            let test = test.clone().scaled_to(clients);
            if search.failed.is_some() && (test.empty_group().is_some() || clients < self.servers.len()) {
                break;
            }
            let outcome = test.run();
            let (passed, own_limit) = (outcome.as_ref().is_ok_and(passes), generator_limit(outcome.as_ref()));
            on_run(clients, outcome.as_ref(), passed);
            let notes = outcome.as_ref().map_or_else(ToString::to_string, Report::summary);
            search.runs.push(SearchRun { clients, passed, notes });
            match outcome {
                Ok(report) if passed => (search.best, search.passed) = (Some(report), clients),
                Ok(report) if self.is_stopped() => return Ok(search.interrupt(Some(report))),
                Ok(report) if report.is_complete() => search.failed = Some((clients, own_limit)),
                Err(error @ Error::Connect { connected: 0, .. }) if search.best.is_none() => {
                    return Err(error);
                }
                Ok(_) | Err(Error::Connect { .. }) if search.best.is_some() && self.has_lost_server() => {
                    let cause = format!("the server stopped answering at {clients} clients");
                    return Ok(search.end(SearchLimit::Unknown, Some(cause)));
                }
                Ok(_) | Err(Error::Connect { .. }) => search.failed = Some((clients, own_limit)),
                Err(_) if own_limit.is_some() && clients > 1 => search.failed = Some((clients, own_limit)),
                Err(error) => {
                    return search.end(SearchLimit::Unknown, Some(error.to_string())).map(Some).ok_or(error);
                }
            }
            if self.is_stopped() {
                return Ok(search.interrupt(None));
            }
            next = search.next_clients(limit);
        }
        Ok(search.finish())
    }

    /// Tries one client on each server, to tell one that was overloaded from one that is gone.
    fn has_lost_server(&self) -> bool {
        let clients = self.servers.len();
        let probe = Self {
            groups: self.groups.iter().find(|group| group.share > 0).cloned().into_iter().collect(),
            schedule: Schedule { initial: clients, stages: vec![(Duration::from_millis(1), clients)] },
            misbehaving: BTreeMap::new(),
            thresholds: Vec::new(),
            metrics: Vec::new(),
            generator: 0,
            generators: 1,
            progress: Progress::Silent,
            ..self.clone()
        };
        match probe.run() {
            Ok(report) => report.has_lost_server(),
            Err(error) => matches!(error, Error::Connect { reason: DisconnectReason::NoAnswer, .. }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::TestSummary;

    #[test]
    fn only_a_failure_of_the_server_gives_a_capacity() {
        let finish = |failed| {
            let length = Duration::from_secs(1);
            let best = Some(Report::new(TestSummary::of_one_generator(0, length), length, Vec::new()));
            let runs = vec![SearchRun { clients: 40, passed: true, notes: String::new() }];
            let report = Search { best, passed: 40, failed, runs }.finish().unwrap();
            let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
            (report.verdict(), json["search"]["capacity"].as_u64())
        };
        assert_eq!(finish(Some((42, None))), (Verdict::Passed, Some(40)));
        assert_eq!(finish(Some((42, Some("bots woke late".to_owned())))), (Verdict::Failed, None));
        assert_eq!(finish(None), (Verdict::Passed, None));
    }
}
