//! Calls the REST API of the sidecar.

use std::collections::HashSet;
use std::io::{self, Read};

use minreq::Method;
use serde_json::Value;

/// How long one request may take, from connecting to the end of the response.
const REQUEST_TIMEOUT_SECONDS: u64 = 1;
/// The most bytes of a response's status line, and of its headers.
const MAX_HEADER_BYTES: usize = 8 << 10;
/// Kubernetes stores no larger object.
const MAX_BODY_BYTES: u64 = 2 << 20;

pub(super) enum Failure {
    Unreachable,
    Refused,
}

pub(super) struct Sidecar {
    port: u16,
    /// Calls are repeated, so only the first failure of each is logged.
    logged: HashSet<&'static str>,
}

impl Sidecar {
    pub fn new(port: u16) -> Self {
        Self { port, logged: HashSet::new() }
    }

    /// Returns the answer, or null if that is not JSON.
    pub fn call(&mut self, method: Method, path: &'static str, body: &str) -> Result<Value, Failure> {
        let (failure, cause) = match self.send(method.clone(), path, body) {
            Ok((200..300, answer)) => return Ok(answer),
            Ok((status, answer)) => (Failure::Refused, format!("status {status}, {}", answer["message"])),
            Err(cause) => (Failure::Unreachable, cause.to_string()),
        };
        if self.logged.insert(path) {
            tracing::warn!("Agones' sidecar did not accept {method} {path}: {}", crate::escaped(cause));
        }
        Err(failure)
    }

    fn send(&self, method: Method, path: &str, body: &str) -> io::Result<(u16, Value)> {
        // minreq enforces its timeout from a short-lived thread, which inherits this one's signal mask.
        let response = minreq::Request::new(method, format!("http://127.0.0.1:{}{path}", self.port))
            .with_header("Content-Type", "application/json")
            .with_body(body)
            .with_timeout(REQUEST_TIMEOUT_SECONDS)
            .with_follow_redirects(false)
            .with_max_status_line_length(MAX_HEADER_BYTES)
            .with_max_headers_size(MAX_HEADER_BYTES)
            .send_lazy()
            .map_err(io::Error::other)?;
        let status = response.status_code;
        Ok((status, serde_json::from_reader(Read::take(response, MAX_BODY_BYTES)).unwrap_or_default()))
    }
}
