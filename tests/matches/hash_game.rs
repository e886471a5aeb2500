//! A game whose state is a hash of every input that it has received. The tests, the fuzz targets and
//! the rooms benchmark share it.
#![allow(dead_code, reason = "each suite uses its own part")]

use tickwire::lockstep::{Game, LoadError, Tick};

/// What a game was given in one tick, and its checksum afterwards.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TickRecord {
    pub tick: u32,
    pub inputs: Vec<(usize, u16)>,
    pub joined: Vec<usize>,
    pub left: Vec<usize>,
    pub checksum: u32,
}

/// Only the hash and the padding are its state. The other fields let tests observe it and inject
/// faults.
#[derive(Debug, Clone, Default)]
pub struct HashGame {
    pub hash: u64,
    pub padding: Vec<u8>,
    pub tick_log: Option<Vec<TickRecord>>,
    /// The tick in which this copy diverges from the others.
    pub diverge_at: Option<u32>,
    /// Whether `save` writes something that `load` refuses.
    pub saves_invalid_state: bool,
    /// Whether its padding gains a byte in every tick.
    pub grows: bool,
}

impl HashGame {
    pub fn with_tick_log() -> Self {
        Self { tick_log: Some(Vec::new()), ..Self::default() }
    }

    pub fn tick_log(&self) -> &[TickRecord] {
        self.tick_log.as_deref().unwrap_or_default()
    }

    fn mix(&mut self, value: u64) {
        self.hash = (self.hash ^ value).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
    }
}

impl Game for HashGame {
    /// The fixtures store this name, so it cannot change.
    const NAME: &str = "tally 1";
    const INPUT_BITS: usize = 16;
    type Input = u16;

    fn step(&mut self, tick: &Tick<u16>) {
        self.mix(u64::from(tick.number()) + u64::from(self.diverge_at == Some(tick.number())));
        tick.inputs().for_each(|(seat, &input)| self.mix((seat as u64) << 16 | u64::from(input)));
        tick.joined().for_each(|seat| self.mix(1 << 32 | seat as u64));
        tick.left().for_each(|seat| self.mix(2 << 32 | seat as u64));
        self.padding.extend(self.grows.then_some(0));
        let checksum = self.checksum();
        if let Some(tick_log) = &mut self.tick_log {
            tick_log.push(TickRecord {
                tick: tick.number(),
                inputs: tick.inputs().map(|(seat, &input)| (seat, input)).collect(),
                joined: tick.joined().collect(),
                left: tick.left().collect(),
                checksum,
            });
        }
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        if !self.saves_invalid_state {
            bytes.extend(self.hash.to_le_bytes());
            bytes.extend(&self.padding);
        }
    }

    fn load(&mut self, bytes: &[u8]) -> Result<(), LoadError> {
        let (hash, padding) = bytes.split_first_chunk().ok_or("the state is too short")?;
        (self.hash, self.padding) = (u64::from_le_bytes(*hash), padding.to_vec());
        Ok(())
    }

    fn checksum(&self) -> u32 {
        (self.hash >> 32) as u32 ^ self.padding.len() as u32
    }
}
