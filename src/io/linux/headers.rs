//! The headers of `recvmmsg` and `sendmmsg`, and sending with them.

use super::msghdr::{MsghdrStorage, empty_header};
use super::{IoCounters, Sockets, check};
use crate::base::datagram::{Burst, Outbox};

/// The headers of one call. They are rebuilt for each, or point at storage that does not move.
pub(super) struct Headers {
    pub storages: Box<[MsghdrStorage]>,
    pub headers: Box<[libc::mmsghdr]>,
}

// SAFETY: the headers point only at heap storage that moves with them.
unsafe impl Send for Headers {}

impl Headers {
    pub fn new(count: usize) -> Self {
        let headers = vec![libc::mmsghdr { msg_hdr: empty_header(), msg_len: 0 }; count];
        Self { storages: vec![MsghdrStorage::default(); count].into(), headers: headers.into() }
    }

    /// Sends what is in the outbox, and empties it.
    pub fn send(&mut self, sockets: &mut Sockets, outbox: &mut Outbox, counters: &mut IoCounters) {
        let mut sends = sockets.sends(outbox).peekable();
        while let Some(socket) = sends.peek().map(|burst| burst.path.socket) {
            let (batch, mut count) = (sends.clone(), 0);
            for (header, storage) in self.headers.iter_mut().zip(self.storages.iter_mut()) {
                let Some(burst) = sends.next_if(|burst| burst.path.socket == socket) else { break };
                header.msg_hdr = storage.for_sending(&burst, sockets.is_ipv6());
                count += 1;
            }
            self.send_batch(sockets, counters, socket, count, batch);
        }
        drop(sends);
        outbox.clear();
    }

    /// Sends the first `count` headers, which were made from `bursts`.
    fn send_batch<'a>(
        &mut self,
        sockets: &mut Sockets,
        counters: &mut IoCounters,
        socket: u32,
        count: usize,
        mut bursts: impl Iterator<Item = Burst<'a>>,
    ) {
        let mut next = 0;
        while next < count {
            let headers = &mut self.headers[next..count];
            counters.system_calls += 1;
            // SAFETY: the headers point at their storages and into the outbox, which outlive the call.
            let sent = check(unsafe {
                libc::sendmmsg(
                    sockets.fd(socket),
                    headers.as_mut_ptr(),
                    headers.len() as _,
                    libc::MSG_DONTWAIT as _,
                )
            });
            // The call stops at the first failure, and reports it only if that came first.
            let done = sent.as_ref().map_or(1, |&sent| (sent as usize).max(1));
            next += done;
            if let (Some(burst), Err(error)) =
                ((next < count || sent.is_err()).then(|| bursts.nth(done - 1)).flatten(), sent)
            {
                sockets.on_send_error(&burst, error.raw_os_error().unwrap_or(0), counters);
            }
        }
    }
}
