//! A trace's page: who it is about, its verdicts over time, and the charts.

use std::ops::Range;

use tickwire::Verdict;
use tickwire_load::chart::{LEFT, RIGHT_MARGIN};
use tickwire_load::page::{document, escape, section, tiles};

use super::charts::{Charts, WIDTH};
use super::file::{Event, Header, Trace};
use crate::inspect::verdict_words;

const MAX_ROWS: usize = 100;

/// A stretch of time with one verdict.
struct Spell {
    span: Range<f64>,
    words: String,
    /// The verdict's place among the names, for its colour.
    kind: usize,
}

fn spells(charts: &Charts) -> Vec<Spell> {
    let mut spells: Vec<Spell> = Vec::new();
    for (at, state) in charts.trace.states() {
        let words = verdict_words(&state.verdict, state.way.as_deref());
        if spells.last().is_none_or(|last| last.words != words) {
            let at = at.clamp(charts.span.start, charts.span.end);
            spells.last_mut().into_iter().for_each(|last| last.span.end = at);
            let kind =
                Verdict::NAMES.iter().position(|name| *name == state.verdict).unwrap_or(Verdict::NAMES.len());
            spells.push(Spell { span: at..charts.span.end, words, kind });
        }
    }
    spells.retain(|spell| !spell.span.is_empty());
    spells
}

fn verdict_band(charts: &Charts, spells: &[Spell]) -> String {
    let x = |at: f64| LEFT + (WIDTH - RIGHT_MARGIN - LEFT) * (at - charts.span.start) / charts.length();
    let bar = |Spell { span, words, kind }: &Spell| {
        let (left, width, words) = (x(span.start), x(span.end) - x(span.start), escape(words));
        let label = if width > 7.0 * words.len() as f64 + 8.0 {
            format!(r#"<text x="{:.1}" y="18">{words}</text>"#, left + 5.0)
        } else {
            String::new()
        };
        format!(
            r#"<rect class="v{kind}" x="{left:.1}" width="{width:.1}" height="28"><title>{words}</title></rect>{label}"#
        )
    };
    let bars: String = spells.iter().map(bar).collect();
    format!(
        r#"<figure class="band"><svg viewBox="0 0 {WIDTH} 28" role="img" aria-label="Verdicts over time">{bars}</svg></figure>"#
    )
}

fn trouble_table(spells: &[Spell]) -> String {
    let row = |Spell { span, words, .. }: &Spell| {
        format!("<tr><td>{}<td>{:.1} s<td>{:.1} s", escape(words), span.start, span.end - span.start)
    };
    let troubles: Vec<String> = spells.iter().filter(|spell| spell.kind != 0).map(row).collect();
    let more = troubles
        .len()
        .checked_sub(MAX_ROWS + 1)
        .map_or(String::new(), |more| format!("<p>And {} more.</p>", more + 1));
    match troubles[..troubles.len().min(MAX_ROWS)].concat() {
        rows if rows.is_empty() => rows,
        rows => format!("<table><tr><th>verdict<th>from<th>for{rows}</table>{more}"),
    }
}

fn summary(charts: &Charts, spells: &[Spell]) -> String {
    let events = || charts.trace.events.iter().filter(|(at, _)| charts.shows(*at)).map(|(_, event)| event);
    let count = |is_kind: fn(&Event) -> bool| events().filter(|event| is_kind(event)).count().to_string();
    let ill = spells
        .iter()
        .filter(|spell| spell.kind != 0)
        .fold(0.0, |sum, spell| sum + spell.span.end - spell.span.start);
    let oldest = charts.snapshot_ages().concat().into_iter().map(|(_, age)| age).reduce(f64::max);
    let figures = [
        Some((format!("{:.1} s", charts.length()), "shown")),
        Some((format!("{ill:.1} s"), "not healthy")),
        oldest.map(|age| (format!("{age:.0} ms"), "oldest snapshot")),
        Some((count(|event| matches!(event, Event::Sent {})), "packets sent")),
        Some((count(|event| matches!(event, Event::Lost { .. })), "lost")),
        Some((count(|event| matches!(event, Event::Received {})), "received")),
    ];
    tiles(figures.into_iter().flatten())
}

fn notes(charts: &Charts) -> String {
    let (trace, packets_from) = (charts.trace, charts.trace.first_packet_at());
    let ending = trace.events.iter().find_map(|(at, event)| match event {
        Event::Ended { reason } => {
            Some(format!("The connection ended at {at:.1} s: {}.", reason.replace('_', " ")))
        }
        _ => None,
    });
    let is_short = packets_from > charts.span.start + 3.0;
    let short = is_short.then(|| format!("Packets were kept only from {packets_from:.1} s on, so their counts and the snapshot ages start there."));
    let cut = trace.is_cut_short.then(|| "The file is cut short, and is drawn as far as it goes.".to_owned());
    [ending, short, cut]
        .into_iter()
        .flatten()
        .map(|note| format!(r#"<p class="note">{}</p>"#, escape(&note)))
        .collect()
}

pub fn draw(trace: &Trace, span: Range<f64>) -> String {
    let (Header { protocol, connection, address, user_id, .. }, charts) =
        (&trace.header, Charts { trace, span });
    let user = user_id.as_ref().map_or(String::new(), |id| format!(", user {id}"));
    let (peer, spells) = (
        format!("The peer is {address}{user}, on the {protocol} protocol. Outbound is towards it."),
        spells(&charts),
    );
    let body = [
        format!(r#"<p class="dim">{}</p>"#, escape(&peer)),
        summary(&charts, &spells),
        notes(&charts),
        format!(
            r#"<div class="wide"><div class="timeline">{}{}</div></div>"#,
            verdict_band(&charts, &spells),
            charts.all()
        ),
        section("When it was not healthy", &trouble_table(&spells)),
    ];
    document(&format!("Connection {connection}"), include_str!("page.css"), &body.concat())
}
