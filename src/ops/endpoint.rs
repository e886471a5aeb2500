//! The HTTP server for `/metrics` and `/health`: hyper on a single-threaded tokio runtime.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use crossbeam_channel::Sender;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::prometheus::Prometheus;
use crate::base::Error;
use crate::driver::resolve::resolve;
use crate::driver::thread::Thread;
use crate::host::Monitor;

/// The most open connections. One more closes the oldest, so idle ones cannot lock out a health check.
const MAX_CONNECTIONS: usize = 128;
/// The most bytes of a request line and its headers. A request's body is never read.
const MAX_HEADER_BYTES: usize = 8 << 10;
/// How long a connection has to send its request and read the response.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after `accept` fails, for example because the process is out of file descriptors.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves Prometheus text at `/metrics`, and 200 or 503 at `/health`, until it is dropped.
///
/// It serves up to 128 connections concurrently on one thread, and closes the oldest to admit one
/// more. Each connection carries one request with up to 8 KiB of headers, and is closed after 10 s.
/// Serving a request allocates, on that thread only.
#[derive(Debug)]
pub struct MetricsEndpoint {
    address: SocketAddr,
    /// Dropping this stops the thread.
    stop: Option<oneshot::Sender<()>>,
    thread: Thread,
}

impl MetricsEndpoint {
    /// Listens on an address. There is no authentication, so use loopback or a private network.
    pub fn bind(address: impl ToSocketAddrs, monitor: Monitor) -> Result<Self, Error> {
        let address = resolve(address)?;
        let (address, listener) = listen(address).map_err(|cause| Error::Bind { address, cause })?;
        let (stop, stopped) = oneshot::channel();
        let (started, start_result) = crossbeam_channel::bounded(1);
        // The runtime lives and dies on its own thread, because tokio panics if one is dropped inside
        // another, and the caller may be async.
        let serve = move || match start_runtime(listener) {
            Ok((runtime, listener)) => {
                runtime.spawn(accept_connections(listener, monitor, started));
                let _ = runtime.block_on(stopped);
            }
            Err(cause) => _ = started.send(Err(cause)),
        };
        let thread = Thread::spawn("http", serve).map_err(Error::system("start the metrics thread"))?;
        let endpoint = Self { address, stop: Some(stop), thread };
        let outcome = start_result.recv().map_err(io::Error::other).flatten();
        outcome.map(|()| endpoint).map_err(Error::system("start the metrics server"))
    }

    /// The address that it listens on, with the real port.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for MetricsEndpoint {
    fn drop(&mut self) {
        let stop = self.stop.take();
        if !self.thread.is_in_this_process() {
            // In a forked child, dropping it would write to the eventfd of the parent's runtime.
            std::mem::forget(stop);
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<(SocketAddr, std::net::TcpListener)> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    Ok((listener.local_addr()?, listener))
}

fn start_runtime(listener: std::net::TcpListener) -> io::Result<(Runtime, TcpListener)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    Ok((runtime, listener))
}

async fn accept_connections(listener: TcpListener, monitor: Monitor, started: Sender<io::Result<()>>) {
    let mut connections = VecDeque::<JoinHandle<()>>::with_capacity(MAX_CONNECTIONS);
    let _ = started.send(Ok(()));
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        connections.retain(|task| !task.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(serve_connection(socket, monitor.clone())));
        // Without this, a burst of connections could close one whose request has not been read yet.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection(socket: TcpStream, monitor: Monitor) {
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(respond(&request, &monitor))));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_header_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    // An error or a timeout affects only this client.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}

fn respond<B>(request: &Request<B>, monitor: &Monitor) -> Response<String> {
    let is_get = matches!(*request.method(), Method::GET | Method::HEAD);
    let (status, body) = match request.uri().path() {
        "/metrics" if is_get => (StatusCode::OK, Prometheus::new(monitor).to_string()),
        "/health" if is_get && monitor.is_healthy() => (StatusCode::OK, "ok\n".to_owned()),
        "/health" if is_get => (
            StatusCode::SERVICE_UNAVAILABLE,
            "a shard has stopped, or the game does not read its events\n".to_owned(),
        ),
        _ => (StatusCode::NOT_FOUND, "there are GET /metrics and GET /health\n".to_owned()),
    };
    Response::builder()
        .status(status)
        .header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")
        .body(body)
        .expect("the status and the header are valid")
}
