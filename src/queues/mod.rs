//! All that crosses between a game thread (a *worker*) and a shard.
//!
//! Each pair of worker and shard has three single-producer queues:
//!
//! | Queue | From | Carries |
//! |---|---|---|
//! | commands | the worker | messages to send, closes, and changes of policy |
//! | events | the shard | received messages, receipts, connects and disconnects |
//! | completions | the shard | the buffers of sent messages, back to the worker's pool |
//!
//! A push cannot fail, because it takes a [`Permit`](permit::Permit) for its cell. Running out of permits
//! is the back-pressure: `send` answers "full", or a received message goes unacknowledged. A
//! [`Ledger`](ledger::Ledger) for each pool sees to it that this happens only to the connection that holds too much.
//!
//! Statistics are shared as atomics that have one writer each, and a [`WakeFlag`] tells a thread
//! whether the other one is asleep. `tests/loom.rs` checks the ring, that flag and the router with
//! Loom, so those files take their atomics and the ring from their parent module.

mod backlogs;
mod capacity;
mod channel_stats;
mod command;
mod command_receiver;
mod command_sender;
mod completion;
mod connection_stats;
mod directory;
mod event;
mod event_receiver;
mod event_sender;
mod gauges;
mod ledger;
mod peer_limits;
mod permit;
mod receive_pool;
mod recorder;
mod repeating_error;
mod router;
mod saved;
mod shared_stats;
mod stats;
mod wake;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, fence};

pub(crate) use capacity::{Capacity, PoolCapacity, Reserve, SlabCapacity};
pub use channel_stats::ChannelStats;
pub(crate) use channel_stats::Mishap;
pub(crate) use command::{Command, OtherServer, Policy};
pub(crate) use command_receiver::CommandReceiver;
pub(crate) use command_sender::{Allowance, CommandSender, QueuedSends, Request};
pub(crate) use completion::{CompletionSender, Payload};
pub(crate) use connection_stats::{Condition, ConnectionStats, PathStats};
pub(crate) use directory::Listing;
pub(crate) use event::{EventKind, EventRecord, PackedAddress, RecvBuffer, Released};
pub(crate) use event_receiver::EventReceiver;
pub(crate) use event_sender::EventSender;
pub(crate) use gauges::{Histogram, SharedCounters, SharedHistogram};
pub(crate) use receive_pool::{BufferClass, ReceivePool};
pub(crate) use recorder::{Claim as RecorderClaim, NO_VALUE, PacketEvent, RECORDERS, STATE_FIELDS};
pub(crate) use repeating_error::RepeatingError;
pub(crate) use saved::{PayloadReader, PayloadWriter, RestoredConnection, RestoredStage, Workers};
pub(crate) use shared_stats::SharedStats;
pub(crate) use stats::Direction;
pub use stats::{Stats, Traffic};
pub(crate) use wake::WakeFlag;

use crate::base::memory::{OutOfMemory, Pool, Preallocator, ring};

/// A shard's ends of its queues to all the workers.
pub(crate) struct ShardQueues {
    pub commands: Vec<CommandReceiver>,
    pub events: EventSender,
    pub completions: CompletionSender,
    pub stats: Arc<SharedStats>,
}

/// A worker's ends of its queues to one shard.
pub(crate) struct GameQueues {
    pub commands: CommandSender,
    pub events: EventReceiver,
}

/// Allocates one shard's queues and pools. `first_index` is the index of its first connection.
pub(crate) fn open(
    capacity: Capacity,
    shard: usize,
    first_index: usize,
    memory: &mut Preallocator,
) -> Result<(ShardQueues, Vec<GameQueues>), OutOfMemory> {
    let stats = Arc::new(SharedStats::new(capacity, (shard, first_index), memory)?);
    let mut events = EventSender::new(stats.clone(), memory)?;
    let (mut commands, mut completions, mut workers) = (Vec::new(), CompletionSender::default(), Vec::new());
    for worker in 0..capacity.workers {
        let pool = Pool::with_sharing(capacity.send.bytes, memory)?;
        let (command_producer, command_consumer) = ring::bounded(capacity.commands(), memory)?;
        let (completion_producer, completion_consumer) = ring::bounded(capacity.send.messages, memory)?;
        let (event_producer, event_consumer) = ring::bounded(capacity.events(), memory)?;
        commands.push(CommandReceiver::new(worker, command_consumer));
        completions.add_worker(completion_producer, pool.reader());
        events.add_worker(event_producer);
        let queues = (command_producer, completion_consumer);
        workers.push(GameQueues {
            commands: CommandSender::new(stats.clone(), worker, first_index, pool, queues, memory)?,
            events: EventReceiver::new(event_consumer, events.pool.reader(), shard, first_index),
        });
    }
    Ok((ShardQueues { commands, events, completions, stats }, workers))
}
