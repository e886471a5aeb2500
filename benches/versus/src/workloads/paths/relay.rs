//! Puts a path between two sockets on loopback.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tickwire_load::Relay;

use crate::harness::scenario::Path;

pub const SEED: u64 = 1;

/// A relay on a thread of its own, which stops when this is dropped.
pub struct RelayThread {
    pub address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<std::io::Result<()>>>,
}

impl RelayThread {
    pub fn start(server: SocketAddr, path: Path) -> anyhow::Result<Self> {
        let mut relay = Relay::with_links("127.0.0.1:0", &server.to_string(), path.up, path.down, SEED)?;
        let (address, stop) = (relay.local_addr()?, Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        Ok(Self { address, stop, thread: Some(thread::spawn(move || relay.run(Duration::MAX, &stopped))) })
    }
}

impl Drop for RelayThread {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        if let Some(Ok(Err(error))) = self.thread.take().map(JoinHandle::join) {
            eprintln!("the relay failed: {error}");
        }
    }
}
