//! Watches several descriptors through one.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use super::check;

/// Being watched makes each datagram cost a socket more, so only those that need one have one.
pub(super) struct Epoll {
    fd: OwnedFd,
    events: Box<[libc::epoll_event]>,
}

impl Epoll {
    /// It reports up to `batch` of the descriptors at a time.
    pub fn new(watched: impl Iterator<Item = RawFd>, batch: usize) -> io::Result<Self> {
        // SAFETY: the call takes no pointers, and nothing else owns the descriptor that it returns.
        let fd = unsafe { OwnedFd::from_raw_fd(check(libc::epoll_create1(libc::EPOLL_CLOEXEC))?) };
        for (index, watched) in (0..).zip(watched) {
            let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: index };
            // SAFETY: `event` outlives the call.
            check(unsafe { libc::epoll_ctl(fd.as_raw_fd(), libc::EPOLL_CTL_ADD, watched, &raw mut event) })?;
        }
        Ok(Self { fd, events: vec![libc::epoll_event { events: 0, u64: 0 }; batch].into() })
    }

    /// The indexes of the readable descriptors, in the order in which `new` had them. It never waits.
    pub fn ready(&mut self) -> io::Result<impl Iterator<Item = u32>> {
        let events = &mut self.events;
        // SAFETY: the pointer and the length describe `events`.
        let count = check(unsafe {
            libc::epoll_wait(self.fd.as_raw_fd(), events.as_mut_ptr(), events.len() as _, 0)
        })?;
        Ok(events[..count as usize].iter().map(|event| event.u64 as u32))
    }
}

impl AsFd for Epoll {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
