//! The part of a link that flows compete for: the policer, and then the queue.

use super::link::Link;
use super::policer::Policer;
use super::queue::Queue;
use super::tcp::{PACKET, TcpFlow};
use crate::base::time::{Micros, SECOND};

/// The competitor runs only when a datagram comes. After a longer silence it starts anew this long
/// before, which bounds the work for one datagram.
const MAX_CATCH_UP: Micros = 30 * SECOND;

#[derive(Debug, Clone, Default)]
struct Shared {
    policer: Policer,
    queue: Queue,
}

impl Shared {
    fn pass(&mut self, link: &Link, now: Micros, size: u64) -> Option<Micros> {
        let policy = link.stage_at(now).0.policer;
        let is_admitted = policy.is_none_or(|policy| self.policer.admits(policy, now, size));
        is_admitted.then(|| self.queue.push(link, now, size)).flatten()
    }
}

#[derive(Debug, Clone)]
pub(super) struct Bottleneck {
    shared: Shared,
    competitor: Option<TcpFlow>,
    /// How far the competitor has run.
    now: Micros,
    rng: fastrand::Rng,
}

impl Bottleneck {
    pub fn new(seed: u64) -> Self {
        Self { shared: Shared::default(), competitor: None, now: 0, rng: fastrand::Rng::with_seed(seed) }
    }

    /// When a packet that enters now leaves, unless it is dropped.
    pub fn pass(&mut self, link: &Link, now: Micros, size: u64) -> Option<Micros> {
        self.run_competitor(link, now);
        self.shared.pass(link, now, size)
    }

    fn run_competitor(&mut self, link: &Link, end: Micros) {
        if end > self.now + MAX_CATCH_UP {
            (self.competitor, self.now) = (None, end - MAX_CATCH_UP);
        }
        while self.now < end {
            let (stage, until) = link.stage_at(self.now);
            let until = until.min(end);
            match stage.competitor {
                Some(settings) => self
                    .competitor
                    .get_or_insert_with(|| TcpFlow::new(self.now, self.rng.fork()))
                    .run(settings, until, |at| self.shared.pass(link, at, PACKET)),
                None => self.competitor = None,
            }
            self.now = until;
        }
    }
}
