//! The events that a lobby reports to its application.

use crate::lobby::roster::Player;

/// Something that a server may want to log. Its names are safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// A match has begun its countdown.
    #[non_exhaustive]
    Started {
        /// The room's name.
        room: String,
        /// Who plays.
        players: Vec<Player>,
    },
    /// A player's checksum differed from the majority's.
    #[non_exhaustive]
    Desync {
        /// The room's name.
        room: String,
        /// The first tick after which it differed.
        tick: u32,
        /// The player who was out of sync.
        player: Player,
    },
    /// A match has ended: its players finished or deserted it, or nobody had its state any more.
    #[non_exhaustive]
    Ended {
        /// The room's name.
        room: String,
        /// The tick after its last.
        tick: u32,
    },
    /// The players' checksums differed, and the vote was tied, so nobody can be blamed.
    #[non_exhaustive]
    UndecidedDesync {
        /// The room's name.
        room: String,
        /// The first tick after which they differed.
        tick: u32,
    },
}
