//! Replaces a file atomically, by writing a temporary file and renaming it. If two threads replace the
//! same file, the replacement that was requested later wins.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::driver::process::Process;

/// The most symbolic links to follow, which is Linux's limit.
const MAX_LINKS: usize = 40;

/// Numbers replacements and temporary files.
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

/// What orders the replacements of one process.
#[derive(Debug)]
struct RenameLog {
    process: Process,
    /// How many replacements are in progress. It is outside the lock, which is held during a rename,
    /// so that requesting a replacement never waits for the disk.
    unfinished: AtomicUsize,
    /// For each file, the number of the replacement that it holds, while an earlier one may be unfinished.
    installed: Mutex<BTreeMap<PathBuf, u64>>,
    /// A forked child starts its own log. Its copy of this one may be locked by a thread that exists
    /// only in the parent.
    of_child: OnceLock<Box<Self>>,
}

impl RenameLog {
    fn of_this_process() -> &'static Self {
        static FIRST: OnceLock<Box<RenameLog>> = OnceLock::new();
        let mut slot = &FIRST;
        loop {
            let log = slot.get_or_init(|| {
                let (unfinished, installed, of_child) = Default::default();
                Box::new(Self { process: Process::current(), unfinished, installed, of_child })
            });
            if log.process.is_current() {
                return log;
            }
            slot = &log.of_child;
        }
    }
}

/// A requested replacement. Its number fixes its order among the others.
#[derive(Debug)]
pub(super) struct Replacement {
    path: PathBuf,
    number: u64,
    log: &'static RenameLog,
}

impl Replacement {
    /// Does no I/O. The path is made absolute, in case the working directory changes.
    pub fn new(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let log = RenameLog::of_this_process();
        log.unfinished.fetch_add(1, SeqCst);
        Ok(Self { path, log, number: NEXT_NUMBER.fetch_add(1, SeqCst) })
    }

    /// Opens the path if it is a pipe or a device, which must be written to and not replaced. A
    /// directory is an error.
    pub fn open_special(&self) -> io::Result<Option<File>> {
        let is_special = self.path.metadata().is_ok_and(|metadata| !metadata.is_file());
        is_special.then(|| File::options().write(true).open(&self.path)).transpose()
    }

    /// Checks that the path can be written, without changing the file.
    pub fn check(&self) -> io::Result<()> {
        if self.path.exists() {
            File::options().write(true).open(&self.path)?;
        }
        TempFile::beside(&resolve(&self.path)?).map(drop)
    }

    /// Has `fill` write a temporary file, and renames it to the target unless a later replacement has
    /// already finished. Returns the file, still open, and the result of `fill`.
    pub fn install<T>(self, fill: impl FnOnce(File) -> io::Result<T>) -> io::Result<(File, T)> {
        let target = resolve(&self.path)?;
        let (temp, file) = TempFile::beside(&target)?;
        if let Ok(old) = target.metadata() {
            // Some file systems have no permissions to set.
            _ = file.set_permissions(old.permissions());
        }
        let filled = fill(file.try_clone()?)?;
        file.sync_all()?;
        self.rename_unless_superseded(&temp.0, &target)?;
        // The rename is durable once its directory is synced, which only Unix supports.
        if let Some(folder) = target.parent().filter(|_| cfg!(unix)) {
            File::open(folder)?.sync_all()?;
        }
        Ok((file, filled))
    }

    fn rename_unless_superseded(&self, temp: &Path, target: &Path) -> io::Result<()> {
        let mut installed = self.log.installed.lock().unwrap_or_else(PoisonError::into_inner);
        if installed.get(target).is_none_or(|&number| number < self.number) {
            fs::rename(temp, target)?;
            installed.insert(target.to_owned(), self.number);
        }
        // If no other replacement is in progress, all future ones have higher numbers.
        if self.log.unfinished.load(SeqCst) == 1 {
            installed.clear();
        }
        Ok(())
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        self.log.unfinished.fetch_sub(1, SeqCst);
    }
}

/// The canonical form of an absolute path whose file need not exist.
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

/// A file that is removed on drop, unless it has been renamed.
struct TempFile(PathBuf);

impl TempFile {
    /// Creates a file in the target's directory, under a name that no other writer uses or has left
    /// behind.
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

impl Drop for TempFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_latest_successful_replacement_wins_and_no_temporary_file_remains() {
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
