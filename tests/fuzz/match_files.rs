//! Arbitrary records with valid checksums, as a replay and as a save. Whatever opens must play and
//! seek.

use crate::hash_game::HashGame;
use tickwire::lockstep::{Game, Replay, Save};

/// Its kind and its body.
type Record<'a> = (u8, &'a [u8]);

/// The match parameters: the game's name, 30 Hz, 16 input bits and 2 seats.
fn params() -> Vec<u8> {
    [&[HashGame::NAME.len() as u8], HashGame::NAME.as_bytes(), b"\x1e\x00\x10\x02"].concat()
}

fn file<'a>(magic: &[u8], version: u8, records: impl Iterator<Item = Record<'a>>) -> Vec<u8> {
    let (mut bytes, mut crc) = (Vec::new(), crc32fast::Hasher::new());
    let mut append_with_crc = |part: &[u8]| {
        crc.update(part);
        bytes.extend(part.iter().copied().chain(crc.clone().finalize().to_be_bytes()));
    };
    append_with_crc(&[magic, &[0, version]].concat());
    for (kind, body) in records {
        append_with_crc(&[&[kind % 8][..], &(body.len() as u32).to_be_bytes()].concat());
        append_with_crc(body);
    }
    bytes
}

tickwire_fuzz::target!(fuzz_match_files, |input: (u8, u32, Vec<Record>, &[u8])| {
    let (variant, tick, records, tail) = input;
    let version = 1 + variant / 4 % 2;
    // A valid start: the parameters, an empty seating, and a snapshot of a new game.
    let params = params();
    let first_records: [Record; 3] = [(1, &params), (2, &[0]), (3, &[0; 17])];
    let records = || first_records.into_iter().take(usize::from(variant % 4)).chain(records.iter().copied());
    if let Ok(save) = Save::from_bytes(&[&file(b"TWSAVE\r\n", version, records()), tail].concat()) {
        let mut again: Vec<u8> = Vec::new();
        save.write_to(&mut again).expect("a write to memory cannot fail");
        assert_eq!(Save::from_bytes(&again).ok(), Some(save));
    }
    if let Ok(replay) = Replay::from_bytes(&[&file(b"TWREPLAY", version, records()), tail].concat()) {
        assert!(replay.events().is_sorted_by_key(|(tick, _)| tick));
        assert!(!replay.players().any(|(_, name)| name.contains(char::is_control)));
        let ticks = replay.ticks();
        let Ok(mut playback) = replay.play(HashGame::default()) else { return };
        let _ = playback.seek(tick);
        for _ in 0..10_000 {
            if !playback.step().unwrap_or(true) {
                return assert_eq!(playback.tick(), ticks.end);
            }
        }
    }
});
