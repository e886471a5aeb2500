//! Reports to the sidecar of an Agones game server, through its REST API.

use std::io;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use minreq::Method;

use crate::base::{Error, Resource};
use crate::driver::thread::Thread;
use crate::host::{Monitor, Server};
use crate::security::PublicKey;

const PORT_VARIABLE: &str = "AGONES_SDK_HTTP_PORT";
const INTERVAL: Duration = Duration::from_secs(1);
/// How long one request may take, from connecting to the end of the response's headers.
const REQUEST_TIMEOUT_SECONDS: u64 = 1;
/// The most bytes of a response's status line, and of its headers. Its body is never read.
const MAX_HEADER_BYTES: usize = 8 << 10;

/// Tells Agones that the server is ready and then, each second, that it is healthy and how many
/// players it has, in the counter `players`. Dropping it asks Agones to shut the server down.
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
    /// Finds the sidecar's port in `AGONES_SDK_HTTP_PORT`, which Agones sets.
    pub fn start(server: &Server) -> Result<Self, Error> {
        let port = std::env::var(PORT_VARIABLE).ok().and_then(|text| text.trim().parse().ok());
        let missing = || {
            Error::config("agones", format!("{PORT_VARIABLE} holds no port, so this is not an Agones pod"))
        };
        Self::start_on(port.ok_or_else(missing)?, server)
    }

    /// Reports to a sidecar on this port of the loopback address.
    pub fn start_on(port: u16, server: &Server) -> Result<Self, Error> {
        let monitor = server.monitor();
        let (stop, stopped) = crossbeam_channel::bounded(1);
        let mut sidecar =
            Sidecar { port, key: server.public_key(), ready: false, players: None, warned: false };
        let report = move || {
            loop {
                sidecar.report(&monitor);
                if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    sidecar.call(Method::Post, "/shutdown", "{}");
                    return;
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

struct Sidecar {
    port: u16,
    key: PublicKey,
    ready: bool,
    /// The player count that the sidecar last accepted.
    players: Option<u64>,
    warned: bool,
}

impl Sidecar {
    fn report(&mut self, monitor: &Monitor) {
        if !monitor.is_healthy() {
            return;
        }
        if !self.ready {
            let annotation = format!(r#"{{"key":"server-key","value":"{}"}}"#, self.key);
            self.ready = self.call(Method::Put, "/metadata/annotation", &annotation)
                && self.call(Method::Post, "/ready", "{}");
        }
        self.call(Method::Post, "/health", "{}");
        let metrics = monitor.snapshot();
        let (count, capacity) =
            (metrics.used(Resource::Connections), metrics.capacity(Resource::Connections));
        if self.ready && self.players != Some(count) {
            let counter = format!(r#"{{"count":"{count}","capacity":"{capacity}"}}"#);
            if self.call(Method::Patch, "/v1beta1/counters/players", &counter) {
                self.players = Some(count);
            }
        }
    }

    /// Returns whether the request succeeded. Only the first failure is logged, since calls are repeated.
    fn call(&mut self, method: Method, path: &str, body: &str) -> bool {
        let outcome = self.send(method.clone(), path, body);
        if let Err(cause) = &outcome
            && !std::mem::replace(&mut self.warned, true)
        {
            tracing::warn!(
                "Agones' sidecar did not accept {method} {path}: {cause}; trying again each second"
            );
        }
        outcome.is_ok()
    }

    fn send(&self, method: Method, path: &str, body: &str) -> io::Result<()> {
        // minreq enforces its timeout from a short-lived thread, which inherits this one's signal mask.
        let response = minreq::Request::new(method, format!("http://127.0.0.1:{}{path}", self.port))
            .with_header("Content-Type", "application/json")
            .with_body(body)
            .with_timeout(REQUEST_TIMEOUT_SECONDS)
            .with_follow_redirects(false)
            .with_max_status_line_length(MAX_HEADER_BYTES)
            .with_max_headers_size(MAX_HEADER_BYTES)
            .send_lazy();
        match response.map_err(io::Error::other)?.status_code {
            200..300 => Ok(()),
            status => Err(io::Error::other(format!("status {status}"))),
        }
    }
}
