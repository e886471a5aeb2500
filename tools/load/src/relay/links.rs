//! The impairments that a relay applies to one client, or to all.

use std::time::Duration;

use tickwire::sim::{Impairment, Link};

#[derive(Clone, Copy)]
pub enum Direction {
    ToServer,
    ToClient,
}

/// The two directions at work. Their clock starts with their first datagram.
pub struct Links {
    impairments: [Impairment; 2],
    /// What a datagram passes first, once [`add`](Self::add) has been called.
    added: Option<Box<[Impairment; 2]>>,
    started_at: Option<Duration>,
}

impl Links {
    pub fn new(links: &[Link; 2], seed: u64, flow: u64) -> Self {
        let seed = |direction: usize| seed.rotate_left(32) ^ (2 * flow + direction as u64);
        let impairments = [0, 1].map(|direction| Impairment::new(links[direction].clone(), seed(direction)));
        Self { impairments, added: None, started_at: None }
    }

    pub fn add(&mut self, links: &[Link; 2], seed: u64) {
        self.added.get_or_insert_with(|| Box::new(links.clone().map(|link| Impairment::new(link, seed))));
    }

    pub fn apply(&mut self, direction: Direction, now: Duration, datagram: &mut [u8]) -> Vec<Duration> {
        let start = *self.started_at.get_or_insert(now);
        let entered_at = match &mut self.added {
            Some(added) => added[direction as usize].apply(now - start, datagram).next(),
            None => Some(now - start),
        };
        let arrivals = entered_at.map(|time| self.impairments[direction as usize].apply(time, datagram));
        arrivals.into_iter().flatten().map(|due| start + due).collect()
    }
}
