//! Carries datagrams between simulated addresses.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::time::Duration;

use super::{Impairment, Link};
use crate::base::time::{Micros, NEVER, micros};

/// A datagram as its sender wrote it, before any link had it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Datagram {
    /// When it was sent.
    pub sent_at: Duration,
    /// Its source.
    pub from: SocketAddr,
    /// Its destination.
    pub to: SocketAddr,
    /// Its UDP payload.
    pub bytes: Vec<u8>,
}

/// The links of an address: away from it, and towards it.
pub(super) const UP: usize = 0;
pub(super) const DOWN: usize = 1;

/// The links of one address, oldest first, each with the time at which its clock started.
#[derive(Default)]
pub(super) struct SeriesLinks(Vec<([Impairment; 2], Duration)>);

impl SeriesLinks {
    fn add(&mut self, impairments: [Impairment; 2], now: Duration) {
        self.0.push((impairments, now));
    }

    fn set_oldest(&mut self, links: [Link; 2]) {
        self.0[0].0.iter_mut().zip(links).for_each(|(impairment, link)| impairment.set_link(link));
    }

    /// When each copy of a datagram that enters now has crossed them all.
    fn apply(&mut self, way: usize, now: Duration, datagram: &mut [u8]) -> Vec<Duration> {
        self.0.iter_mut().rev().fold(vec![now], |entries, (impairments, start)| {
            let cross = |entry: Duration| impairments[way].apply(entry - *start, datagram);
            entries.into_iter().flat_map(cross).map(|exit| *start + exit).collect()
        })
    }
}

#[derive(Default)]
pub(super) struct SimNetwork {
    /// By arrival time, and then by the order of sending.
    in_flight: BTreeMap<(Micros, u64), Datagram>,
    sent: u64,
    pub links: HashMap<SocketAddr, SeriesLinks>,
    pub recording: Option<Vec<Datagram>>,
    /// Datagrams that have left their sender's link, and have the receiver's still to cross.
    midway: BTreeMap<(Micros, u64), Datagram>,
}

impl SimNetwork {
    pub fn set_links(&mut self, address: SocketAddr, links: [Link; 2], rng: &mut fastrand::Rng) {
        match self.links.get_mut(&address) {
            Some(series) => series.set_oldest(links),
            None => self.add_links(address, links, Duration::ZERO, rng),
        }
    }

    pub fn add_links(
        &mut self,
        address: SocketAddr,
        links: [Link; 2],
        now: Duration,
        rng: &mut fastrand::Rng,
    ) {
        self.links.entry(address).or_default().add(links.map(|link| Impairment::new(link, rng.u64(..))), now);
    }

    pub fn send(&mut self, datagram: Datagram) {
        if let Some(recording) = &mut self.recording {
            recording.push(datagram.clone());
        }
        self.cross(UP, micros(datagram.sent_at), datagram);
    }

    /// Has the datagram arrive now, whatever the links.
    pub fn inject(&mut self, datagram: Datagram) {
        self.sent += 1;
        self.in_flight.insert((micros(datagram.sent_at), self.sent), datagram);
    }

    fn cross(&mut self, way: usize, now: Micros, mut datagram: Datagram) {
        let (address, queue) =
            if way == UP { (datagram.from, &mut self.midway) } else { (datagram.to, &mut self.in_flight) };
        let mut enqueue = |at: Micros, datagram: Datagram| {
            self.sent += 1;
            queue.insert((at, self.sent), datagram);
        };
        match self.links.get_mut(&address) {
            Some(series) => {
                let arrivals = series.apply(way, Duration::from_micros(now), &mut datagram.bytes);
                arrivals.into_iter().for_each(|at| enqueue(micros(at), datagram.clone()));
            }
            None => enqueue(now, datagram),
        }
    }

    pub fn next_event(&self) -> Micros {
        [&self.midway, &self.in_flight]
            .into_iter()
            .filter_map(|queue| queue.keys().next())
            .map(|&(at, _)| at)
            .min()
            .unwrap_or(NEVER)
    }

    /// The next datagram that has arrived by `now`.
    pub fn pop_arrived(&mut self, now: Micros) -> Option<Datagram> {
        while let Some(entry) = self.midway.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((at, _), datagram) = entry.remove_entry();
            self.cross(DOWN, at, datagram);
        }
        self.in_flight.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove())
    }
}
