//! What every layer builds on: time, bytes, errors, datagrams, memory, bit packing, and the plain
//! values that the public API names.

pub mod bits;
pub(crate) mod bundle;
pub(crate) mod bytes;
mod connection_id;
mod counters;
pub(crate) mod datagram;
mod delivery;
mod error;
pub(crate) mod memory;
mod mode;
mod protocol;
mod quality;
mod reason;
mod resource;
pub(crate) mod saved;
mod shortage;
pub(crate) mod text;
pub(crate) mod time;
mod verdict;

pub use connection_id::ConnectionId;
pub(crate) use connection_id::Slot;
pub use counters::{Counter, Counters};
pub use delivery::Delivery;
pub(crate) use delivery::MessageInfo;
pub use error::{Error, SendError};
pub(crate) use memory::CHANNELS;
pub(crate) use mode::StreamId;
pub use mode::{Mode, ParseModeError};
pub use protocol::{ParseProtocolError, Protocol};
pub use quality::{LinkQuality, QualityPolicy};
pub use reason::{DenyReason, DisconnectReason, RedirectError};
pub use resource::Resource;
pub use shortage::Shortage;
pub use verdict::{Verdict, Way};
