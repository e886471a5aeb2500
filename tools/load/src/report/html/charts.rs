//! The charts of a page.

use super::chart::{self, Line, MAX_LINES};
use super::escape;
use crate::report::timeline::OperationInterval;
use crate::report::{MessageInterval, Report, Selection, ServerFigures, ServerSample, Timeline};

/// The percentile chart's axis counts nines: 1 is 90%, 2 is 99%.
const NINES: u32 = 4;
/// With more groups or servers than this, the charts of each are folded away.
const MAX_UNFOLDED: usize = 4;

fn grid(figures: &[String]) -> String {
    let figures = figures.concat();
    if figures.is_empty() { figures } else { format!(r#"<div class="charts">{figures}</div>"#) }
}

/// Draws timelines whose intervals have one length.
#[derive(Clone, Copy)]
struct TimeAxis {
    end: f64,
    interval: f64,
}

impl TimeAxis {
    /// `value` gets an interval and its length, since the last may be a part of one.
    fn line<T>(self, name: &str, timeline: &Timeline<T>, value: impl Fn(&T, f64) -> Option<f64>) -> Line {
        let point = |(index, interval): (usize, &T)| {
            let start = index as f64 * self.interval;
            let length = Some((self.end - start).min(self.interval)).filter(|&length| length > 0.0)?;
            Some((start + length / 2.0, value(interval, length)?))
        };
        Line::new(name, timeline.0.iter().enumerate().map(point).collect())
    }

    fn figure(self, title: &str, lines: &[Line]) -> String {
        let step = chart::round_step(self.end);
        let places = (0..=5).map(|index| f64::from(index) * step).filter(|&at| at <= self.end);
        let x_labels: Vec<(f64, String)> = places.map(|at| (at, format!("{} s", at as f32))).collect();
        chart::figure(title, lines, self.end, &x_labels)
    }

    fn message_figures(self, timeline: &Timeline<MessageInterval>) -> Vec<String> {
        let rate = |name: &str, count: fn(&MessageInterval) -> u64| {
            self.line(name, timeline, |interval, length| Some(count(interval) as f64 / length))
        };
        let latency = |name: &str, share: f64| {
            self.line(name, timeline, |interval, _| interval.latency.milliseconds(share))
        };
        let rates = [
            rate("offered", |all| all.offered),
            rate("sent", |all| all.sent),
            rate("received", |all| all.received),
        ];
        vec![
            self.figure("Clients", &[self.line("", timeline, |interval, _| Some(interval.clients as f64))]),
            self.figure("Messages per second", &rates),
            self.figure("Latency, in ms", &[latency("median", 0.5), latency("99th percentile", 0.99)]),
        ]
    }

    fn operation_latency(self, name: &str, timeline: &Timeline<OperationInterval>, share: f64) -> Line {
        self.line(name, timeline, |interval, _| interval.latency.milliseconds(share))
    }

    /// Its latency with any `more` lines, and its rate.
    fn operation_figures(
        self,
        name: &str,
        timeline: &Timeline<OperationInterval>,
        more: Option<Line>,
    ) -> [String; 2] {
        let own = [("median", 0.5), ("99th percentile", 0.99)]
            .map(|(line, share)| self.operation_latency(line, timeline, share));
        let rate = |line: &str, count: fn(&OperationInterval) -> u64| {
            self.line(line, timeline, |interval, length| Some(count(interval) as f64 / length))
        };
        [
            self.figure(&format!("{name}: latency, in ms"), &own.into_iter().chain(more).collect::<Vec<_>>()),
            self.figure(
                &format!("{name}: per second"),
                &[rate("ended", |all| all.count), rate("failed", |all| all.failed)],
            ),
        ]
    }

    fn server_figures(self, figures: &ServerFigures) -> [String; 4] {
        let line = |name: &str, value: fn(&ServerSample) -> f64| {
            let points =
                figures.samples.iter().map(|sample| Some((sample.seconds.min(self.end), value(sample))));
            Line::new(name, points.collect())
        };
        let usage = [
            line("busiest shard", |all| 100.0 * all.busy),
            line("fullest queue or pool", |all| 100.0 * all.fill),
        ];
        let datagrams =
            [line("received", |all| all.datagrams_received), line("sent", |all| all.datagrams_sent)];
        [
            self.figure("Connections", &[line("", |all| all.connections)]),
            self.figure("Use, in percent", &usage),
            self.figure("Datagrams per second", &datagrams),
            self.figure(
                "Trouble per second",
                &[
                    line("dropped datagrams", |all| all.dropped),
                    line("dropped messages", |all| all.dropped_messages),
                    line("refused sends", |all| all.refused),
                ],
            ),
        ]
    }
}

impl Report {
    /// The axis of a group's or an operation's timeline.
    fn axis(&self) -> TimeAxis {
        TimeAxis { end: self.seconds.max(1e-3), interval: self.description.interval.max(1) as f64 }
    }

    fn percentiles(&self) -> String {
        let line = |name: &str, report: &Self| {
            let latency = report.rows().latency();
            let point = |nines: f64| Some((nines, latency.milliseconds(1.0 - 10f64.powf(-nines))?));
            Line::new(name, (0..=25 * NINES).map(|step| point(f64::from(step) / 25.0)).collect())
        };
        let baseline = self.baseline.as_ref().map(|baseline| line("baseline", &baseline.0));
        let lines: Vec<Line> = [line("", self)].into_iter().chain(baseline).collect();
        let x_labels = [(0.301, "50%"), (1.0, "90%"), (2.0, "99%"), (3.0, "99.9%"), (4.0, "99.99%")];
        let x_labels = x_labels.map(|(at, label)| (at, label.to_owned()));
        chart::figure("Latency by percentile, in ms", &lines, NINES.into(), &x_labels)
    }

    pub(super) fn message_charts(&self) -> String {
        let mut figures = TimeAxis { interval: 1.0, ..self.axis() }.message_figures(&self.timeline);
        figures.push(self.percentiles());
        grid(&figures)
    }

    pub(super) fn operation_charts(&self) -> String {
        let (axis, rows) = (self.axis(), self.rows());
        let (groups, mut figures) = (rows.several_groups(), Vec::new());
        for name in rows.operation_names() {
            let baseline = self.baseline.as_deref().map(|(old, _)| {
                let timeline = old.rows().operation_timeline(name);
                TimeAxis { end: axis.end, ..old.axis() }.operation_latency("baseline's 99th", &timeline, 0.99)
            });
            figures.extend(axis.operation_figures(name, &rows.operation_timeline(name), baseline));
            let of_group = |(group, rows): &(&str, Selection)| {
                axis.operation_latency(group, &rows.operation_timeline(name), 0.99)
            };
            if (1..=MAX_LINES).contains(&groups.len()) {
                let lines: Vec<Line> = groups.iter().map(of_group).collect();
                figures.push(axis.figure(&format!("{name}: 99th percentile by group"), &lines));
            }
            figures.push("<hr>".to_owned());
        }
        grid(&figures)
    }

    /// The charts of each group, or of each server.
    pub(super) fn part_charts(&self, parts: Vec<(&str, Selection)>) -> String {
        let (axis, open) = (self.axis(), if parts.len() <= MAX_UNFOLDED { " open" } else { "" });
        let charts = |(name, rows): &(&str, Selection)| {
            let mut figures = axis.message_figures(&rows.timeline());
            let operations = rows.operation_names().into_iter();
            figures.extend(
                operations
                    .flat_map(|name| axis.operation_figures(name, &rows.operation_timeline(name), None)),
            );
            Some(grid(&figures))
                .filter(|charts| !charts.is_empty())
                .map(|charts| format!("<details{open}><summary>{}</summary>{charts}</details>", escape(name)))
        };
        parts.iter().filter_map(charts).collect()
    }

    pub(super) fn server_charts(&self) -> String {
        let charts = |figures: &ServerFigures| {
            let (address, summary) = (escape(&figures.address), escape(&figures.describe()));
            format!("<p><b>{address}</b>: {summary}</p>{}", grid(&self.axis().server_figures(figures)))
        };
        self.server_figures.iter().map(charts).collect()
    }
}
