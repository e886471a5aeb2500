//! Connections' ids, and the pointers that a game keeps with them.

use std::ffi::c_void;

use engine::ConnectionId;

/// Names one connection, and never a later one. Its low 32 bits are an index below `max_connections`.
pub type tickwire_connection = u64;

/// An id that no connection has. Use it for "none", since 0 is a valid id.
pub const TICKWIRE_NO_CONNECTION: u64 = 0xFFFF_FFFF_FFFF_FFFF;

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

    /// The entry for an event's connection. It replaces that of an earlier connection with the same
    /// index.
    pub fn get_or_insert(&mut self, connection: tickwire_connection) -> &mut UserPointer {
        let user = &mut self.0[ConnectionId::from_bits(connection).index()];
        if user.connection != connection {
            *user = UserPointer::new(connection);
        }
        user
    }
}
