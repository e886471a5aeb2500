//! The tables and pools whose use a monitor reports.

/// Something of a fixed size that a shard can run out of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// Connection slots.
    Connections,
    /// Records for outgoing messages that are queued or unacknowledged.
    SendQueue,
    /// Bytes for outgoing messages up to 4 KiB.
    SmallSendPool,
    /// Bytes for larger outgoing messages.
    LargeSendPool,
    /// Records for incoming messages that the game has not released.
    ReceiveQueue,
    /// Bytes for incoming messages up to 4 KiB.
    SmallReceivePool,
    /// Bytes for larger incoming messages.
    LargeReceivePool,
}

impl Resource {
    /// Every resource.
    pub const ALL: &'static [Self] = &[
        Self::Connections,
        Self::SendQueue,
        Self::SmallSendPool,
        Self::LargeSendPool,
        Self::ReceiveQueue,
        Self::SmallReceivePool,
        Self::LargeReceivePool,
    ];

    /// A stable name in snake case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Connections => "connections",
            Self::SendQueue => "send_queue",
            Self::SmallSendPool => "small_send_pool",
            Self::LargeSendPool => "large_send_pool",
            Self::ReceiveQueue => "receive_queue",
            Self::SmallReceivePool => "small_receive_pool",
            Self::LargeReceivePool => "large_receive_pool",
        }
    }
}
