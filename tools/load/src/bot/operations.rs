//! How a bot starts and ends its operations.

use std::time::Duration;

use tickwire::Mode;

use super::context::Context;
use super::open_operations::{OpenOperation, Operation};
use crate::error::{Error, invalid};
use crate::limits::{MAX_NAME_LEN, MAX_OPEN_OPERATIONS, MAX_OPERATIONS, MAX_TIMEOUT};
use crate::report::{CONNECT, OperationResults, Outcome};

pub fn check_operation_name(name: &str) -> Result<(), String> {
    if name.eq_ignore_ascii_case(CONNECT) {
        Err(format!("`{CONNECT}` is the name of the handshake; give this operation another"))
    } else if name.is_empty() || name.len() > MAX_NAME_LEN || name.trim() != name {
        Err(format!("an operation's name has 1 to {MAX_NAME_LEN} bytes, and no space at either end"))
    } else {
        Ok(())
    }
}

impl Context<'_> {
    /// Starts an operation, such as `login`, at [`due`](Self::due). The report gives each name its own latency,
    /// failures and timeline. If the bot neither [ends](Self::end) nor [fails](Self::fail) it within the
    /// timeout, of at most an hour, it fails as timed out.
    ///
    /// A session waits for its operations when it is over, and its bot is woken meanwhile. One that starts
    /// after that, when the bot [is not measuring](Self::is_measuring), is not counted.
    ///
    /// The test ends with an error if the name is `connect`, or is past a [limit](crate::limits).
    pub fn start(&mut self, name: &str, timeout: Duration) -> Operation {
        self.start_at(self.due, name, timeout, false)
    }

    /// As [`start`](Self::start), for a request that the network may lose, such as a movement. A timeout then
    /// has no latency, and without a threshold the test fails only if most of them do.
    pub fn start_unreliable(&mut self, name: &str, timeout: Duration) -> Operation {
        self.await_answer(Mode::Unreliable);
        self.start_at(self.due, name, timeout, true)
    }

    pub(crate) fn start_at(
        &mut self,
        time: Duration,
        name: &str,
        timeout: Duration,
        is_unreliable: bool,
    ) -> Operation {
        self.state.operations.last_id += 1;
        let (id, deadline) = (Operation(self.state.operations.last_id), time + timeout.min(MAX_TIMEOUT));
        match self.operation_index(name, is_unreliable) {
            Ok(index) => {
                let (counted_as, operations) =
                    (self.is_playing().then_some(index), &mut self.state.operations);
                operations.open.push_back(OpenOperation { id, counted_as, started_at: time, deadline });
                operations.counted += usize::from(counted_as.is_some());
                operations.check_at = Some(operations.check_at.map_or(deadline, |time| time.min(deadline)));
            }
            Err(error) => self.abort(error),
        }
        id
    }

    fn operation_index(&mut self, name: &str, is_unreliable: bool) -> Result<usize, Error> {
        let (operations, names) = (&mut self.group.operations, &mut self.measurement.operation_names);
        if self.state.operations.open.len() == MAX_OPEN_OPERATIONS {
            return Err(invalid(format_args!("a bot has at most {MAX_OPEN_OPERATIONS} operations open")));
        } else if let Some(index) = (1..operations.len()).find(|&index| operations[index].name == name) {
            let is_same = operations[index].is_unreliable() == is_unreliable;
            let mixed = || invalid(format_args!("`{name}` was started both as reliable and as unreliable"));
            return is_same.then_some(index).ok_or_else(mixed);
        }
        check_operation_name(name).map_err(invalid)?;
        if names.insert(name.to_owned()) && names.len() > MAX_OPERATIONS {
            return Err(invalid(format_args!(
                "a test has at most {MAX_OPERATIONS} names of operations; `{name}` is one more"
            )));
        }
        operations.push(OperationResults::new(name, is_unreliable));
        Ok(operations.len() - 1)
    }

    /// Ends an operation well, at [`due`](Self::due), and returns its latency. `None` if it has ended
    /// before, or if this is past its timeout: then it times out.
    pub fn end(&mut self, operation: Operation) -> Option<Duration> {
        let open = self.state.operations.take(operation, self.due)?;
        let latency = self.due.saturating_sub(open.started_at);
        open.record(Outcome::Succeeded(latency), self.group, self.interval);
        Some(latency)
    }

    /// Fails an operation, unless it has ended. The report counts each reason, so keep them few.
    pub fn fail(&mut self, operation: Operation, reason: &str) {
        if let Some(open) = self.state.operations.take(operation, self.due) {
            open.record(Outcome::Failed(reason), self.group, self.interval);
        }
    }

    /// Counts an operation as timed out. Returns whether it was still open.
    pub(crate) fn time_out(&mut self, operation: Operation) -> bool {
        let open = self.state.operations.take(operation, Duration::ZERO);
        open.inspect(|open| open.record(open.timeout(), self.group, self.interval)).is_some()
    }
}
