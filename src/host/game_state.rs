//! What a game carries through a hot restart.

use std::collections::BTreeMap;
use std::fmt;

use super::{Event, Host, Server};
use crate::base::ConnectionId;
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter, require};

#[cfg(unix)]
pub(crate) type Descriptor = std::os::fd::OwnedFd;
#[cfg(not(unix))]
pub(crate) type Descriptor = std::convert::Infallible;

/// A game's part in a hot restart. Clients wait while any of these runs, so keep them quick.
pub trait Restartable {
    /// In the old process: one of the last events, which came before the shards stopped. Treat it as any other.
    /// What is sent in reply goes out from whichever process serves next. It is never a request, since a client that
    /// waits for approval asks that process again.
    fn event(&mut self, host: &mut Host, event: Event);

    /// In the old process, after the last event: writes what the new process needs. The restart may yet fail, so
    /// leave the game able to go on.
    fn save(&mut self, server: &Server, state: &mut GameState);

    /// In the new process, before it serves: reads that. The connections are already the server's, or their workers',
    /// and get no connected event. An error refuses the restart, and is shown in both processes.
    fn restore(
        &mut self,
        server: &mut Server,
        state: &mut GameState,
    ) -> Result<(), Box<dyn std::error::Error>>;
}

/// The game's own bytes, for the whole server and for each connection. Give them a version of their own, since the
/// next build of the game reads them.
#[derive(Default)]
pub struct GameState {
    server: Vec<u8>,
    connections: BTreeMap<ConnectionId, Vec<u8>>,
    new_ids: BTreeMap<ConnectionId, ConnectionId>,
    descriptors: Vec<(String, Descriptor)>,
}

impl GameState {
    /// The most descriptors that a game passes on.
    pub const MAX_DESCRIPTORS: usize = 64;

    /// Sets the bytes for the whole server.
    pub fn set_server(&mut self, bytes: impl Into<Vec<u8>>) {
        self.server = bytes.into();
    }

    /// Sets the bytes for one connection.
    pub fn set_connection(&mut self, connection: ConnectionId, bytes: impl Into<Vec<u8>>) {
        self.connections.insert(connection, bytes.into());
    }

    /// Passes on an open file, such as a TCP listener, so that its port is never closed.
    #[cfg(unix)]
    pub fn add_descriptor(&mut self, name: impl Into<String>, descriptor: impl Into<std::os::fd::OwnedFd>) {
        self.descriptors.push((name.into(), descriptor.into()));
    }

    /// The bytes for the whole server.
    pub fn server(&self) -> &[u8] {
        &self.server
    }

    /// In the new process, every connection under its new id. One that was given no bytes has none.
    pub fn connections(&self) -> impl ExactSizeIterator<Item = (ConnectionId, &[u8])> {
        self.connections.iter().map(|(&connection, bytes)| (connection, &bytes[..]))
    }

    /// What an id of the old process stands for now, if that connection is still there. Ids stay the same unless
    /// `shards` or `max_connections` has changed.
    pub fn new_id(&self, old: ConnectionId) -> Option<ConnectionId> {
        self.new_ids.get(&old).copied()
    }

    /// Takes a descriptor that the old process has passed on. Those that are not taken are closed.
    #[cfg(unix)]
    pub fn take_descriptor(&mut self, name: &str) -> Option<std::os::fd::OwnedFd> {
        let place = self.descriptors.iter().position(|(own, _)| own == name)?;
        Some(self.descriptors.remove(place).1)
    }

    /// Returns the descriptors, which travel beside the bytes.
    pub(crate) fn save(self, out: &mut StateWriter) -> Vec<Descriptor> {
        out.counted(&self.server);
        out.list(&self.connections, |out, (connection, bytes)| {
            _ = out.put(connection.to_bits()).counted(bytes)
        });
        out.list(&self.descriptors, |out, (name, _)| _ = out.counted(name.as_bytes()));
        self.descriptors.into_iter().map(|(_, descriptor)| descriptor).collect()
    }

    pub(crate) fn restore(
        input: &mut StateReader,
        new_ids: BTreeMap<ConnectionId, ConnectionId>,
        descriptors: Vec<Descriptor>,
    ) -> Restored<Self> {
        let connections = new_ids.values().map(|&connection| (connection, Vec::new())).collect();
        let mut state =
            Self { server: input.counted()?.to_vec(), connections, new_ids, descriptors: Vec::new() };
        while let Some(old) = input.next::<u64>()? {
            let (connection, bytes) = (state.new_id(ConnectionId::from_bits(old)), input.counted()?);
            state.connections.extend(connection.map(|connection| (connection, bytes.to_vec())));
        }
        let mut descriptors = descriptors.into_iter();
        while input.has_item()? {
            let name = String::from_utf8_lossy(input.counted()?).into_owned();
            state.descriptors.push((name, descriptors.next().ok_or(RestoreError::Damaged)?));
        }
        require(descriptors.len() == 0).map(|()| state)
    }
}

impl fmt::Debug for GameState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GameState").field("connections", &self.connections.len()).finish_non_exhaustive()
    }
}
