//! A C game's part in a hot restart.

use std::error::Error;
use std::ffi::{CStr, c_char, c_void};

use engine::{Event, GameState, Host, Restartable, Server, Worker};

use super::state::tickwire_state;
use crate::callbacks::{lend, pass_event, tickwire_event_handler};
use crate::events::tickwire_event;
use crate::host::{Role, tickwire_host};
use crate::pointers::{exclusive, items, read_sized};
use crate::status::{Outcome, bad_argument};

/// Writes what the new process needs. The restart may yet fail, so it leaves the game able to go on. It cannot use the hosts.
pub type tickwire_saver = Option<unsafe extern "C" fn(context: *mut c_void, state: *mut tickwire_state)>;

/// Reads that, before the new server serves. `host` is the one that the start goes on to give, and cannot be polled yet.
/// Set the user pointers of other workers' connections after the start, when those have been taken.
/// It returns null, or a text that refuses the restart and is shown in both processes.
pub type tickwire_restorer = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        host: *mut tickwire_host,
        state: *mut tickwire_state,
    ) -> *const c_char,
>;

/// A game's part in a hot restart. Clients wait while a callback runs. None may be null, throw or longjmp.
#[repr(C)]
pub struct tickwire_game {
    pub size: usize,
    pub context: *mut c_void,
    /// In the old process, each event that no poll has given yet. It cannot use the `tickwire_server` functions.
    pub event: tickwire_event_handler,
    pub save: tickwire_saver,
    pub restore: tickwire_restorer,
}

unsafe fn read_game(game: *const tickwire_game) -> Outcome<tickwire_game> {
    let game = read_sized(game, "game")?;
    let is_whole = game.event.is_some() && game.save.is_some() && game.restore.is_some();
    if is_whole { Ok(game) } else { Err(bad_argument("a callback of `game` is null")) }
}

pub(super) struct OldGame<'a> {
    game: tickwire_game,
    /// By worker.
    hosts: &'a [*mut tickwire_host],
}

impl OldGame<'_> {
    /// Takes the server and the workers out of their hosts while `restart` runs.
    pub unsafe fn with<T>(
        game: *const tickwire_game,
        (hosts, count): (*const *mut tickwire_host, usize),
        restart: impl FnOnce(&mut Server, &mut [Worker], &mut OldGame) -> Outcome<T>,
    ) -> Outcome<T> {
        let (game, hosts) = (read_game(game)?, items(hosts, count, "hosts")?);
        let misfit = || bad_argument("`hosts` is not a server and then its workers in order");
        for (place, &host) in hosts.iter().enumerate() {
            match &exclusive(host, "hosts")?.role {
                Role::Server(_) if place == 0 => {}
                Role::Worker(worker) if worker.worker_index() == place => {}
                _ => return Err(misfit()),
            }
        }
        let (mut server, mut workers) = (None, Vec::new());
        for &host in hosts {
            match take_out(&game, host) {
                Role::Server(taken) => server = Some(taken),
                Role::Worker(worker) => workers.push(worker),
                _ => {}
            }
        }
        let mut server = server.ok_or_else(misfit)?;
        let outcome = restart(&mut server, &mut workers, &mut OldGame { game, hosts });
        let roles = [Role::Server(server)].into_iter().chain(workers.into_iter().map(Role::Worker));
        hosts.iter().zip(roles).for_each(|(&host, role)| (*host).role = role);
        outcome
    }
}

/// The events that it still holds go to the game first.
unsafe fn take_out(game: &tickwire_game, host: *mut tickwire_host) -> Role {
    let mut role = std::mem::replace(&mut (*host).role, Role::Away);
    while let Some(event) = (*host).events.take_unseen() {
        let lent = match &mut role {
            Role::Server(server) => Role::LentServer(server),
            other => other.host().map_or(Role::Away, |host| Role::LentHost(host)),
        };
        pass_event((game.event, game.context), (host, lent), event);
    }
    role
}

impl Restartable for OldGame<'_> {
    fn event(&mut self, host: &mut Host, event: Event) {
        // A worker that was never taken has no host of its own.
        let own = *self.hosts.get(host.worker_index()).unwrap_or(&self.hosts[0]);
        // SAFETY: both hosts outlive the call.
        unsafe {
            pass_event(
                (self.game.event, self.game.context),
                (own, Role::LentHost(host)),
                tickwire_event::new(event),
            )
        }
    }

    fn save(&mut self, _: &Server, state: &mut GameState) {
        // SAFETY: it is the game's own function and context.
        self.game
            .save
            .into_iter()
            .for_each(|save| unsafe { save(self.game.context, &mut tickwire_state::new(state)) });
    }

    fn restore(&mut self, _: &mut Server, _: &mut GameState) -> Result<(), Box<dyn Error>> {
        Err("the old game restores nothing".into())
    }
}

pub(super) struct NewGame {
    game: tickwire_game,
    /// The one that `restore` was given, with the user pointers that it has set.
    host: Option<Box<tickwire_host>>,
}

impl NewGame {
    pub unsafe fn new(game: *const tickwire_game) -> Outcome<Self> {
        Ok(Self { game: read_game(game)?, host: None })
    }

    pub fn into_host(self, server: Server) -> Box<tickwire_host> {
        let Some(mut host) = self.host else { return Box::new(tickwire_host::new(Role::Server(server))) };
        host.role = Role::Server(server);
        host
    }
}

impl Restartable for NewGame {
    fn event(&mut self, _: &mut Host, _: Event) {}

    fn save(&mut self, _: &Server, _: &mut GameState) {}

    fn restore(&mut self, server: &mut Server, state: &mut GameState) -> Result<(), Box<dyn Error>> {
        let host = &raw mut **self.host.insert(Box::new(tickwire_host::new(Role::LentServer(server))));
        let (restore, mut state) =
            (self.game.restore.ok_or("`restore` is null")?, tickwire_state::new(state));
        // SAFETY: the host, the server and the state outlive the call, which returns null or a C string.
        unsafe {
            let refusal =
                lend(host, Role::LentServer(server), || restore(self.game.context, host, &raw mut state));
            if refusal.is_null() { Ok(()) } else { Err(CStr::from_ptr(refusal).to_string_lossy().into()) }
        }
    }
}
