//! Connections' ids, and the pointers that a game keeps with them.

use std::ffi::c_void;

use engine::ConnectionId;

/// Names one connection, and never a later one. Its low 32 bits are an index below `max_connections`.
pub type tickwire_connection = u64;

/// No connection has this id, whereas one can have 0.
pub const TICKWIRE_NO_CONNECTION: u64 = 0xFFFF_FFFF_FFFF_FFFF;

/// What is kept for a connection that the game has seen.
#[derive(Clone, Copy)]
pub(crate) struct User {
    connection: tickwire_connection,
    pub pointer: *mut c_void,
    /// The number of the poll that gave its connected event.
    pub connected_in: u64,
}

impl User {
    fn new(connection: tickwire_connection) -> Self {
        Self { connection, pointer: std::ptr::null_mut(), connected_in: 0 }
    }
}

/// By connection index.
pub(crate) struct Users(Vec<User>);

impl Users {
    pub fn new(max_connections: usize) -> Self {
        Self(vec![User::new(TICKWIRE_NO_CONNECTION); max_connections])
    }

    pub fn get(&mut self, connection: tickwire_connection) -> Option<&mut User> {
        self.0
            .get_mut(ConnectionId::from_bits(connection).index())
            .filter(|user| user.connection == connection)
    }

    /// The entry of an event's connection, which replaces that of an earlier one.
    pub fn enter(&mut self, connection: tickwire_connection) -> &mut User {
        let user = &mut self.0[ConnectionId::from_bits(connection).index()];
        if user.connection != connection {
            *user = User::new(connection);
        }
        user
    }
}
