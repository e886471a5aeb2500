//! What a host counts: its traffic, and every drop by reason.

use std::fmt;

macro_rules! counters {
    ($($(#[doc = $doc:literal])+ $variant:ident = $name:literal,)+) => {
        /// Something that a host counts from its start.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Counter {
            $($(#[doc = $doc])+ $variant,)+
        }

        impl Counter {
            /// Every counter.
            pub const ALL: &'static [Self] = &[$(Self::$variant,)+];

            /// The first line of its documentation.
            pub(crate) fn summary(self) -> &'static str {
                match self {
                    $(Self::$variant => [$($doc),+][0].trim(),)+
                }
            }

            /// A stable name in snake case.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

counters! {
    /// Datagrams read, valid or not.
    DatagramsReceived = "datagrams_received",
    /// Datagrams written.
    DatagramsSent = "datagrams_sent",
    /// Bytes read, without UDP and IP headers.
    BytesReceived = "bytes_received",
    /// Bytes written, without UDP and IP headers.
    BytesSent = "bytes_sent",
    /// Messages handed to the application.
    MessagesReceived = "messages_received",
    /// Messages taken from the application.
    MessagesSent = "messages_sent",
    /// Sent packets that were never acknowledged.
    PacketsLost = "packets_lost",
    /// Messages and fragments sent again after a loss or a timeout.
    Resends = "resends",
    /// Messages sent again ahead of any loss.
    Repeats = "repeats",
    /// Connections made.
    Connects = "connects",
    /// Connections ended.
    Disconnects = "disconnects",
    /// Connections that ended without a completed close, as by a timeout.
    UncleanDisconnects = "unclean_disconnects",
    /// Connections closed because they held memory that others needed, and made no progress.
    Evictions = "evictions",
    /// Half-received messages whose buffer was taken back for another connection. Their senders start again.
    Recalls = "recalls",
    /// Handshake packets answered with a denial.
    Denials = "denials",
    /// Stateless resets sent, to clients whose connection this server does not have.
    Resets = "resets",
    /// Connections that moved to a new address.
    Moves = "moves",
    /// Redirects that a client has followed to the end.
    Redirects = "redirects",
    /// Connections that are missing from the key log, because it could not be written fast enough.
    UnloggedKeys = "unlogged_keys",
    /// System calls made for sockets and for waiting.
    SystemCalls = "system_calls",
    /// Microseconds that the shard has spent working, and not waiting.
    BusyMicroseconds = "busy_microseconds",
    /// Datagrams that the kernel dropped because a shard's socket was full. They were never read.
    /// A merged run counts as one, and a swarm with a socket for each client counts none.
    DroppedByKernel = "dropped_by_kernel",
    /// Datagrams that the kernel refused to send. They count as lost.
    SendErrors = "send_errors",
    /// Times that the ring had filled all its buffers. The datagrams waited in the socket.
    ReceiveErrorsNoBuffer = "receive_errors_no_buffer",
    /// Receives that reported one peer's trouble, such as an ICMP error.
    ReceiveErrorsNetwork = "receive_errors_network",
    /// Receives for which the kernel had no memory.
    ReceiveErrorsMemory = "receive_errors_memory",
    /// Receives that failed for any other reason.
    ReceiveErrorsOther = "receive_errors_other",
    /// Datagrams dropped for their size or layout.
    DroppedMalformed = "dropped_malformed",
    /// Datagrams dropped because their checksum or tag was wrong.
    DroppedCorrupt = "dropped_corrupt",
    /// Datagrams dropped because they belong to no connection or handshake.
    DroppedUnknown = "dropped_unknown",
    /// Datagrams dropped because they came from an address that the peer has not proved.
    DroppedWrongAddress = "dropped_wrong_address",
    /// Datagrams dropped because they had been seen before, or are too old to tell.
    DroppedDuplicate = "dropped_duplicate",
    /// Handshake packets dropped because their cookie was wrong or had expired.
    DroppedBadCookie = "dropped_bad_cookie",
    /// Handshake packets left for the client to repeat, because the shard was out of buffers or time.
    DroppedBusy = "dropped_busy",
    /// Datagrams dropped because their source is on the block list.
    DroppedBlocked = "dropped_blocked",
    /// Datagrams dropped because their source or connection was over its rate.
    DroppedRateLimited = "dropped_rate_limited",
    /// Unreliable messages and fragments dropped because the application is behind.
    DroppedNoRoom = "dropped_no_room",
    /// Sequenced messages and fragments dropped because a newer one had been delivered.
    DroppedStale = "dropped_stale",
    /// Split unreliable messages dropped because a fragment never came.
    DroppedIncomplete = "dropped_incomplete",
    /// Outgoing sequenced messages that a newer one replaced.
    DroppedSuperseded = "dropped_superseded",
    /// Outgoing messages that ran out of time or of resends.
    DroppedExpired = "dropped_expired",
    /// Outgoing unreliable messages dropped early, because their peer was silent or their memory was needed.
    DroppedBacklog = "dropped_backlog",
    /// Outgoing messages that were still unacknowledged when their connection ended.
    DroppedClosed = "dropped_closed",
    /// Reliable messages and fragments left unacknowledged for lack of a buffer. The peer resends them.
    Deferred = "deferred",
}

const COUNT: usize = Counter::ALL.len();

/// The value of every [`Counter`] at one moment.
#[derive(Clone, PartialEq, Eq)]
pub struct Counters([u64; COUNT]);

impl Counters {
    /// One counter's value.
    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize]
    }

    /// Each counter with its value.
    pub fn iter(&self) -> impl Iterator<Item = (Counter, u64)> {
        Counter::ALL.iter().copied().zip(self.0)
    }

    pub(crate) fn from_fn(value: impl FnMut(usize) -> u64) -> Self {
        Self(std::array::from_fn(value))
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = self.iter().filter(|&(_, value)| value > 0);
        f.debug_map().entries(counted.map(|(counter, value)| (counter.name(), value))).finish()
    }
}
