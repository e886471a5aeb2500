//! A lobby server inside this process, for playing without setting one up.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::lobby::Lobby;
use tickwire::{Config, PublicKey, Server};

/// It listens on loopback, and lasts as long as the process.
pub fn serve() -> anyhow::Result<(SocketAddr, PublicKey)> {
    let mut server = Server::polled("127.0.0.1:0", Config::default().max_connections(32))?;
    let identity = (server.local_addr(), server.public_key());
    std::thread::spawn(move || {
        let (mut lobby, mut timeout) = (Lobby::default(), Duration::ZERO);
        while let Ok(events) =
            server.wait(timeout).inspect_err(|error| eprintln!("the server stopped: {error}"))
        {
            timeout = lobby.update(&mut server, events);
        }
    });
    Ok(identity)
}
