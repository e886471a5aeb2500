//! A game whose state is a hash of everything that it was ever given.
#![allow(dead_code, reason = "each suite uses its own part")]

use tickwire::lockstep::{Game, LoadError, Tick};

/// What a game was given in one tick, and its checksum afterwards.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub tick: u32,
    pub inputs: Vec<(usize, u16)>,
    pub joined: Vec<usize>,
    pub left: Vec<usize>,
    pub checksum: u32,
}

/// Only the hash and the ballast are its state. The rest is how tests watch it and break it.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub hash: u64,
    pub ballast: Vec<u8>,
    pub journal: Option<Vec<Entry>>,
    /// The tick in which this copy goes wrong.
    pub slip_at: Option<u32>,
    /// Whether `save` gives what `load` refuses.
    pub saves_rubbish: bool,
    /// Its ballast gains a byte in every tick.
    pub grows: bool,
}

impl Tally {
    pub fn watched() -> Self {
        Self { journal: Some(Vec::new()), ..Self::default() }
    }

    pub fn journal(&self) -> &[Entry] {
        self.journal.as_deref().unwrap_or_default()
    }

    fn mix(&mut self, value: u64) {
        self.hash = (self.hash ^ value).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
    }
}

impl Game for Tally {
    const NAME: &str = "tally 1";
    const INPUT_BITS: usize = 16;
    type Input = u16;

    fn step(&mut self, tick: &Tick<u16>) {
        self.mix(u64::from(tick.number()) + u64::from(self.slip_at == Some(tick.number())));
        tick.inputs().for_each(|(seat, &input)| self.mix((seat as u64) << 16 | u64::from(input)));
        tick.joined().for_each(|seat| self.mix(1 << 32 | seat as u64));
        tick.left().for_each(|seat| self.mix(2 << 32 | seat as u64));
        self.ballast.extend(self.grows.then_some(0));
        let checksum = self.checksum();
        if let Some(journal) = &mut self.journal {
            journal.push(Entry {
                tick: tick.number(),
                inputs: tick.inputs().map(|(seat, &input)| (seat, input)).collect(),
                joined: tick.joined().collect(),
                left: tick.left().collect(),
                checksum,
            });
        }
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        if !self.saves_rubbish {
            bytes.extend(self.hash.to_le_bytes());
            bytes.extend(&self.ballast);
        }
    }

    fn load(&mut self, bytes: &[u8]) -> Result<(), LoadError> {
        let (hash, ballast) = bytes.split_first_chunk().ok_or("too short for a tally")?;
        (self.hash, self.ballast) = (u64::from_le_bytes(*hash), ballast.to_vec());
        Ok(())
    }

    fn checksum(&self) -> u32 {
        (self.hash >> 32) as u32 ^ self.ballast.len() as u32
    }
}
