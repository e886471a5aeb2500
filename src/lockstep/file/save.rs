//! A match between two ticks, as a file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;

use super::records::{Kind, RecordReader, RecordWriter, SAVE};
use super::{FileError, require_game};
use crate::lockstep::{Game, Seating, Snapshot, Terms, whole};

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
            Some(Self::new(terms, whole(seating, Seating::read)?, Snapshot::from_bytes(snapshot, &terms)?))
        });
        save.filter(|save| save.seating.fits(&save.terms)).map(Some).ok_or(malformed)
    }

    pub(super) fn records(&self) -> [(Kind, Vec<u8>); 3] {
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

    /// Replaces the file at `path`, which after a crash holds either the old save or the new. It
    /// waits for the disk, so in a match use [`write_in_background`](Self::write_in_background).
    pub fn write(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let (path, draft) = (path.as_ref(), draft_of(path.as_ref()));
        let file = File::create_new(&draft)?;
        let written = self.write_to(&file).and_then(|()| file.sync_all());
        drop(file);
        written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))?;
        // The rename is durable once its folder is. Only Unix can ask for that.
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
    }

    /// As [`write`](Self::write), on a new thread. Join it once it `is_finished`, for the outcome,
    /// and before the next write to that path, which could otherwise be overtaken by this one.
    pub fn write_in_background(self, path: impl Into<PathBuf>) -> io::Result<JoinHandle<io::Result<()>>> {
        let path: PathBuf = path.into();
        std::thread::Builder::new().name("tickwire-save".to_owned()).spawn(move || self.write(path))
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
        self.seating.iter().map(|(seat, name)| (seat, &**name))
    }
}

/// A path beside `path` that no other writer uses, nor any that crashed.
fn draft_of(path: &Path) -> PathBuf {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let draft =
        || path.with_added_extension(format!("{}-{}.tmp", std::process::id(), DRAFTS.fetch_add(1, Relaxed)));
    std::iter::repeat_with(draft).take(1000).find(|draft| !draft.exists()).unwrap_or_else(draft)
}
