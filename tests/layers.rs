//! No module imports one above it. The layers are those of `docs/architecture.md`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::{Path, PathBuf};

/// From the bottom up. A module may use those before it, and those in its own row.
const LAYERS: [&[&str]; 9] = [
    &["time", "bytes", "memory", "bits", "text"],
    &["datagram"],
    &["io"],
    &["delivery", "security"],
    &["protocol", "error"],
    &["host", "config"],
    &["pump", "system"],
    &["engine", "client", "sim", "radon", "raknet", "tasks"],
    &["ops", "settings", "lobby", "lockstep"],
];
/// Only these touch sockets.
const IO_USERS: [&str; 8] = ["io", "pump", "system", "engine", "client", "sim", "radon", "raknet"];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&module))
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_file() {
        vec![path]
    } else {
        path.read_dir().unwrap().flat_map(|entry| files(entry.unwrap().path())).collect()
    }
}

#[test]
fn imports_run_downwards() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in
        files(root.clone()).iter().filter(|file| !file.ends_with("lib.rs") && !file.ends_with("tests.rs"))
    {
        let module = file
            .strip_prefix(&root)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        let (text, own) = (
            std::fs::read_to_string(file).unwrap(),
            layer_of(module).unwrap_or_else(|| panic!("{module} has no layer")),
        );
        let code = text
            .split("mod tests {")
            .next()
            .unwrap()
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        for path in code.flat_map(|line| line.split("crate::").skip(1)) {
            let used = path.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            assert!(layer_of(used).is_none_or(|layer| layer <= own), "{} uses {used}", file.display());
            assert!(used != "io" || IO_USERS.contains(&module), "{} uses io", file.display());
        }
    }
}
