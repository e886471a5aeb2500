//! What the connections of one shard work with.

use crate::base::Counter;
use crate::base::datagram::{Outbox, Path};
use crate::config::WireConfig;
use crate::delivery::Context;
use crate::security::{Entropy, KeyLog};

pub(crate) struct EndpointState<S> {
    pub cx: Context,
    pub config: WireConfig,
    pub entropy: Entropy,
    pub key_log: Option<Box<dyn KeyLog>>,
    /// Seconds since 1970. Only tokens are checked against it; every timer runs on `cx.now`.
    pub unix_time: u64,
    /// The protocol's own.
    pub store: S,
}

impl<S> EndpointState<S> {
    /// Sends a datagram that belongs to no session. `write` returns its length.
    pub fn send(
        &self,
        outbox: &mut Outbox,
        path: &Path,
        write: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Counter> {
        let len = write(outbox.space().ok_or(Counter::DroppedBusy)?);
        self.cx.count_datagram_sent(len);
        outbox.commit(path, len);
        Ok(())
    }
}
