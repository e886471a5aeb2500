//! The timer wheel, beside a B-tree.
#![allow(missing_docs, clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(unused, reason = "the library's private module is built in whole")]
#[path = "../src/base/memory/mod.rs"]
mod memory;

use std::collections::BTreeSet;

use criterion::{Criterion, criterion_group, criterion_main};
use memory::{Preallocator, TimerWheel};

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

criterion_group!(benches, timers);
criterion_main!(benches);
