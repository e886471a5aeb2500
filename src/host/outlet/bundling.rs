//! Packs the small messages that one connection is sent between two flushes into bundles.

use arrayvec::ArrayVec;

use super::Outlet;
use crate::delivery::bundle::{MAX_BUNDLE, MAX_MEMBER, SMALL_BUNDLE};
use crate::delivery::{Delivery, Resend, Rules};
use crate::host::roster::{ConnectionId, Queued};
use crate::memory::{Buffer, Pool};
use crate::protocol::Order;

/// What a bundle leaves of a datagram, for the acks and the credit that may go with it.
const CONTROL_ROOM: usize = 24;
const _: () = assert!(MAX_BUNDLE <= Pool::GROWTH);

/// The bundle that the last message joined. Games send to one connection many times in a row, so
/// its payload stays out of its order, with all that the next message must be checked against.
pub(super) struct Streak {
    to: ConnectionId,
    delivery: Delivery,
    /// Where its order is in the queue.
    position: usize,
    payload: Buffer,
    messages: u16,
    longest_member: usize,
    /// What a member takes on the wire beside its bytes, and how much more of that there is room for.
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
fn open_bundle(pool: &mut Pool, payload: &mut Buffer) -> Option<()> {
    let first = ArrayVec::<u8, MAX_MEMBER>::try_from(pool.bytes(payload)).ok()?;
    let alone = std::mem::replace(payload, pool.allocate_growable()?);
    pool.free(alone);
    append(pool, payload, &first)
}

impl Outlet {
    /// Adds a message to the bundle that the last one joined, if it is of the same kind and fits.
    #[inline(always)]
    pub fn extend_streak(&mut self, to: ConnectionId, delivery: Delivery, bytes: &[u8]) -> Option<()> {
        let streak = self.streak.as_mut().filter(|streak| {
            (streak.to, streak.delivery) == (to, delivery) && bytes.len() <= streak.longest_member
        })?;
        let room = streak.room.checked_sub(streak.overhead + bytes.len())?;
        append(&mut self.pool, &mut streak.payload, bytes)?;
        (streak.room, streak.messages) = (room, streak.messages + 1);
        Some(())
    }

    /// Adds a message to the connection's newest, if that has not been flushed and the two can
    /// travel as a bundle.
    #[inline]
    pub fn bundle(
        &mut self,
        to: ConnectionId,
        queued: &Queued,
        joiner: Delivery,
        bytes: &[u8],
        rules: &Rules,
    ) -> Option<()> {
        let (own_slot, bundling, stream) = (self.slot(to), rules.abilities.bundling?, joiner.stream());
        let (position, longest_member) =
            (queued.newest_order as usize, MAX_MEMBER.min(rules.max_size(stream)));
        // An every-tick channel's limit may be less than a bundle.
        if bytes.len() > longest_member || matches!(rules.channel(stream).resend, Resend::EveryTick { .. }) {
            return None;
        }
        self.end_streak();
        let Order::Send { slot, delivery, payload } = self.orders.unpublished(position)? else { return None };
        if *slot != own_slot || !joiner.joins(delivery) {
            return None;
        }
        // A split would multiply an unreliable bundle's loss.
        let may_fill = !bundling.may_shrink || stream.mode.is_reliable() && rules.splits(stream);
        let datagram = if may_fill { self.board.status(own_slot).unsplit_size() } else { 0 };
        let limit = datagram.saturating_sub(CONTROL_ROOM).clamp(SMALL_BUNDLE, MAX_BUNDLE);
        let (messages, overhead) = (delivery.messages(), 1 + bundling.overhead);
        let used =
            payload.len() + usize::from(!delivery.is_bundle()) + bundling.overhead * usize::from(messages);
        let room = limit.checked_sub(used).filter(|&room| room >= overhead + bytes.len())?;
        if !delivery.is_bundle() {
            open_bundle(&mut self.pool, payload)?;
        }
        let payload = std::mem::take(payload);
        self.streak = Some(Streak {
            to,
            delivery: joiner,
            position,
            payload,
            messages,
            longest_member,
            overhead,
            room,
        });
        self.extend_streak(to, joiner, bytes)
    }

    /// Puts the streak's payload back in its order.
    #[inline]
    pub(super) fn end_streak(&mut self) {
        if let Some(streak) = self.streak.take()
            && let Some(Order::Send { delivery, payload, .. }) = self.orders.unpublished(streak.position)
        {
            (*delivery, *payload) = (streak.delivery.bundle_of(streak.messages), streak.payload);
        }
    }
}
