//! Prints a running test's progress on standard error.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const CLEAR_LINE: &str = "\r\x1b[K";

/// Skips the write if it would block, so that an unread standard error does not stall the clients.
fn write_if_ready(text: &str) {
    let stderr = std::io::stderr();
    if poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1) {
        // Not through `Stderr`, whose lock a blocked logger may hold.
        let _ = rustix::io::write(&stderr, text.as_bytes());
    }
}

pub struct ProgressPrinter {
    /// `None` while it is silent.
    next: Option<Instant>,
    live: bool,
}

impl ProgressPrinter {
    pub fn new(progress: Progress) -> Self {
        let live = progress == Progress::Auto && std::io::stderr().is_terminal();
        Self { next: (progress == Progress::Auto).then(|| Instant::now() + Self::interval(live)), live }
    }

    fn interval(live: bool) -> Duration {
        Duration::from_millis(if live { 200 } else { 1000 })
    }

    pub fn show(&mut self, line: impl FnOnce() -> String) {
        if self.next.is_some_and(|next| Instant::now() >= next) {
            self.next = Some(Instant::now() + Self::interval(self.live));
            let text = if self.live { format!("{CLEAR_LINE}{}", line()) } else { line() + "\n" };
            write_if_ready(&text);
        }
    }
}

impl Drop for ProgressPrinter {
    fn drop(&mut self) {
        if self.live {
            write_if_ready(CLEAR_LINE);
        }
    }
}

/// Whether a running test prints its progress on standard error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// A live line on a terminal, and otherwise a plain line each second.
    #[default]
    Auto,
    /// Nothing is printed.
    Silent,
}
