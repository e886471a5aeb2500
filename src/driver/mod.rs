//! What builds a shard and runs it: threads, the game's own calls, a transport of the game's, or the simulator.

mod async_host;
#[cfg(feature = "system")]
mod background;
mod build;
mod clock;
#[cfg(feature = "system")]
mod find_server;
#[cfg(feature = "system")]
mod key_log;
#[cfg(feature = "system")]
mod polled;
pub(crate) mod process;
mod remote;
pub(crate) mod resolve;
mod restart;
pub mod sim;
mod single_shard;
#[cfg(feature = "system")]
pub(crate) mod sockets;
#[cfg(feature = "system")]
pub(crate) mod thread;
#[cfg(all(feature = "shards", target_os = "linux"))]
mod threads;
#[cfg(all(feature = "tokio-uring", target_os = "linux"))]
mod tokio_uring;
mod transport;
mod waiters;

pub use async_host::{Async, AsyncHost};
#[cfg(feature = "system")]
pub use find_server::find_server;
pub use resolve::server_addresses;
#[cfg(all(feature = "hot-restart", target_os = "linux"))]
pub use threads::HotRestart;
#[cfg(all(feature = "shards", target_os = "linux"))]
pub use threads::{Handler, HandlerServer};
pub use transport::Transport;
