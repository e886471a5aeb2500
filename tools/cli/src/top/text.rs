//! The list and the view of one connection, as lines.

use std::time::Duration;

use tickwire::Verdict;

use crate::inspect::{Channel, Connection, Detail, List, Summary, verdict_words};

/// The lines of a list that come before its first connection.
pub const LIST_HEADER: usize = 4;

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn verdict(connection: &Connection) -> String {
    verdict_words(&connection.verdict, connection.way.as_deref())
}

fn delays(summary: &Summary) -> String {
    let Summary { loop_delay_ms, event_delay_ms, dropped_by_kernel, .. } = summary;
    format!(
        "loop delay {loop_delay_ms:.0} ms, events unread for {event_delay_ms:.0} ms, {dropped_by_kernel} datagrams dropped by the kernel"
    )
}

/// Pads each column to its widest cell. The first `words` columns are aligned left, and the others right.
fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    words: usize,
) -> Vec<String> {
    let rows: Vec<[String; N]> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).fold(0, usize::max).min(60));
    let cell = |(column, text): (usize, &String)| match widths[column] {
        width if column < words => format!("{text:<width$}"),
        width => format!("{text:>width$}"),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<Vec<String>>().join("  ")).collect()
}

pub fn list(List { host, connections }: &List) -> Vec<String> {
    let count = |name: &&str| {
        host.verdicts
            .get(*name)
            .filter(|&&count| count > 0)
            .map(|count| format!(", {count} {}", verdict_words(name, None)))
    };
    let counts: String = Verdict::NAMES.iter().filter_map(count).collect();
    let row = |one: &Connection| {
        [
            one.id.clone() + if one.is_recorded { "*" } else { "" },
            one.user_id.clone().unwrap_or("-".to_owned()),
            one.address.clone(),
            verdict(one),
            format!("{:.0}", one.rtt_ms),
            percent(one.loss),
            percent(one.inbound_loss),
            format!("{:.0}", one.path_queue_ms.max(one.inbound_path_queue_ms)),
            format!("{:.0}", one.send_queue_delay_ms),
            format!("{:.0}", one.since_heard_ms),
        ]
    };
    let header =
        ["id", "user", "address", "verdict", "rtt", "loss out", "in", "path queue", "send queue", "heard"];
    let top = [format!("{} connected{counts}", host.connections), delays(host), String::new()];
    top.into_iter().chain(table(header, connections.iter().map(row), 4)).collect()
}

fn explanation(connection: &Connection) -> &'static str {
    match (connection.verdict.as_str(), connection.way.as_deref()) {
        ("healthy", _) => "the network is not the cause",
        ("silent", _) => "nothing comes from the peer, and it does not answer",
        ("losing", _) => "the path drops packets, and no queue explains it",
        ("link_full", _) => "the path carries no more, because of this game or of other traffic",
        ("over_budget", Some("inbound")) => "the peer's game sends more than its path or its cap takes",
        ("over_budget", _) => "the game sends more than the path or the cap takes",
        ("not_reading", _) => "the peer's host answers, but its game takes no messages",
        ("overloaded", _) => "the server is behind with its work; see the shard's line",
        _ => "",
    }
}

/// `earlier` is a look at the same connection, and how long ago that was.
pub fn detail(now: &Detail, earlier: Option<(&Detail, Duration)>) -> Vec<String> {
    let one = &now.connection;
    let user = one.user_id.as_ref().map_or(String::new(), |id| format!(", user {id}"));
    let recorded = if one.is_recorded { ", being recorded" } else { "" };
    let figures = [
        (
            "connection",
            format!("{} from {}{user}, open for {} s{recorded}", one.id, one.address, one.age_seconds),
        ),
        ("verdict", format!("{}: {}", verdict(one), explanation(one))),
        ("last heard", format!("{:.0} ms ago", one.since_heard_ms)),
        (
            "round trip",
            format!(
                "{:.1} ms; least {:.1}, latest {:.1}, jitter {:.1}",
                one.rtt_ms, one.min_rtt_ms, one.latest_rtt_ms, one.jitter_ms
            ),
        ),
        ("loss", format!("{} out, {} in", percent(one.loss), percent(one.inbound_loss))),
        ("path queue", format!("{:.0} ms out, {:.0} ms in", one.path_queue_ms, one.inbound_path_queue_ms)),
        ("send queue", format!("{:.0} ms", one.send_queue_delay_ms)),
        (
            "bandwidth",
            format!(
                "{:.1} kB/s, in datagrams of up to {} bytes",
                one.bandwidth as f64 / 1e3,
                one.datagram_size
            ),
        ),
        ("shard", format!("{}: {}", one.shard, delays(&now.shard))),
    ];
    let lines = figures.into_iter().map(|(name, value)| format!("{name:<12}{value}"));
    lines.chain([String::new()]).chain(channels(&now.channels, earlier)).collect()
}

fn channels(channels: &[Channel], earlier: Option<(&Detail, Duration)>) -> Vec<String> {
    let rate = |now: &Channel, bytes: fn(&Channel) -> u64| {
        earlier.map_or("-".to_owned(), |(earlier, span)| {
            let before = earlier.channels.iter().find(|then| then.channel == now.channel).map_or(0, bytes);
            format!("{:.1}", bytes(now).saturating_sub(before) as f64 / 1e3 / span.as_secs_f64())
        })
    };
    let row = |one: &Channel| {
        [
            one.channel.to_string(),
            rate(one, |channel| channel.sent_bytes),
            rate(one, |channel| channel.received_bytes),
            one.sent_bytes.to_string(),
            one.received_bytes.to_string(),
            one.resends.to_string(),
            one.dropped_outgoing.to_string(),
            one.dropped_incoming.to_string(),
            one.queued_bytes.to_string(),
        ]
    };
    let header =
        ["channel", "kB/s out", "in", "bytes out", "in", "resends", "dropped out", "in", "bytes queued"];
    table(header, channels.iter().map(row), 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    tickwire_fuzz::target!(fuzz_inspect_answers, |json: &str| {
        if let Ok(answer) = serde_json::from_str::<List>(json) {
            assert_eq!(list(&answer).len(), LIST_HEADER + answer.connections.len());
        }
        if let Ok(answer) = serde_json::from_str::<Detail>(json) {
            assert!(detail(&answer, Some((&answer, Duration::from_secs(1)))).len() > answer.channels.len());
        }
    });
}
