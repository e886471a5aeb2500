//! A hot restart between two real processes.

mod listener;
mod takeover;
mod unix;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use listener::{Listener, Offer};
use takeover::{Started, take_over};
use unix::UnixChannel;

use super::backend::with_xdp;
use super::machine;
use super::pause::Pauser;
use super::port::BoundPort;
use crate::base::text::escaped;
use crate::base::time::{Micros, SECOND};
use crate::base::{Error, Protocol};
use crate::config::Config;
use crate::driver::resolve::resolve;
use crate::driver::restart::{self, Description, NewProcess, OldProcess};
use crate::driver::thread::Thread;
use crate::host::{Restartable, Server, Worker};
use crate::io::{EventFd, SocketGroup};
use crate::shard::Clock;

/// The old process gives up after half of its clients' timeout, but not sooner than this.
const LEAST_PAUSE_LIMIT: Micros = SECOND;

/// Lets a new process take a server's place, with its sockets and every connection. Clients notice only a short pause.
///
/// ```no_run
/// use std::time::Duration;
/// use tickwire::{Config, Event, GameState, Host, HotRestart, Restartable, Server};
///
/// #[derive(Default)]
/// struct Game {
///     messages: u64,
/// }
///
/// impl Restartable for Game {
///     fn event(&mut self, _: &mut Host, event: Event) {
///         self.messages += u64::from(matches!(event, Event::Message(_)));
///     }
///
///     fn save(&mut self, _: &Server, state: &mut GameState) {
///         state.set_server(self.messages.to_le_bytes());
///     }
///
///     fn restore(&mut self, _: &mut Server, state: &mut GameState) -> Result<(), Box<dyn std::error::Error>> {
///         self.messages = u64::from_le_bytes(state.server().try_into()?);
///         Ok(())
///     }
/// }
///
/// let mut game = Game::default();
/// let (mut server, mut restart) = HotRestart::start("/run/game.sock", "[::]:7777", Config::default(), &mut game)?;
/// while restart.give_way(&mut server, &mut [], &mut game).is_none() {
///     for event in &server.wait(Duration::from_millis(100))? {
///         game.event(&mut server, event);
///     }
/// }
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct HotRestart {
    pauser: Pauser,
    requests: Receiver<OldProcess<UnixChannel>>,
    /// Dropping this ends the thread's wait for an outcome, so it comes before that.
    failures: Option<Sender<()>>,
    stop: Arc<EventFd>,
    thread: Thread,
}

impl HotRestart {
    /// As [`Server::bind`], and listens for a successor on a Unix socket at `path`, which only this user can connect to.
    ///
    /// If a server listens there already, this one takes its place, and [`Restartable::restore`] is called. After an
    /// error, that server serves on.
    pub fn start(
        path: impl AsRef<Path>,
        address: impl ToSocketAddrs,
        config: Config,
        game: &mut impl Restartable,
    ) -> Result<(Server, Self), Error> {
        let path = path.as_ref();
        let started =
            match UnixChannel::connect(path).map_err(|cause| unusable(path, &cause))?.map(NewProcess) {
                Some(mut process) => machine::check(&config)
                    .and_then(|()| take_over(&mut process, (resolve(address)?, &config), game))
                    .map_err(|error| process.refuse(error))?,
                None => start_afresh(path, address, &config)?,
            };
        Self::listen(started, config)
    }

    fn listen(
        Started { server, pauser, offer, awaits_xdp }: Started,
        config: Config,
    ) -> Result<(Server, Self), Error> {
        let ((ask, requests), (failures, has_failed)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::bounded(1));
        let stop = Arc::new(EventFd::new().map_err(Error::system("make an eventfd"))?);
        let (address, own_pauser) = (server.local_addr(), pauser.clone());
        let listener = Listener { offer, stop: stop.clone(), requests: ask, failures: has_failed };
        let work = move || {
            if awaits_xdp && let Err(error) = attach_xdp(&own_pauser, address, &config) {
                tracing::error!("{error}; using the kernel's sockets");
            }
            listener.run();
        };
        let thread =
            Thread::spawn("restart", work).map_err(Error::system("start the hot restart's thread"))?;
        Ok((server, Self { pauser, requests, failures: Some(failures), stop, thread }))
    }

    /// Whether a new process is ready, and waits for [`give_way`](Self::give_way). A game with workers stops their threads then.
    pub fn is_requested(&self) -> bool {
        !self.requests.is_empty()
    }

    /// Call it between ticks, with no events held. It returns `None` at once unless a new process is ready. `workers` are
    /// all those that have been taken from the server.
    ///
    /// It returns the new process's id if that has taken over. The server then sends nothing more, and this process should
    /// exit. If the restart fails, it logs why and returns `None`, and the server goes on.
    pub fn give_way(
        &mut self,
        server: &mut Server,
        workers: &mut [Worker],
        game: &mut impl Restartable,
    ) -> Option<u32> {
        self.try_give_way(server, workers, game)
            .inspect_err(|error| tracing::warn!("{error}; serving on"))
            .ok()?
    }

    /// As [`give_way`](Self::give_way), but it returns the reason for a failure instead of logging it.
    pub fn try_give_way(
        &mut self,
        server: &mut Server,
        workers: &mut [Worker],
        game: &mut impl Restartable,
    ) -> Result<Option<u32>, Error> {
        if !self.is_requested() || !self.thread.is_in_this_process() {
            return Ok(None);
        }
        let Ok(mut process) = self.requests.try_recv() else { return Ok(None) };
        match self.pass_on(&mut process, (server, workers), game) {
            Ok(()) => self.failures = None,
            Err(error) => {
                self.failures.iter().for_each(|failures| _ = failures.send(()));
                return Err(error);
            }
        }
        self.pauser.control.fail(0, format!("process {} has taken its place", process.0.peer));
        Ok(Some(process.0.peer))
    }

    fn pass_on(
        &self,
        process: &mut OldProcess<UnixChannel>,
        (server, workers): (&mut Server, &mut [Worker]),
        game: &mut impl Restartable,
    ) -> Result<(), Error> {
        let control = &self.pauser.control;
        let until = control.clock.now() + (server.config().wire.timeout / 2).max(LEAST_PAUSE_LIMIT);
        let time_left = || Duration::from_micros(until.saturating_sub(control.clock.now()));
        let mut paused = self.pauser.pause().map_err(|error| process.refuse(error))?;
        let state = restart::save((&mut paused.shards, &control.clock), (server, workers), game);
        let state = state.map_err(|error| process.refuse(error))?;
        let sent = process.send_state(state, time_left());
        process.await_commit(sent, time_left)?;
        // Connections that are not carried have no keys, so their shards may still tell them of the end.
        paused.resumes = server.protocol() != Protocol::Native;
        control.stop.store(true, Ordering::Release);
        Ok(())
    }
}

fn unusable(path: &Path, cause: &std::io::Error) -> Error {
    Error::config("hot_restart", format!("cannot use {} as its socket: {cause}", escaped(path.display())))
}

fn start_afresh(path: &Path, address: impl ToSocketAddrs, config: &Config) -> Result<Started, Error> {
    machine::check(config)?;
    let port = BoundPort::open(address, config)?;
    let listener = unix::listen(path).map_err(|cause| unusable(path, &cause))?;
    let group = SocketGroup::of(port.sockets.iter().map(|sockets| &sockets.ordinary), port.address);
    let (group, admission) = (group.map_err(Error::system("copy the sockets"))?, port.admission.clone());
    let (server, pauser) = port.start(config, None)?;
    let description = Description::of(config, &admission, server.local_addr(), pauser.control.clock.started);
    Ok(Started { server, pauser, offer: Offer { description, group, listener }, awaits_xdp: false })
}

/// An interface takes one program, so this waits for the old process to let go. The ordinary sockets serve meanwhile.
fn attach_xdp(pauser: &Pauser, address: SocketAddr, config: &Config) -> Result<(), Error> {
    if let Some(queues) = with_xdp(address, config, |xdp| xdp.open())? {
        pauser.pause()?.xdp = queues;
    }
    Ok(())
}

impl Drop for HotRestart {
    fn drop(&mut self) {
        if self.thread.is_in_this_process() {
            self.stop.signal();
        }
    }
}

impl std::fmt::Debug for HotRestart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HotRestart").field("is_requested", &self.is_requested()).finish_non_exhaustive()
    }
}
