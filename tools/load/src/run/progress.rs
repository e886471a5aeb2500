//! Prints a running test's progress on standard error.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::tcgetwinsize;
use tickwire::escaped;
use unicode_truncate::UnicodeTruncateStr;

use crate::bot::Measurement;
use crate::load_test::Progress;
use crate::report::{DurationHistogram, MessageInterval, Selection};

/// The most lines of the view.
const MAX_LINES: usize = 20;

/// An operation's count so far, and its latency in the last complete interval.
fn describe_operation(rows: &Selection, name: &str, interval: usize) -> Option<String> {
    let (count, failed) = rows
        .operation_rows(name)
        .map(|row| (row.stats.count(), row.stats.failed()))
        .reduce(|sum, more| (sum.0 + more.0, sum.1 + more.1))?;
    let last = rows.operation_rows(name).filter_map(|row| row.timeline.0.get(interval.checked_sub(1)?));
    let p99 = DurationHistogram::sum(last.map(|interval| &interval.latency)).milliseconds(0.99);
    Some(format!(
        "{count} ended, {failed} failed{}",
        p99.map_or(String::new(), |p99| format!(", p99 now {p99:.1} ms"))
    ))
}

/// A line on the last complete second, and one for each operation. Each group's are there if they fit.
pub fn live_view(measurement: &Measurement, rows: &Selection, now: Duration) -> Vec<String> {
    let second = measurement.timeline.0.get(now.as_secs().saturating_sub(1) as usize).cloned();
    let MessageInterval { clients, sent, received, latency, .. } = second.unwrap_or_default();
    let p99 = latency.milliseconds(0.99).map_or(String::new(), |p99| format!(", p99 {p99:.1} ms"));
    let time = format!("{}s of {}s", now.as_secs(), measurement.end.as_secs_f64().ceil());
    let mut lines = vec![format!("{time}: {clients} clients, {sent} sent/s, {received} received/s{p99}")];
    let (names, groups, interval) =
        (rows.operation_names(), rows.several_groups(), measurement.position(now).1);
    let groups = if names.len() * (1 + groups.len()) < MAX_LINES { &groups[..] } else { &[] };
    for name in names.into_iter().take(MAX_LINES - 1) {
        let parts = groups.iter().map(|(group, rows)| (format!("  {group}.{name}"), rows));
        for (label, rows) in [(name.to_owned(), rows)].into_iter().chain(parts) {
            lines.extend(
                describe_operation(rows, name, interval).map(|text| format!("  {}: {text}", escaped(label))),
            );
        }
    }
    lines
}

/// Skips the write if it would block, so that an unread standard error does not stall the clients.
fn write_if_ready(text: &str) -> bool {
    let stderr = std::io::stderr();
    // Not through `Stderr`, whose lock a blocked logger may hold.
    poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1)
        && rustix::io::write(&stderr, text.as_bytes()).is_ok()
}

pub struct ProgressPrinter {
    /// `None` while it is silent.
    next: Option<Instant>,
    live: bool,
    /// How many lines of the live view are on the terminal.
    shown: usize,
}

impl ProgressPrinter {
    pub fn new(progress: Progress) -> Self {
        let live = progress == Progress::Auto && std::io::stderr().is_terminal();
        Self {
            next: (progress == Progress::Auto).then(|| Instant::now() + Self::interval(live)),
            live,
            shown: 0,
        }
    }

    fn interval(live: bool) -> Duration {
        Duration::from_millis(if live { 200 } else { 1000 })
    }

    /// What takes the live view off the terminal.
    fn clear(&self) -> String {
        format!("\r{}\x1b[J", "\x1b[A".repeat(self.shown.saturating_sub(1)))
    }

    pub fn show(&mut self, lines: impl FnOnce() -> Vec<String>) {
        if self.next.is_none_or(|next| Instant::now() < next) {
            return;
        }
        self.next = Some(Instant::now() + Self::interval(self.live));
        let lines = lines();
        if !self.live {
            write_if_ready(&(lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" | ") + "\n"));
            return;
        }
        let lines = fit_terminal(lines);
        if write_if_ready(&(self.clear() + &lines.join("\n"))) {
            self.shown = lines.len();
        }
    }
}

/// A line that wrapped, or that left the screen, would not be cleared.
fn fit_terminal(lines: Vec<String>) -> Vec<String> {
    let size = tcgetwinsize(std::io::stderr()).ok().filter(|size| size.ws_row > 0 && size.ws_col > 0);
    let (rows, columns) = size.map_or((24, 80), |size| (size.ws_row.into(), usize::from(size.ws_col)));
    let fit = |line: String| match line.unicode_truncate(columns.saturating_sub(2)).0 {
        start if start.len() < line.len() => format!("{start}…"),
        _ => line,
    };
    lines.into_iter().take(rows).map(fit).collect()
}

impl Drop for ProgressPrinter {
    fn drop(&mut self) {
        if self.shown > 0 {
            write_if_ready(&self.clear());
        }
    }
}
