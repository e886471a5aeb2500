//! Numbers the ways back to peers, so that a connection keeps two bytes and a send needs no search.
//!
//! A reply goes to the neighbour that its peer's last datagram came from. Behind a router, that is one hop for all.

use std::collections::HashMap;

use super::frame::Hop;

/// Peers beyond that many neighbours are answered through the kernel.
const MAX_HOPS: usize = 1024;

pub struct Hops {
    /// A hop's number is one more than its position, since zero stands for the kernel's way.
    hops: Vec<Hop>,
    numbers: HashMap<Hop, u16>,
    last: u16,
}

impl Hops {
    pub fn new() -> Self {
        Self { hops: Vec::with_capacity(MAX_HOPS), numbers: HashMap::with_capacity(MAX_HOPS), last: 0 }
    }

    #[inline]
    pub fn get(&self, number: u16) -> Option<&Hop> {
        self.hops.get(usize::from(number).checked_sub(1)?)
    }

    #[inline]
    pub fn number_of(&mut self, hop: &Hop) -> u16 {
        if self.get(self.last) != Some(hop) {
            self.last = self.numbers.get(hop).copied().or_else(|| self.add(hop)).unwrap_or(0);
        }
        self.last
    }

    fn add(&mut self, hop: &Hop) -> Option<u16> {
        (self.hops.len() < MAX_HOPS).then(|| {
            self.hops.push(*hop);
            *self.numbers.entry(*hop).or_insert(self.hops.len() as u16)
        })
    }
}
