//! Asks a server's inspect endpoint about its connections.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, bail};
use minreq::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::usage;
use crate::options::Address;

const TIMEOUT_SECONDS: u64 = 5;
const MAX_HEADER_BYTES: usize = 8 << 10;
/// A full trace has about 5 MiB.
const MAX_BODY_BYTES: u64 = 32 << 20;

/// The figures of a whole host, or of one shard.
#[derive(Deserialize)]
pub struct Summary {
    pub connections: u64,
    pub verdicts: BTreeMap<String, u64>,
    pub loop_delay_ms: f64,
    pub event_delay_ms: f64,
    pub dropped_by_kernel: u64,
}

#[derive(Deserialize)]
pub struct Connection {
    pub id: String,
    pub shard: u32,
    pub address: String,
    pub user_id: Option<String>,
    pub age_seconds: u64,
    pub verdict: String,
    pub way: Option<String>,
    pub is_recorded: bool,
    pub since_heard_ms: f64,
    pub rtt_ms: f64,
    pub min_rtt_ms: f64,
    pub latest_rtt_ms: f64,
    pub jitter_ms: f64,
    pub loss: f64,
    pub inbound_loss: f64,
    pub path_queue_ms: f64,
    pub inbound_path_queue_ms: f64,
    pub send_queue_delay_ms: f64,
    pub bandwidth: u64,
    pub datagram_size: u64,
}

#[derive(Deserialize, Default, Clone, Copy)]
pub struct Channel {
    pub channel: u8,
    pub sent_bytes: u64,
    pub received_bytes: u64,
    pub resends: u64,
    pub dropped_outgoing: u64,
    pub dropped_incoming: u64,
    pub queued_bytes: u64,
}

#[derive(Deserialize)]
pub struct List {
    pub host: Summary,
    pub connections: Vec<Connection>,
}

#[derive(Deserialize)]
pub struct Detail {
    pub connection: Connection,
    pub channels: Vec<Channel>,
    pub shard: Summary,
}

/// A verdict in the words of [`tickwire::Verdict`].
pub fn verdict_words(name: &str, way: Option<&str>) -> String {
    match (name.replace('_', " "), way) {
        (words, Some("both")) => words + " both ways",
        (words, Some(way)) => format!("{words} {way}"),
        (words, None) => words,
    }
}

/// A connection's id, a user id, or an address. It goes into a URL, so it has only their characters.
pub fn selector(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_hexdigit() || ".:[]".contains(c);
    Some(text.trim().to_owned())
        .filter(|text| (1..64).contains(&text.len()) && text.chars().all(is_plain))
        .ok_or("expected a connection id such as 3.0, a user id, or an IP address with or without a port")
}

/// The endpoint has no such connection, or no such recording.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(String);

pub struct Inspector(pub Address);

impl Inspector {
    pub fn request(&self, method: Method, path: &str) -> anyhow::Result<String> {
        let address = &self.0.0;
        let request = minreq::Request::new(method, format!("http://{address}/connections{path}"))
            .with_timeout(TIMEOUT_SECONDS)
            .with_follow_redirects(false)
            .with_max_status_line_length(MAX_HEADER_BYTES)
            .with_max_headers_size(MAX_HEADER_BYTES);
        let unreachable = || format!("cannot ask {address}; was the server started with --inspect?");
        let (response, mut body) = (request.send_lazy().with_context(unreachable)?, String::new());
        let status = response.status_code;
        if Read::take(response, MAX_BODY_BYTES).read_to_string(&mut body)? as u64 == MAX_BODY_BYTES {
            bail!("{address} answers with over {} MiB", MAX_BODY_BYTES >> 20);
        }
        let problem = || body.lines().next().unwrap_or_default().chars().take(200).collect::<String>();
        match status {
            200 => Ok(body),
            400 => Err(usage(problem())),
            404 if path.starts_with('/') => Err(NotFound(problem()).into()),
            404 => bail!("{address} is not a server's --inspect address; it answers: {}", problem()),
            _ => bail!("{address} answers: {}", problem()),
        }
    }

    fn parse<T: DeserializeOwned>(&self, text: &str) -> anyhow::Result<T> {
        serde_json::from_str(text)
            .with_context(|| format!("{} is not a server's --inspect address", self.0.0))
    }

    pub fn list_path(find: Option<&str>, limit: usize) -> String {
        format!("?limit={limit}{}", find.map_or(String::new(), |find| format!("&find={find}")))
    }

    /// The worst first.
    pub fn list(&self, find: Option<&str>, limit: usize) -> anyhow::Result<List> {
        self.parse(&self.request(Method::Get, &Self::list_path(find, limit))?)
    }

    pub fn detail(&self, id: &str) -> anyhow::Result<Detail> {
        self.parse(&self.request(Method::Get, &format!("/{id}"))?)
    }

    /// The id of the one connection that matches.
    pub fn find(&self, wanted: &str) -> anyhow::Result<String> {
        match &self.list(Some(wanted), 4)?.connections[..] {
            [] => Err(NotFound(format!("no connection matches {wanted}")).into()),
            [only] => selector(&only.id).map_err(anyhow::Error::msg),
            several => {
                let ids: Vec<&str> = several.iter().map(|one| one.id.as_str()).collect();
                bail!("several connections match {wanted}, among them {}; name one of those", ids.join(", "))
            }
        }
    }

    /// `Put` turns a connection's recorder on, `Get` fetches its trace, and `Delete` turns it off.
    pub fn trace(&self, method: Method, id: &str) -> anyhow::Result<String> {
        self.request(method, &format!("/{id}/trace"))
    }
}
