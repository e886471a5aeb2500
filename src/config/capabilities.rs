//! What each protocol can do, as plain values, so that sending and receiving need not know the protocol.

use super::limits::{IPV4_HEADERS, IPV6_HEADERS};
use super::wire::WireConfig;
use crate::base::time::{MILLISECOND, Micros};
use crate::base::{Mode, Protocol};

/// Which messages may take more than one datagram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Splitting {
    Any,
    /// `ReliableOrdered` ones, and those whose size limit has been raised.
    OrderedOrRaised,
    Never,
}

/// What becomes of a reliable message that its sender no longer wants to deliver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GiveUp {
    /// The peer is told to skip it.
    Skip,
    /// The peer waits for nothing, so it need not be told.
    Silently,
    /// The peer would wait for it for ever.
    Never,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Bundling {
    /// What each member adds to a bundle on the wire.
    pub overhead: usize,
    /// Whether a datagram that a bundle has filled may turn out too large, so that it must be split.
    pub may_shrink: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Capabilities {
    pub only_mode: Option<Mode>,
    /// The default size limit of a mode that is not meant for large messages.
    pub small_size: usize,
    pub splitting: Splitting,
    pub bundling: Option<Bundling>,
    /// Whether receivers grant credit and answer offers. Otherwise they can only withhold their acks.
    pub has_credit: bool,
    pub give_up: GiveUp,
    /// The resend limit of a message that sets none.
    pub max_resends: Option<u8>,
    /// Whether a channel's ordered and sequenced messages share one order.
    pub orders_by_channel: bool,
    /// Whether a receiver is told which messages have receipts, and withholds its ack of one that it
    /// drops. Otherwise it acknowledges a sequenced message that is stale, and the pieces of an
    /// unreliable one that it never completes.
    pub marks_receipts: bool,
    /// If set, a message needs a first byte, and lower ones are the protocol's own.
    pub least_first_byte: Option<u8>,
    /// How much delay a sample can show with no queue on the path.
    pub ack_noise: Micros,
    /// How many times its size a message can need while it is reassembled.
    pub reassembly_factor: usize,
}

impl Capabilities {
    /// The most that RakNet adds to a lone message, and to each further one in a datagram. Its module
    /// checks these against its layouts, as Radon's does the header.
    pub const RAKNET_OVERHEAD: usize = 32;
    pub const RAKNET_FRAME_HEADER: usize = 13;
    pub const RAKNET_FIRST_USER_ID: u8 = 0x86;
    pub const RADON_HEADER: usize = 16;

    pub const NATIVE: Self = Self {
        only_mode: None,
        small_size: 1340,
        splitting: Splitting::Any,
        bundling: Some(Bundling { overhead: 0, may_shrink: true }),
        has_credit: true,
        give_up: GiveUp::Skip,
        max_resends: None,
        orders_by_channel: false,
        marks_receipts: true,
        least_first_byte: None,
        // Acks say how long they were held, which leaves batching and scheduling at both ends.
        ack_noise: 5 * MILLISECOND,
        reassembly_factor: 1,
    };

    pub fn of(config: &WireConfig) -> Self {
        match config.protocol {
            Protocol::Native => Self::NATIVE,
            Protocol::RakNet => Self::raknet(config),
            Protocol::Radon => Self::radon(config),
        }
    }

    fn raknet(config: &WireConfig) -> Self {
        let datagram = config.raknet.mtu.min(config.link_mtu).saturating_sub(IPV4_HEADERS);
        Self {
            only_mode: None,
            small_size: usize::from(datagram).saturating_sub(Self::RAKNET_OVERHEAD),
            splitting: Splitting::OrderedOrRaised,
            // Each member becomes a frame, whose header replaces its length byte.
            bundling: Some(Bundling { overhead: Self::RAKNET_FRAME_HEADER - 1, may_shrink: false }),
            has_credit: false,
            give_up: GiveUp::Never,
            max_resends: None,
            orders_by_channel: true,
            marks_receipts: false,
            least_first_byte: Some(Self::RAKNET_FIRST_USER_ID),
            // Peers hold their acks for some 10 ms, and do not say so.
            ack_noise: 15 * MILLISECOND,
            // Fragments come without offsets, so their buffer may be twice the message's size, and
            // growing it briefly needs half as much again.
            reassembly_factor: 3,
        }
    }

    fn radon(config: &WireConfig) -> Self {
        Self {
            only_mode: Some(Mode::Reliable),
            small_size: Self::NATIVE.small_size.min(Self::largest_radon_message(config)),
            splitting: Splitting::Never,
            bundling: None,
            has_credit: false,
            give_up: GiveUp::Silently,
            max_resends: Some(config.radon.max_resends),
            orders_by_channel: false,
            marks_receipts: false,
            least_first_byte: Some(0),
            ack_noise: 0,
            reassembly_factor: 1,
        }
    }

    /// What one Radon datagram holds on this host's link, whatever the peer's address family.
    pub fn largest_radon_message(config: &WireConfig) -> usize {
        usize::from(config.link_mtu.saturating_sub(IPV6_HEADERS)).saturating_sub(Self::RADON_HEADER)
    }

    /// The size limit of a channel that sets none.
    #[inline]
    pub fn default_size(&self, mode: Mode) -> usize {
        match mode {
            _ if self.only_mode.is_some_and(|only| only != mode) => 0,
            Mode::ReliableOrdered => 1 << 20,
            _ => self.small_size,
        }
    }
}
