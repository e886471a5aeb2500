//! Moves one datagram at a time, with both of its addresses.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use super::check;
use super::msghdr::{MsghdrStorage, RecvHeader, send_one};
pub(in crate::io) use super::socket::{forbid_fragments, report_destinations};
use crate::base::datagram::Path;

pub(in crate::io) fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<(usize, Path)> {
    let mut storage = MsghdrStorage::default();
    let mut header = storage.for_receiving(buffer);
    // SAFETY: the header points into `storage` and `buffer`, which outlive the call.
    let len = check(unsafe { libc::recvmsg(socket.as_raw_fd(), &raw mut header, 0) })?;
    let header = RecvHeader::read(0, &storage.name, &storage.control[..header.msg_controllen as _]);
    Ok((len as usize, header.ok_or(io::ErrorKind::InvalidData)?.path))
}

pub(in crate::io) fn send(
    socket: &UdpSocket,
    bound: SocketAddr,
    path: &Path,
    bytes: &[u8],
) -> io::Result<()> {
    send_one(socket.as_raw_fd(), bound.is_ipv6(), path, bytes)
}
