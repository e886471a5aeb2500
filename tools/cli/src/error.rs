//! The errors that have an exit status of their own.

use std::fmt::Display;

/// The command line, or a file that it names, is wrong. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// A load test missed a threshold. The exit status is 3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missed(pub String);

pub fn usage(problem: impl Display) -> anyhow::Error {
    Usage(problem.to_string()).into()
}

pub fn exit_status(error: &anyhow::Error) -> u8 {
    use tickwire::Error::{Config, Memory, Resolve};
    let engine = match error.downcast_ref() {
        Some(tickwire_load::Error::Invalid(_)) => return 2,
        Some(tickwire_load::Error::Swarm(error)) => Some(error),
        _ => error.downcast_ref(),
    };
    match engine {
        Some(Config { .. } | Memory { .. } | Resolve(_)) => 2,
        _ if error.is::<Usage>() || error.is::<tickwire::settings::SettingsError>() => 2,
        _ if error.is::<Missed>() => 3,
        _ => 1,
    }
}
