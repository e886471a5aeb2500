//! A hot restart between two real processes.

use std::ffi::c_char;

use engine::HotRestart;

use super::game::{NewGame, OldGame, tickwire_game};
use crate::config::tickwire_config;
use crate::host::tickwire_host;
use crate::pointers::{create, create_boxed, destroy, exclusive, give, output, shared, text};
use crate::status::{guard, tickwire_status};

/// Lets a new process take a server's place, with its sockets and every connection. Linux only.
pub struct tickwire_restart(HotRestart);

/// As `tickwire_server_bind`, and listens for a successor on a Unix socket at `path`. If a server listens there already, this
/// one takes its place, and the game's `restore` is called. After an error that server serves on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_restart_start(
    path: *const c_char,
    address: *const c_char,
    config: *const tickwire_config,
    game: *const tickwire_game,
    out: *mut *mut tickwire_host,
    restart: *mut *mut tickwire_restart,
) -> tickwire_status {
    let start = || {
        output(restart, "restart")?.write(std::ptr::null_mut());
        let (path, address, mut game) = (text(path, "path")?, text(address, "address")?, NewGame::new(game)?);
        let (server, started) = HotRestart::start(path, address, tickwire_config::build(config)?, &mut game)?;
        create(restart, || Ok(tickwire_restart(started))).map(|()| game.into_host(server))
    };
    guard(|| create_boxed(out, start))
}

/// Says whether a new process is ready. A game with workers stops their threads then.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_restart_is_requested(
    restart: *const tickwire_restart,
    out: *mut bool,
) -> tickwire_status {
    guard(|| give(out, shared(restart, "restart")?.0.is_requested()))
}

/// Call it between ticks. It gives 0 at once unless a new process is ready, and that process's id once it has taken over; this
/// one should then exit. After an error the server serves on. `hosts` is the server and then the workers that were taken from
/// it, in order. The pointers of their last events are no longer valid afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_restart_give_way(
    restart: *mut tickwire_restart,
    hosts: *const *mut tickwire_host,
    count: usize,
    game: *const tickwire_game,
    out: *mut u32,
) -> tickwire_status {
    guard(|| {
        let (restart, successor) = (&mut exclusive(restart, "restart")?.0, output(out, "out")?.write(0));
        if restart.is_requested() {
            let outcome = OldGame::with(game, (hosts, count), |server, workers, game| {
                Ok(restart.try_give_way(server, workers, game)?)
            });
            *successor = outcome?.unwrap_or(0);
        }
        Ok(())
    })
}

/// Stops listening for a successor, and frees this. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_restart_destroy(restart: *mut tickwire_restart) {
    destroy(restart);
}
