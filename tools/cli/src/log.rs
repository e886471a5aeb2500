//! The log. A thread of its own writes it to standard error, so that the server keeps running when that
//! is closed, full or not being read.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tickwire::escaped;
use tracing::Level;

/// The most bytes that wait for standard error. Lines beyond that are dropped and counted.
const CAPACITY: usize = 256 << 10;
/// The longest that [`flush`] waits.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

struct Queue {
    bytes: Vec<u8>,
    dropped_lines: u64,
    is_writing: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { bytes: Vec::new(), dropped_lines: 0, is_writing: false });
static CHANGED: Condvar = Condvar::new();

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the thread, and sends `tracing`'s events to it.
pub fn start(level: Level) -> io::Result<()> {
    queue().bytes.reserve_exact(CAPACITY);
    let batch = Vec::with_capacity(CAPACITY);
    std::thread::Builder::new().name("tickwire-log".to_owned()).spawn(|| write_out(batch))?;
    // Colours would be escaped like any other control characters. Another crate may have turned them on.
    let subscriber = tracing_subscriber::fmt().with_max_level(level).with_target(false).with_ansi(false);
    // A program with bots of its own may have set up its log, and keeps it.
    let _ = subscriber.with_writer(|| EventWriter).try_init();
    Ok(())
}

/// Queues one line, with control characters escaped. It neither waits nor allocates.
pub fn line(text: impl Display) {
    let mut queue = queue();
    let start = queue.bytes.len();
    if writeln!(Bounded(&mut queue.bytes), "{}", escaped(text)).is_err() {
        queue.bytes.truncate(start);
        queue.dropped_lines += 1;
    }
    CHANGED.notify_all();
}

/// Waits up to a second for the queued lines to be written.
pub fn flush() {
    drop(
        CHANGED
            .wait_timeout_while(queue(), FLUSH_TIMEOUT, |queue| queue.is_writing || !queue.bytes.is_empty()),
    );
}

fn write_out(mut batch: Vec<u8>) {
    loop {
        let waited = CHANGED.wait_while(queue(), |queue| queue.bytes.is_empty());
        let mut taken = waited.unwrap_or_else(PoisonError::into_inner);
        std::mem::swap(&mut taken.bytes, &mut batch);
        let dropped = std::mem::take(&mut taken.dropped_lines);
        taken.is_writing = true;
        drop(taken);
        // There is nowhere left to report a failure.
        let _ = io::stderr().write_all(&batch);
        batch.clear();
        if dropped > 0 {
            line(format_args!(
                "warning: {dropped} log line(s) were dropped, since standard error fell behind"
            ));
        }
        queue().is_writing = false;
        CHANGED.notify_all();
    }
}

/// Appends to the queue's bytes, and fails instead of growing them.
struct Bounded<'a>(&'a mut Vec<u8>);

impl Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(CAPACITY - self.0.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The subscriber writes each event in one piece.
struct EventWriter;

impl Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        line(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
