//! Who is in a room.

use crate::base::bytes::{Reader, VecWriter};
use crate::lockstep::{Identity, MAX_SEATS};

/// One entry of a room's roster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Player {
    pub(super) identity: Identity,
    pub(super) seat: usize,
    pub(super) is_ready: bool,
    pub(super) is_connected: bool,
    pub(super) is_leader: bool,
}

impl Player {
    /// Its name, which is safe to print and which nobody else in the room has.
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// The user id from its connect token, if it had one. Unlike the name, the player cannot choose it.
    pub fn user_id(&self) -> Option<u64> {
        self.identity.user_id
    }

    /// The number that identifies it in the game. It can change when a saved match is resumed.
    pub fn seat(&self) -> usize {
        self.seat
    }

    /// Whether it wants the next match to start.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// `false` while its seat is held for it, after it disconnected in mid-match or as a leader with a
    /// save.
    pub fn is_connected(&self) -> bool {
        self.is_connected
    }

    /// Whether the next match starts from its game. The leader is whoever has been in the room longest.
    pub fn is_leader(&self) -> bool {
        self.is_leader
    }

    pub(super) fn write(&self, out: &mut VecWriter) {
        let flags =
            u8::from(self.is_ready) | u8::from(self.is_connected) << 1 | u8::from(self.is_leader) << 2;
        self.identity.write(out.u8(self.seat as u8).u8(flags));
    }

    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let (seat, flags) = (usize::from(reader.u8()?), reader.u8()?);
        let [is_ready, is_connected, is_leader] = [0, 1, 2].map(|bit| flags >> bit & 1 == 1);
        (seat < MAX_SEATS).then_some(Self {
            identity: Identity::read(reader)?,
            seat,
            is_ready,
            is_connected,
            is_leader,
        })
    }
}
