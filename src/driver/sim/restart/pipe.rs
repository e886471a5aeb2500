//! The simulator's Unix socket, between the two processes of a hot restart.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use crate::driver::restart::{Channel, Message};

#[derive(Default)]
struct Inbox {
    messages: VecDeque<Message>,
    /// Its reader has shut it or is gone, or its writer is gone.
    is_closed: bool,
}

/// Dropping it closes it, as the end of its process would. Nothing can arrive while it waits, so a wait times out at once.
pub(super) struct Pipe {
    own: Rc<RefCell<Inbox>>,
    other: Rc<RefCell<Inbox>>,
}

impl Pipe {
    pub fn pair() -> (Self, Self) {
        let [first, second] = [(); 2].map(|()| Rc::<RefCell<Inbox>>::default());
        (Self { own: first.clone(), other: second.clone() }, Self { own: second, other: first })
    }
}

impl Channel for Pipe {
    fn send(&mut self, message: Message, _: Duration) -> io::Result<()> {
        let inbox = &mut *self.other.borrow_mut();
        (!inbox.is_closed).then(|| inbox.messages.push_back(message)).ok_or(io::ErrorKind::BrokenPipe.into())
    }

    fn receive(&mut self, _: Duration) -> io::Result<Option<Message>> {
        let inbox = &mut *self.own.borrow_mut();
        match inbox.messages.pop_front() {
            None if !inbox.is_closed => Err(io::ErrorKind::TimedOut.into()),
            message => Ok(message),
        }
    }

    fn shut_reading(&mut self) {
        self.own.borrow_mut().is_closed = true;
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.shut_reading();
        self.other.borrow_mut().is_closed = true;
    }
}
