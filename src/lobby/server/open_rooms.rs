//! The open rooms, indexed by name and by next deadline.

use std::collections::{BTreeSet, HashMap};

use super::context::LobbyContext;
use super::open_room::OpenRoom;
use crate::base::time::Micros;
use crate::lobby::refusal::Refusal;
use crate::lobby::room::JoinParams;

/// Ids are never reused, so a stale one finds no room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RoomId(u64);

#[derive(Debug, Default)]
pub(super) struct OpenRooms {
    rooms: HashMap<RoomId, OpenRoom>,
    by_name: HashMap<String, RoomId>,
    deadlines: BTreeSet<(Micros, RoomId)>,
    opened: u64,
}

impl OpenRooms {
    pub fn len(&self) -> usize {
        self.rooms.len()
    }

    pub fn find_or_open(
        &mut self,
        join_params: &JoinParams,
        context: &mut LobbyContext,
    ) -> Result<RoomId, Refusal> {
        if let Some(&id) = self.by_name.get(&join_params.room.key()) {
            return Ok(id);
        }
        if self.rooms.len() >= context.limits.max_rooms {
            // Close the room that has been deserted longest. Otherwise one player could fill the server
            // by deserting one match after another.
            let deserted = self.rooms.iter().filter_map(|(&id, room)| Some((room.deserted_at?, id)));
            let (_, oldest) = deserted.min().ok_or(Refusal::TooManyRooms)?;
            self.modify(oldest, context, OpenRoom::abandon);
        }
        self.opened += 1;
        let id = RoomId(self.opened);
        self.by_name.insert(join_params.room.key(), id);
        self.rooms.insert(id, OpenRoom::new(join_params.room, join_params.room_params));
        Ok(id)
    }

    /// Every change to a room goes through here, which updates its deadline and closes it if it is
    /// empty.
    pub fn modify<T>(
        &mut self,
        id: RoomId,
        context: &mut LobbyContext,
        change: impl FnOnce(&mut OpenRoom, &mut LobbyContext) -> T,
    ) -> Option<T> {
        let room = self.rooms.get_mut(&id)?;
        let before = room.next_deadline(&context.limits);
        let outcome = change(room, context);
        let after = room.next_deadline(&context.limits);
        if before != after {
            if let Some(deadline) = before {
                self.deadlines.remove(&(deadline, id));
            }
            self.deadlines.extend(after.map(|deadline| (deadline, id)));
        }
        if room.is_empty() {
            self.by_name.remove(&room.name.key());
            self.rooms.remove(&id);
        }
        Some(outcome)
    }

    /// Updates each room that is due, once.
    pub fn update(&mut self, now: Micros, context: &mut LobbyContext) {
        let due: Vec<RoomId> = self.deadlines.range(..(now + 1, RoomId(0))).map(|&(_, id)| id).collect();
        for id in due {
            self.modify(id, context, |room, context| room.update(now, context));
        }
    }

    pub fn next_deadline(&self) -> Option<Micros> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }
}
