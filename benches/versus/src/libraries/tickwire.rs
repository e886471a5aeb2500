//! Tickwire, through its queues.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickwire::{
    Client, Config, ConnectionId, Credentials, Event, HandlerServer, IoBackend, Mode, Protocol, Security,
    Server, Swarm,
};

use super::client_set::ClientSet;
use super::host::{Host, OnMessage, Reliability};
use crate::veth::SERVER_INTERFACE;

/// The most handshakes under way at once.
const MAX_CONNECTING: usize = 256;
const LEAN_PING: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Variant {
    /// Each client is a `Client`, with a socket of its own. In the other variants, several clients are a `Swarm`.
    Default,
    Swarm,
    /// A swarm whose clients all begin to connect at once.
    Rush,
    /// A swarm and a server with no reserves, whose connections ping once a minute.
    Lean,
    Uring,
    Mmsg,
    Xdp,
    Checksum,
    TwoShards,
    /// The server echoes in a handler on its shard.
    Handler,
    BusyPoll,
    BusyPollHandler,
    /// The server speaks RakNet, and the clients are rust-raknet's.
    RakNet,
}

impl Variant {
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "Tickwire",
            Self::Swarm => "Tickwire, with a swarm",
            Self::Rush => "Tickwire, all at once",
            Self::Lean => "Tickwire, with no reserve",
            Self::Uring => "Tickwire, io_uring",
            Self::Mmsg => "Tickwire, mmsg",
            Self::Xdp => "Tickwire, XDP",
            Self::BusyPoll => "Tickwire, busy_poll",
            Self::BusyPollHandler => "Tickwire, busy_poll, on the shard",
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
        // Across a veth pair, all the clients have one address.
        let config = config.max_connections_per_source(u32::MAX).max_handshakes_per_source(1_000_000);
        match self {
            Self::RakNet => config.protocol(Protocol::RakNet),
            Self::Lean => config.connection_reserve(0).keep_alive(LEAN_PING).timeout(5 * LEAN_PING),
            Self::BusyPoll | Self::BusyPollHandler => config.busy_poll(true),
            Self::Checksum => config.security(Security::Checksum),
            _ => config,
        }
    }

    fn server_config(self, connections: usize) -> Config {
        let config = self.config(connections);
        match self {
            Self::Uring => config.io(IoBackend::Uring),
            Self::Mmsg => config.io(IoBackend::Mmsg),
            Self::Xdp => config.io(IoBackend::Xdp).interface(SERVER_INTERFACE),
            Self::TwoShards => config.shards(2),
            _ => config.shards(1),
        }
    }
}

enum Driver {
    Server(Server),
    Swarm { swarm: Swarm, clients: usize, begun: usize, at_once: usize },
    Client(Client),
}

impl Driver {
    fn host(&mut self) -> &mut tickwire::Host {
        match self {
            Self::Server(server) => server,
            Self::Swarm { swarm, .. } => swarm,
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

pub fn listen(
    variant: Variant,
    ip: Ipv4Addr,
    connections: usize,
) -> anyhow::Result<(Box<dyn Host>, SocketAddr)> {
    let config = variant.server_config(connections);
    if matches!(variant, Variant::Handler | Variant::BusyPollHandler) {
        let server = HandlerServer::bind((ip, 0), config, |_| echo)?;
        let address = server.local_addr();
        return Ok((Box::new(server), address));
    }
    let server = Server::bind((ip, 0), config)?;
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
    let swarm = |at_once: usize| {
        let swarm = Swarm::new(server, variant.config(clients))?;
        anyhow::Ok(Box::new(Tickwire::over(Driver::Swarm { swarm, clients, begun: 0, at_once })))
    };
    Ok(match (variant, clients) {
        (Variant::Rush, _) => swarm(clients)?,
        (Variant::Default, 2..) => Box::new(ClientSet::new(clients, client)?),
        (_, 1) => Box::new(client(0)?),
        _ => swarm(MAX_CONNECTING)?,
    })
}

impl Tickwire {
    fn over(mut driver: Driver) -> Self {
        Self { ids: vec![None; driver.host().max_connections()], driver, connected: 0 }
    }

    fn connect_more(&mut self) {
        while let Driver::Swarm { swarm, clients, begun, at_once } = &mut self.driver
            && *begun < (*clients).min(self.connected + *at_once)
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
