//! Why `send` has answered "full".

use std::fmt;

/// What ran out when `send` answered [`Full`](crate::SendError::Full). See [`Host::shortage`](crate::Host::shortage).
///
/// It displays as the resource and the setting that sizes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shortage {
    /// The connection has as many bytes queued as any one may.
    ConnectionQueue,
    /// It may borrow no more of the shard's records for outgoing messages.
    SendQueue,
    /// It may borrow no more of the shard's bytes for messages up to 4 KiB.
    SmallSendPool,
    /// It may borrow no more of the shard's bytes for larger messages.
    LargeSendPool,
}

impl Shortage {
    /// Every shortage.
    pub const ALL: &'static [Self] =
        &[Self::ConnectionQueue, Self::SendQueue, Self::SmallSendPool, Self::LargeSendPool];

    /// A stable name in snake case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ConnectionQueue => "connection_queue",
            Self::SendQueue => "send_queue",
            Self::SmallSendPool => "small_send_pool",
            Self::LargeSendPool => "large_send_pool",
        }
    }

    /// The method of [`Config`](crate::Config) that sizes the resource.
    pub const fn setting(self) -> &'static str {
        match self {
            Self::ConnectionQueue => "send_queue_limit",
            Self::SendQueue => "max_queued_messages",
            Self::SmallSendPool => "small_message_pool",
            Self::LargeSendPool => "large_message_pool",
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resource = match self {
            Self::ConnectionQueue => "the connection's own send queue",
            Self::SendQueue => "the connection's share of the shard's message records",
            Self::SmallSendPool => "the connection's share of the shard's pool for messages up to 4 KiB",
            Self::LargeSendPool => "the connection's share of the shard's pool for messages over 4 KiB",
        };
        write!(f, "{resource} is full; `{}` sizes it", self.setting())
    }
}
