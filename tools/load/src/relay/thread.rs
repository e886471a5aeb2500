//! A relay on a thread of its own, which gives a load test's clients their links.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use tickwire::sim::Link;

use super::Relay;

/// What a running relay and its owner tell each other.
#[derive(Default)]
pub(super) struct RelayStatus {
    pub added_links: OnceLock<[Link; 2]>,
    pub busy_micros: AtomicU64,
    /// Why it first dropped a datagram that its link would have carried.
    pub failure: OnceLock<String>,
    stop: AtomicBool,
}

/// A relay that runs until this is dropped.
pub struct RelayThread {
    status: Arc<RelayStatus>,
    thread: Option<JoinHandle<()>>,
}

impl RelayThread {
    pub fn spawn(mut relay: Relay) -> io::Result<Self> {
        let (status, shared) = (relay.status.clone(), relay.status.clone());
        let run = move || {
            if let Err(cause) = relay.run(Duration::MAX, &shared.stop) {
                shared.failure.get_or_init(|| format!("the thread of its links failed: {cause}"));
            }
        };
        Ok(Self { status, thread: Some(std::thread::Builder::new().name("relay".to_owned()).spawn(run)?) })
    }

    /// From now on, each client's datagrams pass these links before its own. [`Link::then`] cannot plan
    /// this, because each client's link has its own clock. Only the first call has an effect, and the links
    /// must not reorder or duplicate.
    pub fn add_links(&self, links: [Link; 2]) {
        self.status.added_links.get_or_init(|| links);
    }

    pub fn busy_time(&self) -> Duration {
        Duration::from_micros(self.status.busy_micros.load(Ordering::Relaxed))
    }

    pub fn failure(&self) -> Option<&str> {
        self.status.failure.get().map(String::as_str)
    }
}

impl Drop for RelayThread {
    fn drop(&mut self) {
        self.status.stop.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
