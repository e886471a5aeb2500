//! A shard's part in a hot restart. Its thread has lent it to the game's for that, so it sends and receives nothing.

use std::io;
use std::sync::Arc;

use super::EventLoop;
use crate::base::datagram::Outbox;
use crate::base::saved::{Restored, StateReader, StateWriter};
use crate::base::time::Micros;
use crate::io::{Io, IoCounters, Sink};
use crate::protocol::{Admission, with_endpoint};
use crate::queues::{PayloadReader, RestoredConnection, Workers};
use crate::shard::Clock;

/// A back end whose outbox is always full.
#[derive(Default)]
struct NoIo(Outbox);

impl Io for NoIo {
    fn receive(&mut self, _: Micros, _: &mut impl Sink) -> io::Result<bool> {
        Ok(false)
    }

    fn outbox(&mut self) -> &mut Outbox {
        &mut self.0
    }

    fn send(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn take_counters(&mut self) -> IoCounters {
        IoCounters::default()
    }
}

impl EventLoop {
    /// What a server's shards share.
    pub fn admission(&mut self) -> Option<Arc<Admission>> {
        with_endpoint!(&mut self.shard.endpoint, endpoint => endpoint.admission())
    }

    /// Acts on the workers' commands without sending anything, and gives them the events that follow.
    pub fn settle(&mut self, clock: &impl Clock) {
        self.read_clock(clock);
        // Nothing here can fail.
        let _ = self.shard.take_commands(&mut NoIo::default(), clock, None);
        self.shard.publish(|_| {});
    }

    /// Call it after the workers' last verdicts have been [settled](Self::settle).
    pub fn withdraw_requests(&mut self) {
        with_endpoint!(&mut self.shard.endpoint, endpoint => endpoint.withdraw_requests());
        self.shard.publish(|_| {});
    }

    /// The workers have released every event.
    pub fn save(&mut self, out: &mut StateWriter) {
        with_endpoint!(&mut self.shard.endpoint, endpoint => endpoint.save(out));
    }

    pub fn restore(
        &mut self,
        input: &mut StateReader,
        clock: &impl Clock,
        workers: &mut dyn Workers,
    ) -> Restored<Vec<RestoredConnection>> {
        self.read_clock(clock);
        with_endpoint!(&mut self.shard.endpoint, endpoint => endpoint.restore(input, &mut PayloadReader::new(workers)))
    }
}
