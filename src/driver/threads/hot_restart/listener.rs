//! The thread that waits for new processes. It does all of the old process's part that needs no pause.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use rustix::event::PollFlags;

use super::unix::{UnixChannel, wait};
use crate::base::Error;
use crate::driver::restart::{Description, OldProcess};
use crate::io::{EventFd, SocketGroup};

/// The pause after `accept` fails, for example because the process is out of file descriptors.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// What a new process is given first.
pub(super) struct Offer {
    pub description: Description,
    pub group: SocketGroup,
    /// It goes along, so that somebody listens at the path at all times.
    pub listener: UnixListener,
}

pub(super) struct Listener {
    pub offer: Offer,
    pub stop: Arc<EventFd>,
    /// To the game: a process that is ready.
    pub requests: Sender<OldProcess<UnixChannel>>,
    /// From the game: that process has failed. This is closed if it has not.
    pub failures: Receiver<()>,
}

impl Listener {
    /// Takes one process at a time. The others wait, and get their answer from whichever process serves by then.
    pub fn run(self) {
        while wait(self.offer.listener.as_fd(), PollFlags::IN, Some(&self.stop), None).is_ok() {
            match self.offer.listener.accept().and_then(|(stream, _)| UnixChannel::new(stream)) {
                Ok(channel) => match self.prepare(channel) {
                    Ok(process) => {
                        if self.requests.send(process).is_err() || self.failures.recv().is_err() {
                            return;
                        }
                    }
                    Err(error) => tracing::warn!("{error}; serving on"),
                },
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => {
                    tracing::warn!("cannot take a request for a hot restart: {error}");
                    std::thread::sleep(ACCEPT_RETRY_DELAY);
                }
            }
        }
    }

    fn prepare(&self, mut channel: UnixChannel) -> Result<OldProcess<UnixChannel>, Error> {
        channel.stop = Some(self.stop.clone());
        let (mut process, Offer { description, group, listener }) = (OldProcess(channel), &self.offer);
        let descriptors = group
            .descriptors()
            .and_then(|mut all| listener.try_clone().map(|own| all.push(own.into())).map(|()| all));
        let offered = descriptors
            .map_err(Error::system("pass the sockets on"))
            .and_then(|all| process.offer(description.encode(), all));
        match offered.and_then(|()| process.await_ready()) {
            Ok(()) => Ok(process),
            Err(error) => Err(process.refuse(error)),
        }
    }
}
