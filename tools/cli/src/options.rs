//! The flags and value parsers that several commands share.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use clap::ValueEnum;
use clap::builder::RangedU64ValueParser;
use tickwire::{Channel, Config, Credentials, IoBackend, Protocol, PublicKey, Security};

use crate::error::usage;

#[derive(Clone, Copy, ValueEnum)]
enum SecurityArg {
    /// A Noise handshake and an AEAD
    Encrypted,
    /// A CRC32, for trusted networks
    Checksum,
}

#[derive(Clone, Copy, ValueEnum)]
enum IoArg {
    /// io_uring where the system allows it
    Auto,
    /// io_uring
    Uring,
    /// recvmmsg and sendmmsg
    Mmsg,
}

/// The flags that choose the protocol, its security and the I/O back end.
#[derive(clap::Args, Default)]
pub struct ConnectionArgs {
    /// The wire protocol: native, raknet or radon [default: native]
    #[arg(long, value_name = "NAME")]
    protocol: Option<Protocol>,
    /// How packets are protected; both ends need the same [default: the best that the protocol has]
    #[arg(long, value_enum, ignore_case = true)]
    security: Option<SecurityArg>,
    /// The game's own id; both ends need the same [default: 0]
    #[arg(long, value_name = "N")]
    protocol_id: Option<u64>,
    /// A channel's number of sequencing keys, such as 2=100; both ends need the same. It can be repeated
    #[arg(long, value_name = "CHANNEL=N", value_parser = channel_keys)]
    keys: Vec<(u8, u16)>,
    /// The I/O back end [default: auto]
    #[arg(long, value_enum, ignore_case = true)]
    io: Option<IoArg>,
}

impl ConnectionArgs {
    pub fn config(&self) -> Config {
        self.apply(Config::default())
    }

    /// Changes what the flags give, and keeps the rest.
    pub fn apply(&self, mut config: Config) -> Config {
        if let Some(protocol) = self.protocol {
            config = config.protocol(protocol);
        }
        if let Some(id) = self.protocol_id {
            config = config.protocol_id(id);
        }
        config = match self.io {
            Some(IoArg::Auto) => config.io(IoBackend::Auto),
            Some(IoArg::Uring) => config.io(IoBackend::Uring),
            Some(IoArg::Mmsg) => config.io(IoBackend::Mmsg),
            None => config,
        };
        config = match self.security {
            Some(SecurityArg::Encrypted) => config.security(Security::Encrypted),
            Some(SecurityArg::Checksum) => config.security(Security::Checksum),
            None => config,
        };
        self.keys
            .iter()
            .fold(config, |config, &(channel, keys)| config.channel(channel, Channel::default().keys(keys)))
    }

    /// Credentials that pin the server's key. Without a key they trust any server, with a warning.
    pub fn trust(&self, server_key: Option<PublicKey>) -> Credentials {
        if server_key.is_none() {
            warn_of_trust(&self.config());
        }
        server_key.map_or_else(Credentials::trust_anyone, Credentials::trust_key)
    }
}

/// A host and a port. A port alone is on loopback.
#[derive(Clone)]
pub struct Address(pub String);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.rsplit_once(':').map_or((None, text), |(host, port)| (Some(host), port)) {
            (_, port) if port.parse::<u16>().is_err() => {
                Err("cannot resolve it; expected HOST:PORT, or a port on loopback")
            }
            (None | Some(""), port) => Ok(Self(format!("127.0.0.1:{port}"))),
            _ => Ok(Self(text.to_owned())),
        }
    }
}

/// For clients that have no server key.
pub fn warn_of_trust(config: &Config) {
    if config.is_encrypted() {
        tracing::warn!("trusting any server key; pass --server-key to be sure who answers");
    }
}

fn channel_keys(text: &str) -> Result<(u8, u16), &'static str> {
    let numbers = text
        .split_once('=')
        .and_then(|(channel, keys)| channel.trim().parse().ok().zip(keys.trim().parse().ok()));
    numbers.ok_or("expected a channel and a number of keys up to 65535, such as 2=100")
}

/// A parser for a count from 1 to `limit`.
pub fn count_up_to(limit: usize) -> RangedU64ValueParser<usize> {
    (1..=limit as u64).into()
}

pub fn backend_name(backend: Option<IoBackend>) -> &'static str {
    match backend {
        Some(IoBackend::Xdp) => "AF_XDP",
        Some(IoBackend::Uring) => "io_uring",
        _ => "recvmmsg/sendmmsg",
    }
}

/// Reads a key or a token. The error names the file, and never quotes it.
pub fn read_secret<T: FromStr<Err: Display>>(path: &Path) -> anyhow::Result<T> {
    tickwire::settings::read_text(path)?
        .parse()
        .map_err(|problem| usage(format_args!("{}: {problem}", path.display())))
}
