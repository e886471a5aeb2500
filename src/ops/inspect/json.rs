//! The answers about connections, as JSON. `docs/operations.md` lists the fields.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::recordings::Recordings;
use crate::base::{CHANNELS, Counter, LinkQuality, Resource};
use crate::host::{ConnectionInfo, Metrics, Monitor};

fn milliseconds(span: Duration) -> f64 {
    span.as_micros() as f64 / 1e3
}

fn share(value: f32) -> f64 {
    (f64::from(value) * 1e4).round() / 1e4
}

fn host(metrics: &Metrics) -> Value {
    json!({
        "connections": metrics.used(Resource::Connections),
        "verdicts": metrics.verdicts().map(|(name, count)| (name.to_owned(), count.into())).collect::<Map<_, _>>(),
        "loop_delay_ms": milliseconds(metrics.loop_delay()),
        "event_delay_ms": milliseconds(metrics.event_delay()),
        "dropped_by_kernel": metrics.counters().get(Counter::DroppedByKernel),
    })
}

fn connection(info: &ConnectionInfo, recordings: &Recordings) -> Value {
    let stats = info.stats();
    json!({
        "id": info.id().to_string(),
        "shard": info.id().shard(),
        "address": info.address().to_string(),
        // As text, since many readers of JSON round numbers beyond 2^53.
        "user_id": info.user_id().map(|id| id.to_string()),
        "age_seconds": info.age().as_secs(),
        "verdict": stats.verdict().name(),
        "way": stats.verdict().way().map(|way| way.name()),
        "is_bad": stats.quality() == LinkQuality::Bad,
        "is_recorded": recordings.has(info.id()),
        "since_heard_ms": milliseconds(stats.since_heard()),
        "rtt_ms": milliseconds(stats.rtt()),
        "min_rtt_ms": milliseconds(stats.min_rtt()),
        "latest_rtt_ms": milliseconds(stats.latest_rtt()),
        "jitter_ms": milliseconds(stats.jitter()),
        "loss": share(stats.loss()),
        "inbound_loss": share(stats.inbound_loss()),
        "path_queue_ms": milliseconds(stats.path_queue()),
        "inbound_path_queue_ms": milliseconds(stats.inbound_path_queue()),
        "send_queue_delay_ms": milliseconds(stats.send_queue_delay()),
        "bandwidth": stats.bandwidth(),
        "datagram_size": stats.datagram_size(),
        "sent_bytes": stats.sent().bytes(),
        "received_bytes": stats.received().bytes(),
    })
}

pub(super) fn list<'a>(
    monitor: &Monitor,
    chosen: impl Iterator<Item = ConnectionInfo<'a>>,
    recordings: &Recordings,
) -> String {
    let connections: Vec<Value> = chosen.map(|info| connection(&info, recordings)).collect();
    json!({ "host": host(&monitor.snapshot()), "connections": connections }).to_string()
}

pub(super) fn detail(monitor: &Monitor, info: &ConnectionInfo, recordings: &Recordings) -> String {
    let channel = |channel: u8| {
        let stats = info.channel_stats(channel).filter(|stats| *stats != Default::default())?;
        Some(json!({
            "channel": channel,
            "sent_bytes": stats.sent_bytes(),
            "received_bytes": stats.received_bytes(),
            "resends": stats.resends(),
            "dropped_outgoing": stats.dropped_outgoing(),
            "dropped_incoming": stats.dropped_incoming(),
            "queued_bytes": stats.queued_bytes(),
        }))
    };
    let channels: Vec<Value> = (0..CHANNELS as u8).filter_map(channel).collect();
    let shard = monitor.shards().nth(info.id().shard()).unwrap_or_else(|| monitor.snapshot());
    json!({ "connection": connection(info, recordings), "channels": channels, "shard": host(&shard) })
        .to_string()
}
