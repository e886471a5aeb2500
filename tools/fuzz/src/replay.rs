//! Replays the inputs that earlier runs of the fuzzer have kept.

use std::fs::File;
use std::io::{self, Read};
use std::panic::catch_unwind;

/// Each with its name in the archive.
fn corpus(name: &str) -> io::Result<Vec<(String, Vec<u8>)>> {
    let file = File::open(format!("{}/corpus/{name}.tar.gz", env!("CARGO_MANIFEST_DIR")))?;
    let (mut archive, mut inputs) = (tar::Archive::new(flate2::read::GzDecoder::new(file)), Vec::new());
    for entry in archive.entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        entry.read_to_end(&mut bytes)?;
        inputs.push((entry.path()?.display().to_string(), bytes));
    }
    Ok(inputs)
}

/// Panics if the target does on any input of its corpus.
pub fn run(name: &str, target: fn(&[u8])) {
    let inputs =
        corpus(name).unwrap_or_else(|error| panic!("`tools/fuzz/run {name}` makes its corpus: {error}"));
    assert!(!inputs.is_empty(), "the corpus of {name} is empty");
    for (file, bytes) in inputs {
        assert!(catch_unwind(|| target(&bytes)).is_ok(), "it fails on {file} in corpus/{name}.tar.gz");
    }
}
