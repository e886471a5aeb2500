//! Queues messages. Credit is debited here, on the game thread, so "full" is answered at once.

use super::outlet::Outlet;
use super::roster::{Queued, State};
use super::{ConnectionId, Host};
use crate::bits::{self, Pack};
use crate::delivery::bundle::MAX_MEMBER;
use crate::delivery::{CHANNELS, Delivery, GiveUp, Rules};
use crate::error::SendError;
use crate::memory::Buffer;

impl Host {
    /// Queues a message until the next [`flush`](Self::flush) or poll. It never blocks.
    ///
    /// `delivery` is a [`Mode`](crate::Mode), or a [`Delivery`] with a channel and options.
    #[inline]
    pub fn send(
        &mut self,
        to: ConnectionId,
        delivery: impl Into<Delivery>,
        bytes: &[u8],
    ) -> Result<(), SendError> {
        let delivery = delivery.into();
        check_start(&self.config.rules, bytes)?;
        match self.join(to, bytes.len(), |outlet, _, _| outlet.extend_streak(to, delivery, bytes)) {
            Some(()) => Ok(()),
            None => self.send_anew(to, delivery, bytes),
        }
    }

    /// Sends a message that is not like the one before it.
    fn send_anew(&mut self, to: ConnectionId, delivery: Delivery, bytes: &[u8]) -> Result<(), SendError> {
        let delivery = self.check(delivery, bytes.len())?;
        match self
            .join(to, bytes.len(), |outlet, queued, rules| outlet.bundle(to, queued, delivery, bytes, rules))
        {
            Some(()) => Ok(()),
            None => self.queue(to, delivery, bytes.len(), |outlet| outlet.store(bytes)),
        }
    }

    /// As [`send`](Self::send), with the message written straight into the queue. `write` gets
    /// `capacity` zeroed bytes, and returns how many of them are the message.
    pub fn send_with(
        &mut self,
        to: ConnectionId,
        delivery: impl Into<Delivery>,
        capacity: usize,
        write: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), SendError> {
        let delivery = self.check(delivery.into(), capacity)?;
        // A small one is better copied, so that it can join a bundle.
        if let Some(bytes) = [0; MAX_MEMBER].get_mut(..capacity) {
            let len = write(bytes).min(capacity);
            return self.send(to, delivery, &bytes[..len]);
        }
        let mut write = Some(write);
        self.queue(to, delivery, capacity, |outlet| {
            write.as_ref()?;
            outlet.store_with(capacity, |bytes| write.take().map_or(0, |write| write(bytes)))
        })
    }

    /// As [`send`](Self::send), for a value that the peer reads with [`Message::unpack`](crate::Message::unpack).
    /// The value is not changed.
    pub fn send_packed(
        &mut self,
        to: ConnectionId,
        delivery: impl Into<Delivery>,
        value: &mut impl Pack,
    ) -> Result<(), SendError> {
        let len = bits::measure(value)?;
        self.send_with(to, delivery, len, |bytes| bits::write(value, bytes).unwrap_or(0))
    }

    /// Counts a message of an open connection as queued, if `add` has put it in a bundle.
    #[inline(always)]
    fn join(
        &mut self,
        to: ConnectionId,
        len: usize,
        add: impl FnOnce(&mut Outlet, &Queued, &Rules) -> Option<()>,
    ) -> Option<()> {
        let queued = &mut self.roster.get_mut(to).filter(|entry| entry.state == State::Open)?.queued;
        add(&mut self.outlets[to.shard()], queued, &self.config.rules)?;
        queued.add_to_bundle(len, self.tick);
        Some(())
    }

    /// Queues one message for several connections, with one copy of it for each shard. Returns for
    /// how many; `on_failure` hears of each of the others.
    pub fn send_to_many(
        &mut self,
        recipients: impl IntoIterator<Item = ConnectionId>,
        delivery: impl Into<Delivery>,
        bytes: &[u8],
        on_failure: impl FnMut(ConnectionId, SendError),
    ) -> Result<usize, SendError> {
        let mut recipients = recipients.into_iter();
        self.send_shared(|_| recipients.next(), delivery.into(), bytes, on_failure)
    }

    /// As [`send_to_many`](Self::send_to_many), to all [`connections`](Self::connections).
    pub fn broadcast(
        &mut self,
        delivery: impl Into<Delivery>,
        bytes: &[u8],
        on_failure: impl FnMut(ConnectionId, SendError),
    ) -> Result<usize, SendError> {
        let mut positions = 0..;
        self.send_shared(
            |host| host.connections().get(positions.next()?).copied(),
            delivery.into(),
            bytes,
            on_failure,
        )
    }

    fn send_shared(
        &mut self,
        mut next: impl FnMut(&Self) -> Option<ConnectionId>,
        delivery: Delivery,
        bytes: &[u8],
        mut on_failure: impl FnMut(ConnectionId, SendError),
    ) -> Result<usize, SendError> {
        let delivery = self.check(delivery, bytes.len())?;
        check_start(&self.config.rules, bytes)?;
        // A panic in the caller's closures may have left the last payload behind.
        self.drop_shared();
        let mut queued = 0;
        while let Some(to) = next(self) {
            match self.queue(to, delivery, bytes.len(), |outlet| outlet.store_shared(bytes)) {
                Ok(()) => queued += 1,
                Err(error) => on_failure(to, error),
            }
        }
        self.drop_shared();
        Ok(queued)
    }

    fn drop_shared(&mut self) {
        for outlet in self.outlets.iter_mut() {
            outlet.shared.take().into_iter().for_each(|payload| outlet.pool.free(payload));
        }
    }

    /// The checks that do not depend on the connection.
    #[inline]
    fn check(&self, delivery: Delivery, size: usize) -> Result<Delivery, SendError> {
        let (rules, stream) = (&self.config.rules, delivery.stream());
        if usize::from(stream.channel) >= CHANNELS {
            Err(SendError::NoSuchChannel(stream.channel))
        } else if rules.abilities.only_mode.is_some_and(|only| only != stream.mode) {
            Err(SendError::Unsupported("any mode but reliable"))
        } else if size > rules.max_size(stream) {
            Err(SendError::TooLarge { size, limit: rules.max_size(stream) })
        } else if !rules.allows_key(stream, delivery.key()) {
            Err(SendError::NoSuchKey(delivery.key().unwrap_or_default()))
        } else if stream.mode.is_sequenced() && has_unmarked_receipt(rules, &delivery) {
            Err(SendError::Unsupported("receipts for sequenced messages"))
        } else {
            with_limits(rules, delivery)
        }
    }

    #[inline]
    fn queue(
        &mut self,
        to: ConnectionId,
        delivery: Delivery,
        len: usize,
        mut store: impl FnMut(&mut Outlet) -> Option<Buffer>,
    ) -> Result<(), SendError> {
        self.roster.get_mut(to).filter(|entry| entry.state == State::Open).ok_or(SendError::NotConnected)?;
        let (outlet, channel) = (&mut self.outlets[to.shard()], self.config.rules.channel(delivery.stream()));
        check_split(&self.config.rules, &delivery, len, || outlet.status(to).unsplit_size())?;
        // A channel of raised priority has room beyond what a download can fill.
        let limit = self.config.send_queue_limit
            + if channel.priority > 0 { self.config.send_queue_limit / 4 } else { 0 };
        let payload = loop {
            let has_credit = outlet.has_credit(self.roster.queued_at(to.index()), limit, &delivery, len);
            if let Some(payload) = has_credit.then(|| store(outlet)).flatten() {
                break payload;
            } else if !outlet.has_spent() {
                outlet.want_room();
                return Err(SendError::Full);
            }
            outlet.collect_spent(&mut self.roster);
        };
        // One that was written in place is seen only now.
        if let Err(error) = check_start(&self.config.rules, outlet.pool.bytes(&payload)) {
            outlet.pool.free(payload);
            return Err(error);
        }
        let queued = self.roster.queued_at(to.index());
        queued.add(payload.len(), self.tick);
        outlet.order_send(to, queued, delivery, payload);
        Ok(())
    }
}

#[inline]
fn check_start(rules: &Rules, bytes: &[u8]) -> Result<(), SendError> {
    match (rules.abilities.least_first_byte, bytes.first()) {
        (Some(_), None) => Err(SendError::Empty),
        (Some(least), Some(&first)) if first < least => Err(SendError::ReservedByte(first)),
        _ => Ok(()),
    }
}

/// Whether the message asks for a receipt that its receiver will not know of.
#[inline]
fn has_unmarked_receipt(rules: &Rules, delivery: &Delivery) -> bool {
    !rules.abilities.marks_receipts && delivery.receipt().is_some()
}

/// Refuses a message that would have to be split, and may not be.
#[inline]
fn check_split(
    rules: &Rules,
    delivery: &Delivery,
    size: usize,
    unsplit_size: impl Fn() -> usize,
) -> Result<(), SendError> {
    if !rules.splits(delivery.stream()) && size > unsplit_size() {
        Err(SendError::TooLarge { size, limit: unsplit_size() })
    } else if has_unmarked_receipt(rules, delivery) && !delivery.mode().is_reliable() && size > unsplit_size()
    {
        Err(SendError::Unsupported("receipts for unreliable messages that are split"))
    } else {
        Ok(())
    }
}

/// Holds a message's deadline and resend limit to what the protocol can do, and adds its default.
#[inline]
fn with_limits(rules: &Rules, delivery: Delivery) -> Result<Delivery, SendError> {
    let is_limited = || delivery.has_resend_limit() || delivery.deadline().is_some();
    if rules.abilities.give_up == GiveUp::Never && delivery.mode().is_reliable() && is_limited() {
        return Err(SendError::Unsupported("deadlines or resend limits for reliable messages"));
    }
    let default = rules.abilities.max_resends.filter(|_| !delivery.has_resend_limit());
    Ok(default.map_or(delivery, |resends| delivery.with_max_resends(resends)))
}
