//! Ranges of IP addresses, for block lists and for limits per source.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv6Net};

/// The bits that come before an IPv4 address in its IPv6-mapped form.
const MAPPED_PREFIX: u8 = 96;

pub(crate) fn to_ipv6(ip: IpAddr) -> Ipv6Addr {
    match ip {
        IpAddr::V4(v4) => v4.to_ipv6_mapped(),
        IpAddr::V6(v6) => v6,
    }
}

/// The addresses that share a prefix, written `192.0.2.0/24` or `2001:db8::/32`.
///
/// An `IpAddr` converts into the source that it belongs to: itself for IPv4, its /64 for IPv6.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct IpPrefix(Ipv6Net);

impl IpPrefix {
    /// `None` if the prefix is longer than the address.
    pub fn new(ip: IpAddr, prefix_len: u8) -> Option<Self> {
        IpNet::new(ip, prefix_len).ok().map(Self::from_net)
    }

    /// IPv4 is kept in its mapped form, so that one block list serves both families.
    fn from_net(net: IpNet) -> Self {
        Self::around(net.addr(), net.prefix_len() + if net.addr().is_ipv4() { MAPPED_PREFIX } else { 0 })
    }

    /// Whether the address is one of these.
    pub fn contains(&self, ip: IpAddr) -> bool {
        self.0.contains(&to_ipv6(ip))
    }

    /// `bits`, at most 128, counts in the IPv6 form of the address.
    pub(crate) fn around(ip: IpAddr, bits: u8) -> Self {
        Self(Ipv6Net::new_assert(to_ipv6(ip), bits).trunc())
    }

    pub(crate) fn bits(&self) -> u8 {
        self.0.prefix_len()
    }
}

impl From<IpAddr> for IpPrefix {
    fn from(ip: IpAddr) -> Self {
        Self::around(ip, if ip.to_canonical().is_ipv4() { 128 } else { 64 })
    }
}

impl fmt::Display for IpPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.addr().to_canonical() {
            IpAddr::V4(v4) => write!(f, "{v4}/{}", self.bits() - MAPPED_PREFIX),
            IpAddr::V6(_) => self.0.fmt(f),
        }
    }
}

impl fmt::Debug for IpPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The text names no [`IpPrefix`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected an IP address, or one with a prefix length such as 192.0.2.0/24")]
#[non_exhaustive]
pub struct ParseIpPrefixError;

impl FromStr for IpPrefix {
    type Err = ParseIpPrefixError;

    fn from_str(text: &str) -> Result<Self, ParseIpPrefixError> {
        let prefix = text.parse::<IpNet>().map(Self::from_net);
        prefix.or_else(|_| text.parse::<IpAddr>().map(Self::from)).or(Err(ParseIpPrefixError))
    }
}
