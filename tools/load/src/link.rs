//! Builds a [`Link`] from options given as text.

use std::time::Duration;

use tickwire::settings::{parse_duration, parse_size};
use tickwire::sim::Link;

use crate::error::{Error, invalid};
use crate::units::{bit_rate, number, share};

/// Builds a [`Link`] from text: the flags of `tickwire relay`, or a scenario file's `link` table.
///
/// ```
/// let mut builder = tickwire_load::LinkBuilder::default();
/// builder.set("delay", "40ms")?;
/// builder.set("loss", "3%")?;
/// let link = builder.build()?;
/// # Ok::<(), tickwire_load::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct LinkBuilder {
    /// The options that do not depend on another are applied at once.
    link: Link,
    loss: f64,
    burst: Option<f64>,
    reorder: f64,
    reorder_by: Duration,
    bandwidth: u64,
    buffer: Duration,
}

impl Default for LinkBuilder {
    fn default() -> Self {
        Self {
            link: Link::default(),
            loss: 0.0,
            burst: None,
            reorder: 0.0,
            reorder_by: Duration::from_millis(20),
            bandwidth: 0,
            buffer: Duration::from_millis(100),
        }
    }
}

impl LinkBuilder {
    pub(crate) const OPTIONS: [&str; 11] = [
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
    ];

    /// Sets one option. The error describes the values that it accepts.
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
    /// | `buffer` | `100ms`, the default | the longest wait in the bottleneck's queue |
    /// | `max_datagram` | `1200` | datagrams with a larger UDP payload are dropped |
    pub fn set(&mut self, option: &str, value: &str) -> Result<(), Error> {
        self.parse(option, value).map_err(invalid)
    }

    fn parse(&mut self, option: &str, value: &str) -> Result<(), String> {
        let link = self.link.clone();
        match option {
            "delay" => self.link = link.delay(parse_duration(value)?),
            "jitter" => self.link = link.jitter(parse_duration(value)?),
            "loss" => self.loss = share(value)?,
            "burst" => self.burst = Some(number(1.0, 1e4)(value)?),
            "reorder" => self.reorder = share(value)?,
            "reorder_by" => self.reorder_by = parse_duration(value)?,
            "duplicate" => self.link = link.duplication(share(value)?),
            "corrupt" => self.link = link.corruption(share(value)?),
            "bandwidth" => self.bandwidth = bit_rate(value)?,
            "buffer" => self.buffer = parse_duration(value)?,
            "max_datagram" => self.link = link.max_datagram(parse_size(value)?),
            _ => return Err(format!("a link has no `{option}`; it has {}", Self::OPTIONS.join(", "))),
        }
        Ok(())
    }

    /// Fails if `burst` is too short for `loss`: at least one datagram arrives between two runs of
    /// losses, so a loss of 80% needs runs of at least 4.
    pub fn build(self) -> Result<Link, Error> {
        let link = self.link.reordering(self.reorder, self.reorder_by).bandwidth(self.bandwidth, self.buffer);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_reaches_the_link() {
        let values = ["1ms", "2ms", "3%", "4", "5%", "6ms", "7%", "8%", "9kbit", "10ms", "1KiB"];
        let (mut builder, ms) = (LinkBuilder::default(), Duration::from_millis);
        for (option, value) in LinkBuilder::OPTIONS.into_iter().zip(values) {
            builder.set(option, value).unwrap();
        }
        assert!(builder.set("latency", "1ms").is_err());
        let link = Link::default().delay(ms(1)).jitter(ms(2)).burst_loss(0.03, 4.0).reordering(0.05, ms(6));
        let link = link.duplication(0.07).corruption(0.08).bandwidth(9000, ms(10)).max_datagram(1024);
        assert_eq!(builder.build().unwrap(), link);
    }
}
