//! What `serve` needs of an app that runs in steps, and so can be restarted between them.

use tickwire::{ConnectionId, Event, Host, Server};

#[derive(Debug, thiserror::Error)]
#[error("the app's state is damaged, or there is no room for it")]
pub struct Damaged;

pub trait Game {
    /// The app and the version of its saved bytes. A hot restart needs the same in both processes.
    const FORMAT: &str;

    /// Runs one tick, or waits a short while for events.
    fn step(&mut self, server: &mut Server) -> anyhow::Result<()>;

    fn on_event(&mut self, host: &mut Host, event: Event);

    fn save(&self) -> Vec<u8>;

    fn save_client(&self, client: ConnectionId) -> Vec<u8>;

    fn restore(&mut self, bytes: &[u8]) -> anyhow::Result<()>;

    fn restore_client(&mut self, host: &mut Host, client: ConnectionId, bytes: &[u8]) -> anyhow::Result<()>;
}
