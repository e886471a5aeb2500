//! Any records, with true checksums, as a replay and as a save: what opens can be played and sought.
#![no_main]

#[path = "../../support/tally.rs"]
mod tally;

use tally::Tally;
use tickwire::lockstep::{Replay, Save};

/// Its kind and its body.
type Record<'a> = (u8, &'a [u8]);

/// Terms, no names, and a snapshot of a new game.
const OPENING: [Record; 3] = [(1, b"\x07tally 1\x1e\x00\x10\x02"), (2, &[0]), (3, &[0; 17])];

fn file<'a>(magic: &[u8], version: u8, records: impl Iterator<Item = Record<'a>>) -> Vec<u8> {
    let (mut bytes, mut crc) = (Vec::new(), crc32fast::Hasher::new());
    let mut seal = |part: &[u8]| {
        crc.update(part);
        bytes.extend(part.iter().copied().chain(crc.clone().finalize().to_be_bytes()));
    };
    seal(&[magic, &[0, version]].concat());
    for (kind, body) in records {
        seal(&[&[kind % 8][..], &(body.len() as u32).to_be_bytes()].concat());
        seal(body);
    }
    bytes
}

libfuzzer_sys::fuzz_target!(|input: (u8, u32, Vec<Record>, &[u8])| {
    let (sound, tick, records, tail) = input;
    let version = 1 + sound / 4 % 2;
    let records = || OPENING.into_iter().take(usize::from(sound % 4)).chain(records.iter().copied());
    if let Ok(save) = Save::from_bytes(&[&file(b"TWSAVE\r\n", version, records()), tail].concat()) {
        let mut again: Vec<u8> = Vec::new();
        save.write_to(&mut again).expect("memory takes anything");
        assert_eq!(Save::from_bytes(&again).ok(), Some(save));
    }
    if let Ok(replay) = Replay::from_bytes(&[&file(b"TWREPLAY", version, records()), tail].concat()) {
        assert!(replay.incidents().is_sorted_by_key(|(tick, _)| tick));
        assert!(!replay.players().any(|(_, name)| name.contains(char::is_control)));
        let ticks = replay.ticks();
        let Ok(mut playback) = replay.play(Tally::default()) else { return };
        let _ = playback.seek(tick);
        for _ in 0..10_000 {
            if !playback.step().unwrap_or(true) {
                return assert_eq!(playback.tick(), ticks.end);
            }
        }
    }
});
