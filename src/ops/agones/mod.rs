//! Reports to the sidecar of an Agones game server, and ends a server whose players have left.

mod counter;
mod sidecar;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use counter::PlayerCounter;
use crossbeam_channel::{RecvTimeoutError, Sender};
use minreq::Method;
use sidecar::Sidecar;

use crate::base::{Counter, Error, Resource};
use crate::driver::thread::Thread;
use crate::host::{Monitor, Server};
use crate::security::PublicKey;

const PORT_VARIABLE: &str = "AGONES_SDK_HTTP_PORT";
const INTERVAL: Duration = Duration::from_secs(1);
/// The least time that an allocated server waits for its first player, who may have a level to load.
const FIRST_PLAYER_WAIT: Duration = Duration::from_secs(300);

/// The settings of [`Agones`].
#[derive(Debug, Clone)]
#[must_use]
pub struct AgonesOptions {
    port: Option<u16>,
    grace: Option<Duration>,
    stop_flag: Arc<AtomicBool>,
}

impl Default for AgonesOptions {
    fn default() -> Self {
        Self { port: None, grace: Some(Self::DEFAULT_GRACE), stop_flag: Arc::default() }
    }
}

impl AgonesOptions {
    /// The default of [`grace`](Self::grace).
    pub const DEFAULT_GRACE: Duration = Duration::from_secs(60);

    /// The sidecar's port on the loopback address. Default: that in `AGONES_SDK_HTTP_PORT`, which Agones sets.
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// How long an allocated server stays after its last player has left. `None` is for ever, as for a persistent
    /// world. One that no player has come to waits five minutes, or this long if that is longer.
    pub fn grace(self, grace: Option<Duration>) -> Self {
        Self { grace, ..self }
    }

    /// A flag to set once Agones has been asked to shut the empty server down, so that the game can stop without
    /// waiting for the pod's SIGTERM.
    pub fn stop_flag(self, stop_flag: Arc<AtomicBool>) -> Self {
        Self { stop_flag, ..self }
    }
}

/// Tells Agones that the server is ready and then, each second, that it is healthy and how many players it has,
/// in the counter `players`. It asks Agones to shut the server down when that has been allocated and then empty for a
/// [grace time](AgonesOptions::grace), or when this is dropped.
///
/// The server's public key goes in the annotation `agones.dev/sdk-server-key`, for the matchmaker
/// to put in its tokens. Health reports stop while the server is not [healthy](Monitor::is_healthy).
/// A sidecar that is not up yet is tried again.
#[derive(Debug)]
pub struct Agones {
    stop: Sender<()>,
    thread: Thread,
}

impl Agones {
    /// With the default options.
    pub fn start(server: &Server) -> Result<Self, Error> {
        Self::start_with(server, AgonesOptions::default())
    }

    /// Reports to a sidecar on this port of the loopback address.
    pub fn start_on(port: u16, server: &Server) -> Result<Self, Error> {
        Self::start_with(server, AgonesOptions::default().port(port))
    }

    /// With these options.
    pub fn start_with(server: &Server, options: AgonesOptions) -> Result<Self, Error> {
        let port = options.port.or_else(|| std::env::var(PORT_VARIABLE).ok()?.trim().parse().ok());
        let missing = || {
            Error::config("agones", format!("{PORT_VARIABLE} holds no port, so this is not an Agones pod"))
        };
        let mut reporter = Reporter {
            sidecar: Sidecar::new(port.ok_or_else(missing)?),
            monitor: server.monitor(),
            key: server.public_key(),
            is_ready: false,
            players: PlayerCounter::default(),
            vacancy: Vacancy::default(),
            options,
        };
        let (stop, stopped) = crossbeam_channel::bounded(1);
        let report = move || {
            while !reporter.report() {
                if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    reporter.shut_down();
                    break;
                }
            }
        };
        Ok(Self {
            stop,
            thread: Thread::spawn("agones", report).map_err(Error::system("start the Agones thread"))?,
        })
    }
}

impl Drop for Agones {
    fn drop(&mut self) {
        if self.thread.is_in_this_process() {
            let _ = self.stop.send(());
        }
    }
}

/// How long an allocated server has had no players.
#[derive(Default)]
struct Vacancy {
    since: Option<Instant>,
    /// The server's count of connections made, which shows a player who came and left between two looks.
    connects: u64,
}

impl Vacancy {
    /// Returns whether the server's time is up.
    fn update(&mut self, now: Instant, is_allocated_and_empty: bool, connects: u64, grace: Duration) -> bool {
        if std::mem::replace(&mut self.connects, connects) != connects {
            self.since = None;
        }
        self.since = is_allocated_and_empty.then(|| self.since.unwrap_or(now));
        let wait = if connects > 0 { grace } else { grace.max(FIRST_PLAYER_WAIT) };
        self.since.is_some_and(|since| now - since >= wait)
    }
}

struct Reporter {
    sidecar: Sidecar,
    monitor: Monitor,
    key: PublicKey,
    is_ready: bool,
    players: PlayerCounter,
    vacancy: Vacancy,
    options: AgonesOptions,
}

impl Reporter {
    /// Returns whether it has had the server shut down.
    fn report(&mut self) -> bool {
        if !self.monitor.is_healthy() {
            return false;
        }
        if !self.is_ready {
            let annotation = format!(r#"{{"key":"server-key","value":"{}"}}"#, self.key);
            self.is_ready = self.sidecar.call(Method::Put, "/metadata/annotation", &annotation).is_ok()
                && self.sidecar.call(Method::Post, "/ready", "{}").is_ok();
        }
        let _ = self.sidecar.call(Method::Post, "/health", "{}");
        let has_ended = self.is_ready && self.report_players() && self.shut_down();
        if has_ended {
            tracing::info!("the allocated server is empty, so Agones is shutting it down");
            self.options.stop_flag.store(true, Ordering::Relaxed);
        }
        has_ended
    }

    /// Returns whether the server has been empty for long enough.
    fn report_players(&mut self) -> bool {
        let metrics = self.monitor.snapshot();
        let players = metrics.used(Resource::Connections);
        self.players.report(&mut self.sidecar, players, metrics.capacity(Resource::Connections));
        let Some(grace) = self.options.grace else { return false };
        let is_vacant = players == 0 && self.is_allocated();
        self.vacancy.update(Instant::now(), is_vacant, metrics.counters().get(Counter::Connects), grace)
    }

    fn is_allocated(&mut self) -> bool {
        self.sidecar
            .call(Method::Get, "/gameserver", "")
            .is_ok_and(|server| server["status"]["state"] == "Allocated")
    }

    fn shut_down(&mut self) -> bool {
        self.sidecar.call(Method::Post, "/shutdown", "{}").is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grace_starts_again_with_each_player_and_the_first_gets_longer() {
        let (start, mut vacancy) = (Instant::now(), Vacancy::default());
        let steps = [
            (0, 0, false),
            (299, 0, false),
            (300, 0, true),
            (301, 1, false),
            (310, 2, false),
            (319, 2, false),
            (320, 2, true),
        ];
        for (second, connects, ends) in steps {
            let now = start + Duration::from_secs(second);
            assert_eq!(vacancy.update(now, true, connects, Duration::from_secs(10)), ends, "at {second} s");
        }
    }
}
