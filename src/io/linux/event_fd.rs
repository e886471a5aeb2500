//! The descriptor by which one thread ends another's sleep.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use super::check;
use crate::base::time::{Micros, SECOND};

pub(crate) struct EventFd(OwnedFd);

impl EventFd {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        let fd = check(unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Makes the descriptor readable.
    pub fn signal(&self) {
        // SAFETY: the descriptor is open. The write fails only when the count is at its highest,
        // and then it is readable anyway.
        unsafe { libc::eventfd_write(self.0.as_raw_fd(), 1) };
    }

    /// Makes it unreadable until the next signal.
    pub fn clear(&self) {
        let mut count = 0;
        // SAFETY: the descriptor is open, and `count` outlives the call.
        unsafe { libc::eventfd_read(self.0.as_raw_fd(), &raw mut count) };
    }

    /// Sleeps until it is signalled or `timeout` has passed. A Unix signal can end the sleep early.
    pub fn wait(&self, timeout: Micros) {
        wait_for(Some(self), None, Some(timeout));
    }
}

/// A negative descriptor is ignored.
fn watch(fd: Option<RawFd>) -> libc::pollfd {
    libc::pollfd { fd: fd.unwrap_or(-1), events: libc::POLLIN, revents: 0 }
}

/// An eventfd and any number of other descriptors, to sleep on again and again.
pub(super) struct Watchlist(Box<[libc::pollfd]>);

impl Watchlist {
    pub fn new(event_fd: Option<&EventFd>, others: impl Iterator<Item = RawFd>) -> Self {
        Self(
            [event_fd.map(|event_fd| event_fd.0.as_raw_fd())]
                .into_iter()
                .chain(others.map(Some))
                .map(watch)
                .collect(),
        )
    }

    /// As [`wait_for`]. `event_fd` is the one that it was made with.
    pub fn wait(&mut self, event_fd: Option<&EventFd>, timeout: Option<Micros>) {
        poll(event_fd, &mut self.0, timeout);
    }
}

/// Sleeps until `event_fd` is signalled, `other` is readable or `timeout` has passed.
pub(super) fn wait_for(event_fd: Option<&EventFd>, other: Option<RawFd>, timeout: Option<Micros>) {
    poll(event_fd, &mut [event_fd.map(|event_fd| event_fd.0.as_raw_fd()), other].map(watch), timeout);
}

/// The first that is `watched` is `event_fd`.
fn poll(event_fd: Option<&EventFd>, watched: &mut [libc::pollfd], timeout: Option<Micros>) {
    let timeout = timeout
        .map(|span| libc::timespec { tv_sec: (span / SECOND) as _, tv_nsec: (span % SECOND * 1000) as _ });
    let timeout = timeout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the pointers are null or to live values, and the count is that of `watched`.
    unsafe { libc::ppoll(watched.as_mut_ptr(), watched.len() as _, timeout, std::ptr::null()) };
    if let Some(event_fd) = event_fd.filter(|_| watched[0].revents != 0) {
        event_fd.clear();
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
