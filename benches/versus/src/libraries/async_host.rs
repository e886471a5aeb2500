//! The game loop over an async library: one thread, and messages that cross in batches.

use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::host::{Host, OnMessage, Reliability};

/// The most handshakes under way at once.
pub const MAX_CONNECTING: usize = 64;

/// One flush's messages for one connection, by [`Reliability`].
pub type Batch = [Vec<Bytes>; 2];

enum ConnectionEvent {
    Connected(usize, UnboundedSender<Batch>),
    Messages(usize, Vec<Bytes>),
}

/// Passes one connection's events from its tasks to the game loop.
#[derive(Clone)]
pub struct EventSender {
    events: UnboundedSender<ConnectionEvent>,
    connection: usize,
}

impl EventSender {
    pub fn for_connection(&self, connection: usize) -> Self {
        Self { events: self.events.clone(), connection }
    }

    /// Reports the connection, and returns the channel on which the game's messages for it arrive.
    pub fn connected(&self) -> UnboundedReceiver<Batch> {
        let (sender, receiver) = unbounded_channel();
        let _ = self.events.send(ConnectionEvent::Connected(self.connection, sender));
        receiver
    }

    pub fn deliver(&self, messages: Vec<Bytes>) {
        let _ = self.events.send(ConnectionEvent::Messages(self.connection, messages));
    }
}

pub struct AsyncHost {
    runtime: Runtime,
    events: UnboundedReceiver<ConnectionEvent>,
    outgoing: Vec<(Option<UnboundedSender<Batch>>, Batch)>,
    pending: Vec<usize>,
    connected: usize,
}

impl AsyncHost {
    pub fn start<F>(open: impl FnOnce(EventSender) -> F) -> anyhow::Result<Self>
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (sender, events) = unbounded_channel();
        let task = open(EventSender { events: sender, connection: 0 });
        runtime.spawn(async { task.await.inspect_err(|error| eprintln!("{error:#}")) });
        Ok(Self { runtime, events, outgoing: Vec::new(), pending: Vec::new(), connected: 0 })
    }

    fn queue(&mut self, to: usize, reliability: Reliability, message: Bytes) {
        let batch = &mut self.outgoing[to].1;
        self.pending.extend(batch.iter().all(Vec::is_empty).then_some(to));
        batch[reliability as usize].push(message);
    }
}

impl Host for AsyncHost {
    fn connections(&self) -> usize {
        self.connected
    }

    fn send(&mut self, to: usize, reliability: Reliability, bytes: &[u8]) {
        self.queue(to, reliability, Bytes::copy_from_slice(bytes));
    }

    fn flush(&mut self) {
        for index in self.pending.drain(..) {
            let (sender, batch) = &mut self.outgoing[index];
            if let Some(sender) = sender {
                let _ = sender.send(std::mem::take(batch));
            }
        }
    }

    fn poll(&mut self, wait: Duration, on_message: OnMessage) {
        let mut first = None;
        if !wait.is_zero() {
            first =
                self.runtime.block_on(async { tokio::time::timeout(wait, self.events.recv()).await.ok()? });
        }
        while let Some(event) = first.take().or_else(|| self.events.try_recv().ok()) {
            match event {
                ConnectionEvent::Connected(index, sender) => {
                    self.outgoing.resize_with(self.outgoing.len().max(index + 1), Default::default);
                    (self.outgoing[index].0, self.connected) = (Some(sender), self.connected + 1);
                }
                ConnectionEvent::Messages(from, messages) => {
                    for message in messages.into_iter().filter(|message| on_message(from, message)) {
                        self.queue(from, Reliability::Reliable, message);
                    }
                }
            }
        }
    }

    fn idle(&mut self, span: Duration) {
        self.runtime.block_on(async { tokio::time::sleep(span).await });
    }
}
