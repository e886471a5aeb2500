//! Parsers for the numbers in flags, scenario files and thresholds.

use std::fmt::Display;
use std::str::FromStr;

/// A parser for a number from `least` to `most`.
pub fn number<T: FromStr + PartialOrd + Display + Copy>(
    least: T,
    most: T,
) -> impl Fn(&str) -> Result<T, String> {
    move |text| match text.trim().parse() {
        Err(_) if text.trim().parse::<f64>().is_ok() => {
            Err(format!("expected a whole number from {least} to {most}"))
        }
        parsed => in_range(parsed.ok(), least, most),
    }
}

pub fn in_range<T: PartialOrd + Display + Copy>(value: Option<T>, least: T, most: T) -> Result<T, String> {
    value
        .filter(|value| (least..=most).contains(value))
        .ok_or_else(|| format!("expected a number from {least} to {most}"))
}

/// Reads `5%` or `0.05`.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let (number, scale) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / scale);
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a share such as 5% or 0.05")
}

/// Reads `2mbit` or `500 kbit/s`, in bits per second.
pub fn bit_rate(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let prefixed = parse_size::Config::new().with_byte_suffix(parse_size::ByteSuffix::Deny);
    let number = text.trim_end_matches("/s").strip_suffix("bit");
    let rate = number.and_then(|number| prefixed.parse_size(number.trim()).ok());
    rate.filter(|rate| (1..=1_000_000_000_000).contains(rate))
        .ok_or("expected a rate such as 2mbit or 500kbit, up to 1000gbit")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bit_rate_is_decimal_and_needs_its_unit() {
        let rates = ["2mbit", "1.5 Mbit/s", "500kbit", "9600 bit", "1e3kbit", "1000GBIT"].map(bit_rate);
        assert_eq!(rates, [2_000_000, 1_500_000, 500_000, 9600, 1_000_000, 1_000_000_000_000].map(Ok));
        assert!(
            ["2", "2mb", "2mbbit", "0bit", "-1mbit", "1001gbit", "mbit"]
                .iter()
                .all(|text| bit_rate(text).is_err())
        );
    }
}
