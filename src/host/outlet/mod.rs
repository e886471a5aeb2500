//! The game thread's way to one shard: its orders, and the credit that bounds them.

mod bundling;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use bundling::Streak;

use super::roster::{ConnectionId, Queued, Roster};
use crate::delivery::{
    Board, Delivery, Desk, News, OFFER_THRESHOLD, Slot, Spent, Status, credit_cost, within_share,
};
use crate::error::SendError;
use crate::memory::queue::{Consumer, Producer};
use crate::memory::{Buffer, PAGE, Pool, Reserve};
use crate::protocol::Order;

/// Room in the queue that is kept for each slot's connect or accept, its close, and the close of
/// the connection before it.
pub(super) const RESERVED_ORDERS: usize = 3;

pub(super) struct Outlet {
    pub board: Arc<Board>,
    pub worker: usize,
    pub pool: Pool,
    /// The payload of a send to many, while that is under way.
    pub shared: Option<Buffer>,
    orders: Producer<Order>,
    spent: Consumer<Spent>,
    streak: Option<Streak>,
    /// The index of the shard's first connection.
    first_index: usize,
    reserved_orders: usize,
    /// How many more messages, and messages that may lead to a receipt, the shard has room for.
    messages_left: usize,
    receipts_left: usize,
    lent_receipts: usize,
    /// The credit that the lent events are worth, and that those handed back are since the last wake.
    lent_credit: usize,
    returned_credit: usize,
    /// Room has come back since the game was told "full", and no wait has returned since.
    got_room: bool,
    unflushed: bool,
    urgent: bool,
}

impl Outlet {
    pub fn new(
        board: Arc<Board>,
        worker: usize,
        first_index: usize,
        pool: Pool,
        (orders, spent): (Producer<Order>, Consumer<Spent>),
    ) -> Self {
        let capacity = board.capacity;
        let outlet = Self {
            board,
            worker,
            pool,
            shared: None,
            orders,
            spent,
            streak: None,
            first_index,
            reserved_orders: RESERVED_ORDERS * capacity.slots,
            messages_left: capacity.messages,
            receipts_left: capacity.messages,
            lent_receipts: 0,
            lent_credit: 0,
            returned_credit: 0,
            got_room: false,
            unflushed: false,
            urgent: false,
        };
        outlet.show_room();
        outlet
    }

    fn desk(&self) -> &Desk {
        &self.board.desks[self.worker]
    }

    #[inline]
    pub fn slot(&self, connection: ConnectionId) -> Slot {
        (connection.index() - self.first_index) as Slot
    }

    pub fn status(&self, connection: ConnectionId) -> &Status {
        self.board.status(self.slot(connection))
    }

    #[inline]
    pub fn has_room(&mut self, orders: usize) -> bool {
        self.orders.has_room(self.reserved_orders + orders)
    }

    pub fn order(&mut self, order: Order) -> Result<(), SendError> {
        self.has_room(1).then(|| self.order_reserved(order)).ok_or(SendError::Full)
    }

    /// Queues an order that has its room reserved, or checked.
    #[inline]
    pub fn order_reserved(&mut self, order: Order) {
        let queued = self.orders.send(order);
        debug_assert!(queued.is_ok(), "an order had no room set aside");
        self.unflushed = true;
    }

    /// Whether a connection may queue one more message. It may overdraw its own limit by that one,
    /// so no message is too large for the limit.
    #[inline]
    pub fn has_credit(&mut self, queued: &Queued, limit: usize, delivery: &Delivery, len: usize) -> bool {
        let free = self.pool.free_bytes();
        let fair = if len > PAGE {
            let held = queued.large_bytes as usize;
            held == 0 || (held < limit && within_share(held + len, free.large.saturating_sub(len)))
        } else {
            queued.small_cost() < limit && within_share(queued.small_cost(), free.small)
        };
        fair && self.messages_left > 0
            && within_share(queued.payloads as usize, self.messages_left)
            && (self.receipts_left > 0 || !delivery.is_reportable())
            && self.has_room(1)
    }

    /// Has `write` fill up to `capacity` zeroed bytes in place, and say how many it has used.
    pub fn store_with(&mut self, capacity: usize, write: impl FnOnce(&mut [u8]) -> usize) -> Option<Buffer> {
        let mut buffer = self.pool.allocate(capacity, Reserve::default())?;
        let bytes = self.pool.bytes_mut(&mut buffer);
        bytes.fill(0);
        let len = write(bytes);
        self.pool.shrink(buffer, len)
    }

    #[inline]
    pub fn store(&mut self, bytes: &[u8]) -> Option<Buffer> {
        let mut buffer = self.pool.allocate(bytes.len(), Reserve::default())?;
        self.pool.bytes_mut(&mut buffer).copy_from_slice(bytes);
        Some(buffer)
    }

    #[inline]
    pub fn order_send(&mut self, to: ConnectionId, queued: &mut Queued, delivery: Delivery, payload: Buffer) {
        self.end_streak();
        queued.newest_order = self.orders.position() as u32;
        self.debit(delivery.is_reportable());
        self.order_reserved(Order::Send { slot: self.slot(to), delivery, payload });
    }

    /// Another claim on the payload of a send to many, which is stored when it is first needed.
    pub fn store_shared(&mut self, bytes: &[u8]) -> Option<Buffer> {
        if self.shared.is_none() {
            self.shared = self.store(bytes);
        }
        Some(self.pool.share(self.shared.as_mut()?))
    }

    /// Debits a buffer that the shard will give back.
    #[inline]
    pub fn debit(&mut self, reportable: bool) {
        self.messages_left -= 1;
        self.receipts_left -= usize::from(reportable);
    }

    pub fn collect_spent(&mut self, roster: &mut Roster) {
        if !self.spent.fetch() {
            return;
        }
        self.got_room |= self.desk().wants_room.0.load(Relaxed);
        while let Some(Spent { slot, payload, messages, receipt_unused }) = self.spent.pop() {
            roster
                .queued_at(self.first_index + slot as usize)
                .remove(payload.len() - if messages > 1 { messages.into() } else { 0 }, messages);
            self.pool.free(payload);
            self.messages_left += 1;
            self.receipts_left += usize::from(receipt_unused);
        }
    }

    pub fn has_spent(&self) -> bool {
        self.spent.has_more()
    }

    pub fn want_room(&self) {
        if !self.desk().wants_room.0.load(Relaxed) {
            self.desk().wants_room.0.store(true, SeqCst);
        }
    }

    pub fn has_wanted_room(&self) -> bool {
        self.got_room || (self.desk().wants_room.0.load(Relaxed) && self.has_spent())
    }

    /// Returns whether room has come back that was wanted.
    pub fn end_wait(&mut self, roster: &mut Roster) -> bool {
        self.collect_spent(roster);
        self.show_room();
        if self.got_room {
            self.desk().wants_room.0.store(false, Relaxed);
        }
        std::mem::take(&mut self.got_room)
    }

    pub fn has_unflushed(&self) -> bool {
        self.unflushed
    }

    fn show_room(&self) {
        self.desk().send_room.set(self.messages_left, self.pool.free_bytes());
    }

    pub fn has_orders_waiting(&self) -> bool {
        !self.orders.is_consumed()
    }

    pub fn publish(&mut self) {
        self.end_streak();
        self.show_room();
        self.urgent |= self.orders.publish();
        self.unflushed = false;
    }

    #[inline]
    pub fn on_lent(&mut self, news: &News) {
        const WAKES: usize = u32::MAX as usize;
        let credit = match *news {
            News::Message { label, len, .. } if label.stream.mode.is_reliable() => {
                if len as usize > OFFER_THRESHOLD { WAKES } else { credit_cost(len as usize) as usize }
            }
            News::Left { .. } => WAKES,
            News::Receipt { .. } => return self.lent_receipts += 1,
            _ => 0,
        };
        self.lent_credit = self.lent_credit.saturating_add(credit);
    }

    pub fn on_handed_back(&mut self) {
        self.got_room |= self.lent_receipts > 0 && self.desk().wants_room.0.load(Relaxed);
        self.receipts_left += std::mem::take(&mut self.lent_receipts);
        self.returned_credit = self.returned_credit.saturating_add(std::mem::take(&mut self.lent_credit));
    }

    /// Whether the shard should be woken. Handed-back events can wait for its next pass, unless
    /// they are worth enough credit that a sender may be waiting for it.
    pub fn take_urgency(&mut self, receive_window: u32) -> bool {
        let urgent = std::mem::take(&mut self.urgent) || self.returned_credit >= receive_window as usize / 8;
        if urgent {
            self.returned_credit = 0;
        }
        urgent
    }
}
