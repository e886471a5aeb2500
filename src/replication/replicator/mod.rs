//! Sends each client its part of a world.

mod acks;
mod packets;
mod record;
mod saved;
mod search;
mod viewer;

use std::fmt;

use acks::Sends;
use packets::Packets;
use search::Search;
use viewer::{Viewer, Viewpoint, Work};

use super::entity::EntityId;
use super::error::Error;
use super::options::CHANNEL;
use super::wire::{GREETING, VERSION};
use super::world::World;
use crate::{ConnectionId, ConnectionMap, Delivery, Event, Host, Mode, SendError};

/// Where updates go. A [`Host`] is one.
///
/// Another must keep the promises of each message's [`Delivery`], and pass every receipt to [`Replicator::on_receipt`].
pub trait Outbox {
    /// How many bytes a client's link takes in this tick, and how many of them go in one datagram.
    fn room(&self, client: ConnectionId) -> (usize, usize);

    /// What is refused is tried again in the next tick.
    fn send(&mut self, client: ConnectionId, delivery: Delivery, bytes: &[u8]) -> Result<(), SendError>;
}

impl Outbox for Host {
    fn room(&self, client: ConnectionId) -> (usize, usize) {
        (
            self.channel_budget(client, CHANNEL).unwrap_or(0),
            self.unsplit_size(client, Mode::UnreliableSequenced.on(CHANNEL)).unwrap_or(0),
        )
    }

    fn send(&mut self, client: ConnectionId, delivery: Delivery, bytes: &[u8]) -> Result<(), SendError> {
        Host::send(self, client, delivery, bytes)
    }
}

/// What a replicator has sent, or a replica received.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Packets of updates.
    pub packets: u64,
    /// Their payload.
    pub bytes: u64,
    /// The states of single entities in them.
    pub updates: u64,
    /// On a server, how often an entity had to wait a tick for lack of room.
    pub deferred: u64,
}

impl Totals {
    pub(super) fn add(&mut self, updates: usize, bytes: usize) {
        self.packets += 1;
        self.updates += updates as u64;
        self.bytes += bytes as u64;
    }
}

/// Knows what each client of one worker has, and sends it what it lacks. Several can send one [`World`] at once, each
/// on its own thread.
pub struct Replicator {
    viewers: ConnectionMap<Viewer>,
    order: Vec<(u64, ConnectionId)>,
    greeting: Vec<u8>,
    history: usize,
    max_view: usize,
    search: Search,
    work: Work,
    packets: Packets,
}

/// An update's tag is its number, which is below any greeting's.
fn greeting_tag(viewer: &Viewer) -> u64 {
    u64::from(viewer.greetings) << 32
}

impl Replicator {
    /// For this world alone.
    pub fn new(world: &World) -> Self {
        let (history, max_view) = (world.options.history, world.options.max_view);
        Self {
            viewers: ConnectionMap::new(),
            order: Vec::new(),
            greeting: [&[GREETING, VERSION, history.ilog2() as u8], world.schema.text.as_bytes()].concat(),
            search: Search::new(world),
            work: Work {
                due: Vec::with_capacity(max_view),
                leaving: Vec::with_capacity(max_view),
                input: None,
            },
            packets: Packets::new(),
            history,
            max_view,
        }
    }

    /// Starts sending to a client, or changes its avatar. It sees what is near that entity and in its groups, and owns it.
    /// A spectator's avatar is a [private](super::Visibility::Private) entity that stands for the camera.
    pub fn set_avatar(&mut self, client: ConnectionId, avatar: EntityId) {
        match self.viewers.get_mut(client) {
            Some(viewer) => (viewer.viewpoint.avatar, viewer.viewpoint.revision) = (avatar, None),
            None => _ = self.viewers.insert(client, Viewer::new(avatar, self.max_view)),
        }
    }

    /// A client's avatar.
    pub fn avatar(&self, client: ConnectionId) -> Option<EntityId> {
        self.viewers.get(client).map(|viewer| viewer.viewpoint.avatar)
    }

    /// Says which of a client's inputs was the last to be applied to its avatar. The client gets that number together
    /// with the avatar's state, as [`Replica::last_input`](super::Replica::last_input).
    pub fn set_input(&mut self, client: ConnectionId, number: u32) {
        if let Some(viewer) = self.viewers.get_mut(client).filter(|viewer| viewer.input != Some(number)) {
            (viewer.input, viewer.input_sends) = (Some(number), Some(Sends::default()));
        }
    }

    /// Forgets a client whose connection has ended, or gone to another worker. Returns its avatar, for the game to despawn.
    pub fn remove(&mut self, client: ConnectionId) -> Option<EntityId> {
        self.viewers.remove(client).map(|viewer| viewer.viewpoint.avatar)
    }

    /// Takes note of an event if it is one of replication's receipts, and returns whether it was.
    pub fn on_event(&mut self, event: &Event) -> bool {
        let (Event::Delivered(receipt) | Event::Lost(receipt)) = event else { return false };
        if let Some(tag) = receipt.tag().filter(|_| receipt.channel() == CHANNEL) {
            self.on_receipt(receipt.connection(), tag, matches!(event, Event::Delivered(_)));
        }
        receipt.channel() == CHANNEL
    }

    /// As [`on_event`](Self::on_event), for an [`Outbox`] of the game's own.
    pub fn on_receipt(&mut self, client: ConnectionId, tag: u64, is_delivered: bool) {
        let Some(viewer) = self.viewers.get_mut(client) else { return };
        match u32::try_from(tag) {
            Ok(packet) => viewer.acks.on_receipt(packet, is_delivered),
            Err(_) => {
                viewer.is_greeted |= is_delivered && tag == greeting_tag(viewer) && !viewer.is_greeting_due
            }
        }
    }

    /// Sends every client the world's last commit, as far as its link has room. Call it once after each commit.
    pub fn send(&mut self, world: &World, outbox: &mut impl Outbox) -> Result<(), Error> {
        self.send_filtered(world, outbox, |_, _| 1.0)
    }

    /// As [`send`](Self::send), with a filter for such things as stealth and walls. It gets a client's avatar and an entity
    /// that the client could otherwise see, and returns that entity's weight for this client. 1 is usual, and 0 hides it.
    pub fn send_filtered(
        &mut self,
        world: &World,
        outbox: &mut impl Outbox,
        mut filter: impl FnMut(EntityId, EntityId) -> f32,
    ) -> Result<(), Error> {
        if !world.is_committed {
            return Err(Error::Uncommitted);
        }
        self.sort_clients(world);
        for (place, &(_, client)) in self.order.iter().enumerate() {
            // A large world is not in the cache, and this way the misses overlap.
            if let Some(next) = self.order.get(place + 1).and_then(|next| self.viewers.get(next.1)) {
                next.views.iter().for_each(|view| world.prefetch_record(view.entity.index));
            }
            let Some(viewer) = self.viewers.get_mut(client) else { continue };
            if viewer.is_greeting_due {
                greet((client, viewer), &self.greeting, outbox)?;
            }
            if !viewer.is_greeted || std::mem::replace(&mut viewer.served_tick, world.tick) == world.tick {
                continue;
            }
            viewer.update_viewpoint(world);
            if Search::is_due(world, viewer, client.index()) {
                self.search.run(world, viewer, &mut filter);
            }
            viewer.scan(world, &mut filter, &mut self.work);
            self.packets.send(world, (client, viewer), &mut self.work, outbox);
        }
        Ok(())
    }

    /// Neighbours see the same entities, so serving them in a row finds those, and their changes, in the cache.
    fn sort_clients(&mut self, world: &World) {
        let place = |at: &Viewpoint| world.grid.z_order(at.position, at.rules.instance);
        self.order.clear();
        self.order.extend(self.viewers.iter().map(|(client, viewer)| (place(&viewer.viewpoint), client)));
        self.order.sort_unstable_by_key(|&(place, _)| place);
    }

    /// The entities in a client's view, as of the last send.
    pub fn view(&self, client: ConnectionId) -> impl Iterator<Item = EntityId> {
        let views = self.viewers.get(client).into_iter().flat_map(|viewer| &viewer.views);
        views.filter(|view| view.is_seen()).map(|view| view.entity)
    }

    /// What it has sent so far.
    pub fn totals(&self) -> Totals {
        self.packets.totals
    }

    /// What another replicator needs to go on with a client, after a [`hand_over`](Host::hand_over) or a hot restart.
    pub fn save_client(&self, client: ConnectionId) -> Option<Vec<u8>> {
        self.viewers.get(client).map(|viewer| viewer.save(self.history))
    }

    /// Goes on with a client. Its replica stays as it is, and is sent each entity's whole state once more.
    pub fn restore_client(&mut self, world: &World, client: ConnectionId, bytes: &[u8]) -> Result<(), Error> {
        Viewer::restore(world, bytes).map(|viewer| drop(self.viewers.insert(client, viewer)))
    }
}

/// Updates wait for its receipt, so that none can overtake it.
fn greet(
    (client, viewer): (ConnectionId, &mut Viewer),
    greeting: &[u8],
    outbox: &mut impl Outbox,
) -> Result<(), Error> {
    viewer.greetings = viewer.greetings.wrapping_add(1).max(1);
    match outbox.send(client, Mode::ReliableOrdered.on(CHANNEL).with_receipt(greeting_tag(viewer)), greeting)
    {
        Ok(()) => viewer.is_greeting_due = false,
        Err(error @ SendError::Unsupported(_)) => {
            return Err(Error::Invalid(format!("cannot replicate: {error}")));
        }
        Err(_) => {}
    }
    Ok(())
}

impl fmt::Debug for Replicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replicator").field("clients", &self.viewers.len()).finish_non_exhaustive()
    }
}
