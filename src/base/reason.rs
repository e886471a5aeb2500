//! Why a connection ended, or never began.

/// Why a connection ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum DisconnectReason {
    /// This side closed it with this code, and the peer has all its reliable messages.
    #[error("closed with code {0}")]
    Closed(u32),
    /// One side closed it, but its reliable messages were still unacknowledged at the close timeout.
    #[error("closed before all reliable messages were acknowledged")]
    CloseTimedOut,
    /// The peer closed it with this code.
    #[error("closed by the peer with code {0}")]
    ClosedByPeer(u32),
    /// The peer's host was dropped.
    #[error("the peer shut down")]
    PeerShutDown,
    /// Nothing came from the peer for the timeout.
    #[error("timed out")]
    TimedOut,
    /// One side took no reliable messages, or finished none, for the stall timeout.
    #[error("reliable messages made no progress")]
    Stalled,
    /// A new connection came from the same address and port.
    #[error("replaced by a new connection from the same address")]
    Replaced,
    /// One side sent a message that the other's channel settings do not allow. On the native protocol
    /// `send` refuses those, so there it takes a peer that ignores the limits.
    #[error("a message broke the receiver's channel limits; give both ends the same channel settings")]
    LimitExceeded,
    /// One side broke the protocol, or so many forged packets came that the keys were no longer safe.
    #[error("protocol violation")]
    ProtocolViolation,
    /// The handshake did not finish within the connect timeout.
    #[error("no answer from the server")]
    NoAnswer,
    /// The server turned the connection down.
    #[error("denied: {0}")]
    Denied(DenyReason),
    /// The server no longer knows the connection: it has restarted, or has timed the client out.
    #[error("reset by the server, which has restarted or has given the connection up")]
    Reset,
    /// The server ran short of memory while this connection held more than its reserve and made no progress.
    #[error("evicted for holding memory that other connections needed, without making progress")]
    Evicted,
    /// On a server: the client has gone where it was [redirected](crate::Host::redirect), and each side has all the
    /// other's reliable messages.
    #[error("redirected to another server")]
    Redirected,
}

impl DisconnectReason {
    /// Every reason's [`name`](Self::name).
    pub const NAMES: &'static [&'static str] = &[
        "closed",
        "close_timed_out",
        "closed_by_peer",
        "peer_shut_down",
        "timed_out",
        "stalled",
        "replaced",
        "limit_exceeded",
        "protocol_violation",
        "no_answer",
        "denied",
        "reset",
        "evicted",
        "redirected",
    ];

    /// Its place in [`NAMES`](Self::NAMES).
    pub(crate) const fn index(self) -> usize {
        match self {
            Self::Closed(_) => 0,
            Self::CloseTimedOut => 1,
            Self::ClosedByPeer(_) => 2,
            Self::PeerShutDown => 3,
            Self::TimedOut => 4,
            Self::Stalled => 5,
            Self::Replaced => 6,
            Self::LimitExceeded => 7,
            Self::ProtocolViolation => 8,
            Self::NoAnswer => 9,
            Self::Denied(_) => 10,
            Self::Reset => 11,
            Self::Evicted => 12,
            Self::Redirected => 13,
        }
    }

    /// A stable name in snake case, without any code.
    pub const fn name(self) -> &'static str {
        Self::NAMES[self.index()]
    }

    /// Whether one side's game closed or redirected the connection, and all its reliable messages arrived.
    pub const fn is_clean(self) -> bool {
        matches!(self, Self::Closed(_) | Self::ClosedByPeer(_) | Self::Redirected)
    }
}

/// Why a client that was [redirected](crate::Host::redirect) has stayed where it was.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum RedirectError {
    /// The new server turned it down.
    #[error("denied: {0}")]
    Denied(DenyReason),
    /// The new server did not admit it within its connect timeout, or 10 s if that is less.
    #[error("no answer from the new server")]
    NoAnswer,
    /// The client will not or cannot dial that address. `docs/redirects.md` has the rules.
    #[error("the client cannot dial that address")]
    Unreachable,
    /// The client's implementation of the protocol has no redirects.
    #[error("the client does not follow redirects")]
    Unsupported,
    /// The shard has 16,384 redirects under way.
    #[error("too many redirects are under way")]
    Busy,
}

/// Why a server turned a connection down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum DenyReason {
    /// It has as many connections as it allows.
    #[error("the server is full")]
    Full,
    /// It has stopped admitting connections.
    #[error("the server is draining")]
    Draining,
    /// It has another protocol id.
    #[error("the server has another protocol id")]
    WrongProtocolId,
    /// It speaks another version of the wire protocol.
    #[error("the server speaks another wire version")]
    WrongVersion,
    /// It has another security setting.
    #[error("the server has another security setting")]
    WrongSecurity,
    /// It does not have the key that the client pinned.
    #[error("the server does not have the pinned key")]
    WrongKey,
    /// It requires a connect token, and the client had none.
    #[error("the server requires a connect token")]
    TokenRequired,
    /// None of its token keys sealed the token.
    #[error("the connect token was not sealed with any of the server's token keys")]
    TokenInvalid,
    /// The token has expired.
    #[error("the connect token has expired")]
    TokenExpired,
    /// The token is for another server.
    #[error("the connect token is for another server")]
    TokenForeign,
    /// The token has already admitted a connection.
    #[error("the connect token has already been used")]
    TokenReused,
    /// The token was made before the server started, so it may have been used before a restart.
    #[error("the connect token was made before the server started; get a new one")]
    TokenStale,
    /// The client's address has as many connections as one source may.
    #[error("too many connections from this address")]
    SourceLimit,
    /// Its game thread refused the connection with this code.
    #[error("refused with code {0}")]
    Refused(u32),
    /// A RakNet server still has a connection from this address.
    #[error("the server still has a connection from this address")]
    AlreadyConnected,
    /// One of its channels has another number of [keys](crate::Channel::keys) than the client's.
    #[error("channel {channel} has {keys} keys on the server, and another number on the client")]
    #[non_exhaustive]
    ChannelMismatch {
        /// The first channel that differs.
        channel: u8,
        /// How many keys it has on the server.
        keys: u16,
    },
}
