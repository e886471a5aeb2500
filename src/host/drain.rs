//! Takes a server out of service without losing the messages that it has accepted.

use std::time::Duration;

use super::event::Event;
use super::server::Server;
use crate::base::time::micros;
use crate::base::{Counter, Error, Resource};
use crate::queues::{Command, CommandSender};

/// How long after the deadline the close packets may take.
pub(crate) const DRAIN_GRACE: Duration = Duration::from_secs(1);
/// Other workers' connections end without an event for this one, so it looks this often.
const RECHECK: Duration = Duration::from_millis(10);

impl Server {
    /// Admits nobody from now on, and closes every connection with `code` once its reliable
    /// messages are acknowledged, or after `deadline`. Returns when all are gone, at most a second
    /// later than that, with the number that were not closed cleanly.
    ///
    /// It covers the connections of every [`Worker`](crate::Worker). Each of those closes at its worker's
    /// next poll, so what the worker has sent until then is delivered too. Give it a deadline longer than the
    /// time between their polls. Each worker gets its last events from its own polls, even once the server is dropped.
    ///
    /// `on_event` gets this worker's last events, among them the messages that were still on their way.
    pub fn drain(
        &mut self,
        code: u32,
        deadline: Duration,
        mut on_event: impl FnMut(Event),
    ) -> Result<usize, Error> {
        let end = self.clock().saturating_add(deadline).saturating_add(DRAIN_GRACE);
        let unclean_before = self.counters().get(Counter::UncleanDisconnects);
        let mut has_begun = false;
        loop {
            has_begun = has_begun || self.begin_drain(code, deadline).is_ok();
            let is_drained = has_begun && self.is_drained();
            self.wait(if is_drained { Duration::ZERO } else { RECHECK })?.iter().for_each(&mut on_event);
            if is_drained && self.connections().is_empty() || self.clock() >= end || !self.driver.can_wait() {
                return Ok(self.monitor.unclean_since(unclean_before));
            }
        }
    }

    /// Starts what [`drain`](Self::drain) does, for a game that goes on polling by itself until
    /// [`is_drained`](Self::is_drained). In the simulator only this one makes sense.
    pub fn begin_drain(&mut self, code: u32, deadline: Duration) -> Result<(), Error> {
        self.send_to_all_shards(1, |_| Command::Drain { code, timeout: micros(deadline) })?;
        self.table.start_draining();
        self.flush();
        Ok(())
    }

    /// Whether the shards have acted on every command and have no connection left, of any worker.
    pub fn is_drained(&self) -> bool {
        self.senders.iter().all(CommandSender::is_consumed)
            && self.monitor.snapshot().used(Resource::Connections) == 0
    }
}
