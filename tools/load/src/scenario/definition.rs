//! A [`Scenario`], its presets, and how it becomes a [`LoadTest`].

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use tickwire::{Config, Mode, Protocol, PublicKey, TokenKey};

use super::bot::ScenarioBot;
use super::journey::{Content, Journey, Pacing, Reply, StreamSpec, Way};
use super::script::Script;
use crate::error::{Error, invalid};
use crate::group::Group;
use crate::load_test::LoadTest;
use crate::login::{Login, Tokens};
use crate::report::Threshold;
use crate::schedule::Schedule;
use crate::spelling::suggestion;
use crate::world::{INPUT_LEN, TICK_RATE};
use crate::zone::ZoneBot;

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
    /// Against `zone`: wander, send an input at 30 Hz, and keep a replica.
    Zone,
}

impl Preset {
    /// The preset with this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Tick, Self::Echo, Self::Bulk, Self::Churn, Self::Idle, Self::Zone];
        all.into_iter().find(|preset| format!("{preset:?}").eq_ignore_ascii_case(name))
    }
}

/// A test without its server's address.
#[derive(Clone)]
pub struct Scenario {
    pub(super) name: String,
    pub(super) schedule: Schedule,
    /// Each group, with its journey unless it runs a bot of the user's.
    pub(super) groups: Vec<(Group, Option<Journey>)>,
    pub(super) thresholds: Vec<Threshold>,
    pub(super) files: Vec<PathBuf>,
}

/// Has a group's clients run a journey that has been adapted to their protocol.
fn with_journey(group: Group, journey: Journey, protocol: Protocol) -> Group {
    let (workload, script) = (Some(journey.workload()), Rc::new(Script::new(journey, protocol)));
    Group {
        make_bot: Rc::new(move |client| Box::new(ScenarioBot::new(script.clone(), client))),
        workload,
        ..group
    }
}

pub fn idle_group(name: &str) -> Group {
    let script = Rc::new(Script::new(Journey::default(), Protocol::Native));
    Group::of(name.to_owned(), Rc::new(move |client| Box::new(ScenarioBot::new(script.clone(), client))))
}

impl std::fmt::Debug for Scenario {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scenario").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Scenario {
    /// A scenario in which all clients connect, and then run the preset for `duration`.
    pub fn preset(preset: Preset, clients: usize, duration: Duration) -> Self {
        let echo = |size: usize, window: u32| {
            StreamSpec::generated(Mode::ReliableOrdered, size, Pacing::Window(window), Reply::Echo)
        };
        let stream = match preset {
            Preset::Tick => Some(StreamSpec::generated(
                Mode::Unreliable,
                INPUT_LEN,
                Pacing::Rate(TICK_RATE.into()),
                Reply::World,
            )),
            Preset::Echo => Some(echo(64, 64)),
            Preset::Bulk => Some(echo(1 << 20, 2)),
            Preset::Churn => Some(StreamSpec { count: Some(4), ..echo(64, 4) }),
            Preset::Idle => None,
            Preset::Zone => {
                return Self::of_bots("zone", [Group::new("zone", ZoneBot::default)], clients, duration);
            }
        };
        let name = format!("{preset:?}").to_lowercase();
        let journey = Journey { streams: stream.into_iter().collect(), ..Journey::default() };
        Self {
            groups: vec![(idle_group(&name), Some(journey))],
            ..Self::of_bots(&name, [], clients, duration)
        }
    }

    /// A scenario in which all clients connect, and then run the bots of these groups for `duration`.
    pub fn of_bots(
        name: &str,
        groups: impl IntoIterator<Item = Group>,
        clients: usize,
        duration: Duration,
    ) -> Self {
        Self {
            name: name.to_owned(),
            schedule: Schedule { initial: clients, stages: vec![(duration, clients)] },
            groups: groups.into_iter().map(|group| (group, None)).collect(),
            thresholds: Vec::new(),
            files: Vec::new(),
        }
    }

    /// Has each group that has no steps and no streams run a bot: that of the given group with its name, or
    /// of the only one. It takes that group's hello and credentials too, unless it has its own.
    ///
    /// Fails if that leaves no group with a bot, or if there are several bots and none has a group's name.
    pub fn use_bots(&mut self, bots: &[Group]) -> Result<(), Error> {
        for (group, journey) in
            self.groups.iter_mut().filter(|(_, journey)| journey.as_ref().is_some_and(Journey::is_empty))
        {
            let names: Vec<&str> = bots.iter().map(|bot| bot.name.as_str()).collect();
            let bot = bots.iter().find(|bot| bots.len() == 1 || bot.name.eq_ignore_ascii_case(&group.name));
            let bot = bot.ok_or_else(|| {
                invalid(format_args!(
                    "no bot has the name `{}`; {}",
                    group.name,
                    suggestion(&group.name, &names)
                ))
            })?;
            (group.make_bot, *journey) = (bot.make_bot.clone(), None);
            group.make_hello = group.make_hello.take().or(bot.make_hello.clone());
            group.login = group.login.take().or(bot.login.clone());
        }
        let is_used = self.groups.iter().any(|(_, journey)| journey.is_none());
        is_used
            .then_some(())
            .ok_or_else(|| invalid("no group runs the bot; add a [[group]] without steps or streams"))
    }

    fn echo_streams(&mut self) -> impl Iterator<Item = &mut StreamSpec> {
        let journeys = self.groups.iter_mut().flat_map(|(_, journey)| journey);
        journeys.flat_map(|journey| &mut journey.streams).filter(|stream| stream.reply == Reply::Echo)
    }

    /// Makes every echoed stream send this many messages per second, from 0.001 to 1,000,000.
    /// [`against`](Self::against) checks the value.
    pub fn set_echo_rate(&mut self, rate: f64) {
        self.echo_streams().for_each(|stream| stream.pacing = Pacing::Rate(rate));
    }

    /// Sets the message size of every echoed stream, from 8 bytes to the limit of its mode.
    /// [`against`](Self::against) checks the value.
    pub fn set_echo_size(&mut self, size: usize) {
        self.echo_streams().for_each(|stream| stream.content = Content::Generated(size));
    }

    /// Sets the mode of every echoed stream. [`against`](Self::against) fails if the protocol lacks it.
    pub fn set_echo_mode(&mut self, mode: Mode) {
        for stream in self.echo_streams() {
            stream.way = Way { delivery: mode.on(stream.way.delivery.channel()), is_mode_explicit: true };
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
        let adapt = |(group, journey): &(Group, Option<Journey>)| {
            let Some(journey) = journey else { return Ok(group.clone()) };
            Ok(with_journey(
                group.clone(),
                journey.adapted(&config, group.session.is_some())?,
                config.wire_protocol(),
            ))
        };
        let groups = self.groups.iter().map(adapt).collect::<Result<_, Error>>()?;
        let test = LoadTest::new(address).name(&self.name).thresholds(&self.thresholds).config(config);
        Ok(LoadTest { schedule: self.schedule.clone(), groups, ..test })
    }

    /// Gives every client that has no tokens of its own a connect token, with its number for the user id.
    pub fn use_tokens(&mut self, key: TokenKey, server_key: PublicKey) {
        let tokens = Tokens { key, server_keys: vec![server_key], user_data: String::new() };
        for (group, _) in &mut self.groups {
            group.login.get_or_insert_with(|| Login::Tokens(tokens.clone()));
        }
    }
}
