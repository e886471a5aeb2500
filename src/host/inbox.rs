//! The batch of events that the game has on loan.

use std::sync::Arc;

use super::event::{Event, Message, Peer, Receipt};
use super::roster::ConnectionId;
use crate::delivery::bundle::Members;
use crate::delivery::{Delivery, News, Notice, PackedAddress};
use crate::memory::queue::{Batch, Consumer};
use crate::memory::{Buffer, PoolReader};

/// What has come from one shard.
pub(super) struct Tray {
    pub notices: Consumer<Notice>,
    pub bytes: PoolReader,
    pub shard: usize,
    pub first_index: usize,
}

impl Tray {
    #[inline]
    pub fn connection(&self, notice: &Notice) -> ConnectionId {
        ConnectionId::new(self.first_index + notice.slot as usize, self.shard, notice.generation)
    }

    #[inline]
    fn event<'a>(&'a self, notice: &'a Notice) -> Option<Event<'a>> {
        let connection = self.connection(notice);
        let peer_of = |address: PackedAddress, greeting: &'a Option<Buffer>| Peer {
            connection,
            address: address.into(),
            greeting: greeting.as_ref().map_or(&[], |buffer| self.bytes.bytes(buffer)),
        };
        Some(match notice.news {
            News::Message { label, len, ref buffer, arrived_at } => Event::Message(Message {
                connection,
                delivery: Delivery::of(label.stream, label.key),
                bytes: &self.bytes.bytes(buffer)[..len as usize],
                arrived_at,
            }),
            News::Request { peer, ref greeting } => Event::Request(peer_of(peer, greeting)),
            News::Connected { peer, ref greeting } => Event::Connected(peer_of(peer, greeting)),
            News::Receipt { stream, tag, delivered: true } => {
                Event::Delivered(Receipt { connection, stream, tag })
            }
            News::Receipt { stream, tag, delivered: false } => {
                Event::Lost(Receipt { connection, stream, tag })
            }
            News::Quality(quality) => Event::QualityChanged(connection, quality),
            News::Moved(address) => Event::Moved(connection, address.into()),
            News::Disconnected(reason) => Event::Disconnected(connection, reason),
            News::Left { to, .. } => Event::Left(connection, to.into()),
            News::Arrived { .. } => Event::Arrived(connection),
            News::Withdrawn => return None,
        })
    }
}

pub(super) struct Inbox {
    pub trays: Box<[Tray]>,
}

impl Inbox {
    pub fn has_more(&self) -> bool {
        self.trays.iter().any(|tray| tray.notices.has_more())
    }
}

/// The events of one poll, with their messages borrowed from the shards without a copy.
///
/// It does not borrow its host, so the game can send while it holds one. Drop it before the next poll.
#[must_use = "events that are dropped unread are gone"]
pub struct Events(pub(super) Arc<Inbox>);

impl Events {
    /// The events, in order for each connection.
    pub fn iter(&self) -> EventIter<'_> {
        EventIter { trays: self.0.trays.iter(), current: None, bundle: None }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}

impl std::fmt::Debug for Events {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

impl<'a> IntoIterator for &'a Events {
    type Item = Event<'a>;
    type IntoIter = EventIter<'a>;

    fn into_iter(self) -> EventIter<'a> {
        self.iter()
    }
}

/// Iterates over [`Events`].
pub struct EventIter<'a> {
    trays: std::slice::Iter<'a, Tray>,
    current: Option<(&'a Tray, Batch<'a, Notice>)>,
    /// The bundle being taken apart, and what is left of it.
    bundle: Option<(Message<'a>, Members<'a>)>,
}

impl std::fmt::Debug for EventIter<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EventIter").finish_non_exhaustive()
    }
}

impl<'a> EventIter<'a> {
    /// Moves on to the next notice that the game is shown, and opens it if it is a bundle.
    fn next_notice(&mut self) -> Option<Event<'a>> {
        loop {
            let Some((tray, notice)) =
                self.current.as_mut().and_then(|(tray, batch)| Some((*tray, batch.next()?)))
            else {
                self.current = Some(self.trays.next().map(|tray| (tray, tray.notices.batch()))?);
                continue;
            };
            match (tray.event(notice), &notice.news) {
                (Some(Event::Message(bundle)), News::Message { label, .. }) if label.members.is_some() => {
                    self.bundle = Some((bundle, Members(bundle.bytes)));
                    return self.next_member().map(Event::Message);
                }
                (Some(event), _) => return Some(event),
                (None, _) => {}
            }
        }
    }

    #[inline]
    fn next_member(&mut self) -> Option<Message<'a>> {
        let (bundle, members) = self.bundle.as_mut()?;
        members.next().map(|bytes| Message { bytes, ..*bundle })
    }
}

impl<'a> Iterator for EventIter<'a> {
    type Item = Event<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Event<'a>> {
        match self.next_member() {
            Some(message) => Some(Event::Message(message)),
            None => self.next_notice(),
        }
    }
}
