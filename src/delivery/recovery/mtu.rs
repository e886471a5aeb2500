//! Finds the largest datagram that a path carries, by probing in the manner of RFC 8899.
//!
//! A probe counts as lost only once a later packet has arrived, so an outage shrinks nothing.

use std::net::SocketAddr;

use crate::base::saved::{Restored, StateReader, StateWriter};
use crate::base::time::{Micros, SECOND};
use crate::config::WireConfig;
use crate::config::limits::{MIN_DATAGRAM, MIN_DATAGRAM_V6};
use crate::delivery::records::packet::SentPacket;

/// The search ends when the bounds are this close.
const PRECISION: u16 = 16;
const SEARCH_TRIES: u8 = 4;
/// Large packets lost in a row before a black hole is suspected, and probes lost before it is
/// believed. Random loss of 30% fails this many probes once in 170,000 suspicions.
const SUSPICIOUS_LOSSES: u8 = 5;
const VERIFY_TRIES: u8 = 10;
const SEARCH_INTERVAL: Micros = 60 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SearchState {
    Searching,
    /// The confirmed size is in doubt. Data goes at the base size until a probe settles it.
    Verifying,
    Resting {
        until_second: u32,
    },
}

pub(crate) struct Mtu {
    base: u16,
    ceiling: u16,
    confirmed: u16,
    /// The least size that is known to fail.
    too_big: u16,
    failed_probes: u8,
    /// Large packets lost in a row, and the size of the smallest.
    large_losses: u8,
    smallest_lost: u16,
    probe_in_flight: bool,
    newest_large_acked: u64,
    search: SearchState,
}

impl Mtu {
    /// With `base` equal to `ceiling` the size is pinned.
    pub fn new(base: u16, ceiling: u16) -> Self {
        let mut mtu = Self {
            base,
            ceiling,
            confirmed: base,
            too_big: ceiling + 1,
            failed_probes: 0,
            large_losses: 0,
            smallest_lost: 0,
            probe_in_flight: false,
            newest_large_acked: 0,
            search: SearchState::Searching,
        };
        mtu.search_on(0);
        mtu
    }

    /// Searches from what every path carries up to what this host's link does and the peer takes, unless the
    /// size is pinned.
    pub fn for_peer(config: &WireConfig, peer: SocketAddr, peer_limit: u16) -> Self {
        let base = if peer.is_ipv4() { MIN_DATAGRAM as u16 } else { MIN_DATAGRAM_V6 };
        match config.pinned_datagram {
            Some(size) => Self::new(size.min(peer_limit), size.min(peer_limit)),
            None => Self::new(base.min(peer_limit), base.max(config.link_datagram(peer)).min(peer_limit)),
        }
    }

    pub fn save(&self, out: &mut StateWriter) {
        out.put((self.confirmed, self.is_searching()));
    }

    /// A search that was under way starts again from the confirmed size.
    pub fn restore(&mut self, input: &mut StateReader, now: Micros) -> Restored {
        let (confirmed, is_searching): (u16, bool) = input.get()?;
        self.confirmed = confirmed.clamp(self.base, self.ceiling);
        self.search_on(now);
        if !is_searching {
            self.rest(now);
        }
        Ok(())
    }

    pub fn base(&self) -> usize {
        self.base.into()
    }

    pub fn confirmed(&self) -> usize {
        self.confirmed.into()
    }

    /// The size to send data at.
    #[inline]
    pub fn current(&self) -> usize {
        if self.search == SearchState::Verifying { self.base() } else { self.confirmed() }
    }

    #[inline]
    pub fn is_searching(&self) -> bool {
        !matches!(self.search, SearchState::Resting { .. })
    }

    /// The size of the probe to send now, if any. An idle connection does not search again.
    #[inline]
    pub fn wanted_probe(&mut self, now: Micros, has_data: bool) -> Option<usize> {
        if let SearchState::Resting { until_second } = self.search {
            if now < Micros::from(until_second) * SECOND || !has_data || self.confirmed == self.ceiling {
                return None;
            }
            (self.search, self.too_big) = (SearchState::Searching, self.ceiling + 1);
        }
        (!self.probe_in_flight).then(|| self.probe_size().into())
    }

    /// Most paths carry the ceiling, so that is tried first.
    fn probe_size(&self) -> u16 {
        match self.search {
            SearchState::Verifying => self.confirmed,
            _ if self.too_big > self.ceiling => self.ceiling,
            _ => self.confirmed.midpoint(self.too_big),
        }
    }

    pub fn on_probe_sent(&mut self) {
        self.probe_in_flight = true;
    }

    /// Whether this was the probe being waited for, and not one of an earlier phase or path.
    fn end_probe(&mut self, packet: &SentPacket) -> bool {
        packet.flags.mtu_probe
            && std::mem::take(&mut self.probe_in_flight)
            && packet.size == self.probe_size()
    }

    pub(super) fn on_forgotten(&mut self, packet: &SentPacket) {
        self.end_probe(packet);
    }

    #[inline]
    pub(super) fn on_acked(&mut self, packet: &SentPacket, now: Micros) {
        if self.end_probe(packet) {
            self.confirmed = packet.size;
            self.search_on(now);
        }
        if packet.size >= self.smallest_lost {
            self.large_losses = 0;
        }
        // A packet of middling size that gets through says nothing about the largest.
        if packet.size > self.base && packet.size + self.confirmed / 16 >= self.confirmed {
            (self.large_losses, self.newest_large_acked) = (0, self.newest_large_acked.max(packet.number));
        }
    }

    pub(super) fn on_lost(&mut self, packet: &SentPacket, now: Micros) {
        if self.end_probe(packet) {
            self.on_probe_lost(packet.size, now);
        } else if !packet.flags.mtu_probe
            && (self.base + 1..=self.confirmed).contains(&packet.size)
            && packet.number > self.newest_large_acked
            && self.search != SearchState::Verifying
        {
            self.smallest_lost =
                if self.large_losses == 0 { packet.size } else { self.smallest_lost.min(packet.size) };
            self.large_losses += 1;
            if self.large_losses == SUSPICIOUS_LOSSES {
                (self.search, self.failed_probes, self.large_losses) = (SearchState::Verifying, 0, 0);
            }
        }
    }

    fn on_probe_lost(&mut self, size: u16, now: Micros) {
        self.failed_probes += 1;
        let verifying = self.search == SearchState::Verifying;
        if self.failed_probes >= if verifying { VERIFY_TRIES } else { SEARCH_TRIES } {
            if verifying {
                self.confirmed = self.base;
            }
            self.too_big = size;
            self.search_on(now);
        }
    }

    fn search_on(&mut self, now: Micros) {
        let untried = self.too_big > self.ceiling && self.confirmed < self.ceiling;
        (self.search, self.failed_probes) = (SearchState::Searching, 0);
        if !untried && self.too_big - self.confirmed <= PRECISION {
            self.rest(now);
        }
    }

    fn rest(&mut self, now: Micros) {
        self.search = SearchState::Resting { until_second: ((now + SEARCH_INTERVAL) / SECOND) as u32 };
    }
}
