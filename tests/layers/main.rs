//! Modules import downward only, in the layers of `docs/architecture.md`, and never in a circle. Unsafe code is
//! only where that page says.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod imports;

use std::path::{Path, PathBuf};

use imports::Crate;

/// From the bottom up. A module may use those before it, and those in its own row.
const LAYERS: [&[&str]; 10] = [
    &["base"],
    &["config", "security", "io"],
    &["queues"],
    &["delivery"],
    &["protocol"],
    &["shard"],
    &["host"],
    &["driver"],
    &["ops", "radon", "raknet"],
    &["lobby", "lockstep", "replication"],
];
/// What a layer must know nothing of, although it is below.
const HIDDEN: [(&str, &[&str]); 8] = [
    ("queues", &["io"]),
    ("delivery", &["io"]),
    ("protocol", &["io"]),
    ("host", &["io", "delivery", "protocol", "shard"]),
    ("ops", &["queues", "delivery", "protocol", "shard"]),
    ("lobby", &["io", "queues", "protocol", "shard"]),
    ("lockstep", &["io", "queues", "protocol", "shard"]),
    ("replication", &["io", "delivery", "protocol", "shard", "driver"]),
];
/// These take time and datagrams as arguments, so they name none of the following.
const SANS_IO: [&str; 7] = ["replication", "config", "queues", "delivery", "protocol", "shard", "host"];
const SYSTEM: [&str; 7] = ["thread", "Instant", "SystemTime", "UdpSocket", "socket2", "libc", "io_uring"];

fn read(root_file: &str) -> Crate {
    Crate::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(root_file))
}

fn layer_of(module: &str) -> usize {
    LAYERS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("{module} has no layer"))
}

fn forbidden_uses(library: &Crate) -> Vec<String> {
    let is_forbidden = |from: &str, to: &str| {
        layer_of(to) > layer_of(from)
            || HIDDEN.iter().any(|(module, hidden)| *module == from && hidden.contains(&to))
    };
    let uses = library.uses().into_iter().filter(|(from, to)| !from.is_empty() && !to.is_empty());
    uses.filter(|(from, to)| is_forbidden(&from[0], &to[0]))
        .map(|(from, to)| format!("{} uses {}", from.join("::"), to.join("::")))
        .collect()
}

#[test]
fn imports_run_downward() {
    assert_eq!(forbidden_uses(&read("src/lib.rs")), [""; 0]);
}

#[test]
fn the_core_names_no_socket_clock_or_thread() {
    for (module, path) in read("src/lib.rs").paths() {
        let is_core = module.first().is_some_and(|layer| SANS_IO.contains(&layer.as_str()));
        assert!(
            !is_core || !path.iter().any(|name| SYSTEM.contains(&name.as_str())),
            "{module:?} names {path:?}"
        );
    }
}

#[test]
fn no_crate_has_a_circle() {
    let roots = [
        "src/lib.rs",
        "tools/capi/src/lib.rs",
        "tools/cli/src/lib.rs",
        "tools/load/src/lib.rs",
        "tools/arena/src/main.rs",
        "benches/versus/src/main.rs",
    ];
    let circles = roots.map(|root| (root, read(root).circles()));
    assert!(circles.iter().all(|(_, circles)| circles.is_empty()), "{circles:#?}");
}

#[test]
fn imports_are_seen_through_the_root_in_groups_and_in_expressions() {
    let root = "pub use host::Server; mod host { pub use server::Server; mod server { use crate::base::Time; pub struct Server; } }";
    for base in [
        "use crate::Server;",
        "use crate::{base, host::{self as upper}};",
        "use super::host::*;",
        "fn f() { assert!(crate::Server::new()); }",
    ] {
        let library = Crate::from_text(&format!("{root} mod base {{ pub struct Time; {base} }}"));
        assert!(forbidden_uses(&library)[0].starts_with("base uses host"), "{base}");
        assert!(library.circles().into_iter().eq(["base uses host", "host uses base"]), "{base}");
    }
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let entries = entries.filter(|path| !path.ends_with("tests") && !path.ends_with("target"));
    let files = entries.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension() == Some("rs".as_ref())).collect()
}

#[test]
fn the_manual_lists_every_place_that_allows_unsafe_code_and_no_other() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let table = include_str!("../../docs/architecture.md").split("## Unsafe code").nth(1).unwrap();
    let cells = table.lines().filter_map(|row| row.strip_prefix("| `")?.split_once("` |"));
    let listed: Vec<PathBuf> =
        cells.flat_map(|(cell, _)| cell.split("`, `")).map(|place| root.join(place)).collect();
    let mut files = ["src", "tools"].map(|folder| rust_files(&root.join(folder))).concat();
    files.retain(|file| std::fs::read_to_string(file).unwrap().contains("unsafe_code"));
    assert_eq!(files.iter().find(|file| !listed.iter().any(|place| file.starts_with(place))), None);
    assert_eq!(listed.iter().find(|place| !files.iter().any(|file| file.starts_with(place))), None);
}
