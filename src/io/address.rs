//! Chooses local addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// Where a socket binds that can reach all these servers. It is not connected, so it hears no ICMP
/// errors and follows the machine to a new address.
pub(crate) fn dialling_address(servers: &[SocketAddr]) -> SocketAddr {
    let all = |test: fn(&SocketAddr) -> bool| servers.iter().all(test);
    let ip: IpAddr = match (all(SocketAddr::is_ipv4), all(|server| server.ip().is_loopback())) {
        (true, true) => Ipv4Addr::LOCALHOST.into(),
        (true, false) => Ipv4Addr::UNSPECIFIED.into(),
        (false, true) if all(SocketAddr::is_ipv6) => Ipv6Addr::LOCALHOST.into(),
        (false, _) => Ipv6Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(ip, 0)
}

/// Where this machine reaches a socket that is bound to `bound`, which may be a wildcard.
pub(crate) fn address_of_self(mut bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    bound
}
