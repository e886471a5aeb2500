//! The library's own threads, which leave signals to the game and do not exist after a fork.

use std::io;
use std::thread::JoinHandle;

use super::process::Process;

/// A thread that is joined when this is dropped, so its owner must tell it to stop first.
#[derive(Debug)]
pub(crate) struct Thread {
    handle: Option<JoinHandle<()>>,
    process: Process,
}

impl Thread {
    pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        Ok(Self { handle: Some(spawn(name, work)?), process: Process::current() })
    }

    /// Whether the thread is in this process, and not in the one that this was forked from.
    pub fn is_in_this_process(&self) -> bool {
        self.process.is_current()
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        match self.handle.take() {
            // A panic has been reported by the thread itself.
            Some(handle) if self.is_in_this_process() => _ = handle.join(),
            // Joining it would never return, and the child may have reused its id.
            elsewhere => std::mem::forget(elsewhere),
        }
    }
}

/// Starts a thread called `tickwire-NAME` on which no signal for the process is delivered.
///
/// The kernel gives such a signal to any thread that does not block it. So a game that blocks
/// SIGTERM in order to wait for it would otherwise be killed through one of these threads.
pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    // A thread starts with its creator's mask, which leaves no moment in which it is open.
    #[cfg(unix)]
    let _blocked = signals::Blocked::new();
    std::thread::Builder::new().name(format!("tickwire-{name}")).spawn(work)
}

#[cfg(unix)]
#[allow(unsafe_code)]
mod signals {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP, sigset_t};

    /// These are about the thread that gets them. Crash handlers and profilers need them.
    const LEFT_OPEN: [libc::c_int; 7] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF];

    /// Blocks signals on this thread until it is dropped. It holds the mask to restore.
    pub struct Blocked(sigset_t);

    impl Blocked {
        pub fn new() -> Self {
            // SAFETY: zeros are a valid set, and both sets outlive the calls that they are given to.
            unsafe {
                let (mut blocked, mut before): (sigset_t, sigset_t) = std::mem::zeroed();
                libc::sigfillset(&raw mut blocked);
                for signal in LEFT_OPEN {
                    libc::sigdelset(&raw mut blocked, signal);
                }
                libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before);
                Self(before)
            }
        }
    }

    impl Drop for Blocked {
        fn drop(&mut self) {
            // SAFETY: the set outlives the call, and the old mask is not asked for.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.0, std::ptr::null_mut()) };
        }
    }
}
