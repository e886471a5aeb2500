//! RakNet, server and client. `docs/raknet.md` says what of it is spoken.

mod dialer;
mod endpoint;
mod half_open;
mod listener;
mod receive;
mod session;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use std::net::SocketAddr;

pub(crate) use endpoint::RakNet;

use crate::config::{Capabilities, WireConfig};

type EndpointState = super::EndpointState<receive::Store>;
type Table = super::wire::TableOf<RakNet>;

const _: () = assert!(
    Capabilities::RAKNET_OVERHEAD == wire::OVERHEAD
        && Capabilities::RAKNET_FRAME_HEADER == wire::frame::MAX_WHOLE_HEADER
        && Capabilities::RAKNET_FIRST_USER_ID == wire::message::FIRST_USER_ID
);

/// An MTU counts the headers of IPv4 whatever the peer's family, so an IPv6 peer gets a lower one.
fn largest_mtu(config: &WireConfig, peer: SocketAddr) -> u16 {
    config.raknet.mtu.min(config.link_datagram(peer) + wire::IP_HEADERS)
}
