//! Packs the small messages that one connection is sent between two flushes into bundles.

use arrayvec::ArrayVec;

use super::CommandSender;
use super::queued::QueuedSends;
use crate::base::bundle::{MAX_BUNDLE, MAX_MEMBER, SMALL_BUNDLE};
use crate::base::memory::{Buffer, Pool};
use crate::base::{ConnectionId, Delivery};
use crate::config::{DeliveryRules, Resend};
use crate::queues::command::Command;
use crate::queues::ledger::Funding;

/// What a bundle leaves of a datagram, for the acks and the credit that may go with it.
const CONTROL_BYTES: usize = 24;
const _: () = assert!(MAX_BUNDLE <= Pool::GROWTH);

/// The bundle that the last message joined. Games send to one connection many times in a row, so
/// its bytes are kept here, out of its command, with all that the next message is checked against.
pub(super) struct OpenBundle {
    to: ConnectionId,
    delivery: Delivery,
    /// The position of its command in the queue.
    position: usize,
    payload: Buffer,
    messages: u16,
    longest_member: usize,
    /// What a member takes on the wire beside its bytes, and how many more wire bytes fit.
    overhead: usize,
    room: usize,
}

#[inline(always)]
fn append(pool: &mut Pool, bundle: &mut Buffer, member: &[u8]) -> Option<()> {
    let (len, bytes) = pool.append(bundle, 1 + member.len())?.split_first_mut()?;
    *len = member.len() as u8;
    bytes.copy_from_slice(member);
    Some(())
}

/// Makes a bundle of a lone message. Any two members fit the first block, so the next cannot fail.
fn make_bundle(pool: &mut Pool, payload: &mut Buffer) -> Option<()> {
    let first = ArrayVec::<u8, MAX_MEMBER>::try_from(pool.bytes(payload)).ok()?;
    let alone = std::mem::replace(payload, pool.allocate_growable()?);
    pool.free(alone);
    append(pool, payload, &first)
}

impl CommandSender {
    /// Adds a message to the bundle that the last one joined, if it is of the same kind and fits.
    #[inline(always)]
    pub fn extend_bundle(&mut self, to: ConnectionId, delivery: Delivery, bytes: &[u8]) -> Option<()> {
        let open = self.open_bundle.as_mut().filter(|open| {
            (open.to, open.delivery) == (to, delivery) && bytes.len() <= open.longest_member
        })?;
        let room = open.room.checked_sub(open.overhead + bytes.len())?;
        append(&mut self.pool, &mut open.payload, bytes)?;
        (open.room, open.messages) = (room, open.messages + 1);
        Some(())
    }

    /// Adds a message to the connection's newest, if that has not been flushed and the two can
    /// travel as a bundle.
    #[inline]
    pub fn bundle(
        &mut self,
        to: ConnectionId,
        queued: &mut QueuedSends,
        new_delivery: Delivery,
        bytes: &[u8],
        rules: &DeliveryRules,
    ) -> Option<()> {
        let (own_slot, bundling, stream) =
            (self.slot(to), rules.capabilities.bundling?, new_delivery.stream());
        let position = queued.newest_command as usize;
        let longest_member = MAX_MEMBER.min(rules.max_size(stream)).min(self.peer_limit(to, stream));
        // An every-tick channel's limit may be less than a bundle.
        if bytes.len() > longest_member || matches!(rules.channel(stream).resend, Resend::EveryTick { .. }) {
            return None;
        }
        self.close_bundle();
        let Command::Send { slot, delivery, payload } = self.commands.unpublished(position)? else {
            return None;
        };
        if *slot != own_slot || !new_delivery.joins(delivery) {
            return None;
        }
        // A split would multiply an unreliable bundle's loss.
        let may_fill = !bundling.may_shrink || stream.mode.is_reliable() && rules.splits(stream);
        let datagram = if may_fill { self.stats.connection(own_slot).unsplit_size() } else { 0 };
        let limit = datagram.saturating_sub(CONTROL_BYTES).clamp(SMALL_BUNDLE, MAX_BUNDLE);
        let (messages, overhead) = (delivery.messages(), 1 + bundling.overhead);
        let used =
            payload.len() + usize::from(!delivery.is_bundle()) + bundling.overhead * usize::from(messages);
        let room = limit.checked_sub(used).filter(|&room| room >= overhead + bytes.len())?;
        let (mut buffer, is_bundle) = (std::mem::take(&mut payload.buffer), delivery.is_bundle());
        let is_added = self.add_member((to, queued), (&mut buffer, is_bundle), bytes).is_some();
        // A member that needs a larger block must come this way again, where that is paid for.
        let room = (room - overhead - bytes.len()).min(buffer.capacity() - buffer.len());
        let Some(Command::Send { payload, .. }) = self.commands.unpublished(position) else { return None };
        if !is_added {
            payload.buffer = buffer;
            return None;
        }
        self.open_bundle = Some(OpenBundle {
            to,
            delivery: new_delivery,
            position,
            payload: buffer,
            messages: messages + 1,
            longest_member,
            overhead,
            room,
        });
        Some(())
    }

    /// Adds a message to a payload, if the connection may have the block that this needs.
    fn add_member(
        &mut self,
        (to, queued): (ConnectionId, &mut QueuedSends),
        (buffer, is_bundle): (&mut Buffer, bool),
        member: &[u8],
    ) -> Option<()> {
        let len = buffer.len() + usize::from(!is_bundle) + 1 + member.len();
        let before = if buffer.is_borrowed() { Funding::Surplus } else { Funding::Reserve };
        self.ledger.credit(&mut queued.account, buffer);
        let funding = self.fund(to, &queued.account, Pool::growable_capacity(len)).ok().filter(|_| {
            (is_bundle || make_bundle(&mut self.pool, buffer).is_some())
                && append(&mut self.pool, buffer, member).is_some()
        });
        self.ledger.charge(&mut queued.account, buffer, funding.unwrap_or(before));
        funding.map(drop)
    }

    /// Puts the open bundle's bytes back into its command.
    #[inline]
    pub(super) fn close_bundle(&mut self) {
        if let Some(open) = self.open_bundle.take()
            && let Some(Command::Send { delivery, payload, .. }) = self.commands.unpublished(open.position)
        {
            (*delivery, payload.buffer) = (open.delivery.bundle_of(open.messages), open.payload);
        }
    }
}
