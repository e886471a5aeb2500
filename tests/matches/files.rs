//! Saves and replays: complete, truncated, damaged, and from each format version.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crossbeam_channel::Receiver;
use tickwire::lobby::{Limits, Notice, Refusal, Room};
use tickwire::lockstep::{FileError, Game, LoadError, Recorder, Replay, Save, Tick};

use crate::harness::{Harness, joins_and_leaves, round_trip, secs};
use crate::hash_game::HashGame;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/matches/fixtures");
const REPLAY: &[u8] = include_bytes!("fixtures/v1.twreplay");
const SAVE: &[u8] = include_bytes!("fixtures/v1.twsave");
/// The game's state when both were made.
const LAST_TICK: u32 = 242;
const LAST_HASH: u64 = 0xe31f_bb9d_2da5_d8f8;
/// Names the file that a child process is to play.
const CHILD: &str = "TICKWIRE_TEST_REPLAY";

/// A path that only this test uses.
pub fn scratch(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{}-{name}", std::process::id()))
}

fn play_to_end(replay: Replay) -> HashGame {
    let mut playback = replay.play(HashGame::with_tick_log()).unwrap();
    while playback.step().unwrap() {}
    playback.game().clone()
}

/// Seat 0 records a match. With a `tie_at` in its last seconds, the replay has every kind of record.
fn record_every_kind(replay: &Path, tie_at: Option<u32>) -> Harness {
    let mut harness = Harness::with_tokens(1);
    for (user_id, name) in [(Some(100), "p0"), (Some(101), "p1"), (None, "p2")] {
        harness.enter_as(user_id, name, Room::new("room"), round_trip(60));
    }
    harness[0].member.game_mut().unwrap().diverge_at = tie_at;
    harness[0].member.record(Recorder::create(replay).unwrap());
    harness[1].member.game_mut().unwrap().diverge_at = Some(20);
    harness.start();
    harness.run(secs(3));
    harness[2].member.leave();
    harness.run(secs(1));
    harness.crash(0);
    harness.run(secs(1));
    harness.connect(0);
    harness.run(secs(5));
    harness[0].member.take_recorder().unwrap().finish().unwrap();
    harness
}

/// `cargo test --release --test matches -- --ignored --nocapture`, for a new version of the formats.
#[test]
#[ignore = "it writes the fixtures, and those of a released version must never change"]
fn write_fixtures() {
    let harness = record_every_kind(&Path::new(FIXTURES).join("new.twreplay"), Some(200));
    harness[0].member.save().unwrap().write(format!("{FIXTURES}/new.twsave")).unwrap();
    println!("tick {}, hash {:#x}", harness[0].stats().tick(), harness[0].member.game().hash);
}

/// They were made by another process, in the release profile.
#[test]
fn the_files_of_the_first_version_open_and_play() {
    let replay = Replay::open(format!("{FIXTURES}/v1.twreplay")).unwrap();
    assert_eq!(
        (replay.game_name(), replay.tick_rate(), replay.ticks(), replay.is_whole()),
        (HashGame::NAME, 30, 0..LAST_TICK, true)
    );
    let kinds: Vec<String> = crate::harness::replay_events(&replay)
        .iter()
        .map(|(_, kind, seat)| format!("{kind} {seat}"))
        .collect();
    assert_eq!(kinds, ["joined 0", "joined 1", "joined 2", "desync 1", "left 2", "restored 0", "joined 0"]);
    assert_eq!(play_to_end(replay).hash, LAST_HASH);

    let (save, mut game) = (Save::open(format!("{FIXTURES}/v1.twsave")).unwrap(), HashGame::default());
    save.load(&mut game).unwrap();
    assert_eq!(
        (save.game_name(), save.tick(), save.seats(), game.hash),
        (HashGame::NAME, LAST_TICK, 8, LAST_HASH)
    );
    assert!(save.players().eq([(0, "p0"), (1, "p1"), (2, "p2")]));
    let mut again: Vec<u8> = Vec::new();
    save.write_to(&mut again).unwrap();
    assert_eq!(Save::from_bytes(&again).unwrap(), save);
}

#[test]
fn the_files_of_the_second_version_open_and_play() {
    let (last_tick, last_hash) = (302, 0x6cd2_2315_9e4d_db86);
    let replay = Replay::open(format!("{FIXTURES}/v2.twreplay")).unwrap();
    assert_eq!((replay.ticks(), replay.is_whole()), (0..last_tick, true));
    let kinds: Vec<&str> = crate::harness::replay_events(&replay).iter().map(|&(_, kind, _)| kind).collect();
    assert_eq!(kinds[3..], ["desync", "left", "restored", "joined", "undecided", "restored"]);
    assert_eq!(play_to_end(replay).hash, last_hash);

    let (save, mut game) = (Save::open(format!("{FIXTURES}/v2.twsave")).unwrap(), HashGame::default());
    save.load(&mut game).unwrap();
    assert_eq!((save.tick(), game.hash), (last_tick, last_hash));
    assert!(save.players().eq([(0, "p0"), (1, "p1"), (2, "p2")]));
    assert_eq!([0, 1, 2].map(|seat| save.user_id(seat)), [Some(100), Some(101), None]);
    let mut again: Vec<u8> = Vec::new();
    save.write_to(&mut again).unwrap();
    assert_eq!(again, include_bytes!("fixtures/v2.twsave"));
}

#[test]
fn a_replay_matches_tick_for_tick_in_a_new_process() {
    if let Some(path) = std::env::var_os(CHILD) {
        return println!("{:?}", play_to_end(Replay::open(path).unwrap()).tick_log());
    }
    let path = scratch("child.twreplay");
    let harness = record_every_kind(&path, None);
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output =
        child.args(["tick_for_tick_in_a_new_process", "--nocapture"]).env(CHILD, &path).output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains(&format!("{:?}", harness[0].tick_log())));
}

#[test]
fn a_replay_cut_anywhere_plays_up_to_its_last_whole_record() {
    let (whole, mut most) = (play_to_end(Replay::from_bytes(REPLAY).unwrap()), 0);
    for len in 8..REPLAY.len() {
        // A power cut can also leave zeros where the rest should be.
        for padding in [0, 4096] {
            match Replay::from_bytes(&[&REPLAY[..len], &vec![0; padding]].concat()) {
                Err(FileError::Empty) => assert_eq!(most, 0, "{len}"),
                Err(error) => panic!("{len} and {padding}: {error}"),
                Ok(replay) => {
                    assert!(!replay.is_whole());
                    let game = play_to_end(replay);
                    assert!(
                        game.tick_log().len() >= most && whole.tick_log().starts_with(game.tick_log()),
                        "{len}"
                    );
                    most = if padding == 0 { game.tick_log().len() } else { most };
                }
            }
        }
    }
    assert_eq!(most, whole.tick_log().len());
}

#[test]
fn a_flipped_bit_anywhere_is_damage() {
    let flips = |bytes: &'static [u8]| {
        (0..bytes.len()).map(move |index| {
            let mut bytes = bytes.to_vec();
            bytes[index] ^= 1 << (index % 8);
            (index, bytes)
        })
    };
    let errors = flips(REPLAY).map(|(index, bytes)| (index, Replay::from_bytes(&bytes).err()));
    for (index, error) in
        errors.chain(flips(SAVE).map(|(index, bytes)| (index, Save::from_bytes(&bytes).err())))
    {
        match error {
            Some(FileError::Foreign { .. }) if index < 8 => {}
            Some(FileError::Damaged { offset, .. }) if offset <= index => {}
            other => panic!("byte {index}: {other:?}"),
        }
    }
    assert!(
        (8..SAVE.len()).all(|len| matches!(Save::from_bytes(&SAVE[..len]), Err(FileError::Damaged { .. })))
    );
    assert!(matches!(Replay::from_bytes(&[REPLAY, b"more"].concat()), Err(FileError::Damaged { .. })));
}

#[derive(Debug)]
struct Other;

impl Game for Other {
    const NAME: &str = "other";
    const INPUT_BITS: usize = 16;
    type Input = u16;

    fn step(&mut self, _: &Tick<u16>) {}

    fn save(&self, _: &mut Vec<u8>) {}

    fn load(&mut self, _: &[u8]) -> Result<(), LoadError> {
        Ok(())
    }
}

#[test]
fn foreign_and_newer_files_say_what_they_are() {
    let problem = |bytes: &[u8]| Replay::from_bytes(bytes).unwrap_err().to_string();
    assert_eq!([SAVE, b"", b"\x89PNG\r\n\x1a\n...."].map(problem), ["this is not a Tickwire replay"; 3]);
    assert_eq!(Save::from_bytes(REPLAY).unwrap_err().to_string(), "this is not a Tickwire save");
    let newer =
        [&b"TWREPLAY\0\x03"[..], &crc32fast::hash(b"TWREPLAY\0\x03").to_be_bytes(), b"anything"].concat();
    assert_eq!(
        problem(&newer),
        "the file has format version 3, and this program reads up to 2; use a newer one"
    );
    assert!(
        matches!(Replay::from_bytes(REPLAY).unwrap().play(Other), Err(FileError::OtherGame { game_name, .. }) if game_name == HashGame::NAME)
    );
    assert!(matches!(Save::from_bytes(SAVE).unwrap().load(&mut Other), Err(FileError::OtherGame { .. })));
    assert!(matches!(Replay::open(scratch("missing")), Err(FileError::Io(_))));
}

#[test]
fn playback_reports_the_tick_at_which_a_changed_game_diverges() {
    let mut playback = Replay::from_bytes(REPLAY)
        .unwrap()
        .play(HashGame { diverge_at: Some(77), ..HashGame::default() })
        .unwrap();
    assert!(matches!(playback.seek(100), Err(FileError::Desync { tick: 77, .. })));
}

#[test]
fn seeking_reaches_the_same_states_as_playing() {
    let whole = play_to_end(Replay::from_bytes(REPLAY).unwrap());
    let mut playback = Replay::from_bytes(REPLAY).unwrap().play(HashGame::default()).unwrap();
    for index in [50, 10, whole.tick_log().len() - 1, 0, 100] {
        let entry = &whole.tick_log()[index];
        playback.seek(entry.tick + 1).unwrap();
        assert_eq!((playback.tick(), playback.game().checksum()), (entry.tick + 1, entry.checksum));
    }
}

#[test]
fn a_saved_match_resumes_on_another_server_with_its_seats() {
    let (mut before, path) = (Harness::playing(2, vec![round_trip(40); 3]), scratch("resume.twsave"));
    before.run(secs(5));
    before[1].member.save().unwrap().write_in_background(&path).unwrap().join().unwrap().unwrap();
    let (save, hash) = (Save::open(&path).unwrap(), before[1].member.game().hash);

    let mut harness = Harness::new(3, Limits::default());
    for name in ["P2", "new", "p0"] {
        harness.enter(name, Room::new("again"), round_trip(80));
    }
    assert_eq!(harness[1].member.resume(save.clone()), Err(Refusal::NotLeader));
    harness[0].member.resume(save.clone()).unwrap();
    harness.players.iter_mut().for_each(|player| player.member.set_ready(true));
    harness.run_until(|harness| {
        harness[2]
            .notices
            .iter()
            .any(|notice| matches!(notice, Notice::Started { tick, .. } if *tick == save.tick()))
    });
    assert_eq!(
        (harness[2].member.game().hash, [0, 1, 2].map(|index| harness[index].seat())),
        (hash, [2, 3, 0])
    );
    harness.run(secs(6));
    let changes = [0, 1, 2, 3].map(|seat| joins_and_leaves(harness[2].tick_log(), seat));
    assert_eq!(changes, [vec![], vec![(save.tick(), false)], vec![], vec![(save.tick(), true)]]);
    harness.assert_agreement();
    harness.assert_in_sync();

    let small = harness.enter("p0", Room::new("small").seats(2), round_trip(80));
    assert_eq!(harness[small].member.resume(save), Err(Refusal::TooFewSeats));
}

#[test]
fn a_save_is_never_seen_partly_written_and_a_failed_one_leaves_nothing() {
    let (folder, save) = (scratch("saves"), Save::from_bytes(SAVE).unwrap());
    std::fs::create_dir_all(folder.join("taken")).unwrap();
    let path = folder.join("game.twsave");
    save.write(&path).unwrap();
    let writers: Vec<_> = (0..8).map(|_| save.clone().write_in_background(&path).unwrap()).collect();
    while !writers.iter().all(|writer| writer.is_finished()) {
        assert_eq!(Save::open(&path).unwrap(), save);
    }
    for writer in writers {
        writer.join().unwrap().unwrap();
    }
    assert!(save.write(folder.join("taken")).is_err());
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
}

/// Blocks every write until its sender is dropped. Then it fails if the flag is set.
struct BlockedDisk(Receiver<()>, bool);

impl Write for BlockedDisk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = self.0.recv();
        if self.1 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_blocked_or_full_disk_fails_the_recording_and_delays_no_tick() {
    let mut harness = Harness::in_room(4, vec![round_trip(40); 2]);
    let releases = [0, 1].map(|index| {
        let (release, stuck) = crossbeam_channel::bounded(0);
        harness[index].member.record(Recorder::new(BlockedDisk(stuck, index == 1)).unwrap());
        release
    });
    harness.step = crate::harness::TICK / 2;
    harness.start();
    harness.run(secs(1110));
    assert!(harness[0].tick_log().len() > 33_000 && harness[0].notices.contains(&Notice::RecordingFailed));
    drop(releases);
    let errors =
        [0, 1].map(|index| harness[index].member.take_recorder().unwrap().finish().unwrap_err().kind());
    assert_eq!(errors, [io::ErrorKind::Other, io::ErrorKind::StorageFull]);
}

/// The bits of a `HashGame`'s input as a float, in a range whose values miss zero by a quarter.
#[derive(Clone, Copy)]
struct Steering(f32);

static NEAREST_ZERO: std::sync::OnceLock<f32> = std::sync::OnceLock::new();

impl Default for Steering {
    fn default() -> Self {
        Self(-0.25 - NEAREST_ZERO.get().unwrap())
    }
}

impl tickwire::bits::Pack for Steering {
    fn pack(&mut self, stream: &mut impl tickwire::bits::Stream) -> tickwire::bits::Result {
        stream.float(&mut self.0, Self::default().0..=Self::default().0 + 65_535.0, 1.0)
    }
}

/// Keeps the inputs that are nearest to zero.
struct SteeringGame(HashGame, Vec<f32>);

impl tickwire::lockstep::Game for SteeringGame {
    const NAME: &str = HashGame::NAME;
    const INPUT_BITS: usize = 16;
    type Input = Steering;

    fn step(&mut self, tick: &tickwire::lockstep::Tick<Steering>) {
        self.1.extend(tick.inputs().map(|(_, input)| input.0).filter(|input| input.abs() < 0.5));
    }

    fn save(&self, _: &mut Vec<u8>) {}

    fn load(&mut self, bytes: &[u8]) -> Result<(), tickwire::lockstep::LoadError> {
        self.0.load(bytes)
    }

    fn checksum(&self) -> u32 {
        self.0.checksum()
    }
}

#[test]
fn a_replay_of_the_first_version_has_its_inputs_as_its_match_had_them() {
    let recorded = play_to_end(Replay::from_bytes(REPLAY).unwrap());
    let inputs = recorded.tick_log().iter().flat_map(|record| &record.inputs);
    NEAREST_ZERO.set(inputs.map(|&(_, input)| input).find(|&input| input > 0).unwrap().into()).unwrap();
    let mut playback =
        Replay::from_bytes(REPLAY).unwrap().play(SteeringGame(HashGame::default(), Vec::new())).unwrap();
    while !matches!(playback.step(), Ok(false)) {}
    assert_eq!(playback.game().1.first(), Some(&-0.25));
}
