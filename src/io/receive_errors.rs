//! Sorts the errors of receives, and notices one that repeats.

use std::io::{self, ErrorKind};

use super::IoCounters;
use crate::base::Counter;
use crate::base::time::{MILLISECOND, Micros};

/// An error that comes this often with nothing in between is not about one datagram.
const REPEATING: u8 = 8;
/// A socket that fails may stay readable, so a back end then sleeps this long without watching it.
const PAUSE: Micros = 10 * MILLISECOND;

#[derive(Default)]
pub(crate) struct ReceiveErrors {
    in_a_row: u8,
}

fn kind_of(error: &io::Error) -> Counter {
    use ErrorKind::*;
    /// Windows's `WSAEMSGSIZE`.
    const TOO_LONG: i32 = 10_040;
    match error.kind() {
        ConnectionRefused | ConnectionReset | HostUnreachable | NetworkUnreachable | NetworkDown => {
            Counter::ReceiveErrorsNetwork
        }
        _ if error.raw_os_error() == Some(TOO_LONG) => Counter::ReceiveErrorsNetwork,
        OutOfMemory => Counter::ReceiveErrorsMemory,
        _ => Counter::ReceiveErrorsOther,
    }
}

impl ReceiveErrors {
    /// Takes the outcome of one receive.
    #[inline]
    pub fn record(&mut self, error: Option<&io::Error>, counters: &mut IoCounters) {
        match error.filter(|error| !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)) {
            Some(error) => self.on_error(error, counters),
            None => self.in_a_row = 0,
        }
    }

    #[cold]
    fn on_error(&mut self, error: &io::Error, counters: &mut IoCounters) {
        let kind = kind_of(error);
        counters.count_receive_error(kind);
        // Each of the network's errors is about one peer, and reading it clears it.
        self.in_a_row = self.in_a_row.saturating_add((kind != Counter::ReceiveErrorsNetwork).into());
        if self.is_repeating() {
            counters.repeating_error = error.raw_os_error();
        }
    }

    pub fn is_repeating(&self) -> bool {
        self.in_a_row >= REPEATING
    }

    /// How long to sleep without watching the socket, in place of a sleep of `timeout`.
    pub fn pause(&self, timeout: Option<Micros>) -> Option<Micros> {
        self.is_repeating().then(|| timeout.map_or(PAUSE, |timeout| timeout.min(PAUSE)))
    }
}
