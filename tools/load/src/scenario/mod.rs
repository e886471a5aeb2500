//! Tests that need no code: the presets, and scenario files.

mod bots;
mod file;
mod probe;
mod section;
mod ticks;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tickwire::{Config, Mode, Protocol};

use crate::schedule::Schedule;
use crate::world::{INPUT_LEN, TICK_RATE};
use crate::{Error, Group, LoadTest, Threshold, dialect, invalid};
use bots::{Pace, Part, Reply, Scripted, Stream};
use probe::{HEADER, Probes};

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
    name: String,
    schedule: Schedule,
    /// Each with the streams that its bots play.
    groups: Vec<(Group, Vec<Stream>)>,
    thresholds: Vec<Threshold>,
    tokens: Vec<Option<file::Tokens>>,
    files: Vec<PathBuf>,
}

fn idle_group(name: &str) -> Group {
    Group::new(name, || Scripted::new(Rc::new([]), Protocol::Native))
}

impl std::fmt::Debug for Scenario {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scenario").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Scenario {
    /// All clients connect, and then play for `duration`.
    pub fn preset(preset: Preset, clients: usize, duration: Duration) -> Self {
        let echo = |size: usize, window: u32, count: Option<u32>| Stream {
            delivery: Mode::ReliableOrdered.into(),
            has_own_mode: false,
            size,
            pace: Pace::Window(window),
            reply: Reply::Echo,
            count,
        };
        let stream = match preset {
            Preset::Tick => Some(Stream {
                delivery: Mode::Unreliable.into(),
                has_own_mode: false,
                size: INPUT_LEN,
                pace: Pace::Rate(TICK_RATE.into()),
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

    /// Reads a TOML file. Paths in it are relative to its folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        file::parse(path.as_ref(), &tickwire::settings::read_text(path.as_ref()).map_err(invalid)?)
    }

    /// Changes every stream that is echoed: to a schedule of `rate` per second, to another size, or to another mode.
    #[doc(hidden)]
    pub fn adjust(&mut self, rate: Option<f64>, size: Option<usize>, mode: Option<Mode>) {
        for stream in
            self.groups.iter_mut().flat_map(|group| &mut group.1).filter(|stream| stream.reply == Reply::Echo)
        {
            stream.pace = rate.map_or(stream.pace, Pace::Rate);
            stream.size = size.unwrap_or(stream.size);
            stream.has_own_mode |= mode.is_some();
            stream.delivery = mode.map_or(stream.delivery, |mode| mode.on(stream.delivery.channel()));
        }
    }

    /// The files that it was read from: its own, and its keys.
    #[doc(hidden)]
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
            let streams: Vec<Stream> = streams
                .iter()
                .map(|stream| fit(stream, &config, group.session.is_some() || stream.count.is_some()))
                .collect::<Result<_, _>>()?;
            let prefix = dialect::prefix(protocol);
            let parts: Rc<[Part]> = streams
                .iter()
                .map(|stream| (stream.clone(), RefCell::new(Probes::new(prefix, stream.size))))
                .collect();
            let in_flight = |stream: &Stream| {
                (if let Pace::Window(window) = stream.pace { window as usize } else { 4 }, stream.size)
            };
            let group = Group {
                make_bot: Rc::new(move || Box::new(Scripted::new(parts.clone(), protocol))),
                in_flight: streams.iter().map(in_flight).collect(),
                is_idle: streams.is_empty(),
                credentials: tokens.as_ref().map(|tokens| tokens.issuer(&test.address)).transpose()?,
                ..group.clone()
            };
            test = test.group(group);
        }
        Ok(test.config(config))
    }

    /// Gives every client that has no tokens of its own a connect token, with its number for the user id.
    pub fn use_tokens(&mut self, key: tickwire::TokenKey, server_key: tickwire::PublicKey) {
        self.tokens.iter_mut().for_each(|tokens| {
            _ = tokens.get_or_insert(file::Tokens { key: key.clone(), server_key, user_data: String::new() })
        });
    }
}

/// The stream as clients with these settings can play it, or why they cannot.
fn fit(stream: &Stream, config: &Config, leaves: bool) -> Result<Stream, Error> {
    let (protocol, wanted, channel) =
        (config.wire_protocol(), stream.delivery.mode(), stream.delivery.channel());
    let (mode, prefix) = (dialect::nearest_mode(protocol, wanted), dialect::prefix(protocol).len());
    let limit = config.message_size_limit(mode.on(channel));
    // A message that fills the limit makes room for the prefix, so that the same test runs on each protocol.
    let (size, limit) = (
        if stream.size == limit { limit.saturating_sub(prefix) } else { stream.size },
        limit.saturating_sub(prefix),
    );
    let loses_channel = protocol == Protocol::RakNet && matches!(mode, Mode::Unreliable | Mode::Reliable);
    Err(match stream.pace {
        _ if mode != wanted && stream.has_own_mode => {
            invalid(format_args!("{protocol} has no {wanted} mode"))
        }
        _ if loses_channel && channel != 0 => {
            invalid(format_args!("{protocol} has no channels in the {mode} mode"))
        }
        _ if protocol == Protocol::Radon && leaves => invalid("radon has no way to leave and connect again"),
        _ if !(HEADER..=limit).contains(&size) => {
            invalid(format_args!("a size of {size} is not from {HEADER} to {limit}, the limit of {mode}"))
        }
        Pace::Rate(rate) if !(0.001..=1e6).contains(&rate) => {
            invalid(format_args!("a rate of {rate} is not from 0.001 to 1000000"))
        }
        _ => return Ok(Stream { delivery: mode.on(channel), size, ..stream.clone() }),
    })
}
