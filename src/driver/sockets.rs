//! Opens the socket of a host that has one shard.

use std::io;
use std::net::SocketAddr;

use super::single_shard::BATCH;
use crate::base::Error;
use crate::config::Config;
use crate::io::{Portable, SocketOptions, dialling_address};

impl Config {
    pub(super) fn open_portable(&self, address: SocketAddr) -> io::Result<Portable> {
        Portable::bind(address, self.socket_options(), self.batching(BATCH))
    }

    pub(super) fn socket_options(&self) -> SocketOptions {
        SocketOptions { buffer: self.socket_buffer, ipv6_only: self.ipv6_only }
    }
}

/// Opens a socket that reaches all of the server's addresses or, on a machine without IPv6, those of IPv4.
pub(crate) fn open_for<T>(
    config: &mut Config,
    open: impl Fn(SocketAddr, &Config) -> io::Result<T>,
) -> Result<T, Error> {
    let address = dialling_address(&config.wire.candidates);
    match open(address, config) {
        Err(_) if address.is_ipv6() && config.wire.candidates.iter().any(SocketAddr::is_ipv4) => {
            config.wire.candidates.retain(SocketAddr::is_ipv4);
            open_for(config, open)
        }
        opened => opened.map_err(|cause| Error::Bind { address, cause }),
    }
}
