//! The tables of a page.

use super::{escape, latency, loss, percent};
use crate::report::counts::Counts;
use crate::report::{OperationStats, Report, Selection};

/// A cell's class in the style sheet, and its text.
struct Cell(&'static str, String);

fn cell(value: impl ToString) -> Cell {
    Cell("", value.to_string())
}

/// A cell that stands out if it `is_bad`.
fn flagged(value: impl ToString, is_bad: bool) -> Cell {
    Cell(if is_bad { "bad" } else { "" }, value.to_string())
}

fn words(text: impl ToString) -> Cell {
    Cell("words", text.to_string())
}

/// Nothing, if there are no rows.
fn table(header: &[&str], rows: impl Iterator<Item = Vec<Cell>>) -> String {
    let write = |Cell(class, text): &Cell| match *class {
        "" => format!("<td>{}</td>", escape(text)),
        _ => format!(r#"<td class="{class}">{}</td>"#, escape(text)),
    };
    let rows: String =
        rows.map(|row| format!("<tr>{}</tr>", row.iter().map(write).collect::<String>())).collect();
    if rows.is_empty() {
        return rows;
    }
    let header: String = header.iter().map(|cell| format!("<th>{cell}</th>")).collect();
    format!(r#"<div class="wide"><table><tr>{header}</tr>{rows}</table></div>"#)
}

fn operation_row(name: Cell, stats: &OperationStats) -> Vec<Cell> {
    let failed = stats.share(stats.failed()).map_or(String::new(), |share| format!(" ({})", percent(share)));
    let mut row = vec![
        name,
        cell(stats.count()),
        flagged(format_args!("{}{failed}", stats.failed()), stats.failed() > 0 && !stats.is_unreliable),
        cell(stats.timed_out()),
    ];
    row.extend([0.5, 0.9, 0.99, 1.0].map(|share| cell(stats.describe_latency(share, 1))));
    row.push(words(stats.describe_reasons()));
    row
}

/// A row for each group, or for each server.
pub(super) fn part_table(parts: &[(&str, Selection)]) -> String {
    let rows = parts.iter().map(|(name, rows)| {
        let (dropped, round_trips) = (rows.dropped_connections(), rows.latency());
        let mut row = vec![cell(name), cell(rows.connections()), flagged(dropped, dropped > 0)];
        let packets =
            [rows.sum(|row| row.packets_sent), rows.sum(|row| row.packets_lost), rows.sum(|row| row.resends)];
        row.extend(packets.map(cell));
        row.push(cell(loss(&rows.counts())));
        row.extend([0.5, 0.99, 1.0].map(|share| cell(latency(&round_trips, share, ""))));
        row
    });
    let header = ["", "connections", "dropped", "packets sent", "packets lost", "resends", "messages lost"];
    table(&[&header[..], &["p50 ms", "p99 ms", "max ms"]].concat(), rows)
}

impl Report {
    pub(super) fn operation_table(&self) -> String {
        let (parts, mut rows) = (self.parts(), Vec::new());
        for (name, stats) in self.rows().operations() {
            rows.push(operation_row(Cell("whole", name.to_owned()), &stats));
            let of_parts = parts.iter().filter_map(|(part, rows)| Some((part, rows.operation(name)?)));
            rows.extend(of_parts.map(|(part, stats)| operation_row(Cell("part", part.to_string()), &stats)));
        }
        let header = ["", "count", "failed", "timed out", "p50 ms", "p90 ms", "p99 ms", "max ms", ""];
        table(&header, rows.into_iter())
    }

    pub(super) fn baseline_table(&self) -> String {
        let Some(comparison) = self.comparison() else { return String::new() };
        let rows = comparison.rows.iter().map(|(subject, changes)| {
            let changes = changes.iter().map(|change| flagged(change, change.is_regression));
            std::iter::once(cell(subject)).chain(changes).collect()
        });
        let baseline = self.baseline.as_ref().and_then(|baseline| baseline.0.target_and_date());
        let notes = [format!("Then → now, with a margin of {}", comparison.margin)]
            .into_iter()
            .chain(baseline.map(|text| format!("the baseline ran against {text}")))
            .chain(comparison.caveats.iter().cloned());
        let notes = escape(&notes.collect::<Vec<_>>().join("; "));
        format!(r#"<p class="dim">{notes}.</p>{}"#, table(&["", "done", "failed", "p50", "p99"], rows))
    }

    pub(super) fn search_table(&self) -> String {
        let rows = self.search.iter().flat_map(|search| &search.runs).map(|run| {
            vec![
                cell(run.clients),
                flagged(if run.passed { "passed" } else { "failed" }, !run.passed),
                words(&run.notes),
            ]
        });
        table(&["clients", "", ""], rows)
    }

    pub(super) fn mode_table(&self) -> String {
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
        let rows = self.rows().modes().used().map(|(mode, counts)| {
            let numbers = columns.map(|(_, count)| cell(count(&counts)));
            [cell(mode)].into_iter().chain(numbers).chain([cell(loss(&counts))]).collect()
        });
        table(&[&[""][..], &columns.map(|(name, _)| name), &["lost"]].concat(), rows)
    }

    pub(super) fn misbehaving_table(&self) -> String {
        let rows = self.misbehaving.counts.iter().map(|(kind, counts)| {
            let numbers = [counts.clients, counts.connected, counts.sent, counts.received, counts.closed];
            [cell(kind)]
                .into_iter()
                .chain(numbers.map(cell))
                .chain([words(counts.describe_reasons())])
                .collect()
        });
        table(&["", "clients", "connected", "sent", "received", "closed", ""], rows)
    }

    pub(super) fn settings_table(&self) -> String {
        table(&[], self.description.settings.iter().map(|(name, value)| vec![cell(name), words(value)]))
    }
}
