//! Reads a trace. Events and fields of later releases are skipped.

use serde::Deserialize;

const VERSION: u32 = 1;

#[derive(Deserialize)]
pub struct Header {
    pub protocol: String,
    pub connection: String,
    pub address: String,
    pub user_id: Option<String>,
    written_at: u64,
}

/// Spans are in microseconds.
#[derive(Deserialize)]
pub struct State {
    pub rtt: u64,
    pub min_rtt: u64,
    pub latest_rtt: u64,
    pub path_queue: u64,
    pub inbound_path_queue: u64,
    pub send_queue_delay: u64,
    pub bandwidth: u64,
    pub window: u64,
    pub in_flight: u64,
    pub sent_bytes: u64,
    pub received_bytes: u64,
    pub loss_ppm: u64,
    pub inbound_loss_ppm: u64,
    pub verdict: String,
    pub way: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    State(State),
    Sent {},
    Received {},
    Acked {
        packet: u64,
        sent_at: Option<u64>,
        held: Option<u64>,
    },
    Lost {
        sent_at: u64,
    },
    SnapshotSent {
        packet: u64,
        waited: Option<u64>,
    },
    SnapshotReceived {},
    Ended {
        reason: String,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
struct Line {
    at: u64,
    #[serde(flatten)]
    event: Event,
}

pub struct Trace {
    pub header: Header,
    /// The host's time of the first event.
    start: u64,
    /// In order, each with its seconds since then.
    pub events: Vec<(f64, Event)>,
    pub length: f64,
    /// Whether its last line is incomplete, as after a crash.
    pub is_cut_short: bool,
}

fn parse_header(line: &str) -> Result<Header, String> {
    #[derive(Deserialize)]
    struct Version {
        tickwire_trace: u32,
    }
    match serde_json::from_str(line) {
        Ok(Version { tickwire_trace: VERSION }) => {
            serde_json::from_str(line).map_err(|problem| format!("its header is damaged: {problem}"))
        }
        Ok(Version { tickwire_trace: version }) => {
            Err(format!("it has version {version}, and this release reads {VERSION}"))
        }
        Err(_) => Err("it is not a Tickwire trace".to_owned()),
    }
}

impl Trace {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut texts = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).peekable();
        let header = parse_header(texts.next().map_or("", |(line, _)| line))?;
        let (mut lines, mut is_cut_short): (Vec<Line>, bool) = (Vec::new(), false);
        while let Some((text, number)) = texts.next() {
            match serde_json::from_str(text) {
                Ok(line) => lines.push(line),
                Err(problem) if problem.is_eof() && texts.peek().is_none() => is_cut_short = true,
                Err(problem) => return Err(format!("line {number} is damaged: {problem}")),
            }
        }
        lines.sort_by_key(|line| line.at);
        let (Some(first), Some(last)) = (lines.first(), lines.last()) else {
            return Err("it has no events; nothing happened while it was recorded".to_owned());
        };
        // A silent connection has few events, and its silence is what the page should show.
        let is_over = is_cut_short || lines.iter().any(|line| matches!(line.event, Event::Ended { .. }));
        let end = if is_over { last.at } else { last.at.max(header.written_at) };
        let mut trace = Self { header, start: first.at, events: Vec::new(), length: 0.0, is_cut_short };
        trace.events = lines.into_iter().map(|line| (trace.seconds(line.at), line.event)).collect();
        trace.length = trace.seconds(end);
        Ok(trace)
    }

    /// A time of the host's, as seconds since the first event.
    pub fn seconds(&self, at: u64) -> f64 {
        (at as f64 - self.start as f64) / 1e6
    }

    pub fn states(&self) -> impl Iterator<Item = (f64, &State)> {
        self.events
            .iter()
            .filter_map(|(at, event)| if let Event::State(state) = event { Some((*at, state)) } else { None })
    }

    /// When the packets begin. At a high packet rate the recorder keeps them for less long than the states.
    pub fn first_packet_at(&self) -> f64 {
        let is_packet = |event: &Event| matches!(event, Event::Sent {} | Event::Received {});
        self.events.iter().find(|(_, event)| is_packet(event)).map_or(self.length, |&(at, _)| at)
    }
}
