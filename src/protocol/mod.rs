//! Wire protocols. None does I/O: the time, random bytes and datagrams come in as arguments, and
//! datagrams go out through an outbox.
//!
//! A shard has one [`Endpoint`], which does what every protocol needs and leaves the rest to a [`Wire`].

mod admission;
mod any;
mod connection;
mod dialer;
mod endpoint;
mod native;
pub(crate) mod radon;
pub(crate) mod raknet;
mod rate_limiter;
mod role;
mod scheduler;
mod session;
mod state;
mod table;
mod target;
mod wire;

pub(crate) use admission::{Admission, Instance};
pub(crate) use any::{AnyEndpoint, shard_offset, with_endpoint, write_probe};
pub(crate) use endpoint::Endpoint;
pub use native::{Decrypted, Decryptor, KeyLogError};
pub(crate) use role::Role;
pub(crate) use state::EndpointState;
pub(crate) use target::Target;
pub(crate) use wire::Wire;
