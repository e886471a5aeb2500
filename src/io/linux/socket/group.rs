//! A server's sockets as a whole, which one process passes to the next in a hot restart.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use socket2::Socket;

use super::{Sockets, open, report_destinations, steer};
use crate::io::{IoCounters, SocketOptions};

/// Second descriptors for the shards' sockets, in the order in which the kernel numbers them.
pub(crate) struct SocketGroup {
    sockets: Vec<Socket>,
    /// Those after this many have yet to be bound.
    bound: usize,
    address: SocketAddr,
}

impl SocketGroup {
    pub fn of<'a>(shards: impl Iterator<Item = &'a Sockets>, address: SocketAddr) -> io::Result<Self> {
        let sockets: Vec<Socket> =
            shards.map(|shard| shard.sockets[0].try_clone()).collect::<io::Result<_>>()?;
        Ok(Self { bound: sockets.len(), sockets, address })
    }

    /// Another process's sockets, and new ones for the further shards. Those stay unbound until [`join`](Self::join):
    /// the kernel would give them datagrams at once, and renumbers the group when one is closed.
    pub fn inherit(
        descriptors: Vec<OwnedFd>,
        address: SocketAddr,
        shards: usize,
        options: SocketOptions,
    ) -> io::Result<Self> {
        let mut sockets: Vec<Socket> = descriptors.into_iter().map(Socket::from).collect();
        let bound = sockets.len();
        for _ in bound..shards {
            let socket = open(address, options)?;
            report_destinations(&socket, address)?;
            // The kernel checks the right to the port before it checks whether that is in use.
            if let Some(error) =
                socket.bind(&address.into()).err().filter(|error| error.kind() != io::ErrorKind::AddrInUse)
            {
                return Err(error);
            }
            sockets.push(socket);
        }
        Ok(Self { sockets, bound, address })
    }

    /// One for each shard. They count only the drops that are to come.
    pub fn shards(&self) -> io::Result<Vec<Sockets>> {
        let shard = |socket: &Socket| {
            let mut shard = Sockets::new(vec![socket.try_clone()?], self.address.is_ipv6());
            shard.take_drops(&mut IoCounters::default());
            Ok(shard)
        };
        self.sockets.iter().map(shard).collect()
    }

    /// Makes the sockets this process's own.
    pub fn join(&mut self, shard_offset: Option<u32>, options: SocketOptions) -> io::Result<()> {
        for (place, socket) in self.sockets.iter().enumerate() {
            socket.set_recv_buffer_size(options.buffer).and(socket.set_send_buffer_size(options.buffer))?;
            socket.set_reuse_port(self.sockets.len() > 1)?;
            if place >= self.bound {
                socket.bind(&self.address.into())?;
            }
        }
        self.bound = self.sockets.len();
        shard_offset.filter(|_| self.bound > 1).map_or(Ok(()), |offset| steer(&self.sockets[0], offset))
    }

    pub fn descriptors(&self) -> io::Result<Vec<OwnedFd>> {
        self.sockets.iter().map(|socket| socket.try_clone().map(OwnedFd::from)).collect()
    }
}
