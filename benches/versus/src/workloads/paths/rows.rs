//! The harness's rows that quinn can run: it has no send budget, and no client that is polled.

use std::time::Duration;

use tickwire::sim::{Link, Tcp};

use super::contender::Contender;
use crate::harness::rows;
use crate::table::{figure, percent};
use crate::traces::Recording;

const DOWNLOAD: &str = "share; p90 age added";

pub struct Row {
    pub path: String,
    pub measure: &'static str,
    pub run: Box<dyn Fn(Contender) -> String + Sync>,
}

fn row(path: &str, measure: &'static str, run: impl Fn(Contender) -> String + Sync + 'static) -> Row {
    Row { path: path.to_owned(), measure, run: Box::new(run) }
}

fn time(span: Duration) -> String {
    if span == Duration::MAX {
        "never".to_owned()
    } else {
        format!("{} ms", figure(span.as_secs_f64() * 1e3))
    }
}

fn download(download: rows::Download) -> String {
    format!("{}; {}", percent(download.share), time(download.age_added))
}

fn jitter(millis: u64) -> Row {
    row(&format!("jitter of {millis} ms"), "download's share", move |contender| {
        percent(rows::jitter(contender, Duration::from_millis(millis)))
    })
}

fn stream(loss: &str, link: Link) -> Row {
    row(&format!("{loss}, ordered 32 B at 60 Hz"), "p99; bytes a message", move |contender| {
        let stream = rows::ordered_stream([contender], link.clone());
        format!("{}; {:.0}", time(stream.p99_latency), stream.bytes_per_message)
    })
}

pub fn recorded(Recording { name, down, up }: Recording) -> Row {
    row(&format!("trace {name}"), DOWNLOAD, move |it| download(rows::on_traces(it, down.clone(), up.clone())))
}

pub fn generated() -> Vec<Row> {
    vec![
        row("one 1 MB message, jitter of 20 ms, no bottleneck", "time", |it| {
            time(rows::message_through_jitter(it))
        }),
        jitter(10),
        jitter(20),
        jitter(30),
        row("round trip steps from 40 to 100 ms", "share, seconds 2 to 7 after", |it| {
            percent(rows::step_under_download(it))
        }),
        row("round trip steps from 30 to 150 ms, 1,200 B at 60 Hz", "arriving; late for", |it| {
            let step = rows::step_under_snapshots(it);
            format!("{}; {}", percent(step.arriving), time(step.late_for))
        }),
        row("link falls from 20 Mbit/s to 200 kbit/s", "p90 age, from 12 s after", |it| time(rows::fall(it))),
        row("1 Mbit/s policer, with a download", "sent; snapshots arriving", |it| {
            let policed = rows::policer(it);
            format!("{} kbit/s; {}", figure(policed.kilobits_per_second_sent), percent(policed.arriving))
        }),
        row("128 kbit/s policer, 520 B snapshots", "arriving", |it| percent(rows::thin_policer(it).arriving)),
        row("20 kB messages echoed through 2 Mbit/s", "share, both ways at once", |it| {
            percent(rows::echo(it))
        }),
        stream("5% loss in bursts of 3", Link::default().burst_loss(0.05, 3.0)),
        stream("20% loss", Link::default().loss(0.2)),
        stream("5% loss", Link::default().loss(0.05)),
        stream("no loss", Link::default()),
        row("beside one TCP flow, Cubic", "share", |it| percent(rows::beside_tcp(it, Tcp::Cubic))),
        row("clean bottleneck", DOWNLOAD, |it| download(rows::clean_bottleneck(it))),
    ]
}
