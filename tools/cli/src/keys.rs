//! `tickwire keygen` and `tickwire token`.

use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use clap::ValueEnum;
use tempfile::NamedTempFile;
use tickwire::{PublicKey, ServerKey, TokenClaims, TokenKey};

use tickwire::settings::parse_positive_duration;

use crate::error::usage;
use crate::options::read_secret;
use crate::stdout::say;

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// A server's identity; its public key is printed
    Server,
    /// The secret that a matchmaker shares with its servers
    Token,
}

#[derive(clap::Args)]
pub struct KeygenArgs {
    /// The file to create; one that exists is left alone
    file: PathBuf,
    /// Which kind of key
    #[arg(long, value_enum, default_value = "server", ignore_case = true)]
    kind: Kind,
    /// Create nothing, and print the public key of the server key in FILE
    #[arg(long, conflicts_with = "kind")]
    show_public: bool,
}

pub fn keygen(args: &KeygenArgs) -> anyhow::Result<()> {
    match args.kind {
        _ if args.show_public => Ok(say(read_secret::<ServerKey>(&args.file)?.public_key())?),
        Kind::Token => write_secret(&args.file, &TokenKey::generate()?.to_secret_string()),
        Kind::Server => {
            let key = ServerKey::generate()?;
            write_secret(&args.file, &key.to_secret_string())?;
            Ok(say(key.public_key())?)
        }
    }
}

/// Writes a temporary file, which only its owner can read, and renames it, so that no partial key is
/// left.
fn write_secret(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        writeln!(file, "{text}")?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        Ok(())
    };
    match write() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(usage(format_args!("{} exists; remove it first to replace the key", path.display())))
        }
        outcome => outcome.with_context(|| format!("cannot write {}", path.display())),
    }
}

#[derive(clap::Args)]
pub struct TokenArgs {
    /// The file with the token key
    #[arg(long, value_name = "FILE")]
    token_key: PathBuf,
    /// The address of the intended server
    #[arg(long, value_name = "ADDR")]
    server: SocketAddr,
    /// Its public key
    #[arg(long, value_name = "KEY")]
    server_key: PublicKey,
    /// The player's id
    #[arg(long, value_name = "N")]
    user_id: u64,
    /// Up to 256 bytes for the server's game
    #[arg(long, default_value = "", value_name = "TEXT")]
    user_data: String,
    /// How long the token can be used for
    #[arg(long, default_value = "1m", value_parser = parse_positive_duration, value_name = "T")]
    expires_in: Duration,
}

pub fn token(args: &TokenArgs) -> anyhow::Result<()> {
    let claims =
        TokenClaims::new(args.user_id, args.server, args.server_key, SystemTime::now() + args.expires_in);
    let token =
        claims.user_data(args.user_data.as_bytes()).seal(&read_secret(&args.token_key)?).map_err(usage)?;
    Ok(say(token.to_secret_string())?)
}
