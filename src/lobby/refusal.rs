//! The reasons for which a request is refused.

/// Why a request was refused, by the member itself or by the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The name of a player, a room or a game is not allowed.
    #[error("a name needs 1 to 32 bytes of visible text, with no space at either end")]
    BadName,
    /// A chat message is not allowed.
    #[error("a chat message needs 1 to 256 bytes, with no control characters")]
    BadText,
    /// A room's settings are out of range.
    #[error(
        "a room needs seats that fit the game, a minimum of players that fits them, and a countdown of 1 to 60 s"
    )]
    BadRoom,
    /// Somebody in the room has the name, ignoring case, or another user had it in the save that the
    /// room resumes.
    #[error("somebody in the room has that name")]
    NameTaken,
    /// Every seat is taken, or kept for a player who has dropped or is in the resumed save.
    #[error("the room is full")]
    RoomFull,
    /// The server has as many rooms as it allows.
    #[error("the server has no space for another room")]
    TooManyRooms,
    /// The room's match has started.
    #[error("the match has already started")]
    InProgress,
    /// The room, or a save, has another game name, tick rate or input size, or more seats than the game.
    #[error("that is for another game, or another version of this one")]
    OtherGame,
    /// The server's lobby uses another version of the messages.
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
    /// The send queue of the server, or of the member, went over its limit.
    #[error("the connection does not keep up")]
    TooSlow,
    /// Another connection has joined with the player's ticket or user id.
    #[error("the seat was taken over from another connection")]
    Replaced,
    /// The game's state is over [`Limits::max_snapshot`](super::Limits::max_snapshot),
    /// or the channel's size limit.
    #[error("the game's state is larger than the server or the channel allows")]
    SnapshotTooLarge,
    /// Only the room's leader can do that.
    #[error("only the room's leader can do that")]
    NotLeader,
    /// The room has fewer seats than a save needs.
    #[error("the room has fewer seats than the saved match")]
    TooFewSeats,
    /// The game did not load a save, and may be left in any state.
    #[error("the game cannot load the saved state")]
    BadSave,
    /// The host cannot carry the lobby's messages, for example because it uses RakNet or Radon.
    #[error("a lobby needs the native protocol")]
    WrongProtocol,
    /// The server gave a reason that this version does not know.
    #[error("refused, for a reason that this version does not know")]
    Other,
    /// The server's game does not let the player into the room. See
    /// [`Lobby::admit_if`](super::Lobby::admit_if).
    #[error("the server does not let this player into that room")]
    NotAllowed,
}

/// The refusals that a server sends, with their codes on the wire.
const CODES: [(u8, Refusal); 13] = [
    (3, Refusal::NameTaken),
    (4, Refusal::RoomFull),
    (5, Refusal::TooManyRooms),
    (6, Refusal::InProgress),
    (7, Refusal::OtherGame),
    (8, Refusal::WrongVersion),
    (9, Refusal::NotInRoom),
    (10, Refusal::NoSuchPlayer),
    (11, Refusal::TooFast),
    (12, Refusal::TooSlow),
    (13, Refusal::Replaced),
    (14, Refusal::SnapshotTooLarge),
    (15, Refusal::NotAllowed),
];

impl Refusal {
    pub(super) fn from_code(code: u8) -> Self {
        CODES.into_iter().find(|&(known, _)| known == code).map_or(Self::Other, |(_, refusal)| refusal)
    }

    pub(super) fn code(self) -> u8 {
        CODES.into_iter().find(|&(_, known)| known == self).map_or(0, |(code, _)| code)
    }
}
