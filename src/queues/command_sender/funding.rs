//! Decides whether a connection may queue one more message, and at whose expense.

use super::{CommandSender, QueuedSends};
use crate::base::memory::{Buffer, PAGE};
use crate::base::{ConnectionId, Shortage};
use crate::config::limits::{LARGE_POOL_RESERVE, OFFER_THRESHOLD};
use crate::queues::ledger::{Account, Funding, PoolPart};

/// A message that `send` is about to store.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub to: ConnectionId,
    pub len: usize,
    /// The connection's limit. The message itself may exceed it, so that none is too large to send.
    pub limit: usize,
    pub needs_receipt: bool,
    /// Its bytes go to other connections too.
    pub is_shared: bool,
}

/// Leave to store one message.
#[derive(Clone, Copy)]
pub(crate) struct Allowance(pub(super) Funding);

impl Allowance {
    /// A reserve is its connection's alone, so what comes out of it is a copy.
    pub fn may_share(self) -> bool {
        self.0 == Funding::Surplus
    }
}

impl CommandSender {
    #[inline]
    pub fn may_send(&mut self, queued: &QueuedSends, request: &Request) -> Result<Allowance, Shortage> {
        if queued.cost_like(request.len) >= request.limit {
            return Err(Shortage::ConnectionQueue);
        } else if !self.has_send_permits(request.needs_receipt) {
            return Err(Shortage::SendQueue);
        }
        let is_stored = request.is_shared && self.staged.is_some();
        if request.is_shared && self.may_borrow(request.to, &queued.account, request.len, is_stored).is_ok() {
            return Ok(Allowance(Funding::Surplus));
        }
        self.fund(request.to, &queued.account, request.len).map(Allowance)
    }

    /// What was written in place may have turned out small, and is then from another part of the pool.
    #[inline]
    pub fn confirm(
        &mut self,
        queued: &QueuedSends,
        request: &Request,
        (buffer, allowance): (Buffer, Allowance),
    ) -> Result<(Buffer, Allowance), Shortage> {
        if PoolPart::for_size(buffer.len()) == PoolPart::for_size(request.len) {
            return Ok((buffer, allowance));
        }
        match self.fund(request.to, &queued.account, buffer.len()) {
            Ok(funding) => Ok((buffer, Allowance(funding))),
            Err(shortage) => {
                self.free(buffer);
                Err(shortage)
            }
        }
    }

    #[inline]
    pub(super) fn fund(&self, to: ConnectionId, account: &Account, len: usize) -> Result<Funding, Shortage> {
        match self.ledger.reserve_after(account, len) {
            Some(_) => Ok(Funding::Reserve),
            None => self.may_borrow(to, account, len, false).map(|()| Funding::Surplus),
        }
    }

    fn may_borrow(
        &self,
        to: ConnectionId,
        account: &Account,
        len: usize,
        is_stored: bool,
    ) -> Result<(), Shortage> {
        let is_backed_up = || self.stats.backlogs.has_any(self.slot(to));
        // A receipt keeps its cell until the game has read it, which is after its record is free.
        let in_receipts = self.completion_permits.len().saturating_sub(self.receipt_permits.len());
        let lends = |part: PoolPart, withheld: usize, is_stored: bool| {
            self.ledger.lends((&self.pool, account), (part, len), (withheld, is_stored), is_backed_up)
        };
        match PoolPart::for_size(len) {
            _ if !lends(PoolPart::Records, in_receipts, false) => Err(Shortage::SendQueue),
            part if lends(part, 0, is_stored) => Ok(()),
            PoolPart::Large if account.borrowed(PoolPart::Large) > 0 => Err(Shortage::LargeSendPool),
            PoolPart::Large if is_stored || self.lends_first_large(len, is_backed_up) => Ok(()),
            PoolPart::Large => Err(Shortage::LargeSendPool),
            _ => Err(Shortage::SmallSendPool),
        }
    }

    /// One large message can be most of the arena, so a connection's first is not held to a share. The end
    /// of the arena is for messages that leave as much as they take, so that smaller ones pass larger ones.
    fn lends_first_large(&self, len: usize, is_backed_up: impl FnOnce() -> bool) -> bool {
        let (total, largest) = (self.ledger.surplus(PoolPart::Large), self.stats.capacity.send.largest);
        let kept = (total / 16).min(total - largest.next_multiple_of(PAGE));
        let left = self.ledger.free(&self.pool, PoolPart::Large).saturating_sub(len);
        left >= kept || left >= len && !is_backed_up()
    }

    /// Messages that need no offer start at the end of the arena, so that they do not cut it up.
    #[inline]
    pub(super) fn allocate(&mut self, len: usize) -> Option<Buffer> {
        let end = self.ledger.surplus(PoolPart::Large);
        (PAGE + 1..=OFFER_THRESHOLD)
            .contains(&len)
            .then(|| self.pool.allocate_within(len, end - LARGE_POOL_RESERVE..end))
            .flatten()
            .or_else(|| self.pool.allocate(len))
    }

    /// Notes a refusal, for the game, for the metrics and for the shard.
    pub fn refuse(&self, queued: &mut QueuedSends, shortage: Shortage) {
        queued.shortage = Some(shortage);
        let part = if shortage == Shortage::LargeSendPool { PoolPart::Large } else { PoolPart::Records };
        let is_blameless = shortage != Shortage::ConnectionQueue && queued.account.borrowed(part) == 0;
        self.worker_stats().count_refusal(shortage, is_blameless);
        self.want_room();
    }

    /// Whether half of any part of the surplus is lent.
    pub(super) fn is_tight(&self) -> bool {
        [PoolPart::Records, PoolPart::Small, PoolPart::Large]
            .into_iter()
            .any(|part| self.ledger.free(&self.pool, part) < self.ledger.surplus(part) / 2)
    }
}
