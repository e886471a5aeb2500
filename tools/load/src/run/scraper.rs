//! Reads a server's Prometheus metrics while a test runs.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::limits::{MAX_METRICS_TEXT, MAX_REASON_LEN};
use crate::report::{ServerFigures, ServerSample};

const TIMEOUT_SECONDS: u64 = 2;
const MAX_HEADER_BYTES: usize = 8 << 10;
/// The most reasons for drops, and resources for refusals, that are kept.
const MAX_LABELS: usize = 100;

/// One answer of a server: the value of each series, by its metric's name after `tickwire_` and by its labels.
struct Scrape {
    at: Instant,
    series: BTreeMap<(String, String), f64>,
}

impl Scrape {
    fn fetch(address: &str) -> io::Result<Self> {
        let url =
            if address.contains("://") { address.to_owned() } else { format!("http://{address}/metrics") };
        let request = minreq::get(url).with_timeout(TIMEOUT_SECONDS).with_follow_redirects(false);
        let request =
            request.with_max_status_line_length(MAX_HEADER_BYTES).with_max_headers_size(MAX_HEADER_BYTES);
        let (response, mut text) = (request.send_lazy().map_err(io::Error::other)?, String::new());
        if response.status_code != 200 {
            return Err(io::Error::other(format!("status {}", response.status_code)));
        } else if Read::take(response, MAX_METRICS_TEXT + 1).read_to_string(&mut text)? as u64
            > MAX_METRICS_TEXT
        {
            return Err(io::Error::other(format!("they are over {} MiB", MAX_METRICS_TEXT >> 20)));
        }
        Some(Self::parse(&text, Instant::now()))
            .filter(|scrape| scrape.of("connections").next().is_some())
            .ok_or_else(|| io::Error::other("they have no `tickwire_connections`"))
    }

    fn parse(text: &str, at: Instant) -> Self {
        let series = |line: &str| {
            let (series, value) = line.strip_prefix("tickwire_")?.trim_end().rsplit_once(' ')?;
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            // No server counts beyond this, and a larger value's rate could be infinite, which JSON cannot hold.
            let value = value.parse::<f64>().ok().filter(|value| (0.0..=u64::MAX as f64).contains(value))?;
            Some(((name.to_owned(), labels.to_owned()), value))
        };
        Self { at, series: text.lines().filter_map(series).collect() }
    }

    fn of(&self, metric: &str) -> impl Iterator<Item = (&(String, String), f64)> {
        self.series.iter().filter(move |((name, _), _)| name == metric).map(|(key, &value)| (key, value))
    }

    /// Each series of a counter, with its labels and its growth. One that has fallen began again from zero.
    fn growth<'a>(&'a self, earlier: &'a Self, metric: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
        self.of(metric).map(|(key, now)| {
            (key.1.as_str(), now - earlier.series.get(key).filter(|&&then| then <= now).unwrap_or(&0.0))
        })
    }

    fn sample_since(&self, earlier: &Self, start: Instant) -> ServerSample {
        let seconds = (self.at - earlier.at).as_secs_f64().max(1e-3);
        let rate =
            |metric: &str| self.growth(earlier, metric).fold(0.0, |sum, (_, more)| sum + more) / seconds;
        let pools = self.of("fill_ratio").filter(|((_, labels), _)| !labels.contains("\"connections\""));
        ServerSample {
            seconds: self.at.saturating_duration_since(start).as_secs_f64(),
            connections: self.of("connections").map(|(_, count)| count).sum(),
            busy: self
                .growth(earlier, "busy_seconds_total")
                .map(|(_, busy)| (busy / seconds).min(1.0))
                .fold(0.0, f64::max),
            fill: pools.map(|(_, share)| share).fold(0.0, f64::max),
            datagrams_received: rate("datagrams_received_total"),
            datagrams_sent: rate("datagrams_sent_total"),
            dropped: rate("dropped_total"),
            dropped_messages: rate("dropped_messages_total"),
            refused: rate("refused_total"),
            is_healthy: self.of("healthy").all(|(_, value)| value > 0.0),
        }
    }

    /// Adds a counter's growth to `totals`, by the value of its first label.
    fn add_growth(&self, earlier: &Self, metric: &str, totals: &mut BTreeMap<String, u64>) {
        for (labels, more) in self.growth(earlier, metric).filter(|&(_, more)| more >= 1.0) {
            let label =
                labels.split('"').nth(1).filter(|label| label.len() <= MAX_REASON_LEN).unwrap_or("other");
            let label = if totals.len() < MAX_LABELS || totals.contains_key(label) { label } else { "other" };
            let total = totals.entry(label.to_owned()).or_default();
            *total = total.saturating_add(more as u64);
        }
    }
}

/// Scrapes at once, after each interval, and a last time when `stopped` is closed.
fn scrape_until(address: String, interval: Duration, stopped: &Receiver<()>) -> ServerFigures {
    let (start, mut figures) = (Instant::now(), ServerFigures { address, ..ServerFigures::default() });
    let (mut earlier, mut is_last) = (None::<Scrape>, false);
    loop {
        match (Scrape::fetch(&figures.address), &earlier) {
            (Err(_), _) => figures.failed_scrapes += 1,
            (Ok(scrape), None) => earlier = Some(scrape),
            (Ok(scrape), Some(before)) => {
                // The rates of a sliver of time at the end would be noise.
                if scrape.at - before.at > interval / 4 || figures.samples.is_empty() {
                    figures.samples.push(scrape.sample_since(before, start));
                }
                scrape.add_growth(before, "dropped_total", &mut figures.dropped);
                scrape.add_growth(before, "dropped_messages_total", &mut figures.dropped);
                scrape.add_growth(before, "refused_total", &mut figures.refused);
                earlier = Some(scrape);
            }
        }
        if is_last {
            return figures;
        }
        is_last = stopped.recv_timeout(interval) != Err(RecvTimeoutError::Timeout);
    }
}

/// A thread that scrapes one server, so that a slow answer delays no bot.
pub struct Scraper {
    stop: Option<Sender<()>>,
    thread: JoinHandle<ServerFigures>,
}

impl Scraper {
    /// Finds a wrong address before the test has run.
    pub fn check(address: &str) -> Result<(), Error> {
        Scrape::fetch(address).map(drop).map_err(|cause| {
            let problem = format!("cannot read the metrics at {address}: {cause}");
            io::Error::other(tickwire::escaped(tickwire::redacted(problem)).to_string()).into()
        })
    }

    pub fn start(address: &str, interval: Duration) -> io::Result<Self> {
        let ((stop, stopped), address) = (channel(), address.to_owned());
        let thread = std::thread::Builder::new().name("metrics".to_owned());
        Ok(Self {
            stop: Some(stop),
            thread: thread.spawn(move || scrape_until(address, interval, &stopped))?,
        })
    }

    /// Asks for the last scrape, without waiting for it.
    pub fn stop(&mut self) {
        self.stop = None;
    }

    pub fn finish(mut self) -> Option<ServerFigures> {
        self.stop();
        self.thread.join().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_scrapes_give_rates_and_a_restart_gives_no_negative_one() {
        let text = |busy: f64, dropped: u32, sent: u32| {
            format!(
                "# HELP tickwire_connections Open.\ntickwire_connections 7\r\ntickwire_healthy 0\ngame_players 9\n\
                 tickwire_busy_seconds_total{{shard=\"0\"}} 1\ntickwire_busy_seconds_total{{shard=\"1\"}} {busy}\n\
                 tickwire_fill_ratio{{shard=\"0\",resource=\"connections\"}} 1\n\
                 tickwire_fill_ratio{{shard=\"0\",resource=\"send_queue\"}} 0.25\n\
                 tickwire_dropped_total{{reason=\"corrupt\"}} {dropped}\ntickwire_datagrams_sent_total {sent}\n"
            )
        };
        let (start, mut dropped) = (Instant::now(), BTreeMap::new());
        let before = Scrape::parse(&text(1.0, 10, 900), start);
        let after = Scrape::parse(&text(2.0, 16, 100), start + Duration::from_secs(2));
        let expected =
            ServerSample { seconds: 2.0, connections: 7.0, busy: 0.5, fill: 0.25, ..ServerSample::default() };
        assert_eq!(
            after.sample_since(&before, start),
            ServerSample { dropped: 3.0, datagrams_sent: 50.0, ..expected }
        );
        after.add_growth(&before, "dropped_total", &mut dropped);
        assert_eq!(dropped, [("corrupt".to_owned(), 6)].into());
    }

    tickwire_fuzz::target!(fuzz_scrapes, |text: &str| {
        let ((before, after), start, mut dropped) =
            (text.split_once('\0').unwrap_or(("", text)), Instant::now(), BTreeMap::new());
        let [before, after] = [before, after].map(|text| Scrape::parse(text, start));
        after.add_growth(&before, "dropped_total", &mut dropped);
        assert!(dropped.len() <= MAX_LABELS + 1);
        // A report must read back, and JSON has no infinity.
        let json = serde_json::to_string(&after.sample_since(&before, start)).unwrap();
        assert!(serde_json::from_str::<ServerSample>(&json).is_ok(), "{json}");
    });
}
