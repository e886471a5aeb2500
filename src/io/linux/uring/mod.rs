//! The back end on io_uring: one multishot receive for each socket.
//!
//! It sends with `sendmmsg`. A send never waits, so a request and its completion would only add to its cost.

mod buffers;

use std::collections::VecDeque;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Duration;

use io_uring::types::{CancelBuilder, Fd, Fixed, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};

use super::event_fd::wait_for;
use super::headers::Headers;
use super::msghdr::{CONTROL_LEN, NAME_LEN, RecvHeader, empty_header};
use super::{Batching, EventFd, Io, IoCounters, RECV_BUFFER_SIZE, ReceiveErrors, Sink, Sleep, Sockets};
use crate::base::Counter;
use crate::base::datagram::Outbox;
use crate::base::memory::{Preallocator, prefetch_bytes};
use crate::base::time::{MILLISECOND, Micros};
use buffers::BufferRing;

/// The high half of a request's user data. The low half is a socket.
const RECEIVE: u64 = 0;
const WAKE: u64 = 1 << 32;
const CANCEL: u64 = 2 << 32;

/// A received buffer starts with four words: the lengths of the name, the control messages and
/// the payload, and flags. Then come those three, the first two at their full room.
const PAYLOAD_AT: usize = 16 + NAME_LEN + CONTROL_LEN;

/// A buffer that the kernel has filled.
struct Filled {
    socket: u32,
    buffer: u16,
    len: u32,
}

/// It must be used on the thread that made it.
pub(crate) struct Uring {
    ring: IoUring,
    buffers: ManuallyDrop<BufferRing>,
    sockets: Sockets,
    event_fd: Arc<EventFd>,
    batching: Batching,
    /// Tells every receive how much room to leave for the name and the control messages.
    layout: Box<libc::msghdr>,
    filled: VecDeque<Filled>,
    /// The multishot requests that have ended and must be made again, and the number that have not.
    unarmed: VecDeque<u64>,
    armed: usize,
    is_reading: bool,
    outbox: Outbox,
    outgoing: Headers,
    /// Whether the kernel can keep a wait in the ring from showing as iowait, which takes Linux 6.15.
    has_no_iowait: bool,
    errors: ReceiveErrors,
    counters: IoCounters,
}

/// A kernel that does not know one of the ring's flags says only "invalid argument".
fn explain_setup_error(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::InvalidInput {
        io::Error::other("this kernel is older than 6.1")
    } else {
        error
    }
}

impl Uring {
    /// `completions` is the room in the completion queue, at least twice a batch.
    pub fn new(
        sockets: Sockets,
        event_fd: Arc<EventFd>,
        batching: Batching,
        completions: u32,
    ) -> Result<Self, (Sockets, io::Error)> {
        let set_up = || {
            let mut builder = IoUring::builder();
            builder
                .setup_single_issuer()
                .setup_defer_taskrun()
                .setup_taskrun_flag()
                .setup_submit_all()
                .setup_cqsize(completions);
            let ring = builder.build(batching.datagrams as u32).map_err(explain_setup_error)?;
            // This spares each request an atomic count on the file.
            ring.submitter().register_files(&sockets.fds().collect::<Vec<_>>())?;

            let outbox = batching.new_outbox(&mut Preallocator::resident())?;
            BufferRing::register(&ring, batching.buffers as u16, RECV_BUFFER_SIZE)
                .map(|buffers| (ring, ManuallyDrop::new(buffers), outbox))
        };
        let (ring, buffers, outbox) = match set_up() {
            Ok(parts) => parts,
            Err(error) => return Err((sockets, error)),
        };
        let mut layout = Box::new(empty_header());
        (layout.msg_namelen, layout.msg_controllen) = (NAME_LEN as _, CONTROL_LEN as _);
        Ok(Self {
            unarmed: (0..sockets.len() as u64).chain([WAKE]).collect(),
            armed: 0,
            is_reading: true,
            filled: VecDeque::with_capacity(batching.buffers),
            outgoing: Headers::new(batching.datagrams),
            has_no_iowait: ring.params().is_feature_no_iowait(),
            errors: ReceiveErrors::default(),
            counters: IoCounters::default(),
            ring,
            buffers,
            sockets,
            event_fd,
            batching,
            layout,
            outbox,
        })
    }

    /// Submits what is queued, and runs the kernel's deferred work until `wanted` completions are
    /// there or `timeout` has passed.
    fn enter(&mut self, wanted: usize, timeout: Option<Micros>) -> io::Result<()> {
        self.counters.system_calls += 1;
        let timeout = timeout.map(|timeout| Timespec::from(Duration::from_micros(timeout)));
        let arguments =
            timeout.as_ref().map_or(SubmitArgs::new(), |timeout| SubmitArgs::new().timespec(timeout));
        let flags = if self.has_no_iowait { EnterFlags::NO_IOWAIT } else { EnterFlags::empty() };
        let entered = self.ring.submitter().submit_with_args_and_flags(wanted, &arguments, flags);
        self.reap();
        match entered {
            Err(error)
                if !matches!(
                    error.raw_os_error(),
                    Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)
                ) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Only sorts the completions. They are acted on later, by whoever wants them.
    fn reap(&mut self) {
        for completion in self.ring.completion() {
            let (request, result, flags) = (completion.user_data(), completion.result(), completion.flags());
            match request & !u64::from(u32::MAX) {
                RECEIVE | WAKE => {
                    let filled =
                        |buffer| Filled { socket: request as u32, buffer, len: result.max(0) as u32 };
                    self.filled.extend(cqueue::buffer_select(flags).map(filled));
                    if result == -libc::ENOBUFS {
                        self.counters.count_receive_error(Counter::ReceiveErrorsNoBuffer);
                    } else if request != WAKE && result != -libc::ECANCELED {
                        let error = (result < 0).then(|| io::Error::from_raw_os_error(-result));
                        self.errors.record(error.as_ref(), &mut self.counters);
                    }
                    // It ends when buffers or completion room run out, with nothing lost.
                    if !cqueue::more(flags) {
                        self.armed -= 1;
                        self.unarmed.push_back(request);
                    }
                }
                _ => {}
            }
        }
    }

    /// # Safety
    /// What the request points at must stay valid until it completes.
    unsafe fn push(&mut self, request: &squeue::Entry) -> io::Result<()> {
        // SAFETY: the caller's promise.
        while unsafe { self.ring.submission().push(request) }.is_err() {
            self.enter(0, None)?;
        }
        Ok(())
    }

    fn rearm(&mut self) -> io::Result<()> {
        for _ in 0..self.unarmed.len().min(self.batching.datagrams) {
            // The longest waiting first, so that busy sockets cannot keep the buffers to themselves.
            let Some(request) = self.unarmed.pop_front() else { break };
            let entry = match request {
                WAKE => opcode::PollAdd::new(Fd(self.event_fd.as_fd().as_raw_fd()), libc::POLLIN as u32)
                    .multi(true)
                    .build(),
                socket => {
                    opcode::RecvMsgMulti::new(Fixed(socket as u32), &raw const *self.layout, buffers::GROUP)
                        .build()
                }
            };
            // SAFETY: the layout, the buffers and the descriptors live until `drop` has cancelled it.
            unsafe { self.push(&entry.user_data(request)) }?;
            self.armed += 1;
        }
        Ok(())
    }

    /// Ends every request, and waits until they have ended.
    fn cancel_all(&mut self) -> io::Result<()> {
        for _ in 0..1000 {
            if self.armed == 0 {
                return Ok(());
            }
            let cancel = opcode::AsyncCancel2::new(CancelBuilder::any()).build().user_data(CANCEL);
            // SAFETY: the request points at nothing.
            unsafe { self.push(&cancel) }?;
            self.enter(self.armed + 1, Some(MILLISECOND))?;
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// How many buffers the kernel has to fill.
    fn room(&self) -> usize {
        self.batching.buffers - self.filled.len()
    }

    /// Whether entering the kernel would bring more datagrams.
    fn has_pending_work(&mut self) -> bool {
        let submissions = self.ring.submission();
        submissions.taskrun()
            || submissions.cq_overflow()
            || !submissions.is_empty()
            || !self.unarmed.is_empty()
    }

    /// Has the kernel fill buffers with what has arrived, which it does a few dozen at a time.
    /// Waiting for them all with a timeout of zero would cost a timer and its interrupt.
    fn collect(&mut self) -> io::Result<()> {
        while self.room() > 0 && self.has_pending_work() {
            let room = self.room();
            self.rearm()?;
            self.enter(0, None)?;
            if self.room() == room {
                break;
            }
        }
        Ok(())
    }

    fn deliver(&mut self, filled: &Filled, now: Micros, sink: &mut impl Sink) -> Option<usize> {
        // SAFETY: a completion named the buffer, and it is provided again only after this.
        let (head, payload) = unsafe { self.buffers.get(filled.buffer, filled.len as usize) }
            .split_at_mut_checked(PAYLOAD_AT)?;
        let word =
            |index: usize| head.as_chunks().0.get(index).map(|&bytes| u32::from_ne_bytes(bytes) as usize);
        if word(3)? & libc::MSG_TRUNC as usize != 0 {
            return None;
        }
        let (name, control) = head[16..].split_at(NAME_LEN);
        RecvHeader::read(filled.socket, name, control.get(..word(1)?)?)?.deliver(
            payload,
            now,
            sink,
            &mut self.outbox,
        )
    }

    /// Passes on about `limit` datagrams at most, and returns how many.
    fn deliver_filled(&mut self, limit: usize, now: Micros, sink: &mut impl Sink) -> usize {
        let mut delivered = 0;
        while delivered < limit {
            let Some(filled) = self.filled.pop_front() else { break };
            if let Some(later) = self.filled.get(2) {
                // SAFETY: a completion named the buffer, and it has not been provided again.
                prefetch_bytes(unsafe { self.buffers.get(later.buffer, later.len as usize) });
            }
            if let Some(next) = self.filled.front() {
                // SAFETY: a completion named the buffer, and it has not been provided again.
                sink.prefetch(
                    unsafe { self.buffers.get(next.buffer, next.len as usize) }
                        .get(PAYLOAD_AT..)
                        .unwrap_or_default(),
                );
            }
            let count = self.deliver(&filled, now, sink);
            self.counters.malformed += u64::from(count.is_none());
            self.buffers.provide(filled.buffer);
            delivered += count.unwrap_or(1);
        }
        self.buffers.publish();
        delivered
    }
}

impl Io for Uring {
    fn receive(&mut self, now: Micros, sink: &mut impl Sink) -> io::Result<bool> {
        if !self.is_reading {
            self.deliver_filled(self.batching.datagrams, now, sink);
            return Ok(!self.filled.is_empty());
        }
        let mut delivered = 0;
        // A small shard has fewer buffers than a batch has datagrams, and fills them several times.
        loop {
            self.collect()?;
            let has_run_out = self.room() == 0;
            delivered += self.deliver_filled(self.batching.datagrams - delivered, now, sink);
            if delivered >= self.batching.datagrams {
                return Ok(true);
            } else if !has_run_out {
                return Ok(!self.unarmed.is_empty() && !self.errors.is_repeating());
            }
        }
    }

    #[inline]
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn send(&mut self) -> io::Result<()> {
        self.outgoing.send(&mut self.sockets, &mut self.outbox, &mut self.counters);
        Ok(())
    }

    fn set_reading(&mut self, is_reading: bool) -> io::Result<()> {
        self.is_reading = is_reading;
        if is_reading { Ok(()) } else { self.cancel_all() }
    }

    fn take_kernel_drops(&mut self) -> u64 {
        self.sockets.take_drops(&mut self.counters)
    }

    fn take_counters(&mut self) -> IoCounters {
        std::mem::take(&mut self.counters)
    }
}

impl Sleep for Uring {
    fn sleep(&mut self, timeout: Option<Micros>) -> io::Result<()> {
        if !self.filled.is_empty() {
            return Ok(());
        } else if !self.unarmed.is_empty() {
            if let Some(pause) = self.errors.pause(timeout) {
                wait_for(Some(&self.event_fd), None, Some(pause));
            }
            return Ok(());
        } else if self.has_no_iowait || self.sockets.len() > 1 {
            return self.enter(1, timeout);
        }
        // The ring's work is deferred to its next call, so until then a datagram leaves the socket readable.
        self.counters.system_calls += 1;
        wait_for(Some(&self.event_fd), Some(self.sockets.fd(0)), timeout);
        Ok(())
    }

    fn gather(&mut self, span: Micros) -> io::Result<()> {
        // What finds no buffer waits in the socket, so only a whole batch ends the wait.
        let wanted = self.batching.datagrams.saturating_sub(self.filled.len());
        if wanted == 0 || !self.unarmed.is_empty() && !self.errors.is_repeating() {
            return Ok(());
        } else if self.has_no_iowait {
            return self.enter(wanted, Some(span));
        }
        self.counters.system_calls += 1;
        std::thread::sleep(Duration::from_micros(span));
        Ok(())
    }
}

impl Drop for Uring {
    /// Closing a ring cancels its requests only in the background, which would keep the port bound
    /// and the buffers in use. So they are cancelled and waited for here.
    fn drop(&mut self) {
        // Otherwise the kernel may still write to the buffers, so they are never freed.
        if self.cancel_all().is_ok() {
            // If this fails, the port is free a moment later.
            let _ = self.ring.submitter().unregister_files();
            // SAFETY: it is dropped once, and no request is left that could select a buffer.
            unsafe { ManuallyDrop::drop(&mut self.buffers) };
        }
    }
}
