//! Adds up the results of several generators.

use super::group_results::GroupResults;
use super::results::Report;
use super::selection::Selection;
use crate::error::{Error, invalid};
use crate::limits::{MAX_COHORTS, MAX_OPERATIONS, MAX_SERVERS, MAX_THRESHOLDS};

impl Report {
    fn is_of_same_test(&self, other: &Self) -> bool {
        (&self.name, self.generators, self.peak) == (&other.name, other.generators, other.peak)
            && self.misbehaving.planned == other.misbehaving.planned
            && self.description.is_of_same_test(&other.description)
            && (self.seconds == other.seconds || self.interrupted || other.interrupted)
    }

    /// What the sum would have too many of, and the limit.
    fn excess_with(&self, other: &Self) -> Option<(&'static str, usize)> {
        let is_new = |row: &&GroupResults| !self.groups.iter().any(|own| own.is_same_row(row));
        let new_thresholds = other.thresholds.iter().filter(|threshold| !self.thresholds.contains(threshold));
        let operations = self.groups.iter().chain(&other.groups).collect::<Selection>().operation_names();
        let counts = [
            (
                "pairs of a group and a server",
                self.groups.len() + other.groups.iter().filter(is_new).count(),
                MAX_COHORTS,
            ),
            ("thresholds", self.thresholds.len() + new_thresholds.count(), MAX_THRESHOLDS),
            ("operations", operations.len(), MAX_OPERATIONS),
        ];
        counts.into_iter().find(|(_, count, limit)| count > limit).map(|(what, _, limit)| (what, limit))
    }

    fn check_mergeable(&self, other: &Self) -> Result<(), Error> {
        let is_known = |index: &&usize| self.generator_indices.binary_search(index).is_ok();
        Err(if !self.is_of_same_test(other) {
            invalid(
                "these are the results of another test: its name, clients, length, servers or generators differ",
            )
        } else if let Some(index) = other.generator_indices.iter().find(is_known) {
            invalid(format_args!("generator {index} is there twice"))
        } else if let Some((what, limit)) = self.excess_with(other) {
            invalid(format_args!("a test has at most {limit} {what}"))
        } else {
            return Ok(());
        })
    }

    /// Adds the results of other generators of the same test. Counts and histograms add up exactly.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        self.check_mergeable(other)?;
        self.generator_indices.extend(&other.generator_indices);
        self.generator_indices.sort_unstable();
        (self.seconds, self.interrupted) =
            (self.seconds.max(other.seconds), self.interrupted || other.interrupted);
        for row in &other.groups {
            match self.groups.iter_mut().find(|own| own.is_same_row(row)) {
                Some(own) => own.add(row),
                None => self.groups.push(row.clone()),
            }
        }
        // Generators that read the same server's metrics have seen the same thing.
        for figures in &other.server_figures {
            let is_new = self.server_figures.iter().all(|own| own.address != figures.address);
            if is_new && self.server_figures.len() < MAX_SERVERS {
                self.server_figures.push(figures.clone());
            }
        }
        self.timeline.add(&other.timeline);
        self.misbehaving.add(&other.misbehaving);
        self.generator_load.add(&other.generator_load);
        self.description.add(&other.description);
        self.add_thresholds(&other.thresholds);
        (self.stalls, self.late_start) =
            (self.stalls.max(other.stalls), self.late_start.max(other.late_start));
        self.unanswered_close |= other.unanswered_close;
        self.search_error = self.search_error.take().or_else(|| other.search_error.clone());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tickwire::Mode;

    use super::super::*;

    const NAME: &str = "<script>&\"\u{1b}\u{202e}";

    fn report_of(index: usize, latencies: impl Iterator<Item = u64>) -> Report {
        let (mut group, mut timeline) = (GroupResults::new(NAME, 0), Timeline::<MessageInterval>::default());
        group.operations.push(OperationResults::new(NAME, false));
        for micros in latencies {
            let (latency, second) = (Duration::from_micros(micros), micros as usize % 3);
            group.latency.record(latency);
            let outcome = if micros % 7 == 0 { Outcome::Failed(NAME) } else { Outcome::Succeeded(latency) };
            group.operations[1].record(outcome, second);
            let counts = group.modes.of(Mode::Reliable);
            *counts =
                counts.plus(Counts { offered: 1, sent: 1, expected: 1, received: 1, ..Counts::default() });
            timeline.at(second).latency.record(latency);
        }
        let test = TestSummary::of_one_generator(5, Duration::from_secs(3));
        let test = TestSummary { name: "</title><img>", generator: index, generators: 2, ..test };
        Report { timeline, ..Report::new(test, Duration::from_secs(3), vec![group]) }
    }

    #[test]
    fn saved_results_of_two_generators_merge_exactly() {
        let latencies = || (0..5000u64).map(|number| number * number);
        let [mut first, second] = [0, 1].map(|index| {
            Report::from_json(&report_of(index, latencies().skip(index).step_by(2)).to_json()).unwrap()
        });
        first.merge(&second).unwrap();
        assert_eq!(first, Report { generator_indices: vec![0, 1], ..report_of(0, latencies()) });
        assert_eq!(first.clients(), 5);
        assert!(first.merge(&second).unwrap_err().to_string().contains("twice"));
    }

    #[test]
    fn names_stay_text() {
        let mut report = report_of(0, 1..9);
        report.groups.push(GroupResults::new("other", 1));
        report.description.servers = vec![NAME.to_owned(); 2];
        report.description.settings.push((NAME.to_owned(), NAME.to_owned()));
        report.description.started_at = Some(NAME.to_owned());
        report.generator_load.limit = Some(NAME.to_owned());
        let (address, dropped) = (NAME.to_owned(), [(NAME.to_owned(), 1)].into());
        let samples = vec![ServerSample::default()];
        report.server_figures.push(ServerFigures { address, dropped, samples, ..ServerFigures::default() });
        let runs = vec![SearchRun { clients: 1, passed: true, notes: NAME.to_owned() }];
        report.search = Some(SearchResults { limited_by: SearchLimit::Server, runs });
        report.add_thresholds(&["failed<1".parse().unwrap()]);
        report.set_baseline(Report { name: NAME.to_owned(), ..report_of(0, 1..90) }, Margin::default());
        let page = report.to_html(&[]);
        assert!(
            page.contains("&lt;script&gt;&amp;&quot;") && !page.contains("<script") && !page.contains("<img")
        );
        assert!(
            [page, report.to_string(), report.to_json()]
                .iter()
                .all(|text| !text.contains(['\u{1b}', '\u{202e}']))
        );
    }

    #[test]
    fn thresholds_compare_what_they_name() {
        let report = report_of(0, [1000, 2000, 90_000].into_iter());
        let are_met = ["p50<=2ms", "P99 < 80ms", "max>80ms", "loss<1%", "dropped==0", "achieved>=1"]
            .map(|text| text.parse::<Threshold>().unwrap().is_met(&report));
        assert_eq!(are_met, [true, false, true, true, true, true]);
        assert!(!"p99<1s".parse::<Threshold>().unwrap().is_met(&report_of(0, 0..0)), "there were no answers");
    }
}
