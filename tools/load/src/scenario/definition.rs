//! A [`Scenario`], its presets, and how it becomes a [`LoadTest`].

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use tickwire::{Config, Mode, Protocol, PublicKey, TokenKey};

use super::bot::{Pacing, Reply, ScenarioBot, SharedStream, StreamSpec};
use super::payload::{HEADER_LEN, Payloads};
use super::tokens::Tokens;
use crate::error::{Error, invalid};
use crate::group::Group;
use crate::load_test::LoadTest;
use crate::protocols;
use crate::report::Threshold;
use crate::schedule::Schedule;
use crate::world::{INPUT_LEN, TICK_RATE};

/// A ready-made scenario, for the apps of `tickwire serve`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preset {
    /// Against `world`: a 32-byte unreliable input at 30 Hz.
    Tick,
    /// Against `echo`: 64 messages of 64 bytes in flight.
    Echo,
    /// Against `echo`: two messages of 1 MiB in flight.
    Bulk,
    /// Against `echo`: connect, exchange four messages, close, and start again.
    Churn,
    /// Stay connected.
    Idle,
}

impl Preset {
    /// The preset with this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Tick, Self::Echo, Self::Bulk, Self::Churn, Self::Idle];
        all.into_iter().find(|preset| format!("{preset:?}").eq_ignore_ascii_case(name))
    }
}

/// A test without its server's address.
#[derive(Clone)]
pub struct Scenario {
    pub(super) name: String,
    pub(super) schedule: Schedule,
    /// Each group, with the streams that its bots send.
    pub(super) groups: Vec<(Group, Vec<StreamSpec>)>,
    pub(super) thresholds: Vec<Threshold>,
    /// One entry for each group.
    pub(super) tokens: Vec<Option<Tokens>>,
    pub(super) files: Vec<PathBuf>,
}

pub(super) fn idle_group(name: &str) -> Group {
    Group::new(name, || ScenarioBot::new(Rc::new([]), Protocol::Native))
}

impl std::fmt::Debug for Scenario {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scenario").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Scenario {
    /// A scenario in which all clients connect, and then run the preset for `duration`.
    pub fn preset(preset: Preset, clients: usize, duration: Duration) -> Self {
        let echo = |size: usize, window: u32, count: Option<u32>| StreamSpec {
            delivery: Mode::ReliableOrdered.into(),
            is_mode_explicit: false,
            size,
            pacing: Pacing::Window(window),
            reply: Reply::Echo,
            count,
        };
        let stream = match preset {
            Preset::Tick => Some(StreamSpec {
                delivery: Mode::Unreliable.into(),
                is_mode_explicit: false,
                size: INPUT_LEN,
                pacing: Pacing::Rate(TICK_RATE.into()),
                reply: Reply::World,
                count: None,
            }),
            Preset::Echo => Some(echo(64, 64, None)),
            Preset::Bulk => Some(echo(1 << 20, 2, None)),
            Preset::Churn => Some(echo(64, 4, Some(4))),
            Preset::Idle => None,
        };
        let name = format!("{preset:?}").to_lowercase();
        let schedule = Schedule { initial: clients, stages: vec![(duration, clients)] };
        Self {
            groups: vec![(idle_group(&name), stream.into_iter().collect())],
            name,
            schedule,
            thresholds: Vec::new(),
            tokens: vec![None],
            files: Vec::new(),
        }
    }

    fn echo_streams(&mut self) -> impl Iterator<Item = &mut StreamSpec> {
        self.groups.iter_mut().flat_map(|group| &mut group.1).filter(|stream| stream.reply == Reply::Echo)
    }

    /// Makes every echoed stream send this many messages per second, from 0.001 to 1,000,000.
    /// [`against`](Self::against) checks the value.
    pub fn set_echo_rate(&mut self, rate: f64) {
        self.echo_streams().for_each(|stream| stream.pacing = Pacing::Rate(rate));
    }

    /// Sets the message size of every echoed stream, from 8 bytes to the limit of its mode.
    /// [`against`](Self::against) checks the value.
    pub fn set_echo_size(&mut self, size: usize) {
        self.echo_streams().for_each(|stream| stream.size = size);
    }

    /// Sets the mode of every echoed stream. [`against`](Self::against) fails if the protocol lacks it.
    pub fn set_echo_mode(&mut self, mode: Mode) {
        for stream in self.echo_streams() {
            (stream.delivery, stream.is_mode_explicit) = (mode.on(stream.delivery.channel()), true);
        }
    }

    /// The files that it was read from: the scenario file, its token keys and its traces. A program can check
    /// that its output replaces none of them.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The thresholds that its file sets. Its test has them too.
    pub fn thresholds(&self) -> &[Threshold] {
        &self.thresholds
    }

    /// The test of the server at `address`, by clients with these settings.
    pub fn against(&self, address: impl ToString, config: Config) -> Result<LoadTest, Error> {
        let test = LoadTest::new(address).name(&self.name).thresholds(&self.thresholds);
        let (mut test, protocol) =
            (LoadTest { schedule: self.schedule.clone(), ..test }, config.wire_protocol());
        for ((group, streams), tokens) in self.groups.iter().zip(&self.tokens) {
            let streams: Vec<StreamSpec> = streams
                .iter()
                .map(|stream| {
                    adapt_stream(stream, &config, group.session.is_some() || stream.count.is_some())
                })
                .collect::<Result<_, _>>()?;
            let prefix = protocols::prefix(protocol);
            let shared: Rc<[SharedStream]> = streams
                .iter()
                .map(|stream| SharedStream {
                    spec: stream.clone(),
                    payloads: RefCell::new(Payloads::new(prefix, stream.size)),
                })
                .collect();
            let in_flight = |stream: &StreamSpec| {
                (if let Pacing::Window(window) = stream.pacing { window as usize } else { 4 }, stream.size)
            };
            let group = Group {
                make_bot: Rc::new(move || Box::new(ScenarioBot::new(shared.clone(), protocol))),
                in_flight: streams.iter().map(in_flight).collect(),
                is_idle: streams.is_empty(),
                credentials: tokens
                    .as_ref()
                    .map(|tokens| tokens.make_credentials(&test.address))
                    .transpose()?,
                ..group.clone()
            };
            test = test.group(group);
        }
        Ok(test.config(config))
    }

    /// Gives every client that has no tokens of its own a connect token, with its number for the user id.
    pub fn use_tokens(&mut self, key: TokenKey, server_key: PublicKey) {
        for tokens in &mut self.tokens {
            tokens.get_or_insert_with(|| Tokens { key: key.clone(), server_key, user_data: String::new() });
        }
    }
}

/// Adapts a stream's mode and size to the clients' protocol and limits, or says why they cannot send it.
fn adapt_stream(stream: &StreamSpec, config: &Config, leaves: bool) -> Result<StreamSpec, Error> {
    let (protocol, wanted, channel) =
        (config.wire_protocol(), stream.delivery.mode(), stream.delivery.channel());
    let (mode, prefix) = (protocols::nearest_mode(protocol, wanted), protocols::prefix(protocol).len());
    let limit = config.message_size_limit(mode.on(channel));
    // A message of exactly the size limit is shortened by the prefix, so that the same test runs on each
    // protocol.
    let (size, limit) = (
        if stream.size == limit { limit.saturating_sub(prefix) } else { stream.size },
        limit.saturating_sub(prefix),
    );
    let loses_channel = protocol == Protocol::RakNet && matches!(mode, Mode::Unreliable | Mode::Reliable);
    Err(match stream.pacing {
        _ if mode != wanted && stream.is_mode_explicit => {
            invalid(format_args!("{protocol} has no {wanted} mode"))
        }
        _ if loses_channel && channel != 0 => {
            invalid(format_args!("{protocol} has no channels in the {mode} mode"))
        }
        _ if protocol == Protocol::Radon && leaves => invalid("radon has no way to leave and connect again"),
        _ if !(HEADER_LEN..=limit).contains(&size) => {
            invalid(format_args!("a size of {size} is not from {HEADER_LEN} to {limit}, the limit of {mode}"))
        }
        Pacing::Rate(rate) if !(0.001..=1e6).contains(&rate) => {
            invalid(format_args!("a rate of {rate} is not from 0.001 to 1000000"))
        }
        _ => return Ok(StreamSpec { delivery: mode.on(channel), size, ..stream.clone() }),
    })
}
