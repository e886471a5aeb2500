//! The flight recorders that operators have turned on.

use std::path::PathBuf;
use std::time::SystemTime;

use crate::base::{ConnectionId, Error};
use crate::host::{FlightRecorder, Monitor};
use crate::ops::trace_saver::TraceSaver;

pub(super) struct Recordings {
    folder: PathBuf,
    /// The oldest first. One whose connection has ended stays until its recorder is needed.
    savers: Vec<TraceSaver>,
}

impl Recordings {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, savers: Vec::new() }
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.savers.iter().position(|saver| saver.recorder().connection().to_string() == id)
    }

    pub fn has(&self, connection: ConnectionId) -> bool {
        self.savers.iter().any(|saver| saver.recorder().connection() == connection)
    }

    pub fn get(&self, id: &str) -> Option<&FlightRecorder> {
        self.position(id).map(|position| self.savers[position].recorder())
    }

    /// One that is on already stays as it is.
    pub fn start(&mut self, monitor: &Monitor, connection: ConnectionId) -> Result<(), Error> {
        if self.has(connection) {
            return Ok(());
        }
        let recorder = FlightRecorder::start(monitor, connection).or_else(|error| {
            let is_spare = |saver: &TraceSaver| {
                saver.recorder().has_ended() && saver.recorder().connection().shard() == connection.shard()
            };
            drop(self.savers.remove(self.savers.iter().position(is_spare).ok_or(error)?));
            FlightRecorder::start(monitor, connection)
        })?;
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let name = format!("tickwire-{seconds}-{}-{connection}.twtrace", std::process::id());
        self.savers.push(TraceSaver::start(recorder, self.folder.join(name))?);
        Ok(())
    }

    /// Returns whether it was on.
    pub fn stop(&mut self, id: &str) -> bool {
        self.position(id).map(|position| self.savers.remove(position)).is_some()
    }
}
