//! `lockstep::check` finds each kind of non-determinism, at the tick where it occurs.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tickwire::lockstep::{CheckError, Game, LoadError, Tick, check};

use crate::hash_game::HashGame;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    ReadsAGlobal,
    HasAnUnsavedField,
    ForgetsWhoLeft,
    LoadsWrongly,
    None,
}

struct FaultyGame {
    fault: Fault,
    score: u32,
    unsaved: u32,
}

impl Game for FaultyGame {
    const NAME: &str = "faulty";
    const INPUT_BITS: usize = 4;
    type Input = u8;

    fn step(&mut self, tick: &Tick<u8>) {
        static GLOBAL: AtomicU32 = AtomicU32::new(0);
        self.score += match self.fault {
            Fault::ReadsAGlobal if tick.number() == 40 => GLOBAL.fetch_add(1, Relaxed),
            Fault::HasAnUnsavedField if tick.number() == 50 => self.unsaved,
            Fault::ForgetsWhoLeft if tick.left().next().is_some() => self.unsaved,
            _ => 1,
        };
        self.unsaved += 1;
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.score.to_le_bytes());
    }

    fn load(&mut self, bytes: &[u8]) -> Result<(), LoadError> {
        self.score = u32::from_le_bytes(bytes.try_into()?);
        self.score %= if self.fault == Fault::LoadsWrongly { 60 } else { u32::MAX };
        Ok(())
    }
}

#[test]
fn each_fault_is_found_at_its_tick() {
    let found =
        |fault: Fault, input: u8| check(|| FaultyGame { fault, score: 0, unsaved: 0 }, 2, 200, |_, _| input);
    assert!(matches!(found(Fault::ReadsAGlobal, 0), Err(CheckError::Step { tick: 40, .. })));
    assert!(matches!(found(Fault::HasAnUnsavedField, 0), Err(CheckError::Unsaved { tick: 50, .. })));
    assert!(matches!(found(Fault::ForgetsWhoLeft, 0), Err(CheckError::Unsaved { tick: 90, .. })));
    assert!(matches!(found(Fault::LoadsWrongly, 0), Err(CheckError::Load { tick: 60, .. })));
    assert!(matches!(found(Fault::None, 16), Err(CheckError::Input { tick: 0, seat: 0, .. })));
    assert!(matches!(found(Fault::None, 15), Ok(())));
}

#[test]
fn a_deterministic_game_passes_with_any_allowed_number_of_seats() {
    let mut rng = fastrand::Rng::with_seed(1);
    let outcomes = [0, 1, 16, 17].map(|seats| check(HashGame::default, seats, 2000, |_, _| rng.u16(..)));
    assert!(matches!(
        outcomes,
        [Err(CheckError::InvalidParams), Ok(()), Ok(()), Err(CheckError::InvalidParams)]
    ));
}
