//! Searches for the most clients that one core serves on time: 99.9% delivered, and 99% within a tick.

use std::time::Duration;

use super::options::Options;
use super::statistics::{milliseconds, quantile};
use super::trial::{Sample, Trial};
use crate::apps::{Behaviour, TICK};
use crate::libraries::{Library, PEERS, SWARM};
use crate::table::{Table, percent};

const FIRST_GUESS: usize = 1000;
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
        let trial =
            Trial { behaviour: Behaviour::TimedTick, ..Trial::tick(self.library, clients, options.duration) };
        let (mut passes, mut failures) = (Vec::<Sample>::new(), Vec::<Option<Sample>>::new());
        while passes.len() < 2 && failures.len() < 2 {
            match trial.run() {
                Ok(sample) if is_on_time(&sample) => passes.push(sample),
                failure => failures.push(failure.ok()),
            }
        }
        if let [_, sample] = &passes[..] {
            (self.passed, self.load) = (clients, sample.server_load);
            self.delay = delay(sample);
            return;
        }
        self.failed = Some(clients);
        self.limit = failures[1].as_ref().map_or("connecting", limit_in);
    }
}

fn delay(sample: &Sample) -> Option<Duration> {
    quantile(&sample.outcome.latencies, sample.outcome.latencies.len(), 0.99)
}

fn is_on_time(sample: &Sample) -> bool {
    sample.outcome.delivered >= 0.999 && delay(sample).is_some_and(|delay| delay <= TICK)
}

/// What a failed run ran out of.
fn limit_in(sample: &Sample) -> &'static str {
    let is_generator_saturated = sample.outcome.offered < 0.99 || sample.client_load > SATURATED;
    match (sample.server_load > SATURATED, is_generator_saturated) {
        (true, true) => "both cores",
        (true, false) => "the server's core",
        (false, true) => "the generator",
        (false, false) => "loss or delay, with CPU to spare",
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
    let mut table = Table::new(
        "capacity",
        &[
            "",
            "clients",
            "against the best encrypted peer",
            "of the server's core",
            "p99 delay",
            "limited by",
        ],
    );
    let encrypted =
        searches.iter().filter(|search| matches!(search.library, Library::Quinn | Library::Renet));
    let best = encrypted.map(|search| search.passed).max().unwrap_or(0) as f64;
    for Search { library, passed, load, delay, limit, .. } in searches {
        table.row(
            library,
            [
                passed.to_string(),
                format!("{:.2}x", passed as f64 / best),
                percent(load),
                milliseconds(delay),
                limit.to_owned(),
            ],
        );
    }
    table
}
