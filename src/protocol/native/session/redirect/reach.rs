//! Where a server may send its client.

use std::net::{IpAddr, SocketAddr};

use crate::base::datagram::{canonical, lacks_scope};
use crate::queues::OtherServer;

/// A wildcard stands for the machine that the client is connected to.
pub(super) fn target(server: OtherServer, current: SocketAddr) -> SocketAddr {
    let mut target = server.beside(current);
    if target.ip().is_unspecified() {
        target = current;
        target.set_port(server.parts().1);
    }
    canonical(target)
}

fn is_private(address: &SocketAddr) -> bool {
    match address.ip() {
        IpAddr::V4(ip) => ip.is_private() || ip.is_link_local() || ip.is_loopback(),
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local() || ip.is_loopback(),
    }
}

/// The client's socket was opened for the addresses that its game `dialled`. Those also say how far it trusts the
/// server: one on the internet must not have it send into the player's home or machine.
pub(super) fn may_dial(target: SocketAddr, current: SocketAddr, dialled: &[SocketAddr]) -> bool {
    let any = |test: fn(&SocketAddr) -> bool| dialled.iter().chain([&current]).any(test);
    let is_one_host =
        !target.ip().is_multicast() && target.ip() != IpAddr::from([255; 4]) && !lacks_scope(target);
    let has_route = match target.ip().is_loopback() {
        true => any(|known| known.ip().is_loopback()),
        false => any(|known| !known.ip().is_loopback()),
    };
    let has_family = match target.is_ipv6() {
        true => any(SocketAddr::is_ipv6),
        false => any(|known| known.is_ipv4() || !known.ip().is_loopback()),
    };
    target != current && is_one_host && has_route && has_family && (!is_private(&target) || any(is_private))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_goes_only_where_its_socket_reaches_and_never_further_inwards() {
        for (current, allowed, refused) in [
            (
                "192.0.2.1:1",
                "192.0.2.1:2 198.51.100.1:1",
                "192.0.2.1:1 127.0.0.1:2 10.0.0.1:1 169.254.1.1:1 224.0.0.1:1 255.255.255.255:1 [2001:db8::1]:1",
            ),
            ("10.0.0.1:1", "192.168.0.1:1 192.0.2.1:1", "127.0.0.1:1"),
            ("127.0.0.1:1", "127.0.0.2:1", "192.0.2.1:1 [::1]:1"),
            ("[::1]:1", "[::1]:2", "127.0.0.1:1"),
            (
                "[2001:db8::1]:1",
                "[2001:db8::2]:1 192.0.2.1:1",
                "[::1]:1 [fd00::1]:1 [fe80::1]:1 [ff02::1]:1 10.0.0.1:1",
            ),
        ] {
            let may = |target: &str| may_dial(target.parse().unwrap(), current.parse().unwrap(), &[]);
            assert!(allowed.split(' ').all(may) && !refused.split(' ').any(may), "from {current}");
        }
    }
}
