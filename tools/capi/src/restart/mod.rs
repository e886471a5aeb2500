//! Hot restarts.

mod game;
#[cfg(all(feature = "server", target_os = "linux"))]
mod process;
mod state;

use game::{NewGame, OldGame, tickwire_game};

use crate::config::tickwire_config;
use crate::host::tickwire_host;
use crate::pointers::create_boxed;
use crate::simulator::{simulator_of, tickwire_simulator};
use crate::status::{guard, tickwire_status};

/// Replaces a simulated server with one that has these settings, as a hot restart does between two processes. `hosts` is the old
/// server and then the workers that were taken from it, in order. After an error they serve on. `config` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_simulator_hot_restart(
    simulator: *mut tickwire_simulator,
    hosts: *const *mut tickwire_host,
    count: usize,
    old_game: *const tickwire_game,
    config: *const tickwire_config,
    new_game: *const tickwire_game,
    out: *mut *mut tickwire_host,
) -> tickwire_status {
    let restart = || {
        let (simulator, config, mut new) =
            (simulator_of(simulator)?, tickwire_config::build(config)?, NewGame::new(new_game)?);
        let server = OldGame::with(old_game, (hosts, count), |server, workers, old| {
            Ok(simulator.hot_restart((server, workers, old), config, &mut new)?)
        })?;
        Ok(new.into_host(server))
    };
    guard(|| create_boxed(out, restart))
}
