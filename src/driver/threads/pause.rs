//! Stops a server's shards for a hot restart. Each lends its state to the thread that asked, and waits to get it back.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use crossbeam_channel::{Receiver, Sender};

use super::control::ThreadControl;
use crate::base::Error;
use crate::io::XdpQueues;
use crate::shard::EventLoop;

/// A shard's state, and the XDP queues that it has been waiting for. `None` ends its thread without a packet.
type Returned = Option<(EventLoop, Option<XdpQueues>)>;

/// A shard's end.
pub(super) struct Lender(Sender<EventLoop>, Receiver<Returned>);

impl Lender {
    pub fn lend(&self, event_loop: EventLoop) -> Returned {
        self.0.send(event_loop).ok().and_then(|()| self.1.recv().ok()).flatten()
    }
}

#[derive(Clone)]
pub(super) struct Pauser {
    pub control: Arc<ThreadControl>,
    shards: Vec<(Receiver<EventLoop>, Sender<Returned>)>,
}

impl Pauser {
    pub fn new(control: Arc<ThreadControl>) -> Self {
        Self { control, shards: Vec::new() }
    }

    pub fn add_shard(&mut self) -> Lender {
        let ((lend, borrow), (give_back, take_back)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::bounded(1));
        self.shards.push((borrow, give_back));
        Lender(lend, take_back)
    }

    /// Returns once every shard has sent what the game had flushed, and has passed on what it had read.
    pub fn pause(&self) -> Result<Paused<'_>, Error> {
        self.control.pause.store(true, Release);
        self.control.shard_notifiers.iter().for_each(|notifier| _ = notifier.notify());
        let mut paused =
            Paused { pauser: self, shards: Vec::new(), lenders: Vec::new(), xdp: Vec::new(), resumes: true };
        for (index, (borrow, _)) in self.shards.iter().enumerate() {
            paused.shards.extend(borrow.recv().inspect(|_| paused.lenders.push(index)));
        }
        match paused.shards.len() == self.shards.len() {
            true => Ok(paused),
            false => {
                Err(self.control.check().err().unwrap_or(Error::Restart("a shard has stopped".to_owned())))
            }
        }
    }

    /// Ends the threads of shards that have lent their state or are about to, whether or not anybody has taken it.
    pub fn dismiss(&self) {
        self.shards.iter().for_each(|(_, give_back)| _ = give_back.try_send(None));
    }
}

/// Dropping it lets the shards go on, if it `resumes`, and otherwise ends them.
pub(super) struct Paused<'a> {
    pauser: &'a Pauser,
    pub shards: Vec<EventLoop>,
    /// The number of each of those.
    lenders: Vec<usize>,
    pub xdp: Vec<XdpQueues>,
    pub resumes: bool,
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.pauser.control.pause.store(false, Release);
        let mut xdp = self.xdp.drain(..);
        for (event_loop, &index) in self.shards.drain(..).zip(&self.lenders) {
            // A shard that has been dismissed meanwhile needs nothing.
            let _ = self.pauser.shards[index].1.try_send(self.resumes.then(|| (event_loop, xdp.next())));
        }
    }
}
