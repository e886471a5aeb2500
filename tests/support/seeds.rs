//! Runs a seeded test, and names the seeds that fail.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs the seeds that `TICKWIRE_SEEDS` names, or else the usual and the rare ones. Returns the sum of the results.
pub fn run_seeds(usual: &str, rare: &[u64], run: impl Fn(u64) -> u64) -> u64 {
    let chosen = std::env::var("TICKWIRE_SEEDS").ok();
    let seeds = chosen.as_deref().unwrap_or(usual);
    let bounds: Vec<u64> = seeds.split("..").map(|bound| bound.parse().unwrap()).collect();
    let (mut sum, mut failed) = (0, Vec::new());
    for seed in (bounds[0]..bounds.get(1).copied().unwrap_or(bounds[0] + 1))
        .chain(rare.iter().copied().filter(|_| chosen.is_none()))
    {
        match catch_unwind(AssertUnwindSafe(|| run(seed))) {
            Ok(result) => sum += result,
            Err(_) => failed.push(seed),
        }
        if failed.len() == 10 {
            break;
        }
    }
    assert!(failed.is_empty(), "run each again with TICKWIRE_SEEDS set to it: {failed:?}");
    println!("seeds {seeds}: {sum} in all");
    sum
}
