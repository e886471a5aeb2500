//! Who is in a room.

use crate::bytes::Reader;
use crate::lockstep::{MAX_SEATS, Name, Put};

/// One line of a room's roster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Player {
    pub(super) name: Name,
    pub(super) seat: usize,
    pub(super) is_ready: bool,
    pub(super) is_connected: bool,
    pub(super) is_leader: bool,
}

impl Player {
    /// Its name, which is safe to print and which nobody else in the room has.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number that the game knows it by. It can change when a saved match is resumed.
    pub fn seat(&self) -> usize {
        self.seat
    }

    /// Whether it wants the next match to start.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// `false` while its seat is held for it, after it dropped in mid-match.
    pub fn is_connected(&self) -> bool {
        self.is_connected
    }

    /// Whether the next match starts from its game. The leader is whoever has been in the room longest.
    pub fn is_leader(&self) -> bool {
        self.is_leader
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let flags =
            u8::from(self.is_ready) | u8::from(self.is_connected) << 1 | u8::from(self.is_leader) << 2;
        self.name.write(out.u8(self.seat as u8).u8(flags));
    }

    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let (seat, flags) = (usize::from(reader.u8()?), reader.u8()?);
        let [is_ready, is_connected, is_leader] = [0, 1, 2].map(|bit| flags >> bit & 1 == 1);
        (seat < MAX_SEATS).then_some(Self {
            name: Name::read(reader)?,
            seat,
            is_ready,
            is_connected,
            is_leader,
        })
    }
}
