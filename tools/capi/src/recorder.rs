//! The flight recorder.

use std::ffi::c_char;

use engine::ops::TraceSaver;
use engine::{ConnectionId, FlightRecorder};

use crate::connection::tickwire_connection;
use crate::host::{monitor_of, tickwire_host};
use crate::pointers::{create, destroy, shared, text};
use crate::status::{TICKWIRE_ERROR_SYSTEM, failure, guard, tickwire_status};

/// Keeps the last few minutes of one connection's packets and congestion control, for `tickwire trace`.
/// Any thread may use it, and it may outlive its connection and its host.
pub struct tickwire_recorder(TraceSaver);

/// Starts to record a connection. If that ends other than by either game's close, the trace is written to `failure_path`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_recorder_start(
    host: *mut tickwire_host,
    connection: tickwire_connection,
    failure_path: *const c_char,
    out: *mut *mut tickwire_recorder,
) -> tickwire_status {
    let start = || {
        let (path, monitor) = (text(failure_path, "failure_path")?, monitor_of(host)?);
        let recorder = FlightRecorder::start(&monitor, ConnectionId::from_bits(connection))?;
        Ok(tickwire_recorder(TraceSaver::start(recorder, path)?))
    };
    guard(|| create(out, start))
}

/// Writes the trace as it is now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_recorder_write(
    recorder: *const tickwire_recorder,
    path: *const c_char,
) -> tickwire_status {
    guard(|| {
        let (trace, path) = (shared(recorder, "recorder")?.0.recorder().to_string(), text(path, "path")?);
        std::fs::write(path, trace)
            .map_err(|cause| failure(TICKWIRE_ERROR_SYSTEM, format_args!("cannot write {path:?}: {cause}")))
    })
}

/// Stops and frees a recorder. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_recorder_destroy(recorder: *mut tickwire_recorder) {
    destroy(recorder);
}
