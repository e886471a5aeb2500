//! A report as one page that needs no script and no other file.
#![allow(missing_docs, reason = "what is public here is only for the command")]

pub mod chart;
mod charts;
pub mod page;
mod tables;

use page::{document, escape, section};

use super::counts::Counts;
use super::histogram::DurationHistogram;
use super::operation::CONNECT;
use super::results::Report;
use super::threshold::Threshold;
use super::verdict::Verdict;

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// Empty if nothing was expected, because 0 would look like a perfect result.
fn loss(counts: &Counts) -> String {
    if counts.expected > 0 { percent(counts.loss()) } else { String::new() }
}

/// Shows "none" if there were no answers, because 0 would look like a perfect result.
fn latency(histogram: &DurationHistogram, share: f64, unit: &str) -> String {
    histogram.milliseconds(share).map_or("none".to_owned(), |ms| format!("{ms:.1}{unit}"))
}

impl Report {
    /// One self-contained HTML page, with charts and the verdict. The verdict uses these thresholds in
    /// addition to the report's own.
    pub fn to_html(&self, thresholds: &[Threshold]) -> String {
        if !thresholds.is_empty() {
            let mut report = self.clone();
            report.add_thresholds(thresholds);
            return report.to_html(&[]);
        }
        let body = [
            self.subtitle(),
            self.tiles(),
            self.notes(),
            section("Operations", &self.operation_table()),
            section("Against the baseline", &self.baseline_table()),
            section("Runs of the search", &self.search_table()),
            section("Operations over time", &self.operation_charts()),
            section("All messages", &(self.message_charts() + &self.mode_table())),
            section(
                "Groups",
                &(tables::part_table(&self.rows().by_group())
                    + &self.part_charts(self.rows().several_groups())),
            ),
            section(
                "Servers",
                &(tables::part_table(&self.several_servers()) + &self.part_charts(self.several_servers())),
            ),
            section("The servers' own figures", &self.server_charts()),
            section("Misbehaving clients, not counted above", &self.misbehaving_table()),
            section("Settings", &self.settings_table()),
        ];
        document(&self.name, "", &body.concat())
    }

    fn subtitle(&self) -> String {
        self.target_and_date()
            .map_or(String::new(), |text| format!(r#"<p class="dim">{}</p>"#, escape(&text)))
    }

    fn notes(&self) -> String {
        let evaluation = self.evaluate();
        let class = |is_good: bool| if is_good { "met" } else { "missed" };
        let verdict =
            (class(evaluation.verdict == Verdict::Passed), format!("Verdict: {}", evaluation.verdict));
        let faults = evaluation.faults.into_iter().map(|fault| (class(false), fault));
        let thresholds = evaluation.thresholds.into_iter().map(|(line, is_met)| (class(is_met), line));
        let last_drop = self.last_drop().map(|reason| format!("The last dropped connection: {reason}."));
        let search = self.search.as_ref().map(|search| format!("Search: {}.", search.describe()));
        let warnings = search.into_iter().chain(self.warning()).chain(last_drop).map(|warning| ("", warning));
        let notes = [verdict].into_iter().chain(faults).chain(thresholds).chain(warnings);
        notes.map(|(class, text)| format!(r#"<p class="note {class}">{}</p>"#, escape(&text))).collect()
    }

    fn tiles(&self) -> String {
        let rows = self.rows();
        let (counts, round_trips) = (rows.counts(), rows.latency());
        let own =
            rows.operations().into_iter().filter(|(name, stats)| *name != CONNECT && !stats.is_unreliable);
        let failed = own.map(|(_, stats)| stats.failed()).reduce(u64::saturating_add);
        let tiles = [
            Some((self.clients().to_string(), "clients")),
            Some((format!("{:.1} s", self.seconds), "measured")),
            failed.map(|failed| (failed.to_string(), "operations failed")),
            Some((rows.dropped_connections().to_string(), "connections dropped")),
            Some((percent(counts.achieved()), "of the offered load sent")),
            (counts.expected > 0).then(|| (percent(counts.loss()), "lost")),
            (counts.unsent > 0).then(|| (percent(counts.share(counts.unsent)), "unsent by the server")),
            Some((latency(&round_trips, 0.5, " ms"), "median")),
            Some((latency(&round_trips, 0.99, " ms"), "99th percentile")),
            Some((format!("{:.1} s", self.stalls.longest), "longest stall")),
        ];
        page::tiles(tiles.into_iter().flatten())
    }
}
