//! A client's copy of what it may see.

mod playout;
mod samples;
mod update;

use std::collections::HashMap;
use std::time::Duration;

use playout::Playout;
use samples::{Samples, Stamp};
use update::Update;

use super::entity::{Entity, EntityId};
use super::error::{Error, well_formed};
use super::options::{CHANNEL, is_history};
use super::replicator::Totals;
use super::schema::Schema;
use super::span::Span;
use super::wire::{GREETING, Header, Identity, Role, VERSION};
use crate::Event;
use crate::bits::Reader;

/// What an update has done to a replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// An entity has come into view.
    Entered(EntityId),
    /// It has another state, or has changed hands.
    Changed(EntityId),
    /// It has gone out of view, or has been despawned.
    Left(EntityId),
}

/// The entities that a client sees. Each is always in a state that it had on the server.
#[derive(Debug)]
pub struct Replica {
    schema: Schema,
    /// `None` until a server has greeted it.
    newest_packet: Option<u32>,
    samples: Samples,
    slots: HashMap<EntityId, usize>,
    avatar: Option<EntityId>,
    input: Option<u32>,
    playout: Playout,
    update: Update,
    changes: Vec<Change>,
    totals: Totals,
}

impl Replica {
    /// An empty one. It grows with the most entities that it has had in view.
    pub fn new(schema: Schema) -> Self {
        let (samples, slots, playout, update, changes, totals) = Default::default();
        Self {
            schema,
            newest_packet: None,
            samples,
            slots,
            avatar: None,
            input: None,
            playout,
            update,
            changes,
            totals,
        }
    }

    /// Applies an event if it is a message of replication's, and returns what has changed. After a disconnect or a redirect
    /// everything has left. After an error, close the connection.
    pub fn on_event(&mut self, event: &Event) -> Result<&[Change], Error> {
        match event {
            Event::Message(message) if message.channel() == CHANNEL => self.receive(message.bytes()),
            Event::Redirected(_) | Event::Disconnected(..) => Ok(self.clear()),
            _ => Ok(&[]),
        }
    }

    /// As [`on_event`](Self::on_event), for the bytes of a message.
    pub fn receive(&mut self, bytes: &[u8]) -> Result<&[Change], Error> {
        match *bytes {
            [GREETING, VERSION, history, ref schema @ ..] => {
                let history = 1_usize.unbounded_shl(history.into());
                well_formed(is_history(history))?;
                self.schema.check(schema, "the server")?;
                self.clear();
                let size = self.schema.kinds.iter().map(|kind| kind.size).max().unwrap_or(0);
                (self.samples, self.newest_packet) = (Samples::new(history, size), Some(0));
            }
            [GREETING, version, ..] if version != VERSION => {
                return Err(Error::Invalid(format!(
                    "the server replicates in version {version}, and this program in {VERSION}"
                )));
            }
            _ => self.receive_update(bytes)?,
        }
        Ok(&self.changes)
    }

    /// Has everything leave, as when the connection has ended.
    pub fn clear(&mut self) -> &[Change] {
        self.changes.clear();
        self.changes.extend(self.samples.identities().map(|identity| Change::Left(identity.id)));
        self.slots.clear();
        (self.samples, self.newest_packet, self.avatar, self.input, self.playout) = Default::default();
        &self.changes
    }

    fn receive_update(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let mut reader = Reader::new(bytes);
        let (header, newest) = (Header::read(&mut reader)?, self.newest_packet.ok_or(Error::Malformed)?);
        let ahead = header.sequence.wrapping_sub(newest as u16);
        if ahead.cast_signed() <= 0 {
            return Err(Error::OutOfOrder);
        }
        let packet = newest.wrapping_add(ahead.into());
        self.update.read(reader, (&self.schema, &self.samples), packet.wrapping_sub(header.baseline_age))?;
        (self.newest_packet, self.input) = (Some(packet), header.input.or(self.input));
        self.playout.on_update(header.time);
        self.totals.add(self.update.records.len(), bytes.len());
        self.changes.clear();
        let update = std::mem::take(&mut self.update);
        update.leaving.iter().for_each(|&slot| self.vacate(slot));
        let mut states = &update.states[..];
        for &(slot, identity) in &update.records {
            let state =
                states.split_off(..self.schema.kinds[usize::from(identity.kind)].size).unwrap_or_default();
            self.apply(slot, identity, (packet, header.time), state);
        }
        self.update = update;
        Ok(())
    }

    fn vacate(&mut self, slot: usize) {
        if let Some(Identity { id, .. }) = self.samples.identity(slot) {
            self.samples.clear(slot);
            self.slots.remove(&id);
            self.avatar.take_if(|avatar| *avatar == id);
            self.changes.push(Change::Left(id));
        }
    }

    #[inline(always)]
    fn apply(&mut self, slot: usize, identity: Identity, (packet, time): (u32, u64), state: &[u8]) {
        let mut approach = 0;
        let last = self.samples.of(slot).next().filter(|_| self.samples.identity(slot) == Some(identity));
        match last {
            Some((last, old)) => {
                // An entity that has been drawn standing still moves on from there, without a jump.
                approach =
                    time.saturating_sub(last.time.max(self.playout.render_time)).min(u32::MAX.into()) as u32;
                self.changes.extend((old[..state.len()] != *state).then_some(Change::Changed(identity.id)));
            }
            None => self.introduce(slot, identity),
        }
        // An entity can be the avatar again before the client has heard that it was not.
        if identity.role == Role::Avatar {
            self.avatar = Some(identity.id);
        }
        self.samples.push(slot, identity, Stamp { packet, approach, time }, state);
    }

    #[cold]
    fn introduce(&mut self, slot: usize, Identity { id, kind, .. }: Identity) {
        if self.samples.identity(slot).is_some_and(|old| (old.id, old.kind) == (id, kind)) {
            self.changes.push(Change::Changed(id));
        } else {
            self.vacate(slot);
            self.slots.get(&id).copied().into_iter().for_each(|other| self.vacate(other));
            self.slots.insert(id, slot);
            self.changes.push(Change::Entered(id));
        }
        self.avatar.take_if(|avatar| *avatar == id);
    }

    fn find(&self, entity: EntityId) -> Option<(usize, Identity)> {
        self.slots.get(&entity).and_then(|&slot| Some((slot, self.samples.identity(slot)?)))
    }

    fn newest(&self, entity: EntityId) -> Option<Span<'_>> {
        let (slot, Identity { kind, role, .. }) = self.find(entity)?;
        Some(Span::of(kind, role.is_owner(), self.samples.of(slot).next()?.1))
    }

    fn as_drawn(&self, entity: EntityId) -> Option<Span<'_>> {
        let ((slot, Identity { kind, role, .. }), time) = (self.find(entity)?, self.playout.render_time);
        let mut samples = self.samples.of(slot);
        let mut earlier = samples.next()?;
        let mut later = earlier;
        while let Some(sample) = samples.next().filter(|_| earlier.0.time > time) {
            (earlier, later) = (sample, earlier);
        }
        let start = later.0.time - u64::from(later.0.approach);
        Some(Span::between(kind, role.is_owner(), [(earlier.1, start), (later.1, later.0.time)], time))
    }

    /// An entity's newest state. `None` if it is not in view, or is of another kind.
    pub fn get<E: Entity>(&self, entity: EntityId) -> Option<E> {
        self.newest(entity)?.read(&self.schema)
    }

    /// As [`get`](Self::get), for a [`Layout`](super::Layout).
    pub fn get_bytes(&self, entity: EntityId, state: &mut [u8]) -> Result<(), Error> {
        self.newest(entity).ok_or(Error::NoSuchEntity)?.read_bytes(&self.schema, state)
    }

    /// The place of an entity's kind in the schema.
    pub fn kind_of(&self, entity: EntityId) -> Option<usize> {
        self.find(entity).map(|(_, identity)| identity.kind.into())
    }

    /// The time on the server's clock at which it had that state. It has rested since, or its update is still to come.
    pub fn updated_at(&self, entity: EntityId) -> Option<Duration> {
        self.samples.of(*self.slots.get(&entity)?).next().map(|(stamp, _)| Duration::from_micros(stamp.time))
    }

    /// Moves the [`render_time`](Self::render_time) on. Call it in each frame after the events, with
    /// [`Client::server_clock`](crate::Client::server_clock).
    pub fn advance(&mut self, server_clock: Duration) {
        self.playout.on_frame(server_clock.as_micros() as u64);
    }

    /// The moment on the server's clock that is being drawn. It never runs backwards on one server.
    pub fn render_time(&self) -> Duration {
        Duration::from_micros(self.playout.render_time)
    }

    /// How far that is behind the server: the updates' way, an allowance for their jitter, and two ticks.
    pub fn delay(&self) -> Duration {
        Duration::from_micros(self.playout.delay())
    }

    /// An entity at the render time. Floats, angles and rotations are interpolated, and nothing is extrapolated.
    pub fn interpolated<E: Entity>(&self, entity: EntityId) -> Option<E> {
        self.as_drawn(entity)?.read(&self.schema)
    }

    /// As [`interpolated`](Self::interpolated), for a [`Layout`](super::Layout).
    pub fn interpolated_bytes(&self, entity: EntityId, state: &mut [u8]) -> Result<(), Error> {
        self.as_drawn(entity).ok_or(Error::NoSuchEntity)?.read_bytes(&self.schema, state)
    }

    /// Every entity in view.
    pub fn entities(&self) -> impl Iterator<Item = EntityId> {
        self.samples.identities().map(|identity| identity.id)
    }

    /// How many there are.
    pub fn in_view(&self) -> usize {
        self.slots.len()
    }

    /// The entity that this client sees from.
    pub fn avatar(&self) -> Option<EntityId> {
        self.avatar
    }

    /// Whether an entity is this client's avatar, or belongs to it.
    pub fn owns(&self, entity: EntityId) -> bool {
        self.find(entity).is_some_and(|(_, identity)| identity.role.is_owner())
    }

    /// The number of the last input that is in the avatar's newest state. To predict, apply the later inputs to that state.
    pub fn last_input(&self) -> Option<u32> {
        self.input
    }

    /// What it has received so far.
    pub fn totals(&self) -> Totals {
        self.totals
    }
}
