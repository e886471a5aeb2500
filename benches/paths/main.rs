//! Prints what a game gets on hard paths, beside what it should get.
//!
//! `cargo bench --bench paths -- [TRACES_FOLDER] [random] [WORD...]` runs the rows whose name has one
//! of the words. `random` chooses a second table, of generated paths. All but the rows on real sockets
//! run in the simulator, so `--profile dev` gives the same figures.

#[path = "../../tests/support/paths/mod.rs"]
mod paths;
mod random;
mod sockets;
mod table;
mod targets;
mod traces;

use std::path::PathBuf;
use std::process::ExitCode;

fn run() -> Result<(), String> {
    // Cargo adds `--bench`.
    let mut words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let is_folder = |word: &mut String| word.contains('/') || PathBuf::from(&*word).is_dir();
    let folder = words.extract_if(.., is_folder).last().map(PathBuf::from);
    let is_random = words.extract_if(.., |word| word == "random").count() > 0;
    let mut rows = if is_random { random::rows() } else { targets::rows() };
    match folder {
        _ if is_random => {}
        Some(folder) => rows.extend(traces::read_folder(&folder)?.into_iter().map(targets::on_traces)),
        None => eprintln!("Skipping the recorded cellular links: no folder of traces was given."),
    }
    let is_named = |name: &str| words.iter().any(|word| name.to_lowercase().contains(&word.to_lowercase()));
    rows.retain(|row| words.is_empty() || is_named(&row.name));
    if rows.is_empty() {
        return Err(format!("no row has {} in its name", words.join(" or ")));
    }
    table::print(&rows);
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
