//! The ring between the game and a shard, beside crossbeam's channels, from one core to another.
//!
//! What a cache line costs between two virtual cores changes severalfold within seconds. So the
//! queues take turns in short rounds, and are compared round by round.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(unused, reason = "the library's private module is built in whole")]
#[path = "../src/base/memory/mod.rs"]
mod memory;

use std::hint::{black_box, spin_loop};
use std::time::{Duration, Instant};

use memory::{Preallocator, ring};

const ROUNDS: usize = 201;
/// The records in a batch, and the batches in a round.
const LOADS: [(u64, u64); 2] = [(1, 500_000), (64, 30_000)];
/// Takes the number of batches and their size.
type Run = fn(u64, u64) -> Duration;
const QUEUES: [(&str, Run); 3] = [
    ("Tickwire's ring", own_ring),
    ("crossbeam, a message for each record", crossbeam_records),
    ("crossbeam, a vector for each batch", crossbeam_vectors),
];

/// The size of a command or an event.
type Record = [u64; 6];
/// How many records each kind of queue holds.
const CAPACITY: usize = 4096;

/// Times `batches` calls of `send` on one core, until `receive` on another has returned that many records.
fn between_threads(
    batches: u64,
    batch: u64,
    mut send: impl FnMut() + Send,
    mut receive: impl FnMut() -> u64 + Send,
) -> Duration {
    let cores = core_affinity::get_core_ids().unwrap();
    let (sender_core, receiver_core, start) = (cores[0], cores[cores.len() - 1], Instant::now());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            core_affinity::set_for_current(sender_core);
            (0..batches).for_each(|_| send());
        });
        scope.spawn(move || {
            core_affinity::set_for_current(receiver_core);
            let mut left = batches * batch;
            while left > 0 {
                left -= receive();
                spin_loop();
            }
        });
    });
    start.elapsed()
}

fn spin_for<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => spin_loop(),
        }
    }
}

fn consume(records: impl Iterator<Item = Record>) -> u64 {
    records.map(black_box).count() as u64
}

fn own_ring(batches: u64, batch: u64) -> Duration {
    let (mut producer, mut consumer) =
        ring::bounded::<Record>(CAPACITY, &mut Preallocator::resident()).unwrap();
    let mut free = CAPACITY;
    let send = move || {
        while free < batch as usize {
            free += producer.reclaim_taken();
            spin_loop();
        }
        free -= batch as usize;
        (0..batch).for_each(|number| producer.push(black_box([number; _])).unwrap());
        producer.publish();
    };
    between_threads(batches, batch, send, move || {
        consumer.fetch();
        consume(std::iter::from_fn(|| consumer.pop()))
    })
}

/// One channel message for each record.
fn crossbeam_records(batches: u64, batch: u64) -> Duration {
    let (sender, receiver) = crossbeam_channel::bounded::<Record>(CAPACITY);
    let send = || (0..batch).for_each(|number| spin_for(|| sender.try_send(black_box([number; _])).ok()));
    between_threads(batches, batch, send, || consume(receiver.try_iter()))
}

/// One channel message for each batch, in vectors that return on a second channel.
fn crossbeam_vectors(batches: u64, batch: u64) -> Duration {
    let vectors = CAPACITY / batch as usize;
    let [(full, filled), (empty, emptied)] =
        [(); 2].map(|()| crossbeam_channel::bounded::<Vec<Record>>(vectors));
    (0..vectors).for_each(|_| empty.try_send(Vec::with_capacity(batch as usize)).unwrap());
    let send = || {
        let mut records = spin_for(|| emptied.try_recv().ok());
        (0..batch).for_each(|number| records.push(black_box([number; _])));
        full.try_send(records).unwrap();
    };
    between_threads(batches, batch, send, || {
        let Ok(mut records) = filled.try_recv() else { return 0 };
        let count = consume(records.drain(..));
        empty.try_send(records).unwrap();
        count
    })
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    for (batch, batches) in LOADS {
        let round = |_| QUEUES.map(|(_, run)| run(batches, batch).as_nanos() as f64 / batches as f64);
        let rounds: Vec<[f64; QUEUES.len()]> = (0..ROUNDS).map(round).collect();
        println!("batches of {batch}");
        for (index, (name, _)) in QUEUES.iter().enumerate() {
            let nanos = median(rounds.iter().map(|round| round[index]));
            let ratio = median(rounds.iter().map(|round| round[index] / round[0]));
            let slower = rounds.iter().filter(|round| round[index] > round[0]).count();
            println!(
                "  {name:<38}{nanos:>6.0} ns, {ratio:>5.2}x the ring, slower in {slower} of {ROUNDS} rounds"
            );
        }
    }
}
