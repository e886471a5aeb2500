//! Reads a folder of recorded links: `NAME.down.gz` and `NAME.up.gz` for each.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use tickwire::sim::Trace;

/// Room for the text of the longest trace.
const MAX_TEXT: u64 = 128 << 20;

pub struct Recording {
    pub name: String,
    pub down: Trace,
    pub up: Trace,
}

fn read(path: &Path) -> Result<Trace, Box<dyn Error>> {
    let text = io::read_to_string(MultiGzDecoder::new(File::open(path)?).take(MAX_TEXT))?;
    if text.len() as u64 == MAX_TEXT {
        return Err("a trace must be under 128 MiB".into());
    }
    Ok(text.parse()?)
}

pub fn read_folder(folder: &Path) -> Result<Vec<Recording>, String> {
    let entries = fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let name_of =
        |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".down.gz")?.to_owned());
    let mut names: Vec<String> = entries.flatten().filter_map(name_of).collect();
    if names.is_empty() {
        return Err(format!("{} has no NAME.down.gz", folder.display()));
    }
    names.sort();
    let direction = |name: &str, direction: &str| {
        let path = folder.join(format!("{name}.{direction}.gz"));
        read(&path).map_err(|error| format!("{}: {error}", path.display()))
    };
    let recording =
        |name: String| Ok(Recording { down: direction(&name, "down")?, up: direction(&name, "up")?, name });
    names.into_iter().map(recording).collect()
}
