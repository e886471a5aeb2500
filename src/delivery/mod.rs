//! What protocols share: ack windows, ordering, reassembly, loss recovery and congestion control.
//!
//! Nothing here knows a wire format. A protocol turns [`Part`]s and [`Ack`]s into bytes and back,
//! and keeps a [`Sender`], a [`Receiver`] and a [`Recovery`] for each connection. Those are small;
//! the records of the messages in transit live in the shard's [`Context`].

mod ack;
mod backlog;
mod clock;
mod context;
mod diagnosis;
mod lag;
mod loss_meter;
mod overload;
mod part;
mod pressure;
mod quality;
mod receive;
mod records;
mod recovery;
mod sample_window;
mod send;
pub(crate) mod sequence;
mod stall;
mod transfers;

pub(crate) use ack::{ARRIVAL_PERIOD, Ack, PacketSet, ReceivedPackets};
pub(crate) use backlog::Backlog;
pub(crate) use clock::ClockEstimate;
pub(crate) use context::Context;
pub(crate) use diagnosis::{Bottleneck, Diagnosis, Report};
pub(crate) use part::{Body, Fit, PacketWriter, Part, PartNumbers};
pub(crate) use quality::QualityMonitor;
pub(crate) use receive::{Answer, PARTIAL_TIMEOUT, Receiver, Rejection};
pub(crate) use records::held::{ALL, HeldStore, SIDE};
pub(crate) use records::outgoing::Piece;
pub(crate) use records::packet::{PacketFlags, SentPacket};
pub(crate) use recovery::{Acked, Mtu, Recovery};
pub(crate) use send::{Lanes, Repeats, Sender};
pub(crate) use stall::StallTimer;
pub(crate) use transfers::{Claim, Decision};

/// How many message ids of one stream may be unsettled at a time.
pub(crate) const ID_WINDOW: u16 = 4096;
/// The most message parts in one packet. With [`ID_WINDOW`] and the 512 packets that a receiver
/// remembers, it keeps a late packet's ids from being mistaken for ones that have wrapped.
pub(crate) const MAX_PARTS: usize = 96;

/// Whether a restored packet number is one that a connection can have got to.
pub(crate) fn is_packet_number(number: u64) -> bool {
    (FIRST_PACKET - 1..1 << 52).contains(&number)
}

/// The round of a message after a recall. Only one that has never been recalled is in round 0.
fn next_round(round: u8) -> u8 {
    round % u8::MAX + 1
}

// Counters start just short of their wrap, so every busy connection crosses it early.
pub(crate) const FIRST_PACKET: u64 = (1 << 24) - 256;
const FIRST_ID: u16 = 0u16.wrapping_sub(16);
const FIRST_CREDIT: u32 = 0u32.wrapping_sub(4096);

const _: () = assert!(2 * ID_WINDOW as usize + PacketSet::SPAN as usize * MAX_PARTS < 1 << 16);
