//! What `serve` needs of an app that runs in steps, and so can be restarted between them.

use tickwire::{ConnectionId, Event, Host, Server};

pub trait Game {
    /// The app and the version of its saved bytes. A hot restart needs the same in both processes.
    const FORMAT: &str;

    /// Runs one tick, or waits a short while for events.
    fn step(&mut self, server: &mut Server) -> anyhow::Result<()>;

    fn on_event(&mut self, host: &mut Host, event: Event);

    fn save(&self) -> Vec<u8>;

    fn save_client(&self, client: ConnectionId) -> Vec<u8>;

    /// `None` if the bytes are not what `save` writes.
    fn restore(&mut self, bytes: &[u8]) -> Option<()>;

    fn restore_client(&mut self, host: &mut Host, client: ConnectionId, bytes: &[u8]) -> Option<()>;
}
