//! Why something was not done.

/// Why a request was refused, by the member itself or by the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The name of a player, a room or a game is not allowed.
    #[error("a name needs 1 to 32 bytes of visible text, with no space at either end")]
    BadName,
    /// A line of chat is not allowed.
    #[error("a line of chat needs 1 to 256 bytes, with no control characters")]
    BadText,
    /// A room's settings are out of range.
    #[error("a room needs 1 to 16 seats, a minimum of players that fits them, and a countdown of 1 to 60 s")]
    BadRoom,
    /// Somebody in the room has the name, in some letter case.
    #[error("somebody in the room has that name")]
    NameTaken,
    /// Every seat is taken, or held for a player who has dropped.
    #[error("the room is full")]
    RoomFull,
    /// The server has as many rooms as it allows.
    #[error("the server has no space for another room")]
    TooManyRooms,
    /// The room's match has started.
    #[error("the match has already started")]
    InProgress,
    /// The room, or a save, has another game name, tick rate or input size.
    #[error("that is for another game, or another version of this one")]
    OtherGame,
    /// The server's lobby speaks another version of its messages.
    #[error("the server speaks another lobby version")]
    WrongVersion,
    /// The member is not in a room, or not connected.
    #[error("not in a room")]
    NotInRoom,
    /// Nobody who is in the room and connected has the name.
    #[error("nobody here has that name")]
    NoSuchPlayer,
    /// The connection is over its chat rate or its request rate.
    #[error("too much at once; wait a moment")]
    TooFast,
    /// More was waiting for the player than the server holds.
    #[error("the connection does not keep up")]
    TooSlow,
    /// Another connection has come with the player's ticket.
    #[error("the seat was taken over from another connection")]
    Replaced,
    /// The game's state is over [`Limits::max_snapshot`](super::Limits::max_snapshot),
    /// or the channel's size limit.
    #[error("the game's state is larger than the server or the channel allows")]
    SnapshotTooLarge,
    /// Only the room's host can do that.
    #[error("only the room's host can do that")]
    NotHost,
    /// The room has fewer seats than a save needs.
    #[error("the room has fewer seats than the saved match")]
    TooFewSeats,
}

impl Refusal {
    /// In the order of their codes.
    const ALL: [Self; 17] = [
        Self::BadName,
        Self::BadText,
        Self::BadRoom,
        Self::NameTaken,
        Self::RoomFull,
        Self::TooManyRooms,
        Self::InProgress,
        Self::OtherGame,
        Self::WrongVersion,
        Self::NotInRoom,
        Self::NoSuchPlayer,
        Self::TooFast,
        Self::TooSlow,
        Self::Replaced,
        Self::SnapshotTooLarge,
        Self::NotHost,
        Self::TooFewSeats,
    ];

    pub(super) fn from_code(code: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|refusal| *refusal as u8 == code)
    }
}
