//! Builds a shard with what it needs from the system.

use std::path::Path;

#[cfg(feature = "system")]
use super::key_log::open as open_key_log;
use crate::base::Error;
use crate::base::memory::Preallocator;
use crate::config::Config;
use crate::protocol::Role;
use crate::queues::GameQueues;
use crate::security::{Entropy, KeyLog};
use crate::shard::EventLoop;

#[cfg(not(feature = "system"))]
fn open_key_log(_: &Path) -> Result<Box<dyn KeyLog>, Error> {
    Err(Error::config("key_log", "it needs the cargo feature `system`"))
}

/// As [`EventLoop::build`].
pub(super) fn build_shard(
    config: &Config,
    (index, role): (usize, Role),
    entropy: Entropy,
    memory: &mut Preallocator,
) -> Result<(EventLoop, Vec<GameQueues>), Error> {
    let path: Option<&Path> = config.key_log.as_deref();
    let key_log: Option<Box<dyn KeyLog>> = path.map(open_key_log).transpose()?;
    EventLoop::build(config, index, role, (entropy, key_log), memory)
}
