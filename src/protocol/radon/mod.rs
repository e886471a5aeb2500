//! Radon: no handshake, and each packet delivered once, in any order. `docs/radon.md` specifies it.

mod endpoint;
mod header;
mod link;
mod received;
mod restart;
mod session;
mod window;

pub(crate) use endpoint::Radon;
pub(crate) use header::{HEADER, Header};
pub(crate) use link::{Flight, Link, Resumption};

use super::Settings;
use crate::delivery::{Abilities, GiveUp, Mode, Splitting};
use crate::time::{MILLISECOND, Micros};

/// By slot, what is kept of its last connection. A dialling slot keeps its address, so the server
/// may still remember that one.
type Store = Box<[Option<Resumption>]>;
type Env = super::Env<Store>;
type Table = super::table::Table<Radon>;

/// When a packet goes again, and how often.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Retries {
    pub timeout: Micros,
    pub max_resends: u8,
}

impl Default for Retries {
    fn default() -> Self {
        Self { timeout: 100 * MILLISECOND, max_resends: 3 }
    }
}

/// What one datagram holds on this host's link, whatever the peer's family.
pub(crate) fn largest_message(settings: &Settings) -> usize {
    const IPV6_HEADERS: usize = 48;
    usize::from(settings.link_mtu).saturating_sub(IPV6_HEADERS + HEADER)
}

pub(super) fn abilities(settings: &Settings) -> Abilities {
    Abilities {
        only_mode: Some(Mode::Reliable),
        small_size: super::native::ABILITIES.small_size.min(largest_message(settings)),
        splitting: Splitting::Never,
        bundling: None,
        has_credit: false,
        give_up: GiveUp::Silently,
        max_resends: Some(settings.radon.max_resends),
        orders_by_channel: false,
        marks_receipts: false,
        least_first_byte: Some(0),
        ack_noise: 0,
    }
}
