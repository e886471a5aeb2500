//! What one player of a scenario does: steps in order, and streams beside them.

use std::ops::RangeInclusive;
use std::time::Duration;

use tickwire::{Config, Delivery, Mode, Protocol};

use super::payload::HEADER_LEN;
use super::template::{Pattern, Template};
use crate::error::{Error, invalid};
use crate::group::Workload;
use crate::protocols;

/// A mode and a channel.
#[derive(Clone, Copy)]
pub struct Way {
    pub delivery: Delivery,
    /// Whether the user chose the mode. If not, it is replaced on a protocol that lacks it.
    pub is_mode_explicit: bool,
}

impl From<Mode> for Way {
    fn from(mode: Mode) -> Self {
        Self { delivery: mode.into(), is_mode_explicit: false }
    }
}

/// When a stream sends.
#[derive(Clone, Copy, PartialEq)]
pub enum Pacing {
    /// This many times per second, whatever comes back.
    Rate(f64),
    /// Whenever it has fewer than this many messages unanswered.
    Window(u32),
}

/// What the server does with a stream's messages.
#[derive(Clone, PartialEq)]
pub enum Reply {
    Echo,
    /// They are inputs to the `world` app.
    World,
    None,
    /// It answers each with a message of this pattern.
    Each(Pattern),
    /// Its messages of this pattern name the newest that it has, which answers the earlier ones too.
    Latest(Pattern),
}

#[derive(Clone)]
pub enum Content {
    /// A number, a time and a filler, of this many bytes together.
    Generated(usize),
    Template(Template),
}

/// A series of messages in one mode and channel.
#[derive(Clone)]
pub struct StreamSpec {
    pub way: Way,
    pub content: Content,
    pub pacing: Pacing,
    pub reply: Reply,
    /// The number of messages to send. The client leaves when every stream with a count has sent them.
    pub count: Option<u32>,
    /// The name and the timeout of the operation that each message is.
    pub operation: Option<(String, Duration)>,
    /// The step that starts it, by succeeding.
    pub after: Option<String>,
}

impl StreamSpec {
    /// One of the presets' streams.
    pub fn generated(mode: Mode, size: usize, pacing: Pacing, reply: Reply) -> Self {
        Self {
            way: mode.into(),
            content: Content::Generated(size),
            pacing,
            reply,
            count: None,
            operation: None,
            after: None,
        }
    }

    pub fn size(&self) -> usize {
        match &self.content {
            Content::Generated(size) => *size,
            Content::Template(template) => template.least_len(),
        }
    }

    /// Whether one of its messages may rightly go unanswered.
    pub fn is_unreliable(&self) -> bool {
        let mode = self.way.delivery.mode();
        !mode.is_reliable() || mode.is_sequenced()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnFailure {
    /// The client takes no more steps, and stays connected.
    Stop,
    Continue,
    Leave,
}

/// A step's wait for its reply, which is an operation.
#[derive(Clone)]
pub struct Wait {
    pub name: String,
    pub expect: Pattern,
    /// Each with its text, for the report.
    pub reject: Vec<(Pattern, String)>,
    /// It is over when this many messages, and this many bytes of them, have matched.
    pub replies: u32,
    pub bytes: usize,
    pub timeout: Duration,
    pub on_failure: OnFailure,
}

/// The steps of a journey are a list of these, in which a loop is a jump back.
#[derive(Clone)]
pub enum Instruction {
    /// Sends a message, waits for a reply, or does both.
    Exchange {
        way: Way,
        send: Option<Template>,
        wait: Option<Wait>,
    },
    Think(RangeInclusive<Duration>),
    /// Goes back to `start`, until what lies between has run this many times.
    Repeat {
        start: usize,
        times: Option<u32>,
    },
    Leave,
}

#[derive(Clone, Default)]
pub struct Journey {
    pub steps: Vec<Instruction>,
    pub streams: Vec<StreamSpec>,
    /// Its messages have their own first byte on RakNet, in place of the [prefix](protocols::prefix).
    pub is_raw: bool,
}

impl Journey {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.streams.is_empty()
    }

    pub fn prefix(&self, protocol: Protocol) -> &'static [u8] {
        if self.is_raw { &[] } else { protocols::prefix(protocol) }
    }

    pub fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.steps.iter().filter_map(|step| {
            if let Instruction::Exchange { wait, .. } = step { wait.as_ref() } else { None }
        })
    }

    fn leaves(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Instruction::Leave))
            || self.waits().any(|wait| wait.on_failure == OnFailure::Leave)
            || self.streams.iter().any(|stream| stream.count.is_some())
    }

    pub fn workload(&self) -> Workload {
        let of_stream = |stream: &StreamSpec| {
            (if let Pacing::Window(window) = stream.pacing { window as usize } else { 4 }, stream.size())
        };
        let size_of_step = |step: &Instruction| {
            let Instruction::Exchange { send, wait, .. } = step else { return None };
            send.as_ref().map(Template::least_len).max(wait.as_ref().map(|wait| wait.bytes))
        };
        let largest_step = self.steps.iter().filter_map(size_of_step).max().map(|size| (1, size));
        let of_streams = self
            .streams
            .iter()
            .filter_map(|stream| Some((stream.operation.clone()?.0, stream.is_unreliable())));
        let mut operations: Vec<(String, bool)> = Vec::new();
        for operation in self.waits().map(|wait| (wait.name.clone(), false)).chain(of_streams) {
            if !operations.contains(&operation) {
                operations.push(operation);
            }
        }
        Workload {
            in_flight: self.streams.iter().map(of_stream).chain(largest_step).collect(),
            operations,
            description: self.describe(),
        }
    }

    /// For the report, which must not show a message: it may hold a password.
    fn describe(&self) -> String {
        let names: Vec<&str> = self.waits().map(|wait| wait.name.as_str()).collect();
        let steps = (!self.steps.is_empty()).then(|| format!("steps {}", names.join(", ")));
        let streams = self.streams.iter().map(|stream| {
            let name = stream.operation.as_ref().map_or("a stream", |(name, _)| name);
            let pace = match stream.pacing {
                Pacing::Rate(rate) => format!("at {rate} Hz"),
                Pacing::Window(window) => format!("with {window} in flight"),
            };
            format!("{name} of {} bytes {pace}, {}", stream.size(), stream.way.delivery.mode())
        });
        if self.is_empty() {
            "idle".to_owned()
        } else {
            steps.into_iter().chain(streams).collect::<Vec<_>>().join("; ")
        }
    }

    /// Adapts its modes and sizes to the clients' protocol and limits, or says why they cannot run it.
    pub fn adapted(&self, config: &Config, has_sessions: bool) -> Result<Self, Error> {
        let (mut journey, prefix) = (self.clone(), self.prefix(config.wire_protocol()).len());
        if config.wire_protocol() == Protocol::Radon && !self.is_empty() && (has_sessions || self.leaves()) {
            return Err(invalid("radon has no way to leave and connect again"));
        }
        for step in &mut journey.steps {
            if let Instruction::Exchange { way, send: Some(template), wait } = step {
                let checked = way
                    .adapt(config)
                    .and_then(|limit| check_size(template.least_len(), 0, limit.saturating_sub(prefix), way));
                let name = wait.as_ref().map_or("a step".to_owned(), |wait| format!("`{}`", wait.name));
                checked.map_err(|problem| invalid(format_args!("{name}: {problem}")))?;
            }
        }
        journey.streams.iter_mut().try_for_each(|stream| stream.adapt(config, prefix))?;
        Ok(journey)
    }
}

fn check_size(size: usize, least: usize, limit: usize, way: &Way) -> Result<(), Error> {
    let mode = way.delivery.mode();
    let wrong =
        || invalid(format_args!("a size of {size} is not from {least} to {limit}, the limit of {mode}"));
    (least..=limit).contains(&size).then_some(()).ok_or_else(wrong)
}

impl Way {
    /// Returns the largest message that can go this way.
    fn adapt(&mut self, config: &Config) -> Result<usize, Error> {
        let (protocol, wanted, channel) =
            (config.wire_protocol(), self.delivery.mode(), self.delivery.channel());
        let mode = protocols::nearest_mode(protocol, wanted);
        if mode != wanted && self.is_mode_explicit {
            return Err(invalid(format_args!("{protocol} has no {wanted} mode")));
        } else if protocol == Protocol::RakNet
            && matches!(mode, Mode::Unreliable | Mode::Reliable)
            && channel != 0
        {
            return Err(invalid(format_args!("{protocol} has no channels in the {mode} mode")));
        }
        self.delivery = mode.on(channel);
        Ok(config.message_size_limit(self.delivery))
    }
}

impl StreamSpec {
    fn adapt(&mut self, config: &Config, prefix: usize) -> Result<(), Error> {
        let (limit, mut least) = (self.way.adapt(config)?, 0);
        if let Content::Generated(size) = &mut self.content {
            // A message of exactly the size limit is shortened by the prefix, so that the same test runs on each
            // protocol.
            (*size, least) = (if *size == limit { limit.saturating_sub(prefix) } else { *size }, HEADER_LEN);
        }
        check_size(self.size(), least, limit.saturating_sub(prefix), &self.way)?;
        match self.pacing {
            Pacing::Rate(rate) if !(0.001..=1e6).contains(&rate) => {
                Err(invalid(format_args!("a rate of {rate} is not from 0.001 to 1000000")))
            }
            _ => Ok(()),
        }
    }
}
