//! What the application sees when it decides who may enter a room.

use std::fmt;

use crate::ConnectionId;

/// Decides whether to admit a player. It is `Sync` so that `Lobby` is.
pub(super) type JoinFilter = Box<dyn FnMut(&JoinRequest) -> bool + Send + Sync>;

/// A player who asks to enter a room, as [`Lobby::admit_if`](super::Lobby::admit_if) shows it.
#[derive(Clone, Copy)]
pub struct JoinRequest<'a> {
    pub(super) connection: ConnectionId,
    pub(super) room: &'a str,
    pub(super) name: &'a str,
    pub(super) user_id: Option<u64>,
    pub(super) user_data: &'a [u8],
}

impl<'a> JoinRequest<'a> {
    /// The connection that sent the request.
    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    /// The room's name in lower case and in Unicode's form NFKC, so that another way to type it cannot bypass a rule.
    pub fn room(&self) -> &'a str {
        self.room
    }

    /// The player's name, in the letter case that it chose.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The user id in its connect token, if it had one.
    pub fn user_id(&self) -> Option<u64> {
        self.user_id
    }

    /// The user data in its connect token.
    pub fn user_data(&self) -> &'a [u8] {
        self.user_data
    }
}

impl fmt::Debug for JoinRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinRequest")
            .field("room", &self.room)
            .field("name", &self.name)
            .field("user_id", &self.user_id)
            .finish_non_exhaustive()
    }
}
