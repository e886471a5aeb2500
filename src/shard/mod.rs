//! One shard's state, and one pass of its loop. It has no socket, clock or thread: a driver passes those in.

mod build;
mod commands;
mod event_loop;
mod sizing;

use std::sync::Arc;

pub(crate) use build::{Identity, admission_of, new_admission};
pub(crate) use event_loop::{EventLoop, Game};

use crate::base::time::{Micros, SharedClock};
use crate::protocol::AnyEndpoint;
use crate::queues::CommandReceiver;

/// The clocks of a driver.
pub(crate) trait Clock {
    fn now(&self) -> Micros;

    /// Seconds since 1970.
    fn unix_time(&self) -> u64;

    fn shared(self) -> SharedClock
    where
        Self: Sized + Send + Sync + 'static,
    {
        Arc::new(move || self.now())
    }
}

/// An endpoint, and the commands that come to it.
struct Shard {
    endpoint: AnyEndpoint,
    /// From each worker.
    commands: Vec<CommandReceiver>,
    /// By slot, how many commands of the batch in hand are still to come.
    commands_left: Box<[u32]>,
}

impl Shard {
    /// Whether a worker has published commands or released events.
    fn has_input(&self) -> bool {
        self.commands.iter().any(CommandReceiver::has_more) || self.endpoint.cx().events.has_released()
    }

    /// Makes events and completions visible to the workers, and names each that should be woken.
    fn publish(&mut self, mut wake: impl FnMut(usize)) {
        let cx = self.endpoint.cx_mut();
        cx.events.publish_free_space();
        for (worker, stats) in cx.stats.workers.iter().enumerate() {
            let has_completions = cx.completions.publish(worker);
            if cx.events.publish(worker) || (has_completions && stats.wants_room.needs_wake()) {
                wake(worker);
            }
        }
    }

    /// Ends a pass that began this late.
    fn check_lag(&mut self, loop_delay: Micros) {
        let cx = self.endpoint.cx_mut();
        let event_delay = cx.events.check_workers(cx.now, cx.rules.stall_timeout);
        cx.lag.update(&cx.stats, (cx.now, cx.rules.tick), [loop_delay, event_delay]);
    }
}
