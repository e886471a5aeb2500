//! Durations, shares and bit rates, as people write them in flags and in files.

use std::time::Duration;

use tickwire::sim::Link;

/// Such as `500ms`, and at most ten years.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    tickwire::settings::parse_duration(text)
}

/// As [`duration`], and not zero.
pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|span| !span.is_zero()).ok_or("it must be more than zero")
}

/// Such as `5%` or `0.05`.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let (number, scale) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / scale);
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a share such as 5% or 0.05")
}

/// Such as `2mbit`, in bits per second.
pub fn bit_rate(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let text = text.strip_suffix("/s").unwrap_or(&text);
    let in_unit =
        |(unit, scale): (&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale);
    let rate = [("gbit", 1e9), ("mbit", 1e6), ("kbit", 1e3), ("bit", 1.0)].into_iter().find_map(in_unit);
    let rate = rate.filter(|rate| (1.0..=1e12).contains(rate));
    rate.map(|rate| rate as u64).ok_or("expected a rate such as 2mbit or 500kbit, up to 1000gbit")
}

/// Has the link lose this share, in runs whose average length is `burst` if there is one.
pub fn with_loss(link: Link, loss: f64, burst: Option<f64>) -> Result<Link, String> {
    // At least one datagram passes between two runs. The margin is for rounding.
    let shortest = if loss < 1.0 { loss / (1.0 - loss) - 1e-9 } else { 0.0 };
    match burst {
        Some(length) if length < shortest => Err(format!(
            "runs of {length} cannot lose that share; `burst` must be at least {}",
            shortest.ceil()
        )),
        Some(length) => Ok(link.burst_loss(loss, length)),
        None => Ok(link.loss(loss)),
    }
}
