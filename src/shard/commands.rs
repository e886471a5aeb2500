//! Acts on what the workers have flushed.

use std::io;

use super::{Clock, Shard};
use crate::io::Io;
use crate::protocol::{Endpoint, Wire, with_endpoint};
use crate::queues::{Command, CommandReceiver};

/// Writes a connection's packets right after its last command, while all that they need is in the cache.
struct EagerWriter<'a, I, C> {
    io: &'a mut I,
    clock: &'a C,
    /// How many more full outboxes it may send. `None` if it writes nothing.
    batches_left: Option<usize>,
    /// An error waits until the batch of commands is finished.
    outcome: io::Result<()>,
}

impl<I: Io, C: Clock> EagerWriter<'_, I, C> {
    /// Returns whether a packet can be written now.
    #[inline]
    fn make_space<W: Wire>(&mut self, endpoint: &mut Endpoint<W>) -> bool {
        let Some(batches_left) = &mut self.batches_left else { return false };
        if self.io.outbox().is_full() {
            if *batches_left == 0 || self.outcome.is_err() {
                return false;
            }
            *batches_left -= 1;
            self.outcome = self.io.send();
            endpoint.cx_mut().now = self.clock.now();
        }
        true
    }
}

impl Shard {
    /// Reclaims the events that the workers have released, and acts on their commands. It sends up to
    /// `max_batches` full outboxes on the way. With `None`, messages are only queued.
    pub(super) fn take_commands(
        &mut self,
        io: &mut impl Io,
        clock: &impl Clock,
        max_batches: Option<usize>,
    ) -> io::Result<()> {
        let mut writer = EagerWriter { io, clock, batches_left: max_batches, outcome: Ok(()) };
        for commands in &mut self.commands {
            with_endpoint!(&mut self.endpoint, endpoint => {
                commands.fetch(&mut endpoint.cx_mut().events);
                endpoint.cx_mut().refresh();
                endpoint.reclaim_events(commands.worker());
                run_batch(endpoint, commands, &mut self.commands_left, &mut writer);
            });
        }
        writer.outcome
    }
}

fn run_batch<W: Wire>(
    endpoint: &mut Endpoint<W>,
    commands: &mut CommandReceiver,
    commands_left: &mut [u32],
    writer: &mut EagerWriter<impl Io, impl Clock>,
) {
    for slot in commands.remaining().filter_map(Command::slot) {
        commands_left[slot as usize] += 1;
    }
    while let Some(command) = commands.pop() {
        let slot = command.slot();
        endpoint.on_command(command, writer.io.outbox());
        let Some(slot) = slot else { continue };
        commands_left[slot as usize] -= 1;
        if commands_left[slot as usize] > 0 {
            continue;
        }
        if let Some(next) = commands.remaining().next() {
            endpoint.prefetch_command(next);
        }
        if writer.make_space(endpoint) {
            endpoint.poll_transmit(slot, writer.io.outbox());
        }
    }
}
