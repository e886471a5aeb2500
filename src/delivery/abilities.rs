//! What a wire can do, as far as sending and receiving have to know.

use super::Mode;
use crate::time::Micros;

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
    /// The peer is told to pass over it.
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
pub(crate) struct Abilities {
    pub only_mode: Option<Mode>,
    /// The default size limit of a mode that is not meant for large messages.
    pub small_size: usize,
    pub splitting: Splitting,
    pub bundling: Option<Bundling>,
    /// Whether receivers grant credit and room. Otherwise they can only withhold their acks.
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
    /// How much delay a round trip can show with no queue on the path.
    pub ack_noise: Micros,
}

impl Abilities {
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
