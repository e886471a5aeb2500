//! A shard for a game that has its own socket.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use super::remote::{self, RemoteShard};
use super::single_shard::{BATCH, ClientParts, ServerParts, client_config, server_config};
use crate::base::Error;
use crate::base::datagram::{Outbox, Path};
use crate::base::memory::Preallocator;
use crate::base::time::Micros;
use crate::config::Config;
use crate::host::{Client, Server};
use crate::io::{Io, IoCounters, Sink};
use crate::security::Credentials;

/// The protocol without a socket, for an engine that owns its own or has another way to carry
/// datagrams. It can be on the same thread as its [`Client`] or [`Server`], or on another.
///
/// Pass each datagram that arrives to [`receive`](Self::receive). Call [`transmit`](Self::transmit)
/// after that, after each flush, and when the time that it returned has passed.
///
/// ```
/// use tickwire::{Config, Credentials, Transport};
///
/// let (here, there) = ("192.0.2.1:1".parse()?, "192.0.2.2:2".parse()?);
/// let (mut server, mut listener) = Transport::server(here, Config::default())?;
/// let (mut client, mut dialler) = Transport::client(here, &Credentials::trust_anyone(), Config::default())?;
/// while !client.is_connected() {
///     dialler.transmit(|_, datagram| listener.receive(there, &mut datagram.to_vec()));
///     listener.transmit(|_, datagram| dialler.receive(here, &mut datagram.to_vec()));
///     drop((client.poll()?, server.poll()?));
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Transport {
    shard: RemoteShard,
    outbox: Outbox,
}

impl Transport {
    /// A client of the server that the datagrams to and from this address reach.
    pub fn client(
        server: SocketAddr,
        credentials: &Credentials,
        config: Config,
    ) -> Result<(Client, Self), Error> {
        Self::with_client(client_config(server, config)?, credentials)
    }

    pub(super) fn with_client(config: Config, credentials: &Credentials) -> Result<(Client, Self), Error> {
        let outbox = config.batching(BATCH).new_outbox(&mut Preallocator::on_demand())?;
        let (event_loop, parts) = ClientParts::build(config)?;
        let (shard, driver) = remote::pair(event_loop);
        Ok((parts.finish(driver, credentials)?, Self { shard, outbox }))
    }

    /// A server. `address` is what its `local_addr` returns, and what tokens for it name.
    pub fn server(address: SocketAddr, config: Config) -> Result<(Server, Self), Error> {
        let config = server_config(config)?;
        let outbox = config.batching(BATCH).new_outbox(&mut Preallocator::on_demand())?;
        let (event_loop, parts) = ServerParts::build(config, address)?;
        let (shard, driver) = remote::pair(event_loop);
        Ok((parts.finish(driver, None)?, Self { shard, outbox }))
    }

    /// Has `wake` called, on the game's thread, whenever [`transmit`](Self::transmit) has new work.
    /// Only the first call has an effect.
    pub fn on_flush(&mut self, wake: impl Fn() + Send + Sync + 'static) {
        self.shard.on_flush(wake);
    }

    /// Takes one datagram, which it decrypts in place. A bad one is dropped and counted.
    pub fn receive(&mut self, from: SocketAddr, datagram: &mut [u8]) {
        self.shard.on_datagram(Path::to(from), datagram, &mut self.outbox);
    }

    /// Shows the game what has been received, and passes each datagram that is to go to `send`.
    /// Returns how long until it is due again, or `None` for as long as nothing happens.
    pub fn transmit(&mut self, send: impl FnMut(SocketAddr, &[u8])) -> Option<Duration> {
        // Nothing here can fail.
        self.shard
            .run(&mut CallbackIo { outbox: &mut self.outbox, send })
            .ok()
            .flatten()
            .map(Duration::from_micros)
    }

    /// Whether it has nothing more to transmit: its host has been dropped and the peers have been
    /// told, or it is a forked child's copy.
    pub fn is_finished(&self) -> bool {
        self.shard.is_finished()
    }
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

/// A back end that receives nothing, and sends through the game's function.
struct CallbackIo<'a, F> {
    outbox: &'a mut Outbox,
    send: F,
}

impl<F: FnMut(SocketAddr, &[u8])> Io for CallbackIo<'_, F> {
    fn receive(&mut self, _: Micros, _: &mut impl Sink) -> io::Result<bool> {
        Ok(false)
    }

    fn outbox(&mut self) -> &mut Outbox {
        self.outbox
    }

    fn send(&mut self) -> io::Result<()> {
        self.outbox.datagrams().for_each(|(path, bytes)| (self.send)(path.remote, bytes));
        self.outbox.clear();
        Ok(())
    }

    fn take_counters(&mut self) -> IoCounters {
        IoCounters::default()
    }
}
