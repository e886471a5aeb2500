//! Serves `/metrics` and `/health` over HTTP.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Prometheus;
use super::http::{MAX_HEAD, PATIENCE, read_head};
use crate::base::Error;
use crate::driver::resolve::{resolve, resolve_server};
use crate::driver::thread::Thread;
use crate::host::Monitor;

/// Enough for a page of metrics, so that serving one allocates nothing.
const PAGE_BYTES: usize = 16 << 10;
const SHARD_BYTES: usize = 1 << 10;

/// Serves Prometheus text at `/metrics`, and 200 or 503 at `/health`, until it is dropped.
///
/// It has no authentication. It takes one request at a time, of at most 8 KiB, and gives it a second.
#[derive(Debug)]
pub struct MetricsEndpoint {
    address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: Thread,
}

impl MetricsEndpoint {
    /// Listens on an address. It has no authentication, so keep it to loopback or a private network.
    pub fn bind(address: impl ToSocketAddrs, monitor: Monitor) -> Result<Self, Error> {
        let address = resolve(address)?;
        let bound = TcpListener::bind(address).and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|cause| Error::Bind { address, cause })?;
        let (stop, started) = (Arc::new(AtomicBool::new(false)), Arc::new(std::sync::Barrier::new(2)));
        let (stopped, running) = (stop.clone(), started.clone());
        let mut body = Vec::with_capacity(PAGE_BYTES + SHARD_BYTES * monitor.shards().len());
        let serve = move || {
            running.wait();
            for stream in listener.incoming().take_while(|_| !stopped.load(Ordering::Acquire)) {
                match stream {
                    // One client's trouble is its own.
                    Ok(stream) => _ = answer(stream, &monitor, &mut body),
                    Err(_) => std::thread::sleep(PATIENCE / 10),
                }
            }
        };
        let thread = Thread::spawn("http", serve).map_err(Error::system("start the metrics thread"))?;
        started.wait();
        Ok(Self { address, stop, thread })
    }

    /// The address that it listens on, with the real port.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}

fn answer(mut stream: TcpStream, monitor: &Monitor, body: &mut Vec<u8>) -> io::Result<()> {
    let mut head = [0; MAX_HEAD];
    let [method, target] = read_head(&mut stream, &mut head)?;
    body.clear();
    let status = match (method, target.split('?').next()) {
        ("GET" | "HEAD", Some("/metrics")) => write!(body, "{}", Prometheus::new(monitor)).map(|()| "200 OK"),
        ("GET" | "HEAD", Some("/health")) if monitor.is_healthy() => writeln!(body, "ok").map(|()| "200 OK"),
        ("GET" | "HEAD", Some("/health")) => {
            writeln!(body, "a shard has stopped, or the game does not read its events")
                .map(|()| "503 Service Unavailable")
        }
        _ => writeln!(body, "there are GET /metrics and GET /health").map(|()| "404 Not Found"),
    }?;
    let len = body.len();
    write!(body, "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n")?;
    write!(body, "Content-Length: {len}\r\nConnection: close\r\n\r\n")?;
    body.rotate_left(len);
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(&body[..body.len() - if method == "HEAD" { len } else { 0 }])
}

impl Drop for MetricsEndpoint {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Release);
        // A connection is what ends its wait for one.
        let connect = |address: SocketAddr| TcpStream::connect_timeout(&address, PATIENCE).is_ok();
        if self.thread.is_in_this_process() && !resolve_server(self.address).is_ok_and(connect) {
            self.thread.detach();
        }
    }
}
