//! A report as one page that needs no script and no other file.

use super::chart::{self, Line};
use super::counts::{Counts, GroupResults, SecondCounts};
use super::misbehaving::MisbehavingResults;
use super::results::Report;
use super::threshold::Threshold;
use super::verdict::Verdict;

/// The percentile chart's axis counts nines: 1 is 90%, 2 is 99%.
const NINES: u32 = 4;

fn escape(text: &str) -> String {
    tickwire::escaped(text)
        .to_string()
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// Shows "none" if there were no answers, because 0 would look like a perfect result.
fn latency(group: &GroupResults, share: f64, unit: &str) -> String {
    group
        .latency
        .quantile(share)
        .map_or("none".to_owned(), |span| format!("{:.1}{unit}", 1e3 * span.as_secs_f64()))
}

fn table(title: &str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let header: String = header.iter().map(|cell| format!("<th>{cell}</th>")).collect();
    let cells =
        |row: Vec<String>| row.iter().map(|cell| format!("<td>{}</td>", escape(cell))).collect::<String>();
    let rows: String = rows.map(|row| format!("<tr>{}</tr>", cells(row))).collect();
    format!(r#"<h2>{title}</h2><div class="wide"><table><tr>{header}</tr>{rows}</table></div>"#)
}

fn percentiles(total: &GroupResults) -> String {
    let point = |nines: f64| (nines, total.latency.milliseconds(1.0 - 10f64.powf(-nines)));
    let points = (0..=25 * NINES).map(|step| point(f64::from(step) / 25.0)).collect();
    let x_labels = [(0.301, "50%"), (1.0, "90%"), (2.0, "99%"), (3.0, "99.9%"), (4.0, "99.99%")];
    chart::figure(
        "Latency by percentile, in ms",
        &[Line { name: "", points }],
        NINES.into(),
        &x_labels.map(|(at, label)| (at, label.to_owned())),
    )
}

fn mode_table(total: &GroupResults) -> String {
    type Column = (&'static str, fn(&Counts) -> u64);
    let columns: [Column; 11] = [
        ("offered", |counts| counts.offered),
        ("sent", |counts| counts.sent),
        ("expected", |counts| counts.expected),
        ("received", |counts| counts.received),
        ("late", |counts| counts.late),
        ("unsolicited", |counts| counts.unsolicited),
        ("unsent", |counts| counts.unsent),
        ("superseded", |counts| counts.superseded),
        ("duplicated", |counts| counts.duplicated),
        ("misordered", |counts| counts.misordered),
        ("corrupt", |counts| counts.corrupt),
    ];
    let rows = total.modes.used().map(|(mode, counts)| {
        let numbers = columns.map(|(_, count)| count(&counts).to_string());
        [&[mode.to_string()][..], &numbers, &[percent(counts.loss())]].concat()
    });
    table("By mode", &[&[""][..], &columns.map(|(name, _)| name), &["lost"]].concat(), rows)
}

fn group_table(groups: &[GroupResults]) -> String {
    let rows = groups.iter().map(|group| {
        let numbers = [
            group.connections,
            group.dropped_connections,
            group.packets_sent,
            group.packets_lost,
            group.resends,
        ]
        .map(|number| number.to_string());
        let latencies = [0.5, 0.99, 1.0].map(|share| latency(group, share, ""));
        [group.name.clone()]
            .into_iter()
            .chain(numbers)
            .chain([percent(group.modes.total().loss())])
            .chain(latencies)
            .collect()
    });
    let header = [
        "",
        "connections",
        "dropped",
        "packets sent",
        "packets lost",
        "resends",
        "messages lost",
        "p50 ms",
        "p99 ms",
        "max ms",
    ];
    table("By group", &header, rows)
}

fn misbehaving_table(results: &MisbehavingResults) -> String {
    if results.is_empty() {
        return String::new();
    }
    let rows = results.counts.iter().map(|(kind, counts)| {
        let numbers = [counts.clients, counts.connected, counts.sent, counts.received, counts.closed];
        [&[kind.to_string()][..], &numbers.map(|number| number.to_string()), &[counts.describe_reasons()]]
            .concat()
    });
    let header = ["", "clients", "connected", "sent", "received", "closed", "reasons"];
    table("Misbehaving clients, not counted above", &header, rows)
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
        let (title, style, total, notes) =
            (escape(&self.name), include_str!("page.css"), self.total(), self.notes());
        let (tiles, charts, tables) = (
            self.tiles(&total),
            self.charts_over_time() + &percentiles(&total),
            mode_table(&total) + &group_table(&self.groups) + &misbehaving_table(&self.misbehaving),
        );
        format!(
            r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{style}</style>
<h1>{title}</h1><div class="tiles">{tiles}</div>{notes}<div class="charts">{charts}</div>{tables}</html>
"#
        )
    }

    fn notes(&self) -> String {
        let evaluation = self.evaluate();
        let class = |is_good: bool| if is_good { "met" } else { "missed" };
        let verdict =
            (class(evaluation.verdict == Verdict::Passed), format!("Verdict: {}", evaluation.verdict));
        let faults = evaluation.faults.into_iter().map(|fault| (class(false), fault));
        let thresholds = evaluation.thresholds.into_iter().map(|(line, is_met)| (class(is_met), line));
        let last_drop = self.last_drop().map(|reason| format!("The last dropped connection: {reason}."));
        let warnings = self.warning().into_iter().chain(last_drop).map(|warning| ("", warning));
        let notes = [verdict].into_iter().chain(faults).chain(thresholds).chain(warnings);
        notes.map(|(class, text)| format!(r#"<p class="note {class}">{}</p>"#, escape(&text))).collect()
    }

    fn tiles(&self, total: &GroupResults) -> String {
        let counts = total.modes.total();
        let tiles = [
            (self.clients().to_string(), "clients"),
            (format!("{:.1} s", self.seconds), "measured"),
            (percent(counts.achieved()), "of the offered load sent"),
            (percent(counts.loss()), "lost"),
            (percent(counts.share(counts.unsent)), "unsent by the server"),
            (latency(total, 0.5, " ms"), "median"),
            (latency(total, 0.99, " ms"), "99th percentile"),
            (format!("{:.1} s", self.stalls.longest), "longest stall"),
            (total.dropped_connections.to_string(), "connections dropped"),
        ];
        tiles.map(|(value, label)| format!("<div><b>{value}</b>{label}</div>")).concat()
    }

    fn charts_over_time(&self) -> String {
        let end = self.seconds.max(1e-3);
        // The last second may be a part of one.
        let line = |name: &'static str, value: fn(&SecondCounts, f64) -> Option<f64>| {
            let point = |(start, second): (f64, &SecondCounts)| {
                let length = (end - start).min(1.0);
                Some((start + length / 2.0, value(second, length).filter(|_| length > 0.0)?))
            };
            Line {
                name,
                points: (0..)
                    .map(|start: u32| f64::from(start))
                    .zip(&self.timeline.0)
                    .filter_map(point)
                    .collect(),
            }
        };
        let step = chart::round_step(end);
        let x_labels: Vec<(f64, String)> = (0..=5)
            .map(|index| f64::from(index) * step)
            .filter(|&at| at <= end)
            .map(|at| (at, format!("{} s", at as f32)))
            .collect();
        let clients = [line("", |second, _| Some(second.clients as f64))];
        let messages = [
            line("offered", |second, length| Some(second.offered as f64 / length)),
            line("sent", |second, length| Some(second.sent as f64 / length)),
            line("received", |second, length| Some(second.received as f64 / length)),
        ];
        let latency = [
            line("median", |second, _| second.latency.quantile(0.5).map(|span| 1e3 * span.as_secs_f64())),
            line("99th percentile", |second, _| {
                second.latency.quantile(0.99).map(|span| 1e3 * span.as_secs_f64())
            }),
        ];
        let charts =
            [("Clients", &clients[..]), ("Messages per second", &messages), ("Latency, in ms", &latency)];
        charts.map(|(title, lines)| chart::figure(title, lines, end, &x_labels)).concat()
    }
}
