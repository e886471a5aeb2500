//! Takes a server out of service without losing what it has promised to deliver.

use std::time::Duration;

use super::outlet::Outlet;
use super::{Event, Server};
use crate::delivery::{DisconnectReason, Resource};
use crate::error::Error;
use crate::protocol::Order;
use crate::time::micros;

/// How long after the deadline the closes themselves may take.
const FAREWELL: Duration = Duration::from_secs(1);
const RECHECK: Duration = Duration::from_millis(10);

impl Server {
    /// Admits nobody from now on, and closes every connection with `code` once its reliable
    /// messages are acknowledged, or after `deadline`. Returns when all are gone, at most a second
    /// later than that, with the number that were not closed cleanly.
    ///
    /// `on_event` gets the last events, among them the messages that were still on their way. Both
    /// it and the number leave out the connections that other workers have.
    pub fn drain(
        &mut self,
        code: u32,
        deadline: Duration,
        mut on_event: impl FnMut(Event),
    ) -> Result<usize, Error> {
        let (end, mut unclean) = (self.clock().saturating_add(deadline).saturating_add(FAREWELL), 0);
        let mut begun = false;
        loop {
            begun = begun || self.begin_drain(code, deadline).is_ok();
            let is_empty = begun && self.is_drained();
            let events = self.wait(if is_empty { Duration::ZERO } else { RECHECK })?;
            for event in &events {
                if let Event::Disconnected(_, reason) = event {
                    unclean += usize::from(!matches!(
                        reason,
                        DisconnectReason::Closed(_) | DisconnectReason::ClosedByPeer(_)
                    ));
                }
                on_event(event);
            }
            if is_empty && self.connections().is_empty() || self.clock() >= end || !self.driver.can_wait() {
                return Ok(unclean + self.connections().len());
            }
        }
    }

    /// Starts what [`drain`](Self::drain) does, for a game that goes on polling by itself until
    /// [`is_drained`](Self::is_drained). In the simulator only this one makes sense.
    pub fn begin_drain(&mut self, code: u32, deadline: Duration) -> Result<(), Error> {
        self.order_all(1, |_| Order::Drain { code, patience: micros(deadline) })?;
        self.roster.start_draining();
        self.flush();
        Ok(())
    }

    /// Whether the shards have acted on every order and have no connection left.
    pub fn is_drained(&self) -> bool {
        !self.outlets.iter().any(Outlet::has_orders_waiting)
            && self.monitor.snapshot().used(Resource::Connections) == 0
    }
}
