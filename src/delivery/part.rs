//! What a packet says about one message, apart from how any protocol encodes it.

use crate::base::StreamId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Part {
    pub stream: StreamId,
    pub key: Option<u16>,
    /// The sender takes an ack of this packet to mean that the message was delivered.
    pub receipt: bool,
    /// The bytes are several messages. Only a reliable bundle can be split.
    pub bundle: bool,
    /// How many, when it is being sent.
    pub members: u16,
    /// Reliable: the message's 16-bit id. Unreliable fragment: how many packets ago it began.
    pub id: u32,
    pub body: Body,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Body {
    /// The whole message.
    Whole,
    /// Some of its bytes.
    Fragment { offset: u32, total: u32 },
    /// A request that the receiver reserve its buffer. Each recall starts a new round.
    Offer { total: u32, round: u8 },
    /// Tells the receiver that it was given up.
    Skip { total: u32 },
}

impl Body {
    /// The message's size, given the bytes that came with this part.
    pub fn total(self, carried: usize) -> usize {
        match self {
            Self::Whole => carried,
            Self::Fragment { total, .. } | Self::Offer { total, .. } | Self::Skip { total } => total as usize,
        }
    }
}

/// The sequence numbers that a protocol gives a part when it first goes, and repeats when it goes again.
#[derive(Debug, Clone, Copy, Default)]
#[repr(Rust, packed(2))]
pub(crate) struct PartNumbers {
    /// Those that all of a message's parts share.
    pub message: u64,
    /// The low bits of the part's own.
    pub piece: u16,
}

/// Where a part can go without being split.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Here,
    NextPacket,
    Nowhere,
}

/// A packet that is being filled.
pub(crate) trait PacketWriter {
    fn number(&self) -> u64;

    /// Bytes still free.
    fn remaining(&self) -> usize;

    fn fit(&self, part: &Part, len: usize) -> Fit;

    /// How many bytes this fragment can carry here.
    fn fragment_room(&self, part: &Part) -> usize;

    /// Numbers a part that is about to go for the first time. `earlier` belongs to the part before it.
    fn numbers(&mut self, _part: &Part, earlier: PartNumbers) -> PartNumbers {
        earlier
    }

    /// Adds a part that fits.
    fn write(&mut self, part: &Part, bytes: &[u8], numbers: PartNumbers);
}
