//! Save files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use super::error::{FileError, require_game};
use super::format::{RecordKind, SAVE};
use super::records::{RecordReader, RecordWriter, read_file};
use super::replacement::Replacement;
use crate::base::bytes::{Reader, VecWriter};
use crate::driver::thread;
use crate::lockstep::game::Game;
use crate::lockstep::params::MatchParams;
use crate::lockstep::seating::{Identity, Seating};
use crate::lockstep::snapshot::Snapshot;

/// A match between two ticks: the game's state, and who had which seat.
///
/// [`Member::save`](crate::lobby::Member::save) takes one, and
/// [`Member::resume`](crate::lobby::Member::resume) plays on from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Save {
    pub(crate) params: MatchParams,
    pub(crate) seating: Seating,
    pub(crate) snapshot: Snapshot,
}

impl Save {
    /// How many records a save and a replay both begin with: parameters, seating and snapshot.
    pub(super) const RECORDS: usize = 3;

    pub(crate) fn new(params: MatchParams, seating: Seating, snapshot: Snapshot) -> Self {
        Self { params, seating, snapshot }
    }

    /// Reads and checks a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::from_bytes(&read_file(path.as_ref(), SAVE)?)
    }

    /// As [`open`](Self::open), from memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let mut records = RecordReader::start(bytes, SAVE)?;
        let save = Self::read(&mut records)?.ok_or(records.damaged("it ends early"))?;
        match records.next()? {
            Some((RecordKind::End, _)) => Ok(save),
            _ => Err(records.damaged("its last record is missing")),
        }
    }

    /// Reads the records that a save and a replay both begin with. `None` if they are truncated.
    pub(super) fn read(records: &mut RecordReader) -> Result<Option<Self>, FileError> {
        let malformed = records.damaged("its first records are malformed");
        let (Some(first), Some(second), Some(third)) = (records.next()?, records.next()?, records.next()?)
        else {
            return Ok(None);
        };
        let ((RecordKind::Params, params), (RecordKind::Seating, seating), (RecordKind::Snapshot, snapshot)) =
            (first, second, third)
        else {
            return Err(malformed);
        };
        let save = Reader::parse_all(params, MatchParams::read).and_then(|params| {
            Some(Self::new(params, records.seating(seating)?, Snapshot::from_bytes(snapshot, &params)?))
        });
        save.filter(|save| save.seating.fits(&save.params)).map(Some).ok_or(malformed)
    }

    pub(super) fn records(&self) -> [(RecordKind, Vec<u8>); Self::RECORDS] {
        [
            (RecordKind::Params, VecWriter::collect(|out| self.params.write(out))),
            (RecordKind::Seating, VecWriter::collect(|out| self.seating.write(out))),
            (RecordKind::Snapshot, self.snapshot.to_bytes(&self.params)),
        ]
    }

    /// Writes what [`from_bytes`](Self::from_bytes) reads.
    pub fn write_to(&self, sink: impl Write) -> io::Result<()> {
        let mut writer = RecordWriter::start(sink, SAVE)?;
        self.records().iter().try_for_each(|(kind, body)| writer.write(*kind, body))?;
        writer.write(RecordKind::End, &[])
    }

    /// Replaces the file at `path` atomically: after an error or a crash it holds either the old save
    /// or the new one. This blocks on the disk, so during a match use
    /// [`write_in_background`](Self::write_in_background).
    pub fn write(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.write_as(Replacement::new(path.as_ref())?)
    }

    /// Runs [`write`](Self::write) on a new thread. Join the thread for the result once it
    /// `is_finished`, and before the process exits. A forked child must not join it, because the thread
    /// exists only in the parent. If a process writes one file several times, the last call wins.
    pub fn write_in_background(self, path: impl Into<PathBuf>) -> io::Result<JoinHandle<io::Result<()>>> {
        let replacement = Replacement::new(&path.into());
        thread::spawn("save", move || self.write_as(replacement?))
    }

    fn write_as(&self, replacement: Replacement) -> io::Result<()> {
        match replacement.open_special()? {
            Some(special) => self.write_to(special),
            None => replacement.install(|temp| self.write_to(temp)).map(drop),
        }
    }

    /// Loads the saved state into a game, outside a match.
    pub fn load<G: Game>(&self, game: &mut G) -> Result<(), FileError> {
        require_game(&self.params, game)?;
        self.snapshot.restore(game).map(drop).map_err(FileError::Load)
    }

    /// The [`Game::NAME`].
    pub fn game_name(&self) -> &str {
        &self.params.game
    }

    /// The next tick to be played.
    pub fn tick(&self) -> u32 {
        self.snapshot.tick()
    }

    /// How many seats the room had.
    pub fn seats(&self) -> usize {
        self.params.seats
    }

    /// Each occupied seat, with its player's name.
    pub fn players(&self) -> impl Iterator<Item = (usize, &str)> {
        self.seating.names()
    }

    /// The user id that a seat is bound to. A seat without one is matched by name. Saves of format
    /// version 1, and from servers without tokens, have no user ids.
    pub fn user_id(&self, seat: usize) -> Option<u64> {
        self.seating.get(seat)?.user_id
    }

    /// Binds one of the [`players`](Self::players)' seats, and its name, to a user, who loses any other
    /// seat. With `None` the seat is matched by name. An empty seat is left unchanged.
    pub fn set_user_id(&mut self, seat: usize, user_id: Option<u64>) {
        if let Some(&player) = self.seating.get(seat) {
            self.seating.set(seat, Identity { user_id, ..player });
        }
    }
}
