//! A report as JSON.

use serde_json::{Map, Value, json};
use tickwire::settings::escape_controls;

use super::baseline::{Change, Comparison};
use super::histogram::DurationHistogram;
use super::operation::{CONNECT, OperationStats};
use super::results::Report;
use super::selection::Selection;
use super::server_figures::ServerFigures;

fn object<K: ToString>(entries: impl IntoIterator<Item = (K, Value)>) -> Value {
    Value::Object(entries.into_iter().map(|(key, value)| (key.to_string(), value)).collect::<Map<_, _>>())
}

/// Each figure is `otherwise` if nothing was recorded.
fn latency(histogram: &DurationHistogram, otherwise: Option<f64>) -> Value {
    let [p50, p99, max] = [0.5, 0.99, 1.0].map(|share| histogram.milliseconds(share).or(otherwise));
    json!({"p50": p50, "p99": p99, "max": max})
}

fn operations(rows: &Selection) -> Value {
    let operation = |stats: OperationStats| {
        json!({
            "count": stats.count(), "failed": stats.failed(), "timed_out": stats.timed_out(),
            "latency_ms": latency(&stats.latency, None),
            "reasons": object(stats.reasons().map(|(reason, count)| (reason, count.into()))),
        })
    };
    object(rows.operations().into_iter().map(|(name, stats)| (name, operation(stats))))
}

/// What the whole, each group and each server have alike.
fn figures(rows: &Selection) -> Value {
    let mut figures = json!(rows.counts());
    figures["connections"] = rows.connections().into();
    figures["dropped_connections"] = rows.dropped_connections().into();
    figures["failed_dials"] = rows.sum(|row| row.failed_dials).into();
    figures["redirects"] = rows.sum(|row| row.redirects).into();
    figures["failed_redirects"] = rows.sum(|row| row.failed_redirects).into();
    if let Some(entities) = rows.entities() {
        (figures["entity_updates"], figures["entity_bytes"]) =
            (entities.updates.into(), entities.bytes.into());
        figures["entities_in_view"] = entities.mean_in_view().into();
    }
    figures["latency_ms"] = latency(&rows.latency(), None);
    figures["connect_ms"] = latency(&rows.operation(CONNECT).unwrap_or_default().latency, None);
    figures["operations"] = operations(rows);
    figures
}

fn parts(parts: Vec<(&str, Selection)>) -> Value {
    object(parts.into_iter().map(|(name, rows)| (name, figures(&rows))))
}

fn server_metrics(figures: &ServerFigures) -> Value {
    json!({
        "connections": figures.peak(|sample| sample.connections).map(|count| count as u64),
        "busy": figures.peak(|sample| sample.busy), "fill": figures.peak(|sample| sample.fill),
        "dropped": figures.dropped, "refused": figures.refused,
        "unhealthy": figures.unhealthy_samples(), "failed_scrapes": figures.failed_scrapes,
    })
}

fn baseline(comparison: Comparison) -> Value {
    let change = |change: &Change| {
        (change.name, json!({"old": change.old, "new": change.new, "regressed": change.is_regression}))
    };
    let rows = comparison.rows.iter().map(|(subject, changes)| (subject, object(changes.iter().map(change))));
    json!({"margin": comparison.margin.to_string(), "caveats": comparison.caveats, "changes": object(rows)})
}

impl Report {
    /// One line of JSON: the totals, and under `detail` all that [`from_json`](Self::from_json) needs.
    pub fn to_json(&self) -> String {
        let (rows, evaluation, description) = (self.rows(), self.evaluate(), &self.description);
        let settings = description.settings.iter().map(|(name, value)| (name, value.as_str().into()));
        let metrics = self.server_figures.iter().map(|figures| (&figures.address, server_metrics(figures)));
        let stall_ms = |seconds: f64| (1e3 * seconds).round();
        let fields = [
            ("verdict", json!(evaluation.verdict.to_string())),
            ("failures", json!(evaluation.failures())),
            ("scenario", json!(self.name)),
            ("started_at", json!(description.started_at)),
            ("settings", object(settings)),
            ("clients", json!(self.clients())),
            ("seconds", json!(self.seconds)),
            // Scripts rely on these being numbers.
            ("latency_ms", latency(&rows.latency(), Some(0.0))),
            ("modes", json!(rows.modes())),
            ("groups", parts(rows.by_group())),
            ("servers", parts(self.by_server())),
            ("server_metrics", object(metrics)),
            (
                "stall_ms",
                json!({"longest": stall_ms(self.stalls.longest), "total": stall_ms(self.stalls.total)}),
            ),
            ("missing_generators", json!(self.missing_generators())),
            ("interrupted", json!(self.interrupted)),
            ("generator_bottleneck", json!(self.generator_bottleneck())),
        ];
        let search = self.search.as_ref().map(|search| {
            json!({"capacity": search.capacity(), "limited_by": search.limited_by, "runs": search.runs})
        });
        let optional = [
            ("misbehaving", (!self.misbehaving.is_empty()).then(|| json!(self.misbehaving.counts))),
            ("search", search),
            ("baseline", self.comparison().map(baseline)),
        ];
        let mut totals = figures(&rows);
        let optional = optional.into_iter().filter_map(|(name, value)| Some((name, value?)));
        fields.into_iter().chain(optional).for_each(|(name, value)| totals[name] = value);
        // `detail` is long, so it goes last, where it does not hide the totals from a reader.
        let totals = totals.to_string();
        escape_controls(&format!("{},\"detail\":{}}}", &totals[..totals.len() - 1], json!(self)))
    }
}
