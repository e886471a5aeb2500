//! Wire protocols. None does I/O: the time, random bytes and datagrams come in as arguments, and
//! datagrams go out through an outbox.
//!
//! A shard has one [`Endpoint`], which does what every protocol needs and leaves the rest to a [`Wire`].

mod admission;
mod agenda;
mod any;
mod connection;
mod dialling;
mod endpoint;
mod kind;
pub(crate) mod native;
mod order;
pub(crate) mod radon;
pub(crate) mod raknet;
mod settings;
mod table;
mod throttle;
mod wire;

pub(crate) use admission::{Admission, AdmissionRules, Instance, MAX_PING_REPLY, MAX_TOKEN_KEYS};
pub(crate) use any::{AnyEndpoint, with_endpoint};
pub(crate) use endpoint::Endpoint;
pub use kind::{ParseProtocolError, Protocol};
pub(crate) use order::{Order, Policy};
pub(crate) use settings::{Limit, MAX_DATAGRAM, MIN_DATAGRAM, Settings, Target};
pub(crate) use wire::{Env, Role, Wire};
