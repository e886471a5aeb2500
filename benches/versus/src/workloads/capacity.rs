//! Searches for the most clients that one core serves with 99% delivered.

use std::time::Duration;

use super::options::Options;
use super::statistics::{milliseconds, quantile};
use super::trial::{Sample, Trial};
use crate::libraries::{Library, PEERS, SWARM};
use crate::table::{Table, percent};

const FIRST_GUESS: usize = 2000;
/// The search ends when its bounds are within one part in this many.
const PRECISION: usize = 12;
const SATURATED: f64 = 0.9;

struct Search {
    library: Library,
    passed: usize,
    load: f64,
    delay: Option<Duration>,
    failed: Option<usize>,
    limit: &'static str,
}

impl Search {
    fn next_guess(&self) -> Option<usize> {
        let guess = match self.failed {
            None => FIRST_GUESS.max(2 * self.passed).min(self.library.max_connections()),
            Some(failed) if (failed - self.passed) * PRECISION > failed => {
                self.passed.midpoint(failed) / 50 * 50
            }
            Some(_) => return None,
        };
        (guess > self.passed).then_some(guess)
    }

    /// The better two of three runs decide.
    fn try_with(&mut self, clients: usize, options: &Options) {
        let (mut passes, mut failures) = (Vec::<Sample>::new(), Vec::<Option<Sample>>::new());
        while passes.len() < 2 && failures.len() < 2 {
            match Trial::tick(self.library, clients, options.duration).run() {
                Ok(sample) if sample.outcome.delivered >= 0.99 => passes.push(sample),
                failure => failures.push(failure.ok()),
            }
        }
        if let [_, sample] = &passes[..] {
            (self.passed, self.load) = (clients, sample.server_load);
            self.delay = quantile(&sample.outcome.latencies, sample.outcome.latencies.len(), 0.99);
            return;
        }
        self.failed = Some(clients);
        self.limit = failures[1].as_ref().map_or("connecting", limit_in);
    }
}

/// What a failed run ran out of.
fn limit_in(sample: &Sample) -> &'static str {
    let is_generator_saturated = sample.outcome.offered < 0.99 || sample.client_load > SATURATED;
    match (sample.server_load > SATURATED, is_generator_saturated) {
        (true, true) => "both cores",
        (true, false) => "the server's core",
        (false, true) => "the generator",
        (false, false) => "loss, with CPU to spare",
    }
}

pub fn run(options: &Options) -> Table {
    let begin = |library: Library| Search {
        library,
        passed: 0,
        load: 0.0,
        delay: None,
        failed: None,
        limit: "the library's own cap",
    };
    let mut searches: Vec<Search> =
        options.select([SWARM].into_iter().chain(PEERS)).into_iter().map(begin).collect();
    while searches.iter().any(|search| search.next_guess().is_some()) {
        for search in &mut searches {
            if let Some(clients) = search.next_guess() {
                search.try_with(clients, options);
            }
        }
    }
    let mut table =
        Table::new("capacity", &["", "clients", "of the server's core", "p99 delay", "limited by"]);
    for Search { library, passed, load, delay, limit, .. } in searches {
        table.row(library, [passed.to_string(), percent(load), milliseconds(delay), limit.to_owned()]);
    }
    table
}
