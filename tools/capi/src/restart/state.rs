//! What a game carries through a hot restart.

use std::ffi::c_void;

use engine::{ConnectionId, GameState};

use crate::connection::{TICKWIRE_NO_CONNECTION, tickwire_connection};
use crate::pointers::{exclusive, give, items, output};
use crate::status::{Outcome, guard, tickwire_status};

/// The game's own bytes, for the whole server and for each connection. It is valid during the callback, and so are the bytes
/// that it gives, until any are set. Give them a version of their own, since the next build of the game reads them.
pub struct tickwire_state {
    state: *mut GameState,
    /// Those that `tickwire_state_next` has yet to give.
    connections: std::vec::IntoIter<(ConnectionId, *const [u8])>,
}

impl tickwire_state {
    pub(super) fn new(state: &mut GameState) -> Self {
        let connections: Vec<(ConnectionId, *const [u8])> =
            state.connections().map(|(id, bytes)| (id, &raw const *bytes)).collect();
        Self { state, connections: connections.into_iter() }
    }
}

unsafe fn state_of<'a>(state: *mut tickwire_state) -> Outcome<&'a mut GameState> {
    exclusive(state, "state").map(|state| &mut *state.state)
}

unsafe fn give_bytes(bytes: *const [u8], data: *mut *const u8, len: *mut usize) -> Outcome {
    output(data, "data")?.write(bytes.cast());
    output(len, "len").map(|len| _ = len.write(bytes.len()))
}

/// In `save`, sets the bytes of a connection or, for `TICKWIRE_NO_CONNECTION`, those of the whole server.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_state_set(
    state: *mut tickwire_state,
    connection: tickwire_connection,
    data: *const c_void,
    len: usize,
) -> tickwire_status {
    guard(|| {
        let (own, bytes) = (state_of(state)?, items(data.cast::<u8>(), len, "data")?);
        match connection {
            TICKWIRE_NO_CONNECTION => own.set_server(bytes),
            _ => own.set_connection(ConnectionId::from_bits(connection), bytes),
        }
        (*state).connections = Vec::new().into_iter();
        Ok(())
    })
}

/// Gives the bytes of the whole server.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_state_server(
    state: *mut tickwire_state,
    data: *mut *const u8,
    len: *mut usize,
) -> tickwire_status {
    guard(|| give_bytes(state_of(state)?.server(), data, len))
}

/// Gives the next connection under its new id, with its bytes, or `TICKWIRE_NO_CONNECTION` after the last. These
/// connections get no connected event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_state_next(
    state: *mut tickwire_state,
    out: *mut tickwire_connection,
    data: *mut *const u8,
    len: *mut usize,
) -> tickwire_status {
    guard(|| match exclusive(state, "state")?.connections.next() {
        Some((connection, bytes)) => {
            give(out, connection.to_bits()).and_then(|()| give_bytes(bytes, data, len))
        }
        None => give(out, TICKWIRE_NO_CONNECTION),
    })
}

/// Gives what an id of the old process stands for now, or `TICKWIRE_NO_CONNECTION` if that has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_state_new_id(
    state: *mut tickwire_state,
    old: tickwire_connection,
    out: *mut tickwire_connection,
) -> tickwire_status {
    guard(|| {
        give(
            out,
            state_of(state)?
                .new_id(ConnectionId::from_bits(old))
                .map_or(TICKWIRE_NO_CONNECTION, ConnectionId::to_bits),
        )
    })
}

/// Passes on a copy of an open file, such as a TCP listener, so that its port is never closed. Not on Windows.
#[cfg(unix)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_state_add_descriptor(
    state: *mut tickwire_state,
    name: *const std::ffi::c_char,
    descriptor: i32,
) -> tickwire_status {
    guard(|| {
        let copy = (descriptor >= 0)
            .then(|| std::os::fd::BorrowedFd::borrow_raw(descriptor).try_clone_to_owned().ok());
        let copy =
            copy.flatten().ok_or_else(|| crate::status::bad_argument("`descriptor` cannot be copied"))?;
        state_of(state)?.add_descriptor(crate::pointers::text(name, "name")?, copy);
        Ok(())
    })
}

/// Takes a descriptor that the old process has passed on, or gives -1. Those that are not taken are closed. Not on Windows.
#[cfg(unix)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_state_take_descriptor(
    state: *mut tickwire_state,
    name: *const std::ffi::c_char,
    out: *mut i32,
) -> tickwire_status {
    guard(|| {
        let (out, name) = (output(out, "out")?, crate::pointers::text(name, "name")?);
        out.write(state_of(state)?.take_descriptor(name).map_or(-1, std::os::fd::IntoRawFd::into_raw_fd));
        Ok(())
    })
}
