//! The endpoint of whichever protocol a host speaks, so that no public type is generic over it.

use super::native::Native;
use super::radon::Radon;
use super::raknet::RakNet;
use super::{Endpoint, Env, Protocol, Role, Wire};
use crate::delivery::{Capacity, Context};
use crate::memory::{Budget, OutOfMemory};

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
        env: Env<()>,
        shard: u8,
        role: Role,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        match env.settings.protocol {
            Protocol::Native => Endpoint::new(env, shard, role, hash_secret, budget).map(Self::Native),
            Protocol::RakNet => Endpoint::new(env, shard, role, hash_secret, budget).map(Self::RakNet),
            Protocol::Radon => Endpoint::new(env, shard, role, hash_secret, budget).map(Self::Radon),
        }
    }

    pub fn cx(&self) -> &Context {
        with_endpoint!(self, endpoint => &endpoint.env.cx)
    }

    pub fn cx_mut(&mut self) -> &mut Context {
        with_endpoint!(self, endpoint => &mut endpoint.env.cx)
    }
}
