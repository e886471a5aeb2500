//! The network's side of a host: one shard's endpoint, and its ends of the queues.

use crate::datagram::Outbox;
use crate::memory::queue::Consumer;
use crate::memory::{Budget, OutOfMemory};
use crate::protocol::{AnyEndpoint, Endpoint, Order, Wire, with_endpoint};
use crate::time::{Micros, NEVER};

/// Sends a full outbox and returns the time, unless the pass has sent its share.
pub(crate) type MakeRoom<'a> = dyn FnMut(&mut Outbox) -> Option<Micros> + 'a;

pub(crate) struct Core {
    pub endpoint: AnyEndpoint,
    /// From each worker.
    orders: Box<[Consumer<Order>]>,
    /// By slot, how many orders of the batch in hand are still to come.
    orders_left: Box<[u32]>,
}

impl Core {
    pub(super) fn new(
        endpoint: AnyEndpoint,
        orders: Vec<Consumer<Order>>,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self { orders_left: budget.filled(endpoint.cx().slots, || 0)?, orders: orders.into(), endpoint })
    }

    /// Takes what the game has flushed, and what it has handed back. Without `make_room`, messages
    /// are only queued.
    ///
    /// The handed-back events are noted before the orders and acted on after them. So every order
    /// for an ended connection has been seen by the time that its slot is free.
    pub fn take_from_game(&mut self, outbox: &mut Outbox, mut make_room: Option<&mut MakeRoom>) {
        for (worker, orders) in self.orders.iter_mut().enumerate() {
            with_endpoint!(&mut self.endpoint, endpoint => {
                endpoint.env.cx.uplink.post.routes[worker].notices.refresh();
                orders.fetch();
                endpoint.env.cx.uplink.observe_tick();
                obey_batch(endpoint, (worker, orders), &mut self.orders_left, outbox, make_room.as_deref_mut());
                retire_notices(endpoint, worker);
            });
        }
    }

    /// Whether [`take_from_game`](Self::take_from_game) would find anything.
    pub fn has_input(&self) -> bool {
        self.orders.iter().any(Consumer::has_more)
            || self.endpoint.cx().uplink.post.routes.iter().any(|route| route.notices.has_released())
    }

    /// Shows the game what has happened, and names each worker that should be woken.
    pub fn publish(&mut self, wake: impl FnMut(usize)) {
        let cx = self.endpoint.cx_mut();
        let uplink = &mut cx.uplink;
        uplink.show_room();
        uplink.post.publish(&uplink.board, wake);
        uplink.post.check_progress(&uplink.board, cx.now, cx.rules.stall_timeout);
    }
}

/// A connection's packets are written right after its last order, while all that they need is in the cache.
fn obey_batch<W: Wire>(
    endpoint: &mut Endpoint<W>,
    (worker, orders): (usize, &mut Consumer<Order>),
    orders_left: &mut [u32],
    outbox: &mut Outbox,
    mut make_room: Option<&mut MakeRoom>,
) {
    orders.batch().filter_map(Order::slot).for_each(|slot| orders_left[slot as usize] += 1);
    while let Some(order) = orders.pop() {
        // The game chooses the slot of a dialled connection, and may have freed it only just now.
        if matches!(order, Order::Connect { .. }) {
            endpoint.env.cx.uplink.post.routes[worker].notices.refresh();
            retire_notices(endpoint, worker);
        }
        let slot = order.slot();
        endpoint.obey(order, outbox);
        let Some(slot) = slot else { continue };
        orders_left[slot as usize] -= 1;
        if orders_left[slot as usize] > 0 {
            continue;
        }
        orders.batch().next().into_iter().for_each(|next| endpoint.expect_order(next));
        let Some(make_room) = &mut make_room else { continue };
        if outbox.is_full() {
            let Some(now) = make_room(outbox) else { continue };
            endpoint.env.cx.now = now;
        }
        endpoint.attend(slot, outbox);
    }
}

fn retire_notices<W: Wire>(endpoint: &mut Endpoint<W>, worker: usize) {
    while let Some(notice) = endpoint.env.cx.uplink.post.routes[worker].notices.reclaim() {
        endpoint.env.cx.uplink.post.routes[worker].unread_since = NEVER;
        endpoint.retire(notice);
    }
}
