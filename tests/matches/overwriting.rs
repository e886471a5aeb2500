//! The later of two writes to one file wins. A write that fails or records nothing leaves the old file.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tickwire::lockstep::{Recorder, Replay, Save};

use crate::files::scratch;
use crate::harness::{Harness, round_trip, secs};

/// The older is far larger, so it takes longer to write.
fn older_and_newer() -> [Save; 2] {
    [200_000, 0].map(|padding| {
        let mut harness = Harness::in_room(1, vec![round_trip(2); 2]);
        harness[0].member.game_mut().unwrap().padding = vec![7; padding];
        harness.start();
        harness[0].member.save().unwrap()
    })
}

fn folder(name: &str) -> PathBuf {
    let folder = scratch(name);
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn entries(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn the_later_of_two_saves_stays_however_the_path_is_spelt() {
    let ([older, newer], folder) = (older_and_newer(), folder("order"));
    let path = folder.join("game");
    fs::create_dir(folder.join("inner")).unwrap();
    symlink(&folder, folder.join("alias")).unwrap();
    symlink("game", folder.join("link")).unwrap();
    for spelling in ["game", "inner/../game", "alias/game", "link"].map(|name| folder.join(name)) {
        let stale = (0..20).filter(|round| {
            _ = fs::remove_file(&path);
            let first = older.clone().write_in_background(&path).unwrap();
            match round % 2 {
                0 => newer.clone().write_in_background(&spelling).unwrap().join().unwrap().unwrap(),
                _ => newer.write(&spelling).unwrap(),
            }
            first.join().unwrap().unwrap();
            Save::open(&path).unwrap() != newer
        });
        assert_eq!((stale.count(), entries(&folder)), (0, 4), "{spelling:?}");
    }
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_may_have_the_longest_name() {
    let ([older, newer], folder) = (older_and_newer(), folder("modes"));
    for path in [folder.join("private"), folder.join("x".repeat(255))] {
        older.write(&path).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        newer.write(&path).unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_recorder_that_sees_no_match_leaves_the_old_replay() {
    let folder = folder("unused");
    let path = folder.join("final");
    fs::write(&path, "the old replay").unwrap();
    let recorder = Recorder::create(&path).unwrap();
    assert_eq!(entries(&folder), 1);
    recorder.finish().unwrap();
    assert_eq!((fs::read(&path).unwrap(), entries(&folder)), (b"the old replay".to_vec(), 1));
    assert!(Recorder::create(folder.join("missing/final")).is_err() && Recorder::create(&folder).is_err());
}

#[test]
fn the_later_of_two_recorders_has_the_file_to_itself() {
    let (mut harness, folder) = (Harness::playing(1, vec![round_trip(40); 2]), folder("recorders"));
    let path = folder.join("final");
    harness[0].member.record(Recorder::create(&path).unwrap());
    harness.run(secs(5));
    let first = harness[1].stats().tick();
    harness[1].member.record(Recorder::create(&path).unwrap());
    harness.run(secs(2));
    let last = harness[1].stats().tick();
    for index in [1, 0] {
        harness[index].member.take_recorder().unwrap().finish().unwrap();
    }
    let replay = Replay::open(&path).unwrap();
    assert_eq!((replay.ticks(), replay.is_whole(), entries(&folder)), (first..last, true, 1));
}
