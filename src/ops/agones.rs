//! Reports to the sidecar of an Agones game server, through its REST API.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::http::{MAX_HEAD, PATIENCE, read_head};
use crate::base::{Error, Resource};
use crate::driver::thread::Thread;
use crate::host::{Monitor, Server};
use crate::security::PublicKey;

const PORT_VARIABLE: &str = "AGONES_SDK_HTTP_PORT";
const INTERVAL: Duration = Duration::from_secs(1);

/// Tells Agones that the server is ready and then, each second, that it is healthy and how many
/// players it has, in the counter `players`. Dropping it asks Agones to shut the server down.
///
/// The server's public key goes in the annotation `agones.dev/sdk-server-key`, for the matchmaker
/// to put in its tokens. Health reports stop while the server is not [healthy](Monitor::is_healthy).
/// A sidecar that is not up yet is tried again.
#[derive(Debug)]
pub struct Agones {
    stop: mpsc::SyncSender<()>,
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
        let (stop, stopped) = mpsc::sync_channel(1);
        let mut sidecar = Sidecar {
            address: (Ipv4Addr::LOCALHOST, port).into(),
            key: server.public_key(),
            ready: false,
            players: None,
            warned: false,
        };
        let report = move || {
            loop {
                sidecar.report(&monitor);
                if stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    sidecar.call("POST /shutdown", format_args!("{{}}"));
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
    address: SocketAddr,
    key: PublicKey,
    ready: bool,
    /// The count that it has taken.
    players: Option<u64>,
    warned: bool,
}

impl Sidecar {
    fn report(&mut self, monitor: &Monitor) {
        if !monitor.is_healthy() {
            return;
        }
        let key = self.key;
        self.ready = self.ready
            || (self
                .call("PUT /metadata/annotation", format_args!(r#"{{"key":"server-key","value":"{key}"}}"#))
                && self.call("POST /ready", format_args!("{{}}")));
        self.call("POST /health", format_args!("{{}}"));
        let figures = monitor.snapshot();
        let (count, capacity) =
            (figures.used(Resource::Connections), figures.capacity(Resource::Connections));
        let counts = format_args!(r#"{{"count":"{count}","capacity":"{capacity}"}}"#);
        if self.ready && self.players != Some(count) && self.call("PATCH /v1beta1/counters/players", counts) {
            self.players = Some(count);
        }
    }

    /// Returns whether it worked. Only the first failure is logged, since calls are repeated.
    fn call(&mut self, request: &str, body: std::fmt::Arguments) -> bool {
        let outcome = self.send(request, &body.to_string());
        if let Err(cause) = &outcome
            && !std::mem::replace(&mut self.warned, true)
        {
            tracing::warn!("Agones' sidecar did not take {request}: {cause}; trying again each second");
        }
        outcome.is_ok()
    }

    fn send(&self, request: &str, body: &str) -> io::Result<()> {
        let mut stream = TcpStream::connect_timeout(&self.address, PATIENCE)?;
        let headers = "Host: localhost\r\nContent-Type: application/json\r\nConnection: close";
        stream.write_all(
            format!("{request} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .as_bytes(),
        )?;
        match read_head(&mut stream, &mut [0; MAX_HEAD])?[1].parse::<u16>().unwrap_or(0) {
            200..300 => Ok(()),
            status => Err(io::Error::other(format!("status {status}"))),
        }
    }
}
