//! Writes a shard's secrets to the key log, from a thread of its own, since a shard must not wait for a disk.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::thread::Thread;
use crate::base::Error;
use crate::base::memory::Preallocator;
use crate::base::memory::ring::{self, Consumer, Producer};
use crate::security::{KeyLog, KeyLogEntry};

/// A third of a second of a shard's fastest handshakes.
const CAPACITY: usize = 4096;
const INTERVAL: Duration = Duration::from_millis(10);

/// Dropping it writes what is left.
struct KeyLogWriter {
    queue: Producer<KeyLogEntry>,
    /// Dropping this stops the thread, so it comes before that.
    _stop: Sender<()>,
    _thread: Thread,
}

impl KeyLog for KeyLogWriter {
    fn push(&mut self, entry: KeyLogEntry) -> bool {
        self.queue.reclaim_taken();
        self.queue.push(entry).is_ok() && self.queue.publish()
    }
}

pub(super) fn open(path: &Path) -> Result<Box<dyn KeyLog>, Error> {
    let name = crate::base::text::escaped(path.display()).to_string();
    let file = open_private(path)
        .map_err(|cause| Error::config("key_log", format!("cannot use {name}: {cause}")))?;
    tracing::warn!("writing every connection's secrets to {name}");
    let ((queue, entries), (stop, stopped)) =
        (ring::bounded(CAPACITY, &mut Preallocator::resident())?, crossbeam_channel::bounded(0));
    let thread = Thread::spawn("keys", move || write_until(file, entries, &stopped));
    Ok(Box::new(KeyLogWriter {
        queue,
        _stop: stop,
        _thread: thread.map_err(Error::system("start the key log's thread"))?,
    }))
}

#[cfg(unix)]
fn open_private(path: &Path) -> std::io::Result<File> {
    use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.permissions().mode() & 0o077 != 0 {
        return Err(std::io::Error::other(
            "other users have access to it; run `chmod 600` on it, or remove it",
        ));
    }
    Ok(file)
}

#[cfg(not(unix))]
fn open_private(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().append(true).create(true).open(path)
}

/// Each batch is one write of whole lines, so that shards and processes can share a file.
fn write_until(mut file: File, mut entries: Consumer<KeyLogEntry>, stopped: &Receiver<()>) {
    let (mut is_last, mut has_failed) = (false, false);
    while !is_last {
        is_last = stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
        entries.fetch();
        let lines: String = std::iter::from_fn(|| entries.pop()).map(|entry| format!("{entry}\n")).collect();
        if let Err(error) = file.write_all(lines.as_bytes())
            && !std::mem::replace(&mut has_failed, true)
        {
            tracing::warn!("cannot write the key log: {error}");
        }
    }
}
