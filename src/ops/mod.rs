//! Monitoring for operators: Prometheus metrics, a health check, a view of each connection, and Agones.
//!
//! Each works from a [`Monitor`](crate::Monitor), and does nothing unless it is started.
//! `MetricsEndpoint`, `InspectEndpoint` and `Agones` speak HTTP on a thread of their own, and need the `ops` feature,
//! which is on by default. [`Prometheus`] only formats text, and needs no feature.

#[cfg(feature = "ops")]
mod agones;
#[cfg(feature = "ops")]
mod endpoint;
#[cfg(feature = "ops")]
mod http;
#[cfg(feature = "ops")]
mod inspect;
mod prometheus;
#[cfg(feature = "system")]
mod trace_saver;

#[cfg(feature = "ops")]
pub use agones::{Agones, AgonesOptions};
#[cfg(feature = "ops")]
pub use endpoint::MetricsEndpoint;
#[cfg(feature = "ops")]
pub use inspect::InspectEndpoint;
pub use prometheus::Prometheus;
#[cfg(feature = "system")]
pub use trace_saver::TraceSaver;
