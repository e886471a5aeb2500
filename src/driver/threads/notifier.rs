//! Wakes a sleeping thread through an eventfd, and costs no system call when it is awake.

use std::sync::Arc;

use crate::base::Error;
use crate::io::EventFd;
use crate::queues::WakeFlag;

pub(super) struct Notifier {
    pub flag: WakeFlag,
    pub fd: Arc<EventFd>,
}

impl Notifier {
    pub fn new() -> Result<Self, Error> {
        Ok(Self {
            flag: WakeFlag::default(),
            fd: Arc::new(EventFd::new().map_err(Error::system("make an eventfd"))?),
        })
    }

    /// Call it after publishing the work. Returns whether it took a system call.
    pub fn notify(&self) -> bool {
        let is_asleep = self.flag.take_wake();
        if is_asleep {
            self.fd.signal();
        }
        is_asleep
    }
}
