//! Queues messages. The limits are checked here, on the game thread, so "full" is answered at once.

use super::Host;
use super::connections::ConnectionState;
use crate::base::bits::{self, Pack};
use crate::base::bundle::MAX_MEMBER;
use crate::base::memory::{Buffer, PAGE};
use crate::base::{CHANNELS, ConnectionId, Delivery, SendError, Shortage};
use crate::config::{DeliveryRules, GiveUp};
use crate::queues::{Allowance, CommandSender, QueuedSends, Request};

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
        check_first_byte(&self.config.rules, bytes)?;
        match self.add_to_bundle(to, delivery, bytes.len(), |sender, _, _| {
            sender.extend_bundle(to, delivery, bytes)
        }) {
            Some(()) => Ok(()),
            None => self.send_unlike_last(to, delivery, bytes),
        }
    }

    /// Sends a message that is not like the one before it.
    fn send_unlike_last(
        &mut self,
        to: ConnectionId,
        delivery: Delivery,
        bytes: &[u8],
    ) -> Result<(), SendError> {
        let delivery = self.check(delivery, bytes.len())?;
        match self.add_to_bundle(to, delivery, bytes.len(), |sender, queued, rules| {
            sender.bundle(to, queued, delivery, bytes, rules)
        }) {
            Some(()) => Ok(()),
            None => self.queue(to, delivery, (bytes.len(), false), |sender, _| sender.store(bytes)),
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
        self.queue(to, delivery, (capacity, false), |sender, _| {
            write.as_ref()?;
            sender.store_with(capacity, |bytes| write.take().map_or(0, |write| write(bytes)))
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
    fn add_to_bundle(
        &mut self,
        to: ConnectionId,
        delivery: Delivery,
        len: usize,
        add: impl FnOnce(&mut CommandSender, &mut QueuedSends, &DeliveryRules) -> Option<()>,
    ) -> Option<()> {
        let queued = &mut self.table.get_mut(to).filter(|entry| entry.state == ConnectionState::Open)?.queued;
        add(&mut self.senders[to.shard()], queued, &self.config.rules)?;
        queued.add(len);
        self.table.unflushed.add(to.index(), delivery.channel(), len, self.tick);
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
        check_first_byte(&self.config.rules, bytes)?;
        // A panic in the caller's closures may have left the last payload behind.
        self.drop_shared();
        let mut queued = 0;
        while let Some(to) = next(self) {
            match self.queue(to, delivery, (bytes.len(), true), |sender, allowance| {
                if allowance.may_share() { sender.store_shared(bytes) } else { sender.store(bytes) }
            }) {
                Ok(()) => queued += 1,
                Err(error) => on_failure(to, error),
            }
        }
        self.drop_shared();
        Ok(queued)
    }

    fn drop_shared(&mut self) {
        self.senders.iter_mut().for_each(CommandSender::drop_staged);
    }

    /// The checks that do not depend on the connection.
    #[inline]
    fn check(&self, delivery: Delivery, size: usize) -> Result<Delivery, SendError> {
        let (rules, stream) = (&self.config.rules, delivery.stream());
        if usize::from(stream.channel) >= CHANNELS {
            Err(SendError::NoSuchChannel(stream.channel))
        } else if rules.capabilities.only_mode.is_some_and(|only| only != stream.mode) {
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
        (len, is_shared): (usize, bool),
        mut store: impl FnMut(&mut CommandSender, Allowance) -> Option<Buffer>,
    ) -> Result<(), SendError> {
        match self.table.get_mut(to).map(|entry| entry.state) {
            Some(ConnectionState::Open) => {}
            Some(ConnectionState::Redirected) if !delivery.mode().is_reliable() => {}
            _ => return Err(SendError::NotConnected),
        }
        let (sender, channel) = (&mut self.senders[to.shard()], self.config.rules.channel(delivery.stream()));
        check_split(&self.config.rules, &delivery, len, || sender.connection_stats(to).unsplit_size())?;
        // A channel of raised priority gets a quarter more, so that a download cannot block it.
        let limit = self.config.send_queue_limit
            + if channel.priority > 0 { self.config.send_queue_limit / 4 } else { 0 };
        let request = Request { to, len, limit, needs_receipt: delivery.is_reportable(), is_shared };
        let (buffer, allowance) = loop {
            let queued = self.table.queued_at(to.index());
            let stored = sender.may_send(queued, &request).and_then(|allowance| {
                let shortage = if len > PAGE { Shortage::LargeSendPool } else { Shortage::SmallSendPool };
                let buffer = store(sender, allowance).ok_or(shortage)?;
                sender.confirm(queued, &request, (buffer, allowance))
            });
            match stored {
                Ok(stored) => break stored,
                Err(_) if sender.has_completions() => self.table.collect_completions(sender),
                Err(shortage) => {
                    sender.refuse(queued, shortage);
                    return Err(SendError::Full);
                }
            }
        };
        // A message that was written in place can be checked only now.
        let (size, limit) = (buffer.len(), sender.peer_limit(to, delivery.stream()));
        let fits_peer = if size <= limit { Ok(()) } else { Err(SendError::TooLarge { size, limit }) };
        if let Err(error) = fits_peer.and(check_first_byte(&self.config.rules, sender.bytes(&buffer))) {
            sender.free(buffer);
            return Err(error);
        }
        sender.send((to, self.table.queued_at(to.index())), delivery, (buffer, allowance));
        self.table.unflushed.add(to.index(), delivery.channel(), size, self.tick);
        Ok(())
    }

    /// What had run out when `send` last answered [`Full`](SendError::Full) for this connection.
    ///
    /// ```no_run
    /// # fn send(server: &mut tickwire::Server, player: tickwire::ConnectionId, map: &[u8]) {
    /// if server.send(player, tickwire::Mode::ReliableOrdered, map) == Err(tickwire::SendError::Full)
    ///     && let Some(shortage) = server.shortage(player)
    /// {
    ///     println!("the map must wait: {shortage}");
    /// }
    /// # }
    /// ```
    pub fn shortage(&self, connection: ConnectionId) -> Option<Shortage> {
        self.table.connected(connection)?.queued.shortage
    }
}

#[inline]
fn check_first_byte(rules: &DeliveryRules, bytes: &[u8]) -> Result<(), SendError> {
    match (rules.capabilities.least_first_byte, bytes.first()) {
        (Some(_), None) => Err(SendError::Empty),
        (Some(least), Some(&first)) if first < least => Err(SendError::ReservedByte(first)),
        _ => Ok(()),
    }
}

/// Whether the message asks for a receipt that its receiver will not know of.
#[inline]
fn has_unmarked_receipt(rules: &DeliveryRules, delivery: &Delivery) -> bool {
    !rules.capabilities.marks_receipts && delivery.receipt().is_some()
}

/// Refuses a message that would have to be split, and may not be.
#[inline]
fn check_split(
    rules: &DeliveryRules,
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
fn with_limits(rules: &DeliveryRules, delivery: Delivery) -> Result<Delivery, SendError> {
    let is_limited = || delivery.has_resend_limit() || delivery.deadline().is_some();
    if rules.capabilities.give_up == GiveUp::Never && delivery.mode().is_reliable() && is_limited() {
        return Err(SendError::Unsupported("deadlines or resend limits for reliable messages"));
    }
    let default = rules.capabilities.max_resends.filter(|_| !delivery.has_resend_limit());
    Ok(default.map_or(delivery, |resends| delivery.with_max_resends(resends)))
}
