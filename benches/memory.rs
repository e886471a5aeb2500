//! The queue between the game and a shard, beside crossbeam's, and the timer wheel, beside a B-tree.
#![allow(missing_docs, clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(unused, reason = "the library's private module is built in whole")]
#[path = "../src/base/memory/mod.rs"]
mod memory;

use std::collections::BTreeSet;
use std::hint::{black_box, spin_loop};
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use memory::{Preallocator, TimerWheel, ring};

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

fn queues(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("queue");
    for batch in [1, 64] {
        group.throughput(Throughput::Elements(batch));
        let kinds = [
            ("ring", own_ring as fn(u64, u64) -> Duration),
            ("crossbeam records", crossbeam_records),
            ("crossbeam vectors", crossbeam_vectors),
        ];
        for (name, run) in kinds {
            let name = format!("{name}/batch of {batch}");
            group.bench_function(name, |bencher| bencher.iter_custom(|batches| run(batches, batch)));
        }
    }
}

/// Each step fires one of 100,000 timers, and sets it again two seconds ahead.
fn timers(criterion: &mut Criterion) {
    const TIMERS: usize = 100_000;
    const STEP: u64 = 20;
    const PERIOD: u64 = TIMERS as u64 * STEP;
    let mut group = criterion.benchmark_group("timers");
    let (mut wheel, mut now) = (TimerWheel::new(TIMERS, &mut Preallocator::resident()).unwrap(), 0);
    (0..TIMERS).for_each(|owner| wheel.set(owner, owner as u64 * STEP));
    group.bench_function("wheel", |bencher| {
        bencher.iter(|| {
            now += STEP;
            wheel.pop_due(now).map(|owner| wheel.set(owner, now + PERIOD))
        })
    });
    let mut tree: BTreeSet<(u64, usize)> = (0..TIMERS).map(|owner| (owner as u64 * STEP, owner)).collect();
    group.bench_function("b-tree", |bencher| {
        bencher.iter(|| tree.pop_first().map(|(due, owner)| tree.insert((due + PERIOD, owner))))
    });
}

criterion_group!(benches, queues, timers);
criterion_main!(benches);
