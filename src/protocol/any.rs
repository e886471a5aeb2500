//! The endpoint of whichever protocol a host speaks, so that no public type is generic over it.

use super::native::{self, Native, SHARD_OFFSET};
use super::radon::{self, Radon};
use super::raknet::RakNet;
use super::raknet::wire::offline::ToServer;
use super::{Endpoint, EndpointState, Role, Wire};
use crate::base::Protocol;
use crate::base::memory::{OutOfMemory, Preallocator};
use crate::config::WireConfig;
use crate::delivery::Context;
use crate::queues::Capacity;

/// Where a datagram names its shard. Without that, the kernel's hash of its addresses chooses one.
pub(crate) fn shard_offset(protocol: Protocol) -> Option<u32> {
    (protocol == Protocol::Native).then_some(SHARD_OFFSET)
}

/// Writes a datagram for which a server keeps nothing, and which it answers if its protocol can. Returns its length.
pub(crate) fn write_probe(config: &WireConfig, datagram: &mut [u8]) -> usize {
    match config.protocol {
        Protocol::Native => native::write_probe(config, datagram),
        Protocol::RakNet => {
            ToServer::Ping { time: 0, only_if_open: false }.write(datagram, ([0; 4], 0).into())
        }
        Protocol::Radon => {
            radon::Header { stream: 0, number: 0, ack: 0, history: 0 }.write(datagram);
            radon::HEADER
        }
    }
}

#[expect(clippy::large_enum_variant, reason = "there is one for each shard")]
pub(crate) enum AnyEndpoint {
    Native(Endpoint<Native>),
    RakNet(Endpoint<RakNet>),
    Radon(Endpoint<Radon>),
}

/// Evaluates an expression with the endpoint as its own type. Put a whole batch in it.
macro_rules! with_endpoint {
    ($any:expr, $endpoint:ident => $body:expr) => {
        match $any {
            $crate::protocol::AnyEndpoint::Native($endpoint) => $body,
            $crate::protocol::AnyEndpoint::RakNet($endpoint) => $body,
            $crate::protocol::AnyEndpoint::Radon($endpoint) => $body,
        }
    };
}
pub(crate) use with_endpoint;

impl AnyEndpoint {
    /// About how many bytes a protocol's own tables take on a listening shard.
    pub fn memory_needed(protocol: Protocol, capacity: &Capacity) -> usize {
        match protocol {
            Protocol::Native => Native::memory_needed(capacity),
            Protocol::RakNet => RakNet::memory_needed(capacity),
            Protocol::Radon => Radon::memory_needed(capacity),
        }
    }

    pub fn new(
        state: EndpointState<()>,
        shard: u8,
        role: Role,
        hash_secret: u64,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        match state.config.protocol {
            Protocol::Native => Endpoint::new(state, shard, role, hash_secret, memory).map(Self::Native),
            Protocol::RakNet => Endpoint::new(state, shard, role, hash_secret, memory).map(Self::RakNet),
            Protocol::Radon => Endpoint::new(state, shard, role, hash_secret, memory).map(Self::Radon),
        }
    }

    pub fn cx(&self) -> &Context {
        with_endpoint!(self, endpoint => endpoint.cx())
    }

    pub fn cx_mut(&mut self) -> &mut Context {
        with_endpoint!(self, endpoint => endpoint.cx_mut())
    }
}
