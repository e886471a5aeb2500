//! The endpoint of whichever protocol a host speaks, so that no public type is generic over it.

use super::native::Native;
use super::table::Table;
use super::{Endpoint, Env, Role};
use crate::delivery::Context;
use crate::memory::{Budget, OutOfMemory};

pub(crate) enum AnyEndpoint {
    Native(Endpoint<Native>),
}

/// Evaluates an expression with the endpoint as its own type. Put a whole batch in it.
macro_rules! with_endpoint {
    ($any:expr, $endpoint:ident => $body:expr) => {
        match $any {
            $crate::protocol::AnyEndpoint::Native($endpoint) => $body,
        }
    };
}
pub(crate) use with_endpoint;

impl AnyEndpoint {
    pub const SLOT_SIZE: usize = Table::<Native>::SLOT_SIZE;

    pub fn new(
        env: Env<()>,
        shard: u8,
        role: Role,
        hash_secret: u64,
        budget: &mut Budget,
    ) -> Result<Self, OutOfMemory> {
        Endpoint::new(env, shard, role, hash_secret, budget).map(Self::Native)
    }

    pub fn cx(&self) -> &Context {
        with_endpoint!(self, endpoint => &endpoint.env.cx)
    }

    pub fn cx_mut(&mut self) -> &mut Context {
        with_endpoint!(self, endpoint => &mut endpoint.env.cx)
    }
}
