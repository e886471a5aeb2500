//! Settings that could be misread, or that have no end.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use support::{fail, run, scratch};

#[test]
fn a_unit_with_two_meanings_is_refused_by_name() {
    fail("token --expires-in 15M", b"", 2, "minutes or months");
    fail("config --drain-timeout 15M", b"", 2, "minutes or months");
    fail("config --timeout 1M", b"", 2, "minutes or months");
    fail("config --socket-buffer 2Mb", b"", 2, "bits");
    fail("config --max-send-rate 500kb", b"", 2, "bits");
}

#[test]
fn a_file_with_too_many_keys_or_too_long_a_name_is_refused() {
    let many: String = (0..60_000).map(|key| format!("k{key} = 1\n")).collect();
    fail(&format!("config --config {}", scratch("many.toml", many)), b"", 2, "more than 4096 settings");
    let long = format!("[{}]\na = 1\n", "ab.".repeat(50) + "c");
    fail(&format!("config --config {}", scratch("long.toml", long)), b"", 2, "longer than 128");
}

#[test]
fn control_and_direction_characters_never_reach_the_terminal() {
    for command in
        ["config --config", "replay", "keygen --show-public", "keygen", "cat", "config --listen", ""]
    {
        let output = run(&format!("{command} no/\u{1b}[2J\u{202e}\u{9b}:x"), b"");
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!output.status.success() && !shown.contains(['\u{1b}', '\u{202e}', '\u{9b}']), "{shown:?}");
    }
}
