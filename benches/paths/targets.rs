//! The first table: each path, and what a game must get on it.

use std::time::Duration;

use tickwire::sim::{Link, Tcp};

use crate::paths::rows::{self, SlowFrames};
use crate::sockets;
use crate::table::Target::{self, AtLeast, AtMost};
use crate::table::{Measure, Row};
use crate::traces::Recording;

/// How often a row runs that depends on chance.
const SEEDS: u64 = 3;
const STREAM_MINUTES: u64 = 10;
/// The least share in percent, and the most age added in milliseconds.
const TRACES: [(&str, f64, f64); 3] = [
    ("ATT-LTE-driving-2016", 55.0, 110.0),
    ("Verizon-LTE-short", 80.0, 75.0),
    ("TMobile-UMTS-driving", 70.0, 400.0),
];

pub fn rows() -> Vec<Row> {
    [changing_paths(), narrow_paths(), slow_clients(), lossy_paths(), shared_paths()]
        .into_iter()
        .flatten()
        .collect()
}

pub fn download(download: rows::Download, share: Target, age_added: Target) -> [Measure; 2] {
    [
        Measure::percent("share", download.share, share),
        Measure::millis("p90 age added", download.age_added, age_added),
    ]
}

pub fn on_traces(Recording { name, down, up }: Recording) -> Row {
    let targets = TRACES.iter().find(|(known, ..)| *known == name);
    let (share, age) = targets.map_or((Target::None, Target::None), |it| (AtLeast(it.1), AtMost(it.2)));
    Row::new(format!("trace {name}"), 1, move |seed| {
        download(rows::on_traces(seed, down.clone(), up.clone()), share, age)
    })
}

fn changing_paths() -> Vec<Row> {
    let jitter = |millis| {
        Row::new(format!("jitter of {millis} ms"), SEEDS, move |seed| {
            [Measure::percent(
                "download's share",
                rows::jitter(seed, Duration::from_millis(millis)),
                AtLeast(80.0),
            )]
        })
    };
    vec![
        jitter(10),
        jitter(20),
        jitter(30),
        Row::new("one 1 MB message, jitter of 20 ms, no bottleneck", SEEDS, |seed| {
            [Measure::millis("time", rows::message_through_jitter(seed), AtMost(800.0))]
        }),
        Row::new("round trip steps from 40 to 100 ms", SEEDS, |seed| {
            [Measure::percent("share, seconds 2 to 7 after", rows::step_under_download(seed), AtLeast(70.0))]
        }),
        Row::new("round trip steps from 30 to 150 ms, 1,200 B at 60 Hz", SEEDS, |seed| {
            let step = rows::step_under_snapshots(seed);
            [
                Measure::percent("snapshots arriving", step.arriving, AtLeast(90.0)),
                Measure::millis("late for", step.late_for, AtMost(3000.0)),
            ]
        }),
        Row::new("link falls from 20 Mbit/s to 200 kbit/s", SEEDS, |seed| {
            [Measure::millis("p90 age, from 12 s after", rows::fall(seed), AtMost(400.0))]
        }),
    ]
}

fn narrow_paths() -> Vec<Row> {
    vec![
        Row::new("1 Mbit/s policer, with a download", 1, |seed| {
            let policed = rows::policer(seed);
            [
                Measure::new("sent", policed.kilobits_per_second_sent, " kbit/s", AtMost(1250.0)),
                Measure::percent("snapshots arriving", policed.arriving, AtLeast(90.0)),
                Measure::percent("share", policed.share, Target::None),
            ]
        }),
        Row::new("128 kbit/s policer, 520 B snapshots", 1, |seed| {
            [Measure::percent("snapshots arriving", rows::thin_policer(seed).arriving, AtLeast(75.0))]
        }),
        Row::new("128 kbit/s, game obeys its budget", 1, |seed| {
            let budgeted = rows::budget(seed);
            [
                Measure::millis("p99 age", budgeted.p99_age, AtMost(200.0)),
                Measure::percent("share", budgeted.share, AtLeast(65.0)),
            ]
        }),
        Row::new("2 Mbit/s, game obeys its budget beside a download", 1, |seed| {
            let budgeted = rows::budget_beside_download(seed);
            [
                Measure::percent("ticks with a snapshot", budgeted.ticks_sent, AtLeast(95.0)),
                Measure::percent("share", budgeted.share, AtLeast(80.0)),
            ]
        }),
        Row::new("20 kB messages echoed through 2 Mbit/s", 1, |seed| {
            [Measure::percent("share, both ways at once", rows::echo(seed), AtLeast(80.0))]
        }),
    ]
}

fn slow_clients() -> Vec<Row> {
    let frames = |frames: SlowFrames| {
        [
            Measure::percent("snapshots arriving", frames.arriving, AtLeast(99.0)),
            Measure::millis("p95 age", frames.p95_age, AtMost(200.0)),
        ]
    };
    let time = |time| [Measure::millis("time", time, AtMost(350.0))];
    vec![
        Row::new("248 kB/s to a client polled every 50 ms", 1, move |seed| frames(rows::slow_frames(seed))),
        Row::new("248 kB/s, 50 ms frames, on real sockets", 1, move |_| frames(sockets::slow_frames())),
        Row::new("200 kB to a client polled at 30 Hz", 1, move |seed| {
            time(rows::message_to_polled_client(seed))
        }),
        Row::new("200 kB, 30 Hz frames, on real sockets", SEEDS, move |_| {
            time(sockets::message_to_polled_client())
        }),
    ]
}

fn lossy_paths() -> Vec<Row> {
    let row = |loss: &str, link: Link, latency, bytes| {
        Row::new(format!("{loss}, ordered 32 B at 60 Hz"), 1, move |_| {
            let stream = rows::ordered_stream(0..STREAM_MINUTES, link.clone());
            [
                Measure::millis("p99 latency", stream.p99_latency, AtMost(latency)),
                Measure::new("bytes a message", stream.bytes_per_message, "", AtMost(bytes)),
            ]
        })
    };
    vec![
        row("5% loss in bursts of 3", Link::default().burst_loss(0.05, 3.0), 150.0, 260.0),
        row("20% loss", Link::default().loss(0.2), 85.0, 260.0),
        row("5% loss", Link::default().loss(0.05), 68.0, 200.0),
        row("no loss", Link::default(), 51.0, 130.0),
    ]
}

fn shared_paths() -> Vec<Row> {
    let beside = |tcp| {
        Row::new(format!("beside one TCP flow, {tcp:?}"), SEEDS, move |seed| {
            [Measure::percent("share", rows::beside_tcp(seed, tcp), AtLeast(25.0))]
        })
    };
    vec![
        beside(Tcp::Reno),
        beside(Tcp::Cubic),
        Row::new("two of our flows", 1, |seed| {
            let [first, second] = rows::two_flows(seed);
            [
                Measure::percent("share together", first + second, AtLeast(80.0)),
                Measure::percent(
                    "the smaller over the larger",
                    first.min(second) / first.max(second),
                    AtLeast(50.0),
                ),
            ]
        }),
        Row::new("clean bottleneck", 1, |seed| {
            download(rows::clean_bottleneck(seed), AtLeast(80.0), AtMost(50.0))
        }),
    ]
}
