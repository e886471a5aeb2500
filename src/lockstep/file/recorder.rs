//! Writes a replay on a thread of its own, so that no tick waits for a disk.

use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use super::Save;
use super::records::{Kind, REPLAY, RecordWriter};
use super::replacement::Replacement;
use crate::driver::thread;
use crate::lockstep::{Desync, Put, Seating};

/// What a crash can cost, while the disk keeps up.
const TICKS_PER_RECORD: usize = 32;
/// A disk that falls this many records behind, which is 18 minutes at 30 Hz, ends the recording.
const MAX_BACKLOG: usize = 1024;

type Record = (Kind, Vec<u8>);

/// Records one match as a [`Replay`](super::Replay). Give it to
/// [`Member::record`](crate::lobby::Member::record).
///
/// Dropping it ends the file without waiting for it. Before the process exits, call [`finish`](Self::finish).
#[derive(Debug)]
pub struct Recorder {
    /// `None` once the recording has ended or failed.
    queue: Option<SyncSender<Record>>,
    thread: Option<JoinHandle<io::Result<()>>>,
    has_begun: bool,
    has_failed: bool,
    /// The body of the next record of ticks, and how many it has.
    ticks: Vec<u8>,
    count: usize,
}

impl Recorder {
    /// Records to a file. One that is there is replaced once the match's first snapshot is on disk,
    /// and of two recorders the one created later has it. A path that cannot be written is an error here.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let replacement = Replacement::new(path.as_ref())?;
        if let Some(special) = replacement.open_special()? {
            return Self::new(special);
        }
        replacement.check()?;
        Self::spawn(move |records| write_file(replacement, records))
    }

    /// Records to anything that takes bytes. Each record is one write, and a flush.
    pub fn new(sink: impl Write + Send + 'static) -> io::Result<Self> {
        Self::spawn(move |records| write_all(sink, records))
    }

    fn spawn(work: impl FnOnce(Receiver<Record>) -> io::Result<()> + Send + 'static) -> io::Result<Self> {
        let (queue, records) = sync_channel(MAX_BACKLOG);
        let thread = thread::spawn("replay", || work(records))?;
        let (queue, thread) = (Some(queue), Some(thread));
        Ok(Self { queue, thread, has_begun: false, has_failed: false, ticks: Vec::new(), count: 0 })
    }

    /// Ends the file, and waits until it is written. After an error it is a replay cut short.
    pub fn finish(mut self) -> io::Result<()> {
        self.close();
        let joined = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        joined.unwrap_or_else(|_| Err(io::Error::other("the replay's writer panicked")))?;
        if self.has_failed { Err(io::Error::other("the disk fell too far behind the match")) } else { Ok(()) }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub(crate) fn snapshot(&mut self, save: &Save) {
        let skipped = if std::mem::replace(&mut self.has_begun, true) { 1 } else { 0 };
        save.records().into_iter().skip(skipped).for_each(|(kind, body)| self.record(kind, body));
    }

    pub(crate) fn seating(&mut self, seating: &Seating) {
        let mut body: Vec<u8> = Vec::new();
        seating.write(&mut body);
        self.record(Kind::Seating, body);
    }

    pub(crate) fn tick(&mut self, tick: u32, patch: &[u8], checksum: u32) {
        if self.count == 0 {
            self.ticks.u32(tick);
        }
        self.ticks.bytes(patch).u32(checksum);
        self.count += 1;
        if self.count == TICKS_PER_RECORD {
            self.release_ticks();
        }
    }

    pub(crate) fn desync(&mut self, Desync { tick, seats, is_undecided }: Desync, own_seat: usize) {
        if is_undecided {
            return self.record(Kind::UndecidedDesync, tick.to_be_bytes().to_vec());
        }
        for seat in seats.iter() {
            let mut body: Vec<u8> = Vec::new();
            body.u32(tick).u8(seat as u8).u8((seat == own_seat).into());
            self.record(Kind::Desync, body);
        }
    }

    /// A match has ended. A recorder that saw none of it waits for the next.
    pub(crate) fn end(&mut self) {
        if self.has_begun {
            self.close();
        }
    }

    fn close(&mut self) {
        self.record(Kind::End, Vec::new());
        self.queue = None;
    }

    fn record(&mut self, kind: Kind, body: Vec<u8>) {
        if self.has_begun {
            self.release_ticks();
            self.enqueue((kind, body));
        }
    }

    fn release_ticks(&mut self) {
        if std::mem::take(&mut self.count) > 0 {
            let body = std::mem::take(&mut self.ticks);
            self.enqueue((Kind::Ticks, body));
        }
    }

    fn enqueue(&mut self, record: Record) {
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

fn write_all(sink: impl Write, records: Receiver<Record>) -> io::Result<()> {
    append(RecordWriter::start(sink, REPLAY)?, records).map(drop)
}

/// The old file stays until the new one can be played, and for good if no match comes.
fn write_file(replacement: Replacement, records: Receiver<Record>) -> io::Result<()> {
    let opening: Vec<Record> = records.iter().take(Save::RECORDS).collect();
    if opening.is_empty() {
        return Ok(());
    }
    let (file, writer) = replacement.install(|draft| append(RecordWriter::start(draft, REPLAY)?, opening))?;
    append(writer, records)?;
    file.sync_all()
}

fn append<W: Write>(
    mut writer: RecordWriter<W>,
    records: impl IntoIterator<Item = Record>,
) -> io::Result<RecordWriter<W>> {
    records.into_iter().try_for_each(|(kind, body)| writer.write(kind, &body)).map(|()| writer)
}
