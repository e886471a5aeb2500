//! Reads a replay, and checks all of it that can be checked without the game.

use std::ops::Range;
use std::path::Path;

use super::records::{Kind, REPLAY, RecordReader};
use super::{FileError, Save};
use crate::base::bytes::Reader;
use crate::lockstep::frame::Frame;
use crate::lockstep::history::History;
use crate::lockstep::put::read_tick;
use crate::lockstep::{LAST_TICK, Seating, Snapshot, Terms, whole};

/// A run takes far more memory than its smallest record. A match gives at most one in a second.
const MAX_RUNS: usize = 1 << 16;

/// Something that happened in a recorded match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Incident {
    /// A player joined, or came back.
    #[non_exhaustive]
    Joined {
        /// The player's.
        seat: usize,
    },
    /// A player left, or dropped.
    #[non_exhaustive]
    Left {
        /// The player's.
        seat: usize,
    },
    /// A player's state came out differently from the one that most had.
    #[non_exhaustive]
    Desync {
        /// The player's.
        seat: usize,
    },
    /// The recording goes on from a snapshot, after its maker's own reconnect or desync, or an undecided one.
    Restored,
    /// The players' states came out differently, and none had more votes than every other.
    UndecidedDesync,
}

/// A snapshot, and the ticks that follow on from it.
#[derive(Debug, Clone)]
pub(super) struct Run {
    pub snapshot: Snapshot,
    pub frames: History,
    /// One for each frame, but none from where the recording's maker was, or may have been, out of step.
    pub checksums: Vec<u32>,
    /// Where the next run takes over, if that is before the last frame.
    pub end: u32,
}

impl Run {
    fn new(snapshot: Snapshot) -> Self {
        let end = snapshot.tick();
        Self { snapshot, frames: History::starting_at(end), checksums: Vec::new(), end }
    }

    fn forget_checksums_from(&mut self, tick: u32) {
        self.checksums.truncate(tick.saturating_sub(self.snapshot.tick()) as usize);
    }

    fn comings_and_goings(&self, terms: &Terms) -> impl Iterator<Item = (u32, Incident)> {
        let (first, mut frame) = (self.snapshot.tick(), self.snapshot.stage.frame.clone());
        let mut patches = self.frames.since(first).unwrap_or_default();
        (first..self.end).flat_map(move |tick| {
            let before = frame.present();
            frame.apply(terms, &mut patches);
            let left = before.without(frame.present()).map(|seat| Incident::Left { seat });
            let joined = frame.present().without(before).map(|seat| Incident::Joined { seat });
            left.chain(joined).map(move |incident| (tick, incident))
        })
    }
}

/// A recorded match: a snapshot, and each tick's inputs and checksum.
///
/// ```no_run
/// # fn show<G: tickwire::lockstep::Game>(game: G, draw: fn(&G)) -> Result<(), tickwire::lockstep::FileError> {
/// let mut playback = tickwire::lockstep::Replay::open("final.twreplay")?.play(game)?;
/// while playback.step()? {
///     draw(playback.game());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Replay {
    pub(super) terms: Terms,
    seating: Seating,
    /// In the order of their ticks, and at least one.
    pub(super) runs: Vec<Run>,
    desyncs: Vec<(u32, Incident)>,
    is_whole: bool,
}

impl Replay {
    /// Reads a file and checks its records. One that was cut short opens, up to its last whole record.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::from_bytes(&REPLAY.read_file(path.as_ref())?)
    }

    /// As [`open`](Self::open), from memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let mut records = RecordReader::start(bytes, REPLAY)?;
        let Save { terms, seating, snapshot } = Save::read(&mut records)?.ok_or(FileError::Empty)?;
        let mut replay =
            Self { terms, seating, runs: vec![Run::new(snapshot)], desyncs: Vec::new(), is_whole: false };
        while let Some((kind, body)) = records.next()? {
            replay
                .add(kind, body, &records)
                .ok_or(records.damaged("a record is malformed or out of place"))?;
        }
        replay.desyncs.sort_by_key(|&(tick, _)| tick);
        Ok(replay)
    }

    fn add(&mut self, kind: Kind, body: &[u8], records: &RecordReader) -> Option<()> {
        match kind {
            Kind::Terms => return None,
            Kind::Seating => {
                self.seating = records.seating(body).filter(|seating| seating.fits(&self.terms))?
            }
            Kind::Snapshot if self.runs.len() == MAX_RUNS => return None,
            Kind::Snapshot => self.add_snapshot(Snapshot::from_bytes(body, &self.terms)?),
            Kind::Ticks => whole(body, |reader| self.add_ticks(reader))?,
            Kind::Desync => whole(body, |reader| self.add_desync(reader))?,
            Kind::UndecidedDesync => self.add_undecided_desync(whole(body, read_tick)?)?,
            Kind::End => self.is_whole = true,
        }
        Some(())
    }

    /// A snapshot overrides whatever was recorded from its tick on.
    fn add_snapshot(&mut self, snapshot: Snapshot) {
        while self.runs.pop_if(|run| run.snapshot.tick() >= snapshot.tick()).is_some() {}
        self.runs.last_mut().into_iter().for_each(|run| run.end = run.end.min(snapshot.tick()));
        self.runs.push(Run::new(snapshot));
    }

    fn add_ticks(&mut self, reader: &mut Reader) -> Option<()> {
        let (run, mut scratch) = (self.runs.last_mut()?, Frame::default());
        read_tick(reader).filter(|&first| first == run.end)?;
        while !reader.0.is_empty() && run.end < LAST_TICK {
            let (patch, checksum) = (scratch.apply(&self.terms, &mut reader.0)?, reader.u32()?);
            if run.snapshot.tick() + run.checksums.len() as u32 == run.end {
                run.checksums.push(checksum);
            }
            run.frames.push(|bytes| bytes.extend_from_slice(patch));
            run.end += 1;
        }
        Some(())
    }

    fn add_desync(&mut self, reader: &mut Reader) -> Option<()> {
        let (tick, seat, is_own) = (read_tick(reader)?, usize::from(reader.u8()?), reader.u8()? != 0);
        if is_own {
            self.runs.last_mut()?.forget_checksums_from(tick);
        }
        (seat < self.terms.seats).then(|| self.desyncs.push((tick, Incident::Desync { seat })))
    }

    fn add_undecided_desync(&mut self, tick: u32) -> Option<()> {
        self.desyncs.push((tick, Incident::UndecidedDesync));
        self.runs.last_mut().map(|run| run.forget_checksums_from(tick))
    }

    /// The [`Game::NAME`](crate::lockstep::Game::NAME).
    pub fn game_name(&self) -> &str {
        &self.terms.game
    }

    /// Ticks per second.
    pub fn tick_rate(&self) -> u32 {
        self.terms.tick_rate
    }

    /// Each seat that was taken, and who had it last.
    pub fn players(&self) -> impl Iterator<Item = (usize, &str)> {
        self.seating.names()
    }

    /// From the first tick to the last. Those that its maker missed while disconnected are not recorded.
    pub fn ticks(&self) -> Range<u32> {
        self.runs[0].snapshot.tick()..self.runs[self.runs.len() - 1].end
    }

    /// Whether the file was ended properly, and not cut short.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// What happened in the recorded ticks, and in which, in order.
    pub fn incidents(&self) -> impl Iterator<Item = (u32, Incident)> {
        let of_runs = self.runs.iter().enumerate().flat_map(|(index, run)| {
            let restored = (index > 0).then_some((run.snapshot.tick(), Incident::Restored));
            restored.into_iter().chain(run.comings_and_goings(&self.terms))
        });
        let (mut of_runs, mut desyncs) = (of_runs.peekable(), self.desyncs.iter().copied().peekable());
        std::iter::from_fn(move || {
            let is_first =
                |&(tick, _): &(u32, Incident)| desyncs.peek().is_none_or(|&(other, _)| tick <= other);
            of_runs.next_if(is_first).or_else(|| desyncs.next())
        })
    }
}
