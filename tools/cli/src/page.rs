//! Where a page is written. It replaces an old page atomically, and never replaces any other kind of
//! file.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The most symbolic links to follow, which is Linux's own limit.
const MAX_LINKS: usize = 40;
const DOCTYPE: &[u8] = b"<!doctype html";

pub enum Destination {
    /// Standard output, even if that is a file: the results are there too.
    Stdout,
    /// A pipe or a device, which cannot be replaced.
    PipeOrDevice(PathBuf),
    /// A regular file. Symbolic links have been resolved, so that the rename does not replace them.
    File(PathBuf),
}

fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

/// Unlike `canonicalize`, it takes a link to a file that is yet to be made.
fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS + 1).last().unwrap_or_default()
}

/// Refuses to replace a file that is not a page. For example, in `report --report a.json b.json` the
/// user forgot the page's name, and `a.json` holds results.
fn check_replaceable(path: &Path, exists: bool) -> io::Result<()> {
    let mut start = Vec::new();
    if exists {
        // Opened for writing too, since a rename would replace a file that is read-only.
        File::options()
            .read(true)
            .append(true)
            .open(path)?
            .take(DOCTYPE.len() as u64)
            .read_to_end(&mut start)?;
    }
    let is_page =
        has_extension(path, &["html", "htm"]) || start.is_empty() || start.eq_ignore_ascii_case(DOCTYPE);
    if is_page && !has_extension(path, &["json"]) {
        return Ok(());
    }
    Err(io::Error::other("it is not a page; give the page a name that ends in .html"))
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidFilename)?;
    tempfile::Builder::new()
        .prefix(".tickwire-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
}

impl Destination {
    /// Checks the path now, so that a bad one is reported before the test runs and not after it.
    pub fn new(path: &Path, inputs: &[PathBuf]) -> io::Result<Self> {
        let old = match fs::metadata(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        if let Some(old) = &old {
            let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?).metadata()?;
            if old.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            } else if old.is_file() && inputs.iter().flat_map(fs::metadata).any(|input| is_same(&input, old))
            {
                return Err(io::Error::other("it is an input of this command"));
            } else if is_same(old, &stdout) {
                return Ok(Self::Stdout);
            } else if !old.is_file() {
                return Ok(Self::PipeOrDevice(path.to_owned()));
            }
        }
        let target = follow_links(path);
        check_replaceable(&target, old.is_some())?;
        temporary_beside(&target)?;
        Ok(Self::File(target))
    }

    pub fn write(&self, page: &str) -> io::Result<()> {
        match self {
            Self::Stdout => io::stdout().write_all(page.as_bytes()),
            Self::PipeOrDevice(path) => fs::write(path, page),
            Self::File(path) => {
                let temporary = temporary_beside(path)?;
                let mut file = temporary.as_file();
                if let Ok(old) = fs::metadata(path) {
                    file.set_permissions(old.permissions())?;
                }
                file.write_all(page.as_bytes())?;
                file.sync_all()?;
                temporary.persist(path)?;
                Ok(())
            }
        }
    }
}
