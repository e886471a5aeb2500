//! The Unix socket between the two processes.
//!
//! A message is its kind, the length of its body, the number of its descriptors, the body, and a byte with each descriptor.

use std::fs;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::base::bytes::{Reader, VecWriter};
use crate::driver::restart::{Channel, Kind, Message};
use crate::io::EventFd;

const HEADER: usize = 11;
/// The most bytes of a state, and of any other message.
const MAX_STATE: u64 = 16 << 30;
const MAX_OTHER: u64 = 64 << 10;
const BACKLOG: i32 = 8;

/// Waits until a descriptor is ready. `stop` ends the wait as a timeout does.
pub(super) fn wait(
    fd: BorrowedFd,
    flags: PollFlags,
    stop: Option<&EventFd>,
    until: Option<Instant>,
) -> io::Result<()> {
    let mut fds: Vec<PollFd> = vec![PollFd::new(&fd, flags)];
    fds.extend(stop.map(|stop| PollFd::new(stop, PollFlags::IN)));
    let left = |until: Instant| Timespec::try_from(until.saturating_duration_since(Instant::now())).ok();
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, until.and_then(left).as_ref()))?;
    let is_stopped = fds.get(1).is_some_and(|stop| !stop.revents().is_empty());
    if is_stopped || fds[0].revents().is_empty() { Err(ErrorKind::TimedOut.into()) } else { Ok(()) }
}

/// Listens at a path that only this user can connect to. It replaces a socket that nobody listens on, and nothing else.
pub(super) fn listen(path: &Path) -> io::Result<UnixListener> {
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    // The file takes the socket's mode, so it is never open to others.
    rustix::fs::fchmod(&socket, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR)?;
    socket.bind(&SockAddr::unix(path)?).and_then(|()| socket.listen(BACKLOG))?;
    Ok(socket.into())
}

/// Those who connect are told which process last called `listen`.
pub(super) fn claim(listener: &UnixListener) {
    // If it fails, a log line names the wrong process.
    let _ = net::listen(listener, BACKLOG);
}

pub(super) struct UnixChannel {
    stream: UnixStream,
    /// The other process's id.
    pub peer: u32,
    pub stop: Option<Arc<EventFd>>,
}

impl UnixChannel {
    /// Refuses a process of another user, root included.
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        let peer = net::sockopt::socket_peercred(&stream)?;
        if peer.uid != rustix::process::geteuid() {
            let problem = format!("the other process belongs to user {}", peer.uid.as_raw());
            return Err(io::Error::new(ErrorKind::PermissionDenied, problem));
        }
        stream.set_nonblocking(true)?;
        Ok(Self { stream, peer: peer.pid.as_raw_nonzero().get().cast_unsigned(), stop: None })
    }

    /// `None` if nobody listens there.
    pub fn connect(path: &Path) -> io::Result<Option<Self>> {
        match UnixStream::connect(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            stream => Self::new(stream?).map(Some),
        }
    }

    fn when_ready<T>(
        &self,
        flags: PollFlags,
        until: Instant,
        mut call: impl FnMut() -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match call() {
                Err(Errno::AGAIN | Errno::INTR) => {
                    wait(self.stream.as_fd(), flags, self.stop.as_deref(), Some(until))?
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    fn write(&self, mut bytes: &[u8], descriptors: &[BorrowedFd], until: Instant) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        while !bytes.is_empty() {
            let send =
                || net::sendmsg(&self.stream, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL);
            bytes = &bytes[self.when_ready(PollFlags::OUT, until, send)?..];
        }
        Ok(())
    }

    /// Fills `bytes`. Returns `false` if the other end has gone before that.
    fn read(&self, mut bytes: &mut [u8], descriptors: &mut Vec<OwnedFd>, until: Instant) -> io::Result<bool> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        while !bytes.is_empty() {
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let receive = || {
                net::recvmsg(
                    &self.stream,
                    &mut [IoSliceMut::new(bytes)],
                    &mut control,
                    RecvFlags::CMSG_CLOEXEC,
                )
            };
            match self.when_ready(PollFlags::IN, until, receive).map(|received| received.bytes) {
                Ok(0) => return Ok(false),
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(false),
                len => bytes = &mut bytes[len?..],
            }
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(received) = message {
                    descriptors.extend(received);
                }
            }
        }
        Ok(true)
    }
}

/// The kind, and the numbers of bytes and of descriptors.
fn parse_header(reader: &mut Reader) -> Option<(Kind, usize, usize)> {
    let kind = *Kind::ALL.get(usize::from(reader.u8()?))?;
    let len = reader.u64().filter(|&len| len <= if kind == Kind::State { MAX_STATE } else { MAX_OTHER })?;
    Some((kind, len.try_into().ok()?, reader.u16()?.into()))
}

impl Channel for UnixChannel {
    fn send(&mut self, Message { kind, body, descriptors }: Message, timeout: Duration) -> io::Result<()> {
        let until = Instant::now() + timeout;
        let header = VecWriter::collect(|writer| {
            _ = writer.u8(kind as u8).u64(body.len() as u64).u16(descriptors.len() as u16)
        });
        self.write(&header, &[], until).and_then(|()| self.write(&body, &[], until))?;
        descriptors.iter().try_for_each(|descriptor| self.write(&[0], &[descriptor.as_fd()], until))
    }

    fn receive(&mut self, timeout: Duration) -> io::Result<Option<Message>> {
        let (until, mut header, mut descriptors) =
            (Instant::now() + timeout, [0; HEADER], Vec::<OwnedFd>::new());
        if !self.read(&mut header, &mut descriptors, until)? {
            return Ok(None);
        }
        let (kind, len, count) =
            parse_header(&mut Reader(&header)).ok_or(io::Error::other("its message is malformed"))?;
        let mut body: Vec<u8> = Vec::new();
        body.try_reserve_exact(len + count)?;
        body.resize(len + count, 0);
        // Only the end of the socket between two messages may pass for a process that has gone without a word.
        if !self.read(&mut body, &mut descriptors, until)? {
            return Err(io::Error::other("it has ended or given up in the middle of a message"));
        } else if descriptors.len() != count {
            return Err(io::Error::other("descriptors are missing; raise the limit on open files"));
        }
        body.truncate(len);
        Ok(Some(Message { kind, body, descriptors }))
    }

    fn shut_reading(&mut self) {
        // It fails only if the other end is gone.
        let _ = self.stream.shutdown(Shutdown::Read);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    tickwire_fuzz::target!(fuzz_restart_headers, |header: [u8; HEADER]| {
        let Some((kind, len, _)) = parse_header(&mut Reader(&header)) else { return };
        assert!(kind as u8 == header[0] && (kind == Kind::State || len as u64 <= MAX_OTHER));
    });
}
