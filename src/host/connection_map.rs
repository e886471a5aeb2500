//! A value of the game's own for each connection.

use std::fmt;
use std::ops::{Index, IndexMut};

use crate::base::ConnectionId;

/// Maps connections to the game's state for them, such as a player. A look-up is one array access,
/// and an id never finds the value of another connection that had its [`index`](ConnectionId::index).
///
/// ```no_run
/// use tickwire::{Config, ConnectionMap, Event, Server};
///
/// let mut server = Server::bind("127.0.0.1:7777", Config::default())?;
/// let mut scores: ConnectionMap<u32> = ConnectionMap::with_capacity(server.max_connections());
/// for event in &server.poll()? {
///     match event {
///         Event::Connected(peer) => _ = scores.insert(peer.connection(), 0),
///         Event::Message(message) => scores[message.connection()] += 1,
///         Event::Disconnected(connection, _) => println!("scored {:?}", scores.remove(connection)),
///         _ => {}
///     }
/// }
/// # Ok::<(), tickwire::Error>(())
/// ```
#[derive(Clone)]
pub struct ConnectionMap<T> {
    /// By connection index, the position of its entry. A position counts only if that entry has the same index.
    positions: Vec<u32>,
    /// Without gaps, so that iterating costs nothing for unused slots.
    entries: Vec<(ConnectionId, T)>,
}

impl<T> ConnectionMap<T> {
    /// An empty map, which grows as it needs to.
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    /// An empty map that never allocates again on a host with this [`max_connections`](crate::Host::max_connections).
    pub fn with_capacity(max_connections: usize) -> Self {
        Self { positions: vec![0; max_connections], entries: Vec::with_capacity(max_connections) }
    }

    /// Where the entry is of this connection, or of an earlier or later one with the same index.
    fn position_of_index(&self, connection: ConnectionId) -> Option<usize> {
        let position = *self.positions.get(connection.index())? as usize;
        (self.entries.get(position)?.0.index() == connection.index()).then_some(position)
    }

    fn position(&self, connection: ConnectionId) -> Option<usize> {
        self.position_of_index(connection).filter(|&position| self.entries[position].0 == connection)
    }

    /// Sets a connection's value, and returns the one that it had. A value that was left behind by an
    /// earlier connection with the same index is dropped.
    pub fn insert(&mut self, connection: ConnectionId, value: T) -> Option<T> {
        if let Some(position) = self.position_of_index(connection) {
            let (owner, old) = std::mem::replace(&mut self.entries[position], (connection, value));
            return (owner == connection).then_some(old);
        }
        self.positions.resize(self.positions.len().max(connection.index() + 1), 0);
        self.positions[connection.index()] = self.entries.len() as u32;
        self.entries.push((connection, value));
        None
    }

    /// Takes a connection's value out. Call it on its disconnected event.
    pub fn remove(&mut self, connection: ConnectionId) -> Option<T> {
        let position = self.position(connection)?;
        let (_, value) = self.entries.swap_remove(position);
        if let Some((moved, _)) = self.entries.get(position) {
            self.positions[moved.index()] = position as u32;
        }
        Some(value)
    }

    /// A connection's value.
    pub fn get(&self, connection: ConnectionId) -> Option<&T> {
        self.position(connection).map(|position| &self.entries[position].1)
    }

    /// A connection's value, to change.
    pub fn get_mut(&mut self, connection: ConnectionId) -> Option<&mut T> {
        self.position(connection).map(|position| &mut self.entries[position].1)
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Each connection with its value, in no particular order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (ConnectionId, &T)> {
        self.entries.iter().map(|(connection, value)| (*connection, value))
    }

    /// As [`iter`](Self::iter), to change the values.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (ConnectionId, &mut T)> {
        self.entries.iter_mut().map(|(connection, value)| (*connection, value))
    }
}

impl<T> Default for ConnectionMap<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Index<ConnectionId> for ConnectionMap<T> {
    type Output = T;

    /// # Panics
    /// If the connection has no value.
    fn index(&self, connection: ConnectionId) -> &T {
        self.get(connection).expect("the connection has no value in this map")
    }
}

impl<T> IndexMut<ConnectionId> for ConnectionMap<T> {
    fn index_mut(&mut self, connection: ConnectionId) -> &mut T {
        self.get_mut(connection).expect("the connection has no value in this map")
    }
}

impl<T: fmt::Debug> fmt::Debug for ConnectionMap<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn behaves_like_a_map_in_which_a_new_connection_displaces_its_predecessor() {
        let (mut map, mut model, mut rng) =
            (ConnectionMap::new(), BTreeMap::new(), fastrand::Rng::with_seed(1));
        for value in 0..5000 {
            let id = ConnectionId::new(rng.usize(..12), 0, rng.u32(..3));
            assert_eq!(map.get(id), model.get(&id));
            if rng.bool() {
                model.retain(|other: &ConnectionId, _| *other == id || other.index() != id.index());
                assert_eq!(map.insert(id, value), model.insert(id, value));
            } else {
                assert_eq!(map.remove(id), model.remove(&id));
            }
            assert_eq!(map.iter().map(|(id, &value)| (id, value)).collect::<BTreeMap<_, _>>(), model);
        }
    }
}
