//! What runs beside a server on a thread of its own: its HTTP endpoints, and its reports to Agones.

use std::ffi::c_char;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use engine::ops::{Agones, AgonesOptions, InspectEndpoint, MetricsEndpoint};

use crate::host::{monitor_of, server_of, tickwire_host};
use crate::pointers::{create, destroy, give, read_sized, shared, text, write_text};
use crate::status::{Outcome, TICKWIRE_ERROR_SYSTEM, bad_argument, failure, guard, tickwire_status};

/// An HTTP endpoint. It has no authentication, so keep it on loopback or a private network. It may outlive its host.
pub struct tickwire_endpoint {
    listener: TcpListener,
    _server: Box<dyn Send>,
}

fn system<T>(outcome: std::io::Result<T>, what: &str) -> Outcome<T> {
    outcome.map_err(|cause| failure(TICKWIRE_ERROR_SYSTEM, format_args!("cannot {what}: {cause}")))
}

unsafe fn listen(address: *const c_char) -> Outcome<TcpListener> {
    let address = text(address, "address")?;
    system(TcpListener::bind(address), &format!("listen on {address:?}"))
}

/// With a folder it is the one for inspection.
unsafe fn serve(
    host: *mut tickwire_host,
    listener: TcpListener,
    trace_folder: *const c_char,
) -> Outcome<tickwire_endpoint> {
    let (copy, monitor) = (system(listener.try_clone(), "share the listener")?, monitor_of(host)?);
    let server: Box<dyn Send> = if trace_folder.is_null() {
        Box::new(MetricsEndpoint::from_listener(copy, monitor)?)
    } else {
        Box::new(InspectEndpoint::from_listener(copy, monitor, text(trace_folder, "trace_folder")?)?)
    };
    Ok(tickwire_endpoint { listener, _server: server })
}

/// Serves /metrics and /health on an address such as "127.0.0.1:9100".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_serve_metrics(
    host: *mut tickwire_host,
    address: *const c_char,
    out: *mut *mut tickwire_endpoint,
) -> tickwire_status {
    guard(|| create(out, || serve(host, listen(address)?, std::ptr::null())))
}

/// Serves each connection's statistics to `tickwire top`, and lets `tickwire record` start recorders, whose traces go in a folder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_serve_inspection(
    host: *mut tickwire_host,
    address: *const c_char,
    trace_folder: *const c_char,
    out: *mut *mut tickwire_endpoint,
) -> tickwire_status {
    guard(|| {
        create(out, || {
            shared(trace_folder, "trace_folder").and_then(|_| serve(host, listen(address)?, trace_folder))
        })
    })
}

/// Serves on a TCP listener that a hot restart has passed on, and takes it over. With a null `trace_folder` it serves the
/// metrics, and otherwise the inspection. Not on Windows.
#[cfg(unix)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_serve_on(
    host: *mut tickwire_host,
    descriptor: i32,
    trace_folder: *const c_char,
    out: *mut *mut tickwire_endpoint,
) -> tickwire_status {
    let listener = || (descriptor >= 0).then(|| std::os::fd::FromRawFd::from_raw_fd(descriptor));
    guard(|| {
        create(out, || {
            serve(host, listener().ok_or_else(|| bad_argument("`descriptor` is negative"))?, trace_folder)
        })
    })
}

/// Gives its listener, for `tickwire_state_add_descriptor`. It stays the endpoint's. Not on Windows.
#[cfg(unix)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_endpoint_descriptor(
    endpoint: *const tickwire_endpoint,
    out: *mut i32,
) -> tickwire_status {
    guard(|| give(out, std::os::fd::AsRawFd::as_raw_fd(&shared(endpoint, "endpoint")?.listener)))
}

/// Writes its address, with the real port. 64 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_endpoint_address(
    endpoint: *const tickwire_endpoint,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| {
        write_text(
            buffer,
            capacity,
            system(shared(endpoint, "endpoint")?.listener.local_addr(), "read the address")?,
        )
    })
}

/// Stops and frees an endpoint. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_endpoint_destroy(endpoint: *mut tickwire_endpoint) {
    destroy(endpoint);
}

/// Tells Agones that a server is ready and healthy, and how many players it has.
pub struct tickwire_agones {
    _reporter: Agones,
    has_shut_down: Arc<AtomicBool>,
}

/// Zero in a field stands for its default.
#[repr(C)]
pub struct tickwire_agones_options {
    pub size: usize,
    /// The sidecar's port on loopback. By default it is that in AGONES_SDK_HTTP_PORT.
    pub port: u32,
    /// How long an allocated server stays after its last player has left: 60 by default, and `UINT32_MAX` for ever.
    pub grace_seconds: u32,
}

unsafe fn read_options(options: *const tickwire_agones_options) -> Outcome<AgonesOptions> {
    if options.is_null() {
        return Ok(AgonesOptions::default());
    }
    let given = read_sized(options, "options")?;
    let options = match u16::try_from(given.port).map_err(|_| bad_argument("`port` is above 65535"))? {
        0 => AgonesOptions::default(),
        port => AgonesOptions::default().port(port),
    };
    Ok(match given.grace_seconds {
        0 => options,
        u32::MAX => options.grace(None),
        seconds => options.grace(Some(Duration::from_secs(seconds.into()))),
    })
}

/// Starts to report a server to its sidecar. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_agones_start(
    host: *mut tickwire_host,
    options: *const tickwire_agones_options,
    out: *mut *mut tickwire_agones,
) -> tickwire_status {
    let start = || {
        let has_shut_down: Arc<AtomicBool> = Arc::default();
        let options = read_options(options)?.stop_flag(has_shut_down.clone());
        Ok(tickwire_agones { _reporter: Agones::start_with(server_of(host)?, options)?, has_shut_down })
    };
    guard(|| create(out, start))
}

/// Says whether it has asked Agones to shut the empty server down, so that the game can stop.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_agones_has_shut_down(
    agones: *const tickwire_agones,
    out: *mut bool,
) -> tickwire_status {
    guard(|| give(out, shared(agones, "agones")?.has_shut_down.load(Ordering::Relaxed)))
}

/// Asks Agones to shut the server down, and frees this. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_agones_destroy(agones: *mut tickwire_agones) {
    destroy(agones);
}
