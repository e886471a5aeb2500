//! A small HTTP server: hyper on a single-threaded tokio runtime.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::base::Error;
use crate::driver::resolve::resolve;
use crate::driver::thread::Thread;

/// The most open connections. One more closes the oldest, so idle ones cannot lock out a health check.
const MAX_CONNECTIONS: usize = 128;
/// The most bytes of a request line and its headers. A request's body is never read.
const MAX_HEADER_BYTES: usize = 8 << 10;
/// How long a connection has to send its request and read the response.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after `accept` fails, for example because the process is out of file descriptors.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Answers a request from its line and its headers.
type Responder = Arc<dyn Fn(&Request<Incoming>) -> Response<String> + Send + Sync>;

pub(super) fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[derive(Debug)]
pub(super) struct HttpServer {
    pub address: SocketAddr,
    /// Dropping this stops the thread.
    stop: Option<oneshot::Sender<()>>,
    thread: Thread,
}

impl HttpServer {
    pub fn start(
        listener: std::net::TcpListener,
        respond: impl Fn(&Request<Incoming>) -> Response<String> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let address = listener.set_nonblocking(true).and_then(|()| listener.local_addr());
        let address = address.map_err(Error::system("use the TCP listener"))?;
        let (stop, stopped) = oneshot::channel();
        let (started, start_result) = crossbeam_channel::bounded(1);
        // The runtime lives and dies on its own thread, because tokio panics if one is dropped inside
        // another, and the caller may be async.
        let serve = move || match start_runtime(listener) {
            Ok((runtime, listener)) => {
                runtime.spawn(accept_connections(listener, Arc::new(respond), started));
                let _ = runtime.block_on(stopped);
            }
            Err(cause) => _ = started.send(Err(cause)),
        };
        let thread = Thread::spawn("http", serve).map_err(Error::system("start the HTTP thread"))?;
        let server = Self { address, stop: Some(stop), thread };
        let outcome = start_result.recv().map_err(io::Error::other).flatten();
        outcome.map(|()| server).map_err(Error::system("start the HTTP server"))
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        let stop = self.stop.take();
        if !self.thread.is_in_this_process() {
            // In a forked child, dropping it would write to the eventfd of the parent's runtime.
            std::mem::forget(stop);
        }
    }
}

pub(super) fn listen(address: impl ToSocketAddrs) -> Result<std::net::TcpListener, Error> {
    let address = resolve(address)?;
    std::net::TcpListener::bind(address).map_err(|cause| Error::Bind { address, cause })
}

fn start_runtime(listener: std::net::TcpListener) -> io::Result<(Runtime, TcpListener)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    Ok((runtime, listener))
}

async fn accept_connections(listener: TcpListener, respond: Responder, started: Sender<io::Result<()>>) {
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
        connections.push_back(tokio::spawn(serve_connection(socket, respond.clone())));
        // Without this, a burst of connections could close one whose request has not been read yet.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection(socket: TcpStream, respond: Responder) {
    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(respond(&request))));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_header_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    // An error or a timeout affects only this client.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}
