//! One AF_XDP socket, on one queue of an interface, with its frames and its four rings.

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use libc::{SOL_XDP, xdp_desc};
use socket2::{Domain, Socket, Type};

use super::frame::MAX_FRAME;
use super::ring::{Mapping, Ring};
use crate::base::memory::prefetch_bytes;
use crate::io::linux::check;
use crate::io::linux::socket::{get_option, set_option};
use crate::io::{IoCounters, XDP_CHUNK as CHUNK};

/// How many frames ahead the received ones are fetched.
const PREFETCH: u32 = 2;

/// How many frames it has for each direction: powers of two.
#[derive(Clone, Copy)]
pub struct FrameCounts {
    pub receiving: u32,
    pub sending: u32,
}

pub struct XdpSocket {
    socket: Socket,
    /// First the frames for receiving, and then those for sending.
    frames: Mapping,
    fill: Ring<u64>,
    received: Ring<xdp_desc>,
    sending: Ring<xdp_desc>,
    completed: Ring<u64>,
    /// The frames that can be sent from. The last one back is the likeliest to be in the cache.
    free: Vec<u64>,
    /// For each frame, whether the driver has already dropped what it holds.
    was_dropped: Box<[bool]>,
    is_zero_copy: bool,
    /// The kernel's count of drops when it was last asked.
    drops: u64,
}

impl XdpSocket {
    pub fn open() -> io::Result<Socket> {
        Socket::new(Domain::from(libc::AF_XDP), Type::RAW.nonblocking(), None)
    }

    /// Gives a new socket its frames, which the kernel locks in memory, and its rings.
    pub fn with_frames(socket: Socket, FrameCounts { receiving, sending }: FrameCounts) -> io::Result<Self> {
        let (len, fd) = ((receiving + sending) as usize * CHUNK, socket.as_raw_fd());
        let frames = Mapping::anonymous(len)?;
        let area = libc::xdp_umem_reg_v1 {
            addr: frames.start as u64,
            len: len as u64,
            chunk_size: CHUNK as u32,
            headroom: 0,
        };
        set_option(&socket, SOL_XDP, libc::XDP_UMEM_REG, area)?;
        let sizes = [
            (libc::XDP_UMEM_FILL_RING, receiving),
            (libc::XDP_RX_RING, receiving),
            (libc::XDP_TX_RING, sending),
            (libc::XDP_UMEM_COMPLETION_RING, sending),
        ];
        sizes.into_iter().try_for_each(|(ring, size)| set_option(&socket, SOL_XDP, ring, size))?;
        // In copy mode, a frame counts against this until the driver has sent it.
        socket.set_send_buffer_size(sending as usize * CHUNK)?;
        // SAFETY: it is a C struct of integers.
        let layout: libc::xdp_mmap_offsets = unsafe { get_option(&socket, SOL_XDP, libc::XDP_MMAP_OFFSETS) }?;
        let mut fill = Ring::map(fd, libc::XDP_UMEM_PGOFF_FILL_RING, layout.fr, receiving)?;
        let offset = |frame: u32| u64::from(frame) * CHUNK as u64;
        (0..receiving).for_each(|frame| fill.push(offset(frame)));
        fill.publish();
        Ok(Self {
            received: Ring::map(fd, libc::XDP_PGOFF_RX_RING as u64, layout.rx, receiving)?,
            sending: Ring::map(fd, libc::XDP_PGOFF_TX_RING as u64, layout.tx, sending)?,
            completed: Ring::map(fd, libc::XDP_UMEM_PGOFF_COMPLETION_RING, layout.cr, sending)?,
            free: (receiving..receiving + sending).map(offset).collect(),
            was_dropped: vec![false; (receiving + sending) as usize].into(),
            is_zero_copy: false,
            drops: 0,
            socket,
            frames,
            fill,
        })
    }

    /// The kernel chooses zero-copy mode if the driver has it.
    pub fn bind(&mut self, interface: u32, queue: u32) -> io::Result<()> {
        let address = libc::sockaddr_xdp {
            sxdp_family: libc::AF_XDP as u16,
            sxdp_flags: libc::XDP_USE_NEED_WAKEUP,
            sxdp_ifindex: interface,
            sxdp_queue_id: queue,
            sxdp_shared_umem_fd: 0,
        };
        // SAFETY: the pointer and the length describe `address`.
        check(unsafe { libc::bind(self.fd(), (&raw const address).cast(), size_of_val(&address) as _) })?;
        // SAFETY: the option is one word of flags.
        let flags: u32 = unsafe { get_option(&self.socket, SOL_XDP, libc::XDP_OPTIONS) }?;
        self.is_zero_copy = flags & libc::XDP_OPTIONS_ZEROCOPY != 0;
        Ok(())
    }

    pub fn fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    pub fn is_zero_copy(&self) -> bool {
        self.is_zero_copy
    }

    /// Passes on up to `limit` frames, each with the one after it if there is one. Returns how many.
    #[inline]
    pub fn receive(
        &mut self,
        limit: usize,
        counters: &mut IoCounters,
        mut take: impl FnMut(&mut [u8], &[u8]),
    ) -> usize {
        let count = self.received.available().min(limit as u32);
        for index in 0..count {
            if index + PREFETCH < count {
                let later = self.received.peek(index + PREFETCH);
                // SAFETY: the kernel has handed this frame over, and it has not been given back.
                prefetch_bytes(
                    unsafe { self.frames.bytes(later.addr, later.len as usize) }.unwrap_or_default(),
                );
            }
            let (own, next) =
                (self.received.peek(index), (index + 1 < count).then(|| self.received.peek(index + 1)));
            // SAFETY: the same for these two, which are different frames.
            if let Some((frame, next)) = unsafe { self.frames.pair(own, next) } {
                take(frame, next);
            }
            self.fill.push(own.addr & !(CHUNK as u64 - 1));
        }
        if count > 0 {
            self.received.consume(count);
            self.fill.publish();
        }
        if self.is_zero_copy && self.fill.needs_wakeup() && count > 0 {
            counters.system_calls += 1;
            let _ = self.socket.recv_with_flags(&mut [], libc::MSG_DONTWAIT);
        }
        count as usize
    }

    fn reclaim(&mut self) {
        let count = self.completed.available();
        self.free.extend((0..count).map(|index| self.completed.peek(index)));
        self.completed.consume(count);
    }

    /// Queues the frame that `write` makes. `None` if it makes none, or if every frame is on its way.
    #[inline]
    pub fn queue(&mut self, write: impl FnOnce(&mut [u8; MAX_FRAME]) -> Option<usize>) -> Option<()> {
        if self.free.is_empty() {
            self.reclaim();
        }
        let offset = *self.free.last()?;
        // SAFETY: a free frame has been completed, or has never been sent.
        let len = write(unsafe { self.frames.bytes(offset, MAX_FRAME) }?.first_chunk_mut()?)?;
        self.free.pop();
        self.was_dropped[offset as usize / CHUNK] = false;
        self.sending.push(xdp_desc { addr: offset, len: len as u32, options: 0 });
        Some(())
    }

    /// Whether frames are queued that only another [`flush`](Self::flush) will send.
    pub fn has_unsent(&self) -> bool {
        self.sending.pending() > 0 && self.sending.needs_wakeup()
    }

    /// Has the kernel send what is queued. In copy mode it takes a few dozen frames in each call.
    pub fn flush(&mut self, counters: &mut IoCounters) {
        self.sending.publish();
        while self.has_unsent() {
            let pending = self.sending.pending();
            counters.system_calls += 1;
            let outcome = self.socket.send_with_flags(&[], libc::MSG_DONTWAIT);
            // The driver has dropped a frame, as a veth does when its peer is full. The rest wait for that to drain.
            if outcome.is_err_and(|error| error.raw_os_error() == Some(libc::EBUSY)) {
                counters.send_errors += u64::from(self.queue_again(self.sending.last_taken()).is_none());
                break;
            }
            if self.is_zero_copy || self.sending.pending() == pending {
                break;
            }
        }
        self.reclaim();
    }

    /// Only once, since a driver may have a reason to drop it every time.
    fn queue_again(&mut self, frame: xdp_desc) -> Option<()> {
        self.reclaim();
        let was_dropped = std::mem::replace(self.was_dropped.get_mut(frame.addr as usize / CHUNK)?, true);
        let position = self.free.iter().rposition(|&offset| offset == frame.addr).filter(|_| !was_dropped)?;
        self.free.swap_remove(position);
        self.sending.push(frame);
        self.sending.publish();
        Some(())
    }

    /// How many frames the kernel has had no room for since the last call.
    pub fn take_drops(&mut self, counters: &mut IoCounters) -> u64 {
        counters.system_calls += 1;
        // SAFETY: it is a C struct of integers.
        let statistics =
            unsafe { get_option::<libc::xdp_statistics>(&self.socket, SOL_XDP, libc::XDP_STATISTICS) };
        let drops = statistics.map_or(self.drops, |counts| counts.rx_dropped + counts.rx_ring_full);
        drops.saturating_sub(std::mem::replace(&mut self.drops, drops))
    }
}
