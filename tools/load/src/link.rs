//! Builds a [`Link`] from options given as text.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tickwire::settings::{parse_duration, parse_size};
use tickwire::sim::{Buffer, Link, Tcp, Trace};

use crate::error::{Error, invalid};
use crate::limits::{MAX_LINK_BUFFER, MAX_LINK_CHANGES, MAX_LINK_TRACES};
use crate::trace_file::read_trace;
use crate::units::{bit_rate, in_range, number, share};

/// Towards the server, and towards the client.
const UP: usize = 0;
const DOWN: usize = 1;

/// Builds a [`Link`] from text: the flags of `tickwire relay`, or a scenario file's `link` table.
///
/// ```
/// let mut builder = tickwire_load::LinkBuilder::default();
/// builder.set("delay", "40ms")?;
/// builder.set("loss", "3%")?;
/// builder.then(std::time::Duration::from_secs(10))?;
/// builder.set("delay", "100ms")?;
/// let link = builder.build()?;
/// # Ok::<(), tickwire_load::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct LinkBuilder {
    /// What applies from `since` on.
    stage: Stage,
    since: Duration,
    /// The links until then, by direction.
    before: [Link; 2],
    changes: usize,
    /// What the paths of traces are relative to.
    folder: PathBuf,
    traces_read: Vec<PathBuf>,
}

/// The options between two changes.
#[derive(Debug, Clone)]
struct Stage {
    /// The options that do not depend on another are applied at once.
    link: Link,
    delay: Duration,
    loss: f64,
    burst: Option<f64>,
    reorder: f64,
    reorder_by: Duration,
    bandwidth: Option<u64>,
    traces: [Option<Trace>; 2],
    buffer: Buffer,
    policer: Option<u64>,
    bucket: usize,
    tcp: [Option<Tcp>; 2],
}

impl Default for Stage {
    fn default() -> Self {
        Self {
            link: Link::default(),
            delay: Duration::ZERO,
            loss: 0.0,
            burst: None,
            reorder: 0.0,
            reorder_by: Duration::from_millis(20),
            bandwidth: None,
            traces: [None, None],
            buffer: Buffer::Time(Duration::from_millis(100)),
            policer: None,
            bucket: 30_000,
            tcp: [None; 2],
        }
    }
}

impl Stage {
    fn build(&self, direction: usize) -> Result<Link, Error> {
        let link = self.link.clone().delay(self.delay).reordering(self.reorder, self.reorder_by);
        let link = match self.traces[direction].clone() {
            Some(trace) => link.trace(trace, self.buffer),
            None => link.bandwidth(self.bandwidth.unwrap_or(0), self.buffer),
        };
        let link = link.policer(self.policer.unwrap_or(0), self.bucket);
        let is_narrow = self.traces[direction].is_some() || self.bandwidth.or(self.policer).is_some();
        self.add_loss(match self.tcp[direction] {
            Some(tcp) if is_narrow => link.competing_flow(tcp, 2 * self.delay),
            Some(_) => {
                return Err(invalid("a TCP flow needs a bandwidth, a trace or a policer to compete for"));
            }
            None => link,
        })
    }

    fn add_loss(&self, link: Link) -> Result<Link, Error> {
        // The margin of 1e-9 allows for rounding.
        let shortest = if self.loss < 1.0 { self.loss / (1.0 - self.loss) - 1e-9 } else { 0.0 };
        match self.burst {
            Some(length) if length < shortest => Err(invalid(format_args!(
                "runs of {length} cannot lose that share; `burst` must be at least {}",
                shortest.ceil()
            ))),
            Some(length) => Ok(link.burst_loss(self.loss, length)),
            None => Ok(link.loss(self.loss)),
        }
    }
}

fn unless_none<T, E>(text: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<Option<T>, E> {
    if text.trim().eq_ignore_ascii_case("none") { Ok(None) } else { parse(text).map(Some) }
}

fn size(text: &str) -> Result<usize, String> {
    in_range(Some(parse_size(text)?), 1, MAX_LINK_BUFFER)
}

fn buffer(text: &str) -> Result<Buffer, String> {
    if text.trim().ends_with(['b', 'B']) {
        return size(text).map(Buffer::Bytes);
    }
    parse_duration(text).map(Buffer::Time).map_err(|problem| format!("{problem}, or a size such as 1MiB"))
}

fn tcp(text: &str) -> Result<Tcp, &'static str> {
    match &*text.trim().to_ascii_lowercase() {
        "reno" => Ok(Tcp::Reno),
        "cubic" => Ok(Tcp::Cubic),
        _ => Err("expected reno, cubic or none"),
    }
}

impl LinkBuilder {
    pub(crate) const OPTIONS: [&str; 17] = [
        "delay",
        "jitter",
        "loss",
        "burst",
        "reorder",
        "reorder_by",
        "duplicate",
        "corrupt",
        "bandwidth",
        "buffer",
        "max_datagram",
        "policer",
        "bucket",
        "trace_up",
        "trace_down",
        "tcp_up",
        "tcp_down",
    ];

    pub(crate) fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..Self::default() }
    }

    pub(crate) fn traces_read(&self) -> &[PathBuf] {
        &self.traces_read
    }

    /// Sets one option. The error describes the values that it accepts. Up is towards the server, and
    /// `none` takes away a burst, a bandwidth, a trace, a policer or a TCP flow.
    ///
    /// | Option | Example | Meaning |
    /// |---|---|---|
    /// | `delay` | `40ms` | the one-way delay |
    /// | `jitter` | `10ms` | up to this much more delay, without reordering |
    /// | `loss` | `5%` or `0.05` | the share of datagrams lost |
    /// | `burst` | `3` | the average length of a run of losses; without it, losses are independent |
    /// | `reorder` | `5%` | the share of datagrams that later ones overtake |
    /// | `reorder_by` | `20ms`, the default | the longest that such a datagram is delayed |
    /// | `duplicate` | `1%` | the share delivered twice |
    /// | `corrupt` | `1%` | the share with a flipped bit |
    /// | `bandwidth` | `2mbit` | the rate of a bottleneck |
    /// | `trace_up`, `trace_down` | `lte.down.gz` | a file, plain or gzip, with a [`Trace`] that takes the place of `bandwidth` in that direction |
    /// | `buffer` | `100ms`, the default, or `1MiB` | the longest wait in the bottleneck's queue, or its size up to 1 GiB |
    /// | `policer` | `1mbit` | the rate of a token bucket that drops what exceeds it |
    /// | `bucket` | `30kB`, the default | that bucket's size, up to 1 GiB |
    /// | `tcp_up`, `tcp_down` | `reno` or `cubic` | a TCP flow, with a round trip of twice `delay`, that competes in that direction |
    /// | `max_datagram` | `1200` | datagrams with a larger UDP payload are dropped |
    pub fn set(&mut self, option: &str, value: &str) -> Result<(), Error> {
        self.parse(option, value).map_err(invalid)
    }

    fn parse(&mut self, option: &str, value: &str) -> Result<(), String> {
        let (link, stage) = (self.stage.link.clone(), &mut self.stage);
        match option {
            "delay" => stage.delay = parse_duration(value)?,
            "jitter" => stage.link = link.jitter(parse_duration(value)?),
            "loss" => stage.loss = share(value)?,
            "burst" => stage.burst = unless_none(value, number(1.0, 1e4))?,
            "reorder" => stage.reorder = share(value)?,
            "reorder_by" => stage.reorder_by = parse_duration(value)?,
            "duplicate" => stage.link = link.duplication(share(value)?),
            "corrupt" => stage.link = link.corruption(share(value)?),
            "bandwidth" => stage.bandwidth = unless_none(value, bit_rate)?,
            "buffer" => stage.buffer = buffer(value)?,
            "max_datagram" => stage.link = link.max_datagram(parse_size(value)?),
            "policer" => stage.policer = unless_none(value, bit_rate)?,
            "bucket" => stage.bucket = size(value)?,
            "trace_up" => self.stage.traces[UP] = unless_none(value, |file| self.trace(file))?,
            "trace_down" => self.stage.traces[DOWN] = unless_none(value, |file| self.trace(file))?,
            "tcp_up" => stage.tcp[UP] = unless_none(value, tcp)?,
            "tcp_down" => stage.tcp[DOWN] = unless_none(value, tcp)?,
            _ => return Err(format!("a link has no `{option}`; it has {}", Self::OPTIONS.join(", "))),
        }
        Ok(())
    }

    fn trace(&mut self, file: &str) -> Result<Trace, String> {
        if self.traces_read.len() == MAX_LINK_TRACES {
            return Err(format!("a link can have at most {MAX_LINK_TRACES} traces"));
        }
        let path = self.folder.join(file);
        read_trace(&path).inspect(|_| self.traces_read.push(path))
    }

    /// Has the options that are set from now on apply from this time on the link's clock. The others
    /// keep their values. There can be 1,000 changes, each later than the one before.
    pub fn then(&mut self, at: Duration) -> Result<(), Error> {
        if at <= self.since {
            return Err(invalid(format_args!("this change must come after {:?}", self.since)));
        } else if self.changes == MAX_LINK_CHANGES {
            return Err(invalid(format_args!("a link can change at most {MAX_LINK_CHANGES} times")));
        }
        (self.before, self.since, self.changes) = (self.links()?, at, self.changes + 1);
        Ok(())
    }

    fn links(&self) -> Result<[Link; 2], Error> {
        let link = |direction: usize| {
            let (before, link) = (self.before[direction].clone(), self.stage.build(direction)?);
            Ok::<_, Error>(if self.changes == 0 { link } else { before.then(self.since, link) })
        };
        Ok([link(UP)?, link(DOWN)?])
    }

    /// The link towards the server, and the one towards the client.
    ///
    /// Fails if a TCP flow has nothing to compete for, or if `burst` is too short for `loss`: at least one
    /// datagram arrives between two runs of losses, so a loss of 80% needs runs of at least 4.
    pub fn build_each_way(self) -> Result<(Link, Link), Error> {
        self.links().map(Into::into)
    }

    /// As [`build_each_way`](Self::build_each_way), and fails if the two directions differ.
    pub fn build(self) -> Result<Link, Error> {
        let (up, down) = self.build_each_way()?;
        if up == down { Ok(up) } else { Err(invalid("the two directions differ; use `build_each_way`")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    #[test]
    fn every_option_reaches_the_link() {
        let values = "1ms 2ms 3% 4 5% 6ms 7% 8% 9kbit 10ms 1KiB 11kbit 12kB none none reno Cubic";
        let mut builder = LinkBuilder::default();
        for (option, value) in LinkBuilder::OPTIONS.into_iter().zip(values.split(' ')) {
            builder.set(option, value).unwrap();
        }
        assert!(builder.set("latency", "1ms").is_err() && builder.clone().build().is_err());
        let link = Link::default().delay(ms(1)).jitter(ms(2)).burst_loss(0.03, 4.0).reordering(0.05, ms(6));
        let link = link.duplication(0.07).corruption(0.08).bandwidth(9000, ms(10)).max_datagram(1024);
        let beside = |tcp| link.clone().policer(11_000, 12_000).competing_flow(tcp, ms(2));
        assert_eq!(builder.build_each_way().unwrap(), (beside(Tcp::Reno), beside(Tcp::Cubic)));
    }

    #[test]
    fn a_change_keeps_the_options_that_it_does_not_name() {
        let mut builder = LinkBuilder::default();
        builder.set("bandwidth", "1mbit").and_then(|()| builder.set("buffer", "2KiB")).unwrap();
        builder.then(ms(5)).and_then(|()| builder.set("delay", "7ms")).unwrap();
        builder.then(ms(9)).and_then(|()| builder.set("bandwidth", "none")).unwrap();
        let link = Link::default().reordering(0.0, ms(20));
        let at = |rate, delay| link.clone().bandwidth(rate, Buffer::Bytes(2048)).delay(ms(delay));
        let expected = at(1_000_000, 0).then(ms(5), at(1_000_000, 7)).then(ms(9), at(0, 7));
        assert_eq!(builder.clone().build().unwrap(), expected);
        assert_eq!((9..2000).filter(|&at| builder.then(ms(at)).is_ok()).count(), MAX_LINK_CHANGES - 2);
    }
}
