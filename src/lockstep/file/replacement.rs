//! Replaces a file in one step. Of two replacements of one file, the one asked for later stays.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// These two are apart from the lock, which is held over a rename, so that asking never waits for a disk.
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
/// For each file, the number of the replacement that it holds, while an earlier one may be unfinished.
static INSTALLED: Mutex<BTreeMap<PathBuf, u64>> = Mutex::new(BTreeMap::new());

/// A replacement that has been asked for, and has its place in the order.
#[derive(Debug)]
pub(super) struct Replacement {
    path: PathBuf,
    number: u64,
}

impl Replacement {
    /// Touches no disk. A relative path keeps its meaning if the working directory changes.
    pub fn new(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        UNFINISHED.fetch_add(1, SeqCst);
        Ok(Self { path, number: NEXT_NUMBER.fetch_add(1, SeqCst) })
    }

    /// Opens what is there to be written to and not replaced: a pipe or a device. A folder is an error.
    pub fn open_special(&self) -> io::Result<Option<File>> {
        let is_special = self.path.metadata().is_ok_and(|metadata| !metadata.is_file());
        is_special.then(|| File::options().write(true).open(&self.path)).transpose()
    }

    /// Finds a path that cannot be written, and changes nothing.
    pub fn check(&self) -> io::Result<()> {
        if self.path.exists() {
            File::options().write(true).open(&self.path)?;
        }
        Draft::beside(&resolve(&self.path)?).map(drop)
    }

    /// Has `fill` write a draft, and gives that the file's name, unless a later replacement has been
    /// faster. Returns the draft, still open, and what `fill` returned.
    pub fn install<T>(self, fill: impl FnOnce(File) -> io::Result<T>) -> io::Result<(File, T)> {
        let target = resolve(&self.path)?;
        let (draft, file) = Draft::beside(&target)?;
        if let Ok(old) = target.metadata() {
            // Some file systems have no permissions to set.
            _ = file.set_permissions(old.permissions());
        }
        let filled = fill(file.try_clone()?)?;
        file.sync_all()?;
        self.rename_unless_overtaken(&draft.0, &target)?;
        // The rename is durable once its folder is. Only Unix can ask for that.
        if let Some(folder) = target.parent().filter(|_| cfg!(unix)) {
            File::open(folder)?.sync_all()?;
        }
        Ok((file, filled))
    }

    fn rename_unless_overtaken(&self, draft: &Path, target: &Path) -> io::Result<()> {
        let mut installed = INSTALLED.lock().unwrap_or_else(PoisonError::into_inner);
        if installed.get(target).is_none_or(|&number| number < self.number) {
            fs::rename(draft, target)?;
            installed.insert(target.to_owned(), self.number);
        }
        // With no other under way, all that are still to come have higher numbers.
        if UNFINISHED.load(SeqCst) == 1 {
            installed.clear();
        }
        Ok(())
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        UNFINISHED.fetch_sub(1, SeqCst);
    }
}

/// The one spelling of an absolute path whose file need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path: PathBuf = path.to_owned();
    for _ in 0..MAX_LINKS {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(folder.canonicalize()?.join(name)),
        }
    }
    Err(io::Error::other("the path has too many symbolic links"))
}

/// A file that is removed, unless it has been renamed.
struct Draft(PathBuf);

impl Draft {
    /// Its name is one that no other writer uses, nor any that crashed.
    fn beside(target: &Path) -> io::Result<(Self, File)> {
        loop {
            let (process, number) = (std::process::id(), NEXT_NUMBER.fetch_add(1, SeqCst));
            let path = target.with_file_name(format!(".tickwire-{process}-{number}.tmp"));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => return created.map(|file| (Self(path), file)),
            }
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_latest_that_succeeds_stays_and_no_draft_does() {
        let folder = std::env::temp_dir().join(format!("tickwire-replacement-{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        let path = folder.join("file");
        let install = |replacement: Replacement, text: &str, outcome: io::Result<()>| {
            let installed = replacement.install(|mut file| file.write_all(text.as_bytes()).and(outcome));
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
            (installed.is_ok(), fs::read_to_string(&path).unwrap())
        };
        let [first, second, third, fourth] = [(); 4].map(|()| Replacement::new(&path).unwrap());
        assert_eq!(install(first, "first", Ok(())), (true, "first".to_owned()));
        assert_eq!(
            install(fourth, "fou", Err(io::ErrorKind::StorageFull.into())),
            (false, "first".to_owned())
        );
        assert_eq!(install(third, "third", Ok(())), (true, "third".to_owned()));
        assert_eq!(install(second, "second", Ok(())), (true, "third".to_owned()));
        fs::remove_dir_all(folder).unwrap();
    }
}
