//! The game's loop: publishes its commands, releases the last batch of events, and fetches the next.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::Host;
use super::events::Events;
use super::server_clock::ShownClock;
use crate::base::Error;
use crate::base::time::{NEVER, micros};
use crate::queues::{CommandSender, EventKind, EventReceiver};

impl Host {
    /// Flushes, and returns the events that have come since the last poll. It never waits.
    ///
    /// Dropping the events and then polling or flushing releases their memory, which is what lets the
    /// peers send more.
    pub fn poll(&mut self) -> Result<Events, Error> {
        self.wait(Duration::ZERO)
    }

    /// As [`poll`](Self::poll), but waits up to `timeout` for an event. After a send was answered
    /// with "full", it also returns when there is room again.
    pub fn wait(&mut self, timeout: Duration) -> Result<Events, Error> {
        if Arc::get_mut(&mut self.receivers).is_none() {
            return Err(Error::EventsHeld);
        } else if std::mem::take(&mut self.repeats_batch) {
            return Ok(Events(Arc::clone(&self.receivers)));
        }
        self.publish(!self.flushes);
        let outcome = self.wait_for_events(timeout);
        // A shard that has stopped may have left events, such as the last of a drain. They come first.
        if let Ok(()) | Err(Error::ShardFailed { .. }) = outcome {
            self.fetch_events();
        }
        if !self.has_batch {
            outcome?;
        }
        Ok(Events(Arc::clone(&self.receivers)))
    }

    fn wait_for_events(&mut self, timeout: Duration) -> Result<(), Error> {
        self.driver.run()?;
        // A host that cannot wait is on a shard's thread.
        if self.driver.can_wait() {
            self.senders.iter().for_each(|sender| sender.stats().repeating_error.log_once());
        }
        let (receivers, senders) = (&self.receivers, &self.senders);
        let ready = || {
            receivers.iter().any(EventReceiver::has_more)
                || senders.iter().any(CommandSender::has_wanted_room)
        };
        if timeout.is_zero() || ready() {
            Ok(())
        } else {
            self.driver.wait(self.driver.now() + micros(timeout), &ready)
        }
    }

    /// Flushes, and waits up to `timeout` for any queued message to be finished with. Events stay
    /// where they are, so it can be called while some are held.
    pub fn wait_for_room(&mut self, timeout: Duration) -> Result<(), Error> {
        self.publish(false);
        self.senders.iter().for_each(CommandSender::want_room);
        self.driver.run()?;
        let senders = &self.senders;
        self.driver.wait(self.driver.now() + micros(timeout), &|| {
            senders.iter().any(CommandSender::has_wanted_room)
        })?;
        self.collect_completions();
        self.signal_waiting_events();
        Ok(())
    }

    /// Passes what has been queued to the network, and ends a tick.
    pub fn flush(&mut self) {
        self.flushes = true;
        self.publish(true);
        self.signal_waiting_events();
    }

    /// A descriptor for the game's own event loop. After each poll, it becomes readable when the next
    /// has events. Wait on it for at most [`next_timeout`](Self::next_timeout).
    ///
    /// Only hosts with shards, and polled clients on Linux's own back end, have one.
    #[cfg(unix)]
    pub fn event_fd(&mut self) -> Option<std::os::fd::BorrowedFd<'_>> {
        self.driver.event_fd()
    }

    /// How long a polled host can go without a poll if no datagram arrives. Its resends, acks and
    /// keep-alives run only inside its calls, so ask again after each poll or flush.
    ///
    /// `None` means no limit, as on a host whose shards have threads of their own.
    pub fn next_timeout(&self) -> Option<Duration> {
        let deadline = self.driver.next_deadline();
        (deadline != NEVER).then(|| Duration::from_micros(deadline.saturating_sub(self.driver.now())))
    }

    fn signal_waiting_events(&mut self) {
        if self.receivers.iter().any(EventReceiver::has_more) {
            self.driver.signal_event_fd();
        }
    }

    /// Publishes the commands, and then releases the events. In that order, a shard has every command for a
    /// connection by the time that it learns that its slot is free.
    pub(super) fn publish(&mut self, ends_tick: bool) {
        if self.has_redirected && Arc::get_mut(&mut self.receivers).is_some() {
            self.has_redirected = false;
            self.release_redirected();
        }
        if ends_tick || self.senders.iter().any(CommandSender::has_unflushed) {
            self.tick = self.tick.wrapping_add(1);
            self.senders.iter().for_each(|sender| sender.publish_tick(self.tick));
        }
        self.senders.iter_mut().for_each(CommandSender::publish);
        if self.has_batch && !self.repeats_batch {
            self.release_events();
        }
        self.wake_shards();
    }

    fn wake_shards(&mut self) {
        for (shard, sender) in self.senders.iter_mut().enumerate() {
            if sender.take_wake(self.config.rules.receive_window) {
                self.driver.wake(shard);
            }
        }
    }

    /// Does nothing while the game holds the events.
    fn release_events(&mut self) {
        let Some(receivers) = Arc::get_mut(&mut self.receivers) else { return };
        self.table.free_ended(|connection| self.senders[connection.shard()].on_connection_ended(connection));
        for (receiver, sender) in receivers.iter_mut().zip(self.senders.iter_mut()) {
            receiver.release();
            sender.on_events_released();
        }
        self.has_batch = false;
    }

    fn fetch_events(&mut self) {
        let Some(receivers) = Arc::get_mut(&mut self.receivers) else { return };
        let mut has_postponed = false;
        for (receiver, sender) in receivers.iter_mut().zip(self.senders.iter_mut()) {
            if !sender.renew_slot_permits() {
                has_postponed = true;
                continue;
            }
            self.has_batch |= receiver.fetch();
            for record in receiver.batch() {
                sender.on_event_fetched(&record.kind);
                match record.kind {
                    EventKind::Message { .. } => {}
                    EventKind::Draining { code } => {
                        self.table.start_closing(receiver.connection(record));
                        sender.close(receiver.connection(record), code);
                    }
                    EventKind::RedirectAccepted => self.has_redirected = true,
                    EventKind::Redirected { .. } => {
                        self.server_clocks[receiver.connection(record).index()] = ShownClock::default();
                        self.table.on_event(receiver.connection(record), &record.kind);
                    }
                    _ => self.table.on_event(receiver.connection(record), &record.kind),
                }
            }
        }
        // The game sees nothing of a drain's event, so it has no reason to flush the answer itself.
        if self.senders.iter().any(CommandSender::has_unflushed) {
            self.senders.iter_mut().for_each(CommandSender::publish);
            self.wake_shards();
        }
        if has_postponed {
            self.signal_waiting_events();
        }
        // After the events, so that a slot's new connection starts with its old one's messages gone.
        self.collect_completions();
    }

    fn collect_completions(&mut self) {
        for sender in self.senders.iter_mut() {
            self.table.collect_completions(sender);
            self.got_room |= sender.take_wanted_room();
        }
    }
}

/// What the async side needs.
impl Host {
    pub(crate) fn set_waker(&mut self, waker: Waker) -> Result<(), Error> {
        self.driver.set_waker(waker)
    }

    /// Asks to be woken for the next events, and reports a shard that has failed.
    pub(crate) fn check_driver(&mut self) -> Result<(), Error> {
        self.driver.run()
    }

    /// Has the next poll return the last one's events again.
    pub(crate) fn repeat_batch(&mut self) {
        self.repeats_batch = true;
    }

    /// Returns whether the room that a sender wanted has come.
    pub(crate) fn flush_and_take_room(&mut self) -> bool {
        self.publish(false);
        self.collect_completions();
        std::mem::take(&mut self.got_room)
    }
}
