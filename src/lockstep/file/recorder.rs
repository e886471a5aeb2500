//! Writes a replay on its own thread, so that no tick waits for the disk.

use std::io::{self, Write};
use std::path::Path;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};

use super::format::{REPLAY, RecordKind};
use super::records::RecordWriter;
use super::replacement::Replacement;
use super::save::Save;
use crate::base::bytes::VecWriter;
use crate::driver::process::Process;
use crate::driver::thread;
use crate::lockstep::message::Desync;
use crate::lockstep::seating::Seating;

/// The most ticks that a crash loses, as long as the disk keeps up.
const TICKS_PER_RECORD: usize = 32;
/// The recording fails if the disk falls this many records behind, which is 18 minutes at 30 Hz.
const MAX_BACKLOG: usize = 1024;

type QueuedRecord = (RecordKind, Vec<u8>);

/// Records one match as a [`Replay`](super::Replay). Give it to
/// [`Member::record`](crate::lobby::Member::record).
///
/// Dropping it ends the file without waiting for the writes. Call [`finish`](Self::finish) before the
/// process exits.
///
/// A recorder belongs to the process that created it. A forked child's copy writes nothing.
#[derive(Debug)]
pub struct Recorder {
    /// `None` once the recording has ended or failed.
    queue: Option<Sender<QueuedRecord>>,
    thread: Option<JoinHandle<io::Result<()>>>,
    /// The process that `thread` runs in.
    process: Process,
    has_begun: bool,
    has_failed: bool,
    /// The body of the next `Ticks` record, and the number of ticks in it.
    ticks: Vec<u8>,
    tick_count: usize,
}

impl Recorder {
    /// Records to a file. An existing file is replaced once the match's first snapshot is on disk. If
    /// two recorders have the same path, the one created later wins. An unwritable path is an error
    /// here, and not later.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let replacement = Replacement::new(path.as_ref())?;
        if let Some(special) = replacement.open_special()? {
            return Self::new(special);
        }
        replacement.check()?;
        Self::spawn(move |records| write_file(replacement, records))
    }

    /// Records to any writer. Each record is one write and one flush.
    pub fn new(sink: impl Write + Send + 'static) -> io::Result<Self> {
        Self::spawn(move |records| write_all(sink, records))
    }

    fn spawn(
        work: impl FnOnce(Receiver<QueuedRecord>) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let (queue, records) = crossbeam_channel::bounded(MAX_BACKLOG);
        let thread = thread::spawn("replay", || work(records))?;
        Ok(Self {
            queue: Some(queue),
            thread: Some(thread),
            process: Process::current(),
            has_begun: false,
            has_failed: false,
            ticks: Vec::new(),
            tick_count: 0,
        })
    }

    /// Ends the file, and waits until it is written. After an error the file is a truncated replay.
    ///
    /// In a forked child this returns an error at once, and leaves the parent's recording alone.
    pub fn finish(mut self) -> io::Result<()> {
        self.close();
        if !self.process.is_current() {
            return Err(io::Error::other(
                "the recorder was created before a fork, and belongs to the parent",
            ));
        }
        let joined = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        joined.unwrap_or_else(|_| Err(io::Error::other("the replay's writer panicked")))?;
        if self.has_failed { Err(io::Error::other("the disk fell too far behind the match")) } else { Ok(()) }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub(crate) fn record_snapshot(&mut self, save: &Save) {
        // The parameters, which are a save's first record, are written only once.
        let skipped = if std::mem::replace(&mut self.has_begun, true) { 1 } else { 0 };
        for (kind, body) in save.records().into_iter().skip(skipped) {
            self.record(kind, body);
        }
    }

    pub(crate) fn record_seating(&mut self, seating: &Seating) {
        self.record(RecordKind::Seating, VecWriter::collect(|out| seating.write(out)));
    }

    pub(crate) fn record_tick(&mut self, tick: u32, delta: &[u8], checksum: u32) {
        let mut out = VecWriter::appending(&mut self.ticks);
        if self.tick_count == 0 {
            out.u32(tick);
        }
        out.bytes(delta).u32(checksum);
        self.tick_count += 1;
        if self.tick_count == TICKS_PER_RECORD {
            self.flush_ticks();
        }
    }

    pub(crate) fn record_desync(&mut self, Desync { tick, seats, is_undecided }: Desync, own_seat: usize) {
        if is_undecided {
            return self.record(RecordKind::UndecidedDesync, tick.to_be_bytes().to_vec());
        }
        for seat in seats.iter() {
            let body =
                VecWriter::collect(|out| _ = out.u32(tick).u8(seat as u8).u8((seat == own_seat).into()));
            self.record(RecordKind::Desync, body);
        }
    }

    /// Ends the file. A recorder that has recorded nothing stays open for the next match.
    pub(crate) fn on_match_end(&mut self) {
        if self.has_begun {
            self.close();
        }
    }

    fn close(&mut self) {
        self.record(RecordKind::End, Vec::new());
        self.detach_if_forked();
        self.queue = None;
    }

    /// Leaks the channel and the thread's handle in a forked child, where the thread does not exist.
    /// Joining it could hang or panic. Sending or disconnecting could hang too, since the thread may have
    /// held the channel's lock at the time of the fork.
    fn detach_if_forked(&mut self) {
        if !self.process.is_current() {
            self.has_failed |= self.queue.is_some();
            std::mem::forget((self.queue.take(), self.thread.take()));
        }
    }

    fn record(&mut self, kind: RecordKind, body: Vec<u8>) {
        if self.has_begun {
            self.flush_ticks();
            self.enqueue((kind, body));
        }
    }

    fn flush_ticks(&mut self) {
        if std::mem::take(&mut self.tick_count) > 0 {
            let body = std::mem::take(&mut self.ticks);
            self.enqueue((RecordKind::Ticks, body));
        }
    }

    fn enqueue(&mut self, record: QueuedRecord) {
        self.detach_if_forked();
        if self.queue.as_ref().is_some_and(|queue| queue.try_send(record).is_err()) {
            (self.queue, self.has_failed) = (None, true);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.close();
    }
}

fn write_all(sink: impl Write, records: Receiver<QueuedRecord>) -> io::Result<()> {
    append(RecordWriter::start(sink, REPLAY)?, records).map(drop)
}

/// Keeps the old file until the new one is playable, and for good if no match starts.
fn write_file(replacement: Replacement, records: Receiver<QueuedRecord>) -> io::Result<()> {
    let first_records: Vec<QueuedRecord> = records.iter().take(Save::RECORDS).collect();
    if first_records.is_empty() {
        return Ok(());
    }
    let (file, writer) =
        replacement.install(|temp| append(RecordWriter::start(temp, REPLAY)?, first_records))?;
    append(writer, records)?;
    file.sync_all()
}

fn append<W: Write>(
    mut writer: RecordWriter<W>,
    records: impl IntoIterator<Item = QueuedRecord>,
) -> io::Result<RecordWriter<W>> {
    records.into_iter().try_for_each(|(kind, body)| writer.write(kind, &body)).map(|()| writer)
}
