//! Writes a flight recorder's trace when its connection fails.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};

use crate::base::Error;
use crate::base::text::escaped;
use crate::driver::thread::Thread;
use crate::host::FlightRecorder;

const INTERVAL: Duration = Duration::from_millis(50);

/// Has a thread write a recorder's trace to a file if its connection ends [abnormally](FlightRecorder::has_failed).
/// Dropping it stops the recorder, after writing a trace that is due.
///
/// ```no_run
/// # fn watch(client: &tickwire::Client) -> Result<(), tickwire::Error> {
/// let recorder = tickwire::FlightRecorder::start(&client.monitor(), client.connection())?;
/// let saver = tickwire::ops::TraceSaver::start(recorder, "crash.twtrace")?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct TraceSaver {
    recorder: Arc<FlightRecorder>,
    /// Dropping this stops the thread, so it comes before that.
    _stop: Sender<()>,
    _thread: Thread,
}

impl TraceSaver {
    /// An error in writing the file is logged.
    pub fn start(recorder: FlightRecorder, path: impl Into<PathBuf>) -> Result<Self, Error> {
        let (recorder, path, (stop, stopped)) =
            (Arc::new(recorder), path.into(), crossbeam_channel::bounded(0));
        let watched = recorder.clone();
        let watch = move || {
            while !watched.has_ended() && stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {}
            let (connection, name) = (watched.connection(), escaped(path.display()));
            match watched.has_failed().then(|| std::fs::write(&path, watched.to_string())) {
                Some(Ok(())) => tracing::info!("connection {connection} has failed; its trace is in {name}"),
                Some(Err(error)) => tracing::warn!("cannot write the trace {name}: {error}"),
                None => {}
            }
        };
        let thread = Thread::spawn("trace", watch).map_err(Error::system("start the trace's thread"))?;
        Ok(Self { recorder, _stop: stop, _thread: thread })
    }

    /// The recorder, for a trace on request.
    pub fn recorder(&self) -> &FlightRecorder {
        &self.recorder
    }
}
