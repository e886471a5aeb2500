//! Runs a seeded test, and prints the command that replays each seed that fails.

use std::panic::{AssertUnwindSafe, catch_unwind};

const MAX_FAILURES: usize = 10;

fn replay_command(seed: u64) -> String {
    let (suite, test) = (env!("CARGO_CRATE_NAME"), std::thread::current());
    format!("TICKWIRE_SEEDS={seed} cargo test --test {suite} {}", test.name().unwrap_or_default())
}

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
            Err(_) => failed.push(replay_command(seed)),
        }
        if failed.len() == MAX_FAILURES {
            break;
        }
    }
    assert!(failed.is_empty(), "these replay the failures:\n{}", failed.join("\n"));
    println!("seeds {seeds}: {sum} in all");
    sum
}
