//! What protocols share: modes, ordering, reassembly, loss recovery and congestion control.
//!
//! Nothing here knows a wire format. A protocol turns [`Part`]s and [`Ack`]s into bytes and back,
//! and keeps a [`Sender`], a [`Receiver`] and a [`Recovery`] for each connection. Those are small;
//! the records of the messages in motion live in the shard's [`Context`].

mod abilities;
mod ack;
mod backlog;
pub(crate) mod bundle;
mod channel;
mod clock;
mod context;
mod counters;
mod disconnect;
mod gauges;
mod mode;
mod options;
mod part;
mod post;
mod quality;
mod receive;
mod recovery;
mod rules;
mod send;
pub(crate) mod sequence;
mod status;
mod uplink;

pub use channel::{Channel, Resend};
pub use counters::{Counter, Counters};
pub use disconnect::{DenyReason, DisconnectReason};
pub use gauges::Resource;
pub use mode::{Mode, ParseModeError};
pub use options::Delivery;
pub use quality::{LinkQuality, QualityPolicy};
pub use status::{Stats, Traffic};

pub(crate) use abilities::{Abilities, Bundling, GiveUp, Splitting};
pub(crate) use ack::{Ack, PacketSet, ReceivedPackets};
pub(crate) use backlog::Backlog;
pub(crate) use clock::ClockEstimate;
pub(crate) use context::Context;
pub(crate) use counters::SharedCounters;
pub(crate) use gauges::{Headroom, RTT_BUCKETS, RttSpread};
pub(crate) use mode::{CHANNELS, Stream};
pub(crate) use part::{Body, Fit, Label, PacketWriter, Part, Stamp};
pub(crate) use post::{Post, Route};
pub(crate) use quality::QualityMonitor;
pub(crate) use receive::{OFFER_WINDOW, PARTIAL_TIMEOUT, Receiver, Rejection, reservation};
pub(crate) use recovery::{Marks, Mtu, Recovery, SentPacket};
pub(crate) use rules::{Capacity, Rules};
pub(crate) use send::{Piece, Sender};
pub(crate) use status::{Board, Desk, Direction, Status};
pub(crate) use uplink::{Need, News, Notice, PackedAddress, Spent, Uplink};

/// A connection's place in its shard's tables.
pub(crate) type Slot = u32;

/// How many message ids of one stream may be unsettled at a time.
pub(crate) const ID_WINDOW: u16 = 4096;
/// The most message parts in one packet. With [`ID_WINDOW`] and the 512 packets that a receiver
/// remembers, it keeps a late packet's ids from being mistaken for ones that have wrapped.
pub(crate) const MAX_PARTS: usize = 96;
/// A larger reliable message is offered first, and sent once the receiver has set room aside.
pub(crate) const OFFER_THRESHOLD: usize = 64 * 1024;
/// Fragments start on multiples of this, so that a small bitmap says which have arrived.
pub(crate) const FRAGMENT_UNIT: usize = 16;
/// What each message costs in credit beside its bytes, so that empty ones are not free.
pub(crate) const MESSAGE_OVERHEAD: usize = 64;

/// Where much memory is at stake, bytes count as progress only in these amounts, so a trickle stalls.
pub(crate) const PROGRESS_BYTES: usize = 16 * 1024;

// Counters start just short of their wrap, so every busy connection crosses it early.
pub(crate) const FIRST_PACKET: u64 = (1 << 24) - 256;
const FIRST_ID: u16 = 0u16.wrapping_sub(16);
const FIRST_CREDIT: u32 = 0u32.wrapping_sub(4096);

const _: () = assert!(2 * ID_WINDOW as usize + PacketSet::SPAN as usize * MAX_PARTS < 1 << 16);

/// The credit that a reliable message uses. Offered messages have their room granted one by one.
pub(crate) fn credit_cost(len: usize) -> u32 {
    (MESSAGE_OVERHEAD + if len > OFFER_THRESHOLD { 0 } else { len }) as u32
}

/// The fair-share rule of every pool: a connection may take more while it holds at most four times
/// what is left. Greedy connections then always leave some for the modest ones.
pub(crate) fn within_share(held: usize, left: usize) -> bool {
    held / 4 <= left
}
