//! A batch of events that the game has borrowed from the shards.

use std::sync::Arc;

use super::event::{Event, Message, Peer, Receipt, Redirect};
use crate::base::Delivery;
use crate::base::bundle::Members;
use crate::base::memory::ring::Batch;
use crate::queues::{EventKind, EventReceiver, EventRecord, PackedAddress, RecvBuffer};
use crate::security::DecodedCredentials;

/// `None` for a record that the game is not shown.
#[inline]
fn event_of<'a>(receiver: &'a EventReceiver, record: &'a EventRecord) -> Option<Event<'a>> {
    let connection = receiver.connection(record);
    let peer_of = |address: PackedAddress, peer_info: &'a Option<RecvBuffer>| Peer {
        connection,
        address: address.into(),
        peer_info: receiver.peer_info(peer_info),
    };
    Some(match record.kind {
        EventKind::Message { info, len, ref buffer, arrived_at } => Event::Message(Message {
            connection,
            delivery: Delivery::of(info.stream, info.key),
            bytes: &receiver.bytes(buffer)[..len as usize],
            arrived_at,
        }),
        EventKind::Request { peer, ref peer_info } => Event::Request(peer_of(peer, peer_info)),
        EventKind::Connected { peer, ref peer_info } => Event::Connected(peer_of(peer, peer_info)),
        EventKind::Receipt { stream, tag, delivered: true } => {
            Event::Delivered(Receipt { connection, stream, tag })
        }
        EventKind::Receipt { stream, tag, delivered: false } => {
            Event::Lost(Receipt { connection, stream, tag })
        }
        EventKind::Quality(quality) => Event::QualityChanged(connection, quality),
        EventKind::Moved(address) => Event::Moved(connection, address.into()),
        EventKind::Disconnected(reason) => Event::Disconnected(connection, reason),
        EventKind::Left { to, .. } => Event::Left(connection, to.into()),
        EventKind::Arrived { .. } => Event::Arrived(connection),
        EventKind::Redirected { peer, ref credentials } => Event::Redirected(Redirect {
            connection,
            address: peer.into(),
            data: DecodedCredentials::decode(receiver.bytes(credentials)).unwrap_or_default().hello,
        }),
        EventKind::RedirectFailed { error, .. } => Event::RedirectFailed(connection, error),
        EventKind::Withdrawn | EventKind::Draining { .. } | EventKind::RedirectAccepted => return None,
    })
}

/// The events of one poll, with their messages borrowed from the shards without a copy.
///
/// It does not borrow its host, so the game can send while it holds one. Drop it before the next poll.
#[must_use = "events that are dropped unread are gone"]
pub struct Events(pub(super) Arc<[EventReceiver]>);

impl Events {
    /// The events, in order for each connection.
    pub fn iter(&self) -> EventIter<'_> {
        EventIter { receivers: self.0.iter(), current: None, bundle: None }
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
    receivers: std::slice::Iter<'a, EventReceiver>,
    current: Option<(&'a EventReceiver, Batch<'a, EventRecord>)>,
    /// The bundle being taken apart, and what is left of it.
    bundle: Option<(Message<'a>, Members<'a>)>,
}

impl std::fmt::Debug for EventIter<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EventIter").finish_non_exhaustive()
    }
}

impl<'a> EventIter<'a> {
    /// Moves on to the next record that the game is shown, and opens it if it is a bundle.
    fn next_record(&mut self) -> Option<Event<'a>> {
        loop {
            let Some((receiver, record)) =
                self.current.as_mut().and_then(|(receiver, batch)| Some((*receiver, batch.next()?)))
            else {
                self.current = Some(self.receivers.next().map(|receiver| (receiver, receiver.batch()))?);
                continue;
            };
            match (event_of(receiver, record), &record.kind) {
                (Some(Event::Message(bundle)), EventKind::Message { info, .. }) if info.members.is_some() => {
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
            None => self.next_record(),
        }
    }
}
