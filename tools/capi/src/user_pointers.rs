//! The pointers that a game keeps with its connections.

use std::ffi::c_void;

use engine::ConnectionId;

use crate::connection::{TICKWIRE_NO_CONNECTION, tickwire_connection};
use crate::events::{TICKWIRE_EVENT_DELIVERED, TICKWIRE_EVENT_LEFT, TICKWIRE_EVENT_LOST, tickwire_event};

/// The user pointer of a connection that the game has seen.
#[derive(Clone, Copy)]
pub(crate) struct UserPointer {
    connection: tickwire_connection,
    pub pointer: *mut c_void,
    /// The number of the poll that gave its connected event.
    pub connected_in_poll: u64,
}

impl UserPointer {
    fn new(connection: tickwire_connection) -> Self {
        Self { connection, pointer: std::ptr::null_mut(), connected_in_poll: 0 }
    }
}

/// By connection index.
pub(crate) struct UserPointers(Vec<UserPointer>);

impl UserPointers {
    pub fn new(max_connections: usize) -> Self {
        Self(vec![UserPointer::new(TICKWIRE_NO_CONNECTION); max_connections])
    }

    pub fn get(&mut self, connection: tickwire_connection) -> Option<&mut UserPointer> {
        self.0
            .get_mut(ConnectionId::from_bits(connection).index())
            .filter(|user| user.connection == connection)
    }

    /// Gives an event its connection's pointer. The game frees that when the connection leaves, though receipts may follow.
    pub fn attach(&mut self, event: tickwire_event) -> tickwire_event {
        let Some(UserPointer { pointer, .. }) = self.of_event(&event) else { return event };
        let user = if event.kind == TICKWIRE_EVENT_LEFT { std::mem::take(pointer) } else { *pointer };
        tickwire_event { user, ..event }
    }

    /// The entry for an event's connection. A receipt can come after its connection has been handed over, and another
    /// has taken the index.
    pub fn of_event(&mut self, event: &tickwire_event) -> Option<&mut UserPointer> {
        match event.kind {
            TICKWIRE_EVENT_DELIVERED | TICKWIRE_EVENT_LOST => self.get(event.connection),
            _ => Some(self.get_or_insert(event.connection)),
        }
    }

    /// It replaces the entry of an earlier connection with the same index.
    pub fn get_or_insert(&mut self, connection: tickwire_connection) -> &mut UserPointer {
        let user = &mut self.0[ConnectionId::from_bits(connection).index()];
        if user.connection != connection {
            *user = UserPointer::new(connection);
        }
        user
    }
}

#[cfg(test)]
mod tests {
    use engine::Event;

    use super::*;

    #[test]
    fn a_late_receipt_leaves_the_pointer_of_the_next_connection_at_its_index() {
        let [old, new] = [0, 1 << 40].map(ConnectionId::from_bits);
        assert_eq!(old.index(), new.index());
        let arrival = |connection| tickwire_event::new(Event::Arrived(connection));
        let (mut users, pointer) = (UserPointers::new(1), std::ptr::dangling_mut());
        users.get_or_insert(new.to_bits()).pointer = pointer;
        for kind in [TICKWIRE_EVENT_DELIVERED, TICKWIRE_EVENT_LOST] {
            assert!(users.attach(tickwire_event { kind, ..arrival(old) }).user.is_null());
            assert_eq!(users.attach(arrival(new)).user, pointer);
        }
    }
}
