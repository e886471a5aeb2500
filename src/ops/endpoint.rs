//! Serves `/metrics` and `/health`.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use hyper::{Method, Request, Response, StatusCode};

use super::http::{HttpServer, listen, response};
use super::prometheus::Prometheus;
use crate::base::Error;
use crate::host::Monitor;

/// Serves Prometheus text at `/metrics`, and 200 or 503 at `/health`, until it is dropped.
///
/// It serves up to 128 connections concurrently on one thread, and closes the oldest to admit one
/// more. Each connection carries one request with up to 8 KiB of headers, and is closed after 10 s.
/// Serving a request allocates, on that thread only.
#[derive(Debug)]
pub struct MetricsEndpoint(HttpServer);

impl MetricsEndpoint {
    /// Listens on an address. There is no authentication, so use loopback or a private network.
    pub fn bind(address: impl ToSocketAddrs, monitor: Monitor) -> Result<Self, Error> {
        Self::from_listener(listen(address)?, monitor)
    }

    /// Serves on a listener that is open already, such as one that came through a hot restart.
    pub fn from_listener(listener: TcpListener, monitor: Monitor) -> Result<Self, Error> {
        HttpServer::start(listener, move |request| respond(request, &monitor)).map(Self)
    }

    /// The address that it listens on, with the real port.
    pub fn local_addr(&self) -> SocketAddr {
        self.0.address
    }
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
    response(status, "text/plain; version=0.0.4; charset=utf-8", body)
}
