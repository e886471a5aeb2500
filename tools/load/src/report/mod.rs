//! What a test measured.

mod chart;
mod html;
mod spread;
mod tally;
mod text;
mod threshold;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tickwire::Mode;

pub(crate) use spread::Spread;
pub use tally::Counts;
pub(crate) use tally::{GroupResults, Second, Timeline};
pub use threshold::Threshold;

use crate::{Error, LoadTest, invalid};

const FORMAT: u32 = 1;
/// A generator is the bottleneck if a hundredth of its bots wake later than this, or a network
/// thread is busier than this.
const MAX_LATENESS: Duration = Duration::from_millis(20);
const MAX_BUSY: f64 = 0.9;

/// How hard the generators had to work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Strain {
    /// How long after their time bots were woken.
    pub lateness: Spread<2>,
    pub busiest_shard: f64,
    pub kernel_drops: u64,
}

/// The results of a test, or of some of its generators. `Display` gives them as text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    format: u32,
    name: String,
    /// Which generators these results are from, and how many the test has.
    parts: Vec<usize>,
    generators: usize,
    /// The most clients of the whole test.
    peak: usize,
    seconds: f64,
    interrupted: bool,
    groups: Vec<GroupResults>,
    timeline: Timeline,
    strain: Strain,
}

impl Report {
    pub(crate) fn new(
        test: &LoadTest,
        length: Duration,
        groups: Vec<GroupResults>,
        timeline: Timeline,
        strain: Strain,
    ) -> Self {
        let (name, (part, generators), peak) = (test.name.clone(), test.part, test.schedule.peak());
        let (seconds, interrupted) = (length.as_secs_f64(), length < test.schedule.duration());
        Self {
            format: FORMAT,
            name,
            parts: vec![part],
            generators,
            peak,
            seconds,
            interrupted,
            groups,
            timeline,
            strain,
        }
    }

    fn total(&self) -> GroupResults {
        let mut total = GroupResults::default();
        self.groups.iter().for_each(|group| total.add(group));
        total
    }

    /// The most clients that these generators had to run at a time.
    pub fn clients(&self) -> usize {
        self.parts
            .iter()
            .map(|part| self.peak.saturating_sub(*part).div_ceil(self.generators.max(1)))
            .fold(0, usize::saturating_add)
    }

    /// The connections that were made.
    pub fn connections(&self) -> u64 {
        self.total().connections
    }

    /// The connections that failed, or ended without the test closing them.
    pub fn dropped_connections(&self) -> u64 {
        self.total().dropped_connections
    }

    /// Those of them that were never made.
    pub fn failed_dials(&self) -> u64 {
        self.total().failed_dials
    }

    /// Why the last dropped connection ended.
    pub fn last_drop(&self) -> Option<String> {
        self.total().last_drop.as_deref().map(crate::printable)
    }

    /// The messages of all modes together.
    pub fn counts(&self) -> Counts {
        self.total().modes.total()
    }

    /// The messages of one mode.
    pub fn counts_in(&self, mode: Mode) -> Counts {
        *self.total().modes.of(mode)
    }

    /// The latency that this share of the answers, from 0 to 1, stayed within.
    pub fn latency(&self, share: f64) -> Option<Duration> {
        self.total().latency.quantile(share)
    }

    /// Whether the test ran to its end and kept every connection.
    pub fn is_whole(&self) -> bool {
        !self.interrupted && self.dropped_connections() == 0
    }

    /// How many of the test's generators these results are not from.
    pub fn missing_generators(&self) -> usize {
        self.generators.saturating_sub(self.parts.len())
    }

    pub(crate) fn mark_interrupted(self) -> Self {
        Self { interrupted: true, ..self }
    }

    /// Why the figures show the generator's limit and not the server's, if they do.
    pub fn generator_bottleneck(&self) -> Option<String> {
        let Strain { lateness, busiest_shard, kernel_drops } = &self.strain;
        let signs = [
            (lateness.quantile(0.99) > Some(MAX_LATENESS))
                .then(|| format!("bots woke up to {:.0} ms late", lateness.milliseconds(0.99))),
            (*busiest_shard > MAX_BUSY)
                .then(|| format!("a network thread was busy {:.0}% of the time", 100.0 * busiest_shard)),
            (*kernel_drops > 0).then(|| format!("its socket dropped {kernel_drops} datagrams")),
        ];
        Some(signs.into_iter().flatten().collect::<Vec<_>>().join(", and ")).filter(|signs| !signs.is_empty())
    }

    /// Adds the results of other generators of the same test. Counts and histograms add up exactly.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        if (&self.name, self.generators, self.peak) != (&other.name, other.generators, other.peak) {
            return Err(invalid(
                "these are the results of another test: its name, clients or generators differ",
            ));
        } else if let Some(part) = other.parts.iter().find(|part| self.parts.contains(part)) {
            return Err(invalid(format_args!("generator {part} is there twice")));
        }
        self.parts.extend(&other.parts);
        self.parts.sort_unstable();
        (self.seconds, self.interrupted) =
            (self.seconds.max(other.seconds), self.interrupted || other.interrupted);
        for group in &other.groups {
            match self.groups.iter_mut().find(|own| own.name == group.name) {
                Some(own) => own.add(group),
                None => self.groups.push(group.clone()),
            }
        }
        self.timeline.add(&other.timeline);
        self.strain.lateness.add(&other.strain.lateness);
        self.strain.busiest_shard = self.strain.busiest_shard.max(other.strain.busiest_shard);
        self.strain.kernel_drops = self.strain.kernel_drops.saturating_add(other.strain.kernel_drops);
        Ok(())
    }

    /// One line of JSON: the totals, and under `detail` all that [`from_json`](Self::from_json) needs.
    pub fn to_json(&self) -> String {
        let total = self.total();
        let (counts, [p50, p99, max]) =
            (total.modes.total(), [0.5, 0.99, 1.0].map(|share| total.latency.milliseconds(share)));
        let totals = json!({
            "scenario": self.name, "clients": self.clients(), "seconds": self.seconds,
            "connections": total.connections, "dropped_connections": total.dropped_connections,
            "offered": counts.offered, "sent": counts.sent, "expected": counts.expected,
            "received": counts.received, "received_bytes": counts.received_bytes,
            "duplicated": counts.duplicated, "misordered": counts.misordered, "corrupt": counts.corrupt,
            "latency_ms": {"p50": p50, "p99": p99, "max": max}, "modes": total.modes,
            "missing_generators": self.missing_generators(), "failed_dials": total.failed_dials,
            "unsolicited": counts.unsolicited,
            "interrupted": self.interrupted, "generator_bottleneck": self.generator_bottleneck(),
        });
        // The long part goes last, for people who read it.
        let totals = totals.to_string();
        format!("{},\"detail\":{}}}", &totals[..totals.len() - 1], json!(self))
    }

    /// Reads what [`to_json`](Self::to_json) wrote. Other lines around it, as in a log, are skipped.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        let line = || text.lines().rfind(|line| line.contains("\"detail\"")).unwrap_or(text);
        let whole = serde_json::from_str::<serde_json::Value>(text).or_else(|_| serde_json::from_str(line()));
        let foreign = |cause: serde_json::Error| {
            invalid(format_args!(
                "not the output of `tickwire load --json`: {}",
                crate::printable(&cause.to_string())
            ))
        };
        let detail =
            whole.map_err(foreign)?.get_mut("detail").map(serde_json::Value::take).unwrap_or_default();
        match detail["format"].as_u64() {
            Some(format) if format > FORMAT.into() => {
                Err(invalid(format_args!("these results have format {format}; a newer tickwire reads them")))
            }
            _ => serde_json::from_value(detail).map_err(foreign),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(index: usize, latencies: impl Iterator<Item = u64>) -> Report {
        let (mut group, mut timeline) = (GroupResults::new("<script>&\"\u{1b}"), Timeline::default());
        for micros in latencies {
            group.latency.record(Duration::from_micros(micros));
            group.modes.of(Mode::Reliable).received += 1;
            timeline.at(Duration::from_secs(micros % 3)).latency.record(Duration::from_micros(micros));
        }
        let test = LoadTest::new("").name("</title><img>").stage(Duration::from_secs(3), 5).part(index, 2);
        Report::new(&test, Duration::from_secs(3), vec![group], timeline, Strain::default())
    }

    #[test]
    fn saved_halves_merge_into_exactly_the_whole() {
        let latencies = || (0..5000u64).map(|number| number * number);
        let [mut first, second] = [0, 1].map(|index| {
            Report::from_json(&part(index, latencies().skip(index).step_by(2)).to_json()).unwrap()
        });
        first.merge(&second).unwrap();
        assert_eq!(first, Report { parts: vec![0, 1], ..part(0, latencies()) });
        assert_eq!(first.clients(), 5);
        assert!(first.merge(&second).unwrap_err().to_string().contains("twice"));
    }

    #[test]
    fn what_nothing_expected_hides_no_loss() {
        assert_eq!(Counts { expected: 10, received: 15, unsolicited: 9, ..Counts::default() }.loss(), 0.4);
    }

    #[test]
    fn names_stay_text() {
        let mut report = part(0, 1..9);
        report.groups.push(GroupResults::new("other"));
        let page = report.to_html(&[]);
        assert!(
            page.contains("&lt;script&gt;&amp;&quot;") && !page.contains("<script") && !page.contains("<img")
        );
        assert!(!report.to_string().contains('\u{1b}'));
    }

    #[test]
    fn thresholds_compare_what_they_name() {
        let report = part(0, [1000, 2000, 90_000].into_iter());
        let verdicts = ["p50<=2ms", "P99 < 80ms", "max>80ms", "loss<1%", "dropped==0", "achieved>=0.99"]
            .map(|text| text.parse::<Threshold>().unwrap().is_met(&report));
        assert_eq!(verdicts, [true, false, true, true, true, true]);
        assert!(!"p99<1s".parse::<Threshold>().unwrap().is_met(&part(0, 0..0)), "there were no answers");
        assert!(
            ["p99<80", "p101<1s", "speed>1", "loss", "loss<5"]
                .iter()
                .all(|text| text.parse::<Threshold>().is_err())
        );
    }
}
