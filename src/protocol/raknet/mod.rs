//! RakNet, server and client. `docs/raknet.md` says what of it is spoken.

mod dialer;
mod endpoint;
mod invitations;
mod listener;
mod receive;
mod session;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use std::net::SocketAddr;
use std::ops::RangeInclusive;

pub(crate) use endpoint::RakNet;
pub(crate) use receive::REASSEMBLY_FACTOR;

use crate::delivery::{Abilities, Bundling, GiveUp, Splitting};
use crate::time::MILLISECOND;

/// In the order in which they are preferred. Their layouts are the same.
pub(crate) const VERSIONS: [u8; 3] = [11, 10, 6];
/// The least has room for a bundle, and the greatest keeps a frame's length in bits inside its field.
pub(crate) const MTUS: RangeInclusive<u16> = 512..=8192;

type Env = super::Env<receive::Store>;
type Table = super::table::Table<RakNet>;

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub version: Option<u8>,
    pub mtu: u16,
    pub cookies: bool,
    pub guid: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { version: None, mtu: 1400, cookies: false, guid: None }
    }
}

impl Settings {
    fn speaks(&self, version: u8) -> bool {
        self.version.map_or(VERSIONS.contains(&version), |only| only == version)
    }

    fn preferred_version(&self) -> u8 {
        self.version.unwrap_or(VERSIONS[0])
    }
}

/// An MTU counts the headers of IPv4 whatever the peer's family, so an IPv6 peer gets a lower one.
fn largest_mtu(settings: &super::Settings, peer: SocketAddr) -> u16 {
    settings.raknet.mtu.min(settings.link_datagram(peer) + wire::IP_HEADERS)
}

pub(super) fn abilities(settings: &super::Settings) -> Abilities {
    Abilities {
        only_mode: None,
        small_size: usize::from(settings.raknet.mtu.min(settings.link_mtu).saturating_sub(wire::IP_HEADERS))
            .saturating_sub(wire::OVERHEAD),
        splitting: Splitting::OrderedOrRaised,
        // Each member becomes a frame, whose header takes the place of its length.
        bundling: Some(Bundling { overhead: wire::frame::MAX_WHOLE_HEADER - 1, may_shrink: false }),
        has_credit: false,
        give_up: GiveUp::Never,
        max_resends: None,
        orders_by_channel: true,
        marks_receipts: false,
        least_first_byte: Some(wire::message::FIRST_USER_ID),
        // Peers hold their acks for some 10 ms, and do not say so.
        ack_noise: 15 * MILLISECOND,
    }
}
