//! Tickwire, through its queues.

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickwire::{
    Client, Config, ConnectionId, Credentials, Event, HandlerServer, IoBackend, Mode, Protocol, Security,
    Server, Swarm,
};

use super::client_set::ClientSet;
use super::host::{Host, OnMessage, Reliability};

/// The most handshakes under way at once.
const MAX_CONNECTING: usize = 256;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Variant {
    Default,
    /// The clients are one `Swarm`, instead of a `Client` with a socket each.
    Swarm,
    Mmsg,
    Checksum,
    TwoShards,
    /// The server echoes in a handler on its shard.
    Handler,
    /// The server speaks RakNet, and the clients are rust-raknet's.
    RakNet,
}

impl Variant {
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "Tickwire",
            Self::Swarm => "Tickwire, with a swarm",
            Self::Mmsg => "Tickwire, mmsg",
            Self::Checksum => "Tickwire, checksum",
            Self::TwoShards => "Tickwire, two shards",
            Self::Handler => "Tickwire, on the shard",
            Self::RakNet => "Tickwire, speaking RakNet",
        }
    }

    fn config(self, connections: usize) -> Config {
        // The bulk workload's few clients have more in flight than a server of that size, or the default queue, holds.
        let connections =
            if (2..=8).contains(&connections) { Config::default().connection_limit() } else { connections };
        let config = Config::default().max_connections(connections).send_queue_limit(8 << 20);
        match self {
            Self::RakNet => config.protocol(Protocol::RakNet),
            Self::Mmsg => config.io(IoBackend::Mmsg),
            Self::Checksum => config.security(Security::Checksum),
            _ => config,
        }
    }
}

enum Driver {
    Server(Server),
    /// With the number of clients that are to connect, and of those that have begun to.
    Swarm(Swarm, usize, usize),
    Client(Client),
}

impl Driver {
    fn host(&mut self) -> &mut tickwire::Host {
        match self {
            Self::Server(server) => server,
            Self::Swarm(swarm, ..) => swarm,
            Self::Client(client) => client.as_host(),
        }
    }
}

struct Tickwire {
    driver: Driver,
    /// By connection index.
    ids: Vec<Option<ConnectionId>>,
    connected: usize,
}

pub fn listen(variant: Variant, connections: usize) -> anyhow::Result<(Box<dyn Host>, SocketAddr)> {
    if variant == Variant::Handler {
        let server = HandlerServer::bind("127.0.0.1:0", variant.config(connections), |_| echo)?;
        let address = server.local_addr();
        return Ok((Box::new(server), address));
    }
    let shards = if variant == Variant::TwoShards { 2 } else { 1 };
    let server = Server::bind("127.0.0.1:0", variant.config(connections).shards(shards))?;
    let address = server.local_addr();
    Ok((Box::new(Tickwire::over(Driver::Server(server))), address))
}

pub fn connect(variant: Variant, server: SocketAddr, clients: usize) -> anyhow::Result<Box<dyn Host>> {
    let client = |_: usize| {
        Ok(Tickwire::over(Driver::Client(Client::connect(
            server,
            &Credentials::trust_anyone(),
            variant.config(1),
        )?)))
    };
    Ok(match (variant, clients) {
        (Variant::Swarm, _) => {
            Box::new(Tickwire::over(Driver::Swarm(Swarm::new(server, variant.config(clients))?, clients, 0)))
        }
        (_, 1) => Box::new(client(0)?),
        _ => Box::new(ClientSet::new(clients, client)?),
    })
}

impl Tickwire {
    fn over(mut driver: Driver) -> Self {
        Self { ids: vec![None; driver.host().max_connections()], driver, connected: 0 }
    }

    fn connect_more(&mut self) {
        while let Driver::Swarm(swarm, clients, begun) = &mut self.driver
            && *begun < (*clients).min(self.connected + MAX_CONNECTING)
            && swarm.connect(&Credentials::trust_anyone()).is_ok()
        {
            *begun += 1;
        }
    }
}

impl Host for Tickwire {
    fn connections(&self) -> usize {
        self.connected
    }

    fn send(&mut self, to: usize, reliability: Reliability, bytes: &[u8]) {
        let mode = match (reliability, self.driver.host().protocol()) {
            (Reliability::Reliable, _) => Mode::ReliableOrdered,
            // As the rust-raknet server does.
            (Reliability::Unreliable, Protocol::RakNet) => Mode::Unreliable,
            (Reliability::Unreliable, _) => Mode::UnreliableSequenced,
        };
        // What is refused shows as loss.
        let _ = self.ids[to].map(|id| self.driver.host().send(id, mode, bytes));
    }

    fn broadcast(&mut self, bytes: &[u8]) {
        let _ = self.driver.host().broadcast(Mode::UnreliableSequenced, bytes, |_, _| {});
    }

    fn flush(&mut self) {
        self.driver.host().flush();
    }

    fn poll(&mut self, wait: Duration, on_message: OnMessage) {
        self.connect_more();
        let host = self.driver.host();
        for event in &host.wait(wait).expect("the shards are running") {
            let id = event.connection();
            match event {
                Event::Connected(_) => {
                    (self.ids[id.index()], self.connected) = (Some(id), self.connected + 1)
                }
                Event::Message(message) if on_message(id.index(), message.bytes()) => {
                    let _ = host.send(id, Mode::ReliableOrdered, message.bytes());
                }

                _ => {}
            }
        }
    }
}

fn echo(server: &mut Server, event: Event) {
    if let Event::Message(message) = event {
        let _ = server.send(message.connection(), message.delivery(), message.bytes());
    }
}

/// The game thread has nothing to do.
impl Host for HandlerServer {
    fn connections(&self) -> usize {
        0
    }

    fn send(&mut self, _: usize, _: Reliability, _: &[u8]) {}

    fn flush(&mut self) {}

    fn poll(&mut self, _: Duration, _: OnMessage) {
        panic!("{}", self.wait_for_failure());
    }
}
