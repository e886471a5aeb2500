//! A match between two ticks, as a file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use super::records::{Kind, RecordReader, RecordWriter, SAVE};
use super::replacement::Replacement;
use super::{FileError, require_game};
use crate::lockstep::{Game, Identity, Seating, Snapshot, Terms, whole};

/// A match between two ticks: the game's state, and who had which seat.
///
/// [`Member::save`](crate::lobby::Member::save) takes one, and
/// [`Member::resume`](crate::lobby::Member::resume) plays on from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Save {
    pub(crate) terms: Terms,
    pub(crate) seating: Seating,
    pub(crate) snapshot: Snapshot,
}

impl Save {
    /// How many records both kinds of file begin with.
    pub(super) const RECORDS: usize = 3;

    pub(crate) fn new(terms: Terms, seating: Seating, snapshot: Snapshot) -> Self {
        Self { terms, seating, snapshot }
    }

    /// Reads and checks a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::from_bytes(&SAVE.read_file(path.as_ref())?)
    }

    /// As [`open`](Self::open), from memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let mut records = RecordReader::start(bytes, SAVE)?;
        let save = Self::read(&mut records)?.ok_or(records.damaged("it ends early"))?;
        match records.next()? {
            Some((Kind::End, _)) => Ok(save),
            _ => Err(records.damaged("its last record is missing")),
        }
    }

    /// Reads the records that both kinds of file begin with. `None` if they are cut short.
    pub(super) fn read(records: &mut RecordReader) -> Result<Option<Self>, FileError> {
        let malformed = records.damaged("its first records are malformed");
        let (Some(first), Some(second), Some(third)) = (records.next()?, records.next()?, records.next()?)
        else {
            return Ok(None);
        };
        let ((Kind::Terms, terms), (Kind::Seating, seating), (Kind::Snapshot, snapshot)) =
            (first, second, third)
        else {
            return Err(malformed);
        };
        let save = whole(terms, Terms::read).and_then(|terms| {
            Some(Self::new(terms, records.seating(seating)?, Snapshot::from_bytes(snapshot, &terms)?))
        });
        save.filter(|save| save.seating.fits(&save.terms)).map(Some).ok_or(malformed)
    }

    pub(super) fn records(&self) -> [(Kind, Vec<u8>); Self::RECORDS] {
        let (mut terms, mut seating) = (Vec::new(), Vec::new());
        self.terms.write(&mut terms);
        self.seating.write(&mut seating);
        [
            (Kind::Terms, terms),
            (Kind::Seating, seating),
            (Kind::Snapshot, self.snapshot.to_bytes(&self.terms)),
        ]
    }

    /// Writes what [`from_bytes`](Self::from_bytes) reads.
    pub fn write_to(&self, sink: impl Write) -> io::Result<()> {
        let mut writer = RecordWriter::start(sink, SAVE)?;
        self.records().iter().try_for_each(|(kind, body)| writer.write(*kind, body))?;
        writer.write(Kind::End, &[])
    }

    /// Replaces the file at `path`, which after an error or a crash holds either the old save or the
    /// new. It waits for the disk, so in a match use [`write_in_background`](Self::write_in_background).
    pub fn write(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.write_as(Replacement::new(path.as_ref())?)
    }

    /// As [`write`](Self::write), on a new thread. Join it for the outcome once it `is_finished`, and
    /// before the process exits. Of a process's writes to one file, the one called last stays.
    pub fn write_in_background(self, path: impl Into<PathBuf>) -> io::Result<JoinHandle<io::Result<()>>> {
        let replacement = Replacement::new(&path.into());
        crate::driver::thread::spawn("save", move || self.write_as(replacement?))
    }

    fn write_as(&self, replacement: Replacement) -> io::Result<()> {
        match replacement.open_special()? {
            Some(special) => self.write_to(special),
            None => replacement.install(|draft| self.write_to(draft)).map(drop),
        }
    }

    /// Puts a game in the saved state, without a match.
    pub fn load<G: Game>(&self, game: &mut G) -> Result<(), FileError> {
        require_game::<G>(&self.terms)?;
        self.snapshot.restore(game).map(drop).map_err(FileError::Load)
    }

    /// The [`Game::NAME`].
    pub fn game_name(&self) -> &str {
        &self.terms.game
    }

    /// The next tick to be played.
    pub fn tick(&self) -> u32 {
        self.snapshot.tick()
    }

    /// How many seats the room had.
    pub fn seats(&self) -> usize {
        self.terms.seats
    }

    /// Each seat that was taken, and by whom.
    pub fn players(&self) -> impl Iterator<Item = (usize, &str)> {
        self.seating.names()
    }

    /// The user whose seat it is. A seat without one, as in a save from a server without tokens or
    /// of format version 1, goes by name.
    pub fn user_id(&self, seat: usize) -> Option<u64> {
        self.seating.get(seat)?.user_id
    }

    /// Gives one of the [`players`](Self::players)' seats, and its name, to a user, who loses any
    /// other. With `None` it goes by name. A seat that nobody had stays as it is.
    pub fn set_user_id(&mut self, seat: usize, user_id: Option<u64>) {
        if let Some(&player) = self.seating.get(seat) {
            self.seating.set(seat, Identity { user_id, ..player });
        }
    }
}
