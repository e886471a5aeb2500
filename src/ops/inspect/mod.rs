//! Serves each connection's figures and traces, for `tickwire top` and `tickwire record`.

mod json;
mod query;
mod recordings;

use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use hyper::header::HOST;
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode};
use query::Query;
use recordings::Recordings;

use super::http::{HttpServer, listen, response};
use crate::base::Error;
use crate::base::text::escaped;
use crate::host::{ConnectionInfo, Monitor};

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const JSON_LINES: &str = "application/jsonl";

/// A content type and a body, or a status and its explanation.
type Answer = Result<(&'static str, String), (StatusCode, String)>;

/// Serves each connection's address, user id, statistics and verdict over HTTP, and turns flight recorders on and off,
/// until it is dropped. It has the limits of a [`MetricsEndpoint`](super::MetricsEndpoint), and a thread of its own.
#[derive(Debug)]
pub struct InspectEndpoint(HttpServer);

impl InspectEndpoint {
    /// Listens on an address. What it serves is about people, and there is no authentication, so use loopback.
    /// A recorded connection that fails leaves its trace in `trace_folder`.
    pub fn bind(
        address: impl ToSocketAddrs,
        monitor: Monitor,
        trace_folder: impl Into<PathBuf>,
    ) -> Result<Self, Error> {
        Self::from_listener(listen(address)?, monitor, trace_folder)
    }

    /// Serves on a listener that is open already, such as one that came through a hot restart.
    pub fn from_listener(
        listener: TcpListener,
        monitor: Monitor,
        trace_folder: impl Into<PathBuf>,
    ) -> Result<Self, Error> {
        let folder: PathBuf = trace_folder.into();
        if !folder.is_dir() {
            return Err(Error::config("trace_dir", format!("{} is not a folder", escaped(folder.display()))));
        }
        let recordings = Mutex::new(Recordings::new(folder));
        let respond = move |request: &Request<_>| {
            respond(request, &monitor, &mut recordings.lock().unwrap_or_else(PoisonError::into_inner))
        };
        HttpServer::start(listener, respond).map(Self)
    }

    /// The address that it listens on, with the real port.
    pub fn local_addr(&self) -> SocketAddr {
        self.0.address
    }
}

/// A web page can point a name of its own at loopback and then read the answers. It cannot do so with an address.
fn is_named_by_address<B>(request: &Request<B>) -> bool {
    request.headers().get(HOST).is_none_or(|host| {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let host = authority.host();
            host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    })
}

fn respond<B>(request: &Request<B>, monitor: &Monitor, recordings: &mut Recordings) -> Response<String> {
    let answer = match is_named_by_address(request) {
        true => route(request, monitor, recordings),
        false => {
            Err((StatusCode::FORBIDDEN, "ask by IP address or as localhost, not by another name".to_owned()))
        }
    };
    match answer {
        Ok((content_type, body)) => response(StatusCode::OK, content_type, body),
        Err((status, problem)) => response(status, TEXT, problem + "\n"),
    }
}

fn route<B>(request: &Request<B>, monitor: &Monitor, recordings: &mut Recordings) -> Answer {
    let not_found = |what: &str| (StatusCode::NOT_FOUND, what.to_owned());
    let open = |id: &str| -> Result<ConnectionInfo, _> {
        query::by_id(monitor, id).ok_or_else(|| not_found("there is no such connection"))
    };
    let not_recorded = || not_found("that connection is not being recorded");
    match (request.method(), &request.uri().path().split('/').skip(1).collect::<Vec<&str>>()[..]) {
        (&Method::GET, ["connections"]) => {
            let query = Query::parse(request.uri().query().unwrap_or_default());
            let query = query.map_err(|problem| (StatusCode::BAD_REQUEST, problem))?;
            Ok((JSON, json::list(monitor, query.worst_first(monitor), recordings)))
        }
        (&Method::GET, ["connections", id]) => Ok((JSON, json::detail(monitor, &open(id)?, recordings))),
        (&Method::PUT, ["connections", id, "trace"]) => match recordings.start(monitor, open(id)?.id()) {
            Ok(()) => Ok((TEXT, "recording\n".to_owned())),
            Err(error) => Err((StatusCode::CONFLICT, error.to_string())),
        },
        (&Method::GET, ["connections", id, "trace"]) => {
            Ok((JSON_LINES, recordings.get(id).ok_or_else(not_recorded)?.to_string()))
        }
        (&Method::DELETE, ["connections", id, "trace"]) => {
            recordings.stop(id).then(|| (TEXT, "stopped\n".to_owned())).ok_or_else(not_recorded)
        }
        _ => Err(not_found("there are /connections, /connections/ID and /connections/ID/trace")),
    }
}
