//! Medians and quantiles.

use std::time::Duration;

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The quantile of `count` durations, of which `spans` are known. The missing ones count as infinite,
/// which gives `None`.
pub fn quantile(spans: &[Duration], count: usize, share: f64) -> Option<Duration> {
    let mut spans = spans.to_vec();
    spans.sort_unstable();
    spans.get((count as f64 * share) as usize).copied()
}

pub fn milliseconds(span: Option<Duration>) -> String {
    span.map_or("never".to_owned(), |span| format!("{:.1} ms", span.as_secs_f64() * 1e3))
}
