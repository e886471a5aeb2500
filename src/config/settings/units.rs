//! Durations and sizes as people write them.

use std::time::Duration;

const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Reads a duration such as `500ms`, `10s` or `1h 30m`, of at most ten years.
///
/// Units can be in any letter case, except for a lone `M`, which means minutes to some and months to others.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("`M` could mean minutes or months; write `m` for minutes, as in 15m");
    }
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(span) if span > TEN_YEARS => Err("that is more than ten years"),
        Ok(span) => Ok(span),
        Err(_) => Err("expected a duration with its unit, such as 500ms, 10s or 2m"),
    }
}

/// As [`parse_duration`], and refuses zero.
pub fn parse_positive_duration(text: &str) -> Result<Duration, &'static str> {
    Some(parse_duration(text)?).filter(|span| !span.is_zero()).ok_or("it must be more than zero")
}

/// Reads a number of bytes such as `65536`, `256KiB` or `4MB`.
///
/// Units can be in any letter case, except for the spelling that means bits, as in `2Mb`.
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let text = text.trim();
    if let Some(bytes) = parse_integer(text) {
        return bytes.try_into().map_err(|_| NOT_A_SIZE);
    }
    require_byte_unit(text)?;
    parse_size::parse_size(text).ok().and_then(|bytes| bytes.try_into().ok()).ok_or(NOT_A_SIZE)
}

/// Refuses a size with two common meanings: `2Mb` may be bits, `2M` may be 2,000,000 or 2,097,152,
/// and `1.000` may be one or a thousand.
fn require_byte_unit(text: &str) -> Result<(), &'static str> {
    let unit = text.trim_start_matches(|c: char| !c.is_alphabetic());
    if unit.starts_with(char::is_uppercase) && unit.ends_with('b') {
        Err(BITS)
    } else if unit.ends_with(['b', 'B']) {
        Ok(())
    } else {
        Err(NOT_A_SIZE)
    }
}

/// As [`parse_size`], for bytes per second. Rates are often in bits, so `500kb` is refused too.
pub(super) fn parse_byte_rate(text: &str) -> Result<usize, &'static str> {
    let in_bits = ["kb", "mb", "gb", "bit", "bps"].iter().any(|unit| text.ends_with(unit));
    if in_bits { Err(BITS) } else { parse_size(text) }
}

const NOT_A_SIZE: &str = "expected a size such as 65536, 256KiB or 4MiB";
const BITS: &str = "a small `b` means bits, and this is in bytes; write `B`, as in 2MB or 256KiB";

/// Reads an integer as TOML writes it: `5000`, `5_000` or `0x1388`.
pub(super) fn parse_integer(text: &str) -> Option<i128> {
    let digits = text.replace('_', "").to_ascii_lowercase();
    digits.strip_prefix("0x").map_or_else(|| digits.parse().ok(), |hex| i128::from_str_radix(hex, 16).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_read_as_meant_or_refused() {
        for (text, seconds) in [("15m", 900), ("15MIN", 900), (" 10S ", 10), ("1H 30m", 5400), ("2000MS", 2)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["15M", "15 M", "1h30M"] {
            assert!(parse_duration(text).unwrap_err().contains("minutes or months"), "{text}");
        }
        assert!(["15", "", "-1s", "11years"].iter().all(|text| parse_duration(text).is_err()));
    }

    #[test]
    fn a_size_is_read_as_meant_or_refused() {
        let mib = 1 << 20;
        for (text, bytes) in [("2MB", 2_000_000), ("2 MiB", 2 * mib), ("2mib", 2 * mib), ("2MIB", 2 * mib)] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for (text, bytes) in [("1_024", 1024), ("0x1b", 27), ("64B", 64), ("1.5KiB", 1536), ("2kb", 2000)] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        assert!(["2Mb", "2Mib", "500Kb"].iter().all(|text| parse_size(text) == Err(BITS)));
        assert!(["2mb", "500kb", "2Mb", "2mbit"].iter().all(|text| parse_byte_rate(text) == Err(BITS)));
        assert!(["1.000", "1,5MB", "2M", "-1", ""].iter().all(|text| parse_size(text).is_err()));
    }
}
