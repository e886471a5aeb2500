//! Monitoring for operators: Prometheus metrics, a health check, and Agones.
//!
//! Each works from a [`Monitor`](crate::Monitor), and does nothing unless it is started.
//! `MetricsEndpoint` and `Agones` speak HTTP on a thread of their own, and need the `ops` feature,
//! which is on by default. [`Prometheus`] only formats text, and needs no feature.

#[cfg(feature = "ops")]
mod agones;
#[cfg(feature = "ops")]
mod endpoint;
mod prometheus;

#[cfg(feature = "ops")]
pub use agones::{Agones, AgonesOptions};
#[cfg(feature = "ops")]
pub use endpoint::MetricsEndpoint;
pub use prometheus::Prometheus;
