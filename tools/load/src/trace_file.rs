//! Reads a [`Trace`] from a file, plain or compressed with gzip.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use tickwire::sim::Trace;

use crate::limits::MAX_TRACE_TEXT;

const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];

fn read_text(path: &Path) -> io::Result<String> {
    let mut file = BufReader::new(File::open(path)?);
    let is_gzip = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    let source: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    if source.take(MAX_TRACE_TEXT + 1).read_to_end(&mut bytes)? as u64 > MAX_TRACE_TEXT {
        return Err(io::Error::other(format!("its text is larger than {} MiB", MAX_TRACE_TEXT >> 20)));
    }
    // What is not text then fails as a bad line, which the error names.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(crate) fn read_trace(path: &Path) -> Result<Trace, String> {
    let text = read_text(path).map_err(|problem| format!("{}: {problem}", path.display()))?;
    text.parse().map_err(|problem| format!("{}: {problem}", path.display()))
}
