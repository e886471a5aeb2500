//! Tests of the commands that need no window.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::process::{Command, Output};

fn arena(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_arena")).args(arguments).output().unwrap()
}

#[track_caller]
fn succeed(arguments: &[&str]) -> String {
    let output = arena(arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_game_is_deterministic() {
    assert!(succeed(&["check"]).starts_with("no non-determinism"));
}

#[test]
fn bots_end_a_round_alike_and_so_does_its_replay_in_another_process() {
    let path = format!("{}/{}.twreplay", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let report = succeed(&["bots", "--count", "8", "--seconds", "3", "--record", &path]);
    let ending = succeed(&["verify", &path]);
    assert!(
        report.lines().count() == 8 && report.lines().all(|line| line.ends_with(ending.trim())),
        "{report}{ending}"
    );
}

#[test]
fn it_warns_before_it_trusts_any_server() {
    let output = arena(&["bots", "--server", "127.0.0.1:0"]);
    assert!(String::from_utf8(output.stderr).unwrap().contains("trusting any server key"));
}

#[test]
fn bots_record_every_round_and_never_over_a_save() {
    let stem = format!("{}/{}-rounds", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let path = format!("{stem}.twreplay");
    let report = succeed(&["bots", "--count", "1", "--seconds", "1", "--rounds", "2", "--record", &path]);
    let ending = succeed(&["verify", &format!("{stem}.2.twreplay")]);
    assert!(report.ends_with(&ending), "{report}{ending}");

    let save = include_bytes!("../../../tests/matches/fixtures/v1.twsave");
    std::fs::write(&path, save).unwrap();
    assert!(!arena(&["bots", "--seconds", "1", "--record", &path]).status.success());
    assert_eq!(std::fs::read(&path).unwrap(), save);
}

/// A release build recorded it. If the rules change, change `Arena::NAME` and record it again.
#[test]
fn a_round_from_another_build_profile_matches_tick_for_tick() {
    assert_eq!(
        succeed(&["verify", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/round.twreplay")]),
        "ended at tick 420 with checksum ad8253a0\n"
    );
}

#[test]
fn bad_names_and_files_are_errors() {
    for (arguments, message) in [
        (&["--name", "\x1b[2J"][..], "a name needs"),
        (&["verify", "Cargo.toml"], "not a Tickwire replay"),
        (&["--resume", "tests/round.twreplay"], "not a Tickwire save"),
    ] {
        let output = arena(arguments);
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(message),
            "{arguments:?}"
        );
    }
}
