//! The settings of `serve`, `config` and `doctor`: the library's and the command's own.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command, ValueEnum};
use tickwire::ops::AgonesOptions;
use tickwire::settings::{Description, Settings, parse_duration, quote};
use tickwire::{Config, IpPrefix, redacted};

use crate::options::{Address, read_secret};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum App {
    Echo,
    World,
    Zone,
    Lobby,
}

/// One of a few words, in any letter case.
struct Choice<T>(T);

impl<T: ValueEnum> FromStr for Choice<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = || T::value_variants().iter().map(name_of).collect::<Vec<_>>().join(" or ");
        T::from_str(text, true).map(Self).map_err(|_| format!("expected {}", names()))
    }
}

fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    #[value(alias = "yes", alias = "on", alias = "1")]
    True,
    #[value(alias = "no", alias = "off", alias = "0")]
    False,
}

/// A duration, read as the library reads its own.
struct DurationValue(Duration);

impl FromStr for DurationValue {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_duration(text).map(Self)
    }
}

const FOREVER: &str = "forever";

/// A duration, or no end.
struct Grace(Option<Duration>);

impl FromStr for Grace {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (!text.trim().eq_ignore_ascii_case(FOREVER)).then(|| parse_duration(text)).transpose().map(Self)
    }
}

/// The path of a key file. `config` prints it, so it must not be the key itself.
struct KeyFile(PathBuf);

impl FromStr for KeyFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = PathBuf::from(text);
        if redacted(text) != text && !path.exists() {
            return Err("this takes the path of a file that holds the key, not the key itself");
        }
        Ok(Self(path))
    }
}

/// The command's own settings: each name, what its flag takes, and its help.
const COMMAND_SETTINGS: [(&str, &str, &str); 16] = [
    ("config", "FILE", "A TOML file with any of these settings; the environment and flags win over it"),
    ("listen", "ADDR", "The address to listen on; [::]:PORT takes IPv4 and IPv6 [default: 127.0.0.1:7777]"),
    ("app", "NAME", "What the game thread does: echo, world, zone or lobby [default: echo]"),
    ("npcs", "N", "How many NPCs walk in the zone [default: 8000]"),
    ("metrics", "ADDR", "Serve /metrics and /health here; a port alone is on loopback"),
    (
        "inspect",
        "ADDR",
        "Serve each connection's figures here, for `top` and `record`; a port alone is on loopback",
    ),
    ("trace_dir", "FOLDER", "Where a recorded connection that fails leaves its trace [default: .]"),
    ("drain_timeout", "T", "How long to finish reliable messages on SIGTERM or SIGINT [default: 10s]"),
    (
        "hot_restart",
        "PATH",
        "Take over from the server that listens on this Unix socket, then listen there for the next",
    ),
    ("agones", "BOOL", "Report to the Agones sidecar"),
    (
        "agones_grace",
        "T",
        "How long an allocated server stays after its last player, or forever [default: 1m]",
    ),
    (
        "follow_link_quality",
        "BOOL",
        "Have the world send snapshots at the rate that each link's quality suggests",
    ),
    ("key", "FILE", "The file with the server's key; without it, each start has a new key"),
    ("token_key", "FILE", "Require connect tokens sealed with the key in this file; give up to four"),
    (
        "public_address",
        "ADDR",
        "Admit only tokens made for this address; by default the server finds its own",
    ),
    ("block", "NETWORK", "Ignore this address or network; give any number"),
];

/// Every setting as a flag, kept as text for [`Settings`] to parse.
pub struct Args {
    flags: Vec<String>,
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        let flag = |name: &'static str, value_name: &'static str, help: &'static str| {
            let flag = Arg::new(name)
                .long(name.replace('_', "-"))
                .value_name(value_name)
                .help(help)
                .action(if name == "config" { ArgAction::Set } else { ArgAction::Append })
                .overrides_with_all((name == "config").then_some(name));
            if value_name == "BOOL" || matches!(name, "ipv6_only" | "raknet_cookies") {
                flag.num_args(0..=1).default_missing_value("true")
            } else {
                flag
            }
        };
        let library = Description::all()
            .map(|setting| flag(setting.name(), "VALUE", setting.help()).help_heading("Engine settings"));
        command
            .args(COMMAND_SETTINGS.map(|(name, value_name, help)| flag(name, value_name, help)))
            .args(library)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |name: &str| matches.get_many::<String>(name).into_iter().flatten();
        let names = COMMAND_SETTINGS
            .into_iter()
            .map(|own| own.0)
            .chain(Description::all().map(|setting| setting.name()));
        let flags = names
            .flat_map(|name| values(name).map(move |value| format!("--{}={value}", name.replace('_', "-"))));
        Ok(Self { flags: flags.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|args| *self = args)
    }
}

pub struct ServeOptions {
    pub listen: String,
    pub app: App,
    pub npcs: usize,
    pub metrics: Option<String>,
    pub inspect: Option<String>,
    pub trace_dir: PathBuf,
    pub drain_timeout: Duration,
    pub hot_restart: Option<PathBuf>,
    pub agones: bool,
    pub agones_grace: Option<Duration>,
    pub follow_link_quality: bool,
    key: Option<KeyFile>,
    token_keys: Vec<KeyFile>,
    public_address: Option<SocketAddr>,
    pub block: Vec<IpPrefix>,
    config: Config,
}

impl Args {
    pub fn resolve(&self) -> anyhow::Result<ServeOptions> {
        let with_overrides = |settings: Settings| settings.environment().flags(&self.flags);
        let file: Option<PathBuf> = with_overrides(Settings::default())?.take("config")?;
        let mut settings = with_overrides(match file {
            Some(path) => Settings::default().file(path)?,
            None => Settings::default(),
        })?;
        settings.take::<String>("config")?;

        let mut switch =
            |name: &str| settings.take(name).map(|word| matches!(word, Some(Choice(Switch::True))));
        let (agones, follow_link_quality) = (switch("agones")?, switch("follow_link_quality")?);
        let app = settings.take("app")?.map_or(App::Echo, |Choice(app)| app);
        let defaults = Config::default().max_connections(10_000);
        let options = ServeOptions {
            listen: settings.take("listen")?.map_or("127.0.0.1:7777".to_owned(), |Address(address)| address),
            npcs: settings.take("npcs")?.unwrap_or(8000),
            metrics: settings.take("metrics")?.map(|Address(address)| address),
            inspect: settings.take("inspect")?.map(|Address(address)| address),
            trace_dir: settings.take("trace_dir")?.unwrap_or(".".into()),
            drain_timeout: settings
                .take("drain_timeout")?
                .map_or(Duration::from_secs(10), |DurationValue(span)| span),
            hot_restart: settings.take("hot_restart")?,
            agones_grace: settings
                .take("agones_grace")?
                .map_or(Some(AgonesOptions::DEFAULT_GRACE), |Grace(span)| span),
            key: settings.take("key")?,
            token_keys: settings.take_list("token_key")?,
            public_address: settings.take("public_address")?,
            block: settings.take_list("block")?,
            config: match app {
                App::Echo => settings.clone().apply(super::echo::defaults(
                    settings.apply(defaults.clone())?.wire_protocol(),
                    defaults,
                ))?,
                _ => settings.apply(defaults)?,
            },
            app,
            agones,
            follow_link_quality,
        };
        options.conflict().map_or(Ok(options), |problem| Err(crate::error::usage(problem)))
    }
}

fn list(items: impl Iterator<Item = impl Display>) -> String {
    format!("[{}]", items.map(quote).collect::<Vec<_>>().join(", "))
}

impl ServeOptions {
    fn conflict(&self) -> Option<&'static str> {
        match (self.app, &self.hot_restart) {
            (App::Lobby, _) if self.config.wire_protocol() != tickwire::Protocol::Native => {
                Some("the lobby needs `--protocol native`")
            }
            (App::Zone, _) if self.config.wire_protocol() != tickwire::Protocol::Native => {
                Some("the zone needs `--protocol native`")
            }
            (App::Lobby, Some(_)) => Some("the lobby cannot be restarted hot; leave out `--hot-restart`"),
            (_, Some(_)) if self.agones => {
                Some("Agones deploys by replacing pods; leave out `--hot-restart`")
            }
            _ => None,
        }
    }

    /// The engine's configuration, with the keys read from their files.
    pub fn config(&self) -> anyhow::Result<Config> {
        let mut config = self.config.clone();
        if let Some(address) = self.public_address {
            config = config.public_address(address);
        }
        if let Some(KeyFile(file)) = &self.key {
            config = config.server_key(read_secret(file)?);
        }
        let token_keys: Vec<_> =
            self.token_keys.iter().map(|KeyFile(file)| read_secret(file)).collect::<Result<_, _>>()?;
        Ok(if token_keys.is_empty() { config } else { config.require_tokens(token_keys) })
    }

    pub fn to_toml(&self) -> String {
        let values = [
            Some(quote(&self.listen)),
            Some(quote(name_of(&self.app))),
            Some(self.npcs.to_string()),
            self.metrics.as_ref().map(quote),
            self.inspect.as_ref().map(quote),
            Some(quote(self.trace_dir.display())),
            Some(quote(humantime::format_duration(self.drain_timeout))),
            self.hot_restart.as_ref().map(|path| quote(path.display())),
            Some(self.agones.to_string()),
            Some(self.agones_grace.map_or(quote(FOREVER), |span| quote(humantime::format_duration(span)))),
            Some(self.follow_link_quality.to_string()),
            self.key.as_ref().map(|KeyFile(path)| quote(path.display())),
            Some(list(self.token_keys.iter().map(|KeyFile(path)| path.display()))),
            self.public_address.map(quote),
            Some(list(self.block.iter())),
        ];
        let line = |((name, _, help), value): (&(&str, &str, &str), Option<String>)| match value {
            Some(value) => format!("# {help}\n{name} = {value}\n"),
            None => format!("# {help}\n# {name} is not set\n"),
        };
        COMMAND_SETTINGS[1..].iter().zip(values).map(line).collect::<String>()
            + self.config.to_toml().trim_end()
    }
}
