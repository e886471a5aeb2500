//! renet over renet_netcode, with room for the largest workload's messages.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant, SystemTime};

use renet::{ConnectionConfig, DefaultChannel, RenetClient, RenetServer};
use renet_netcode::{
    ClientAuthentication, NetcodeClientTransport, NetcodeServerTransport, ServerAuthentication, ServerConfig,
};

use super::host::{Host, OnMessage, Reliability};
use super::socket::wait_readable;

const FRAME: Duration = Duration::from_millis(17);
const RELIABILITIES: [Reliability; 2] = [Reliability::Unreliable, Reliability::Reliable];

fn channel(reliability: Reliability) -> DefaultChannel {
    if reliability == Reliability::Reliable {
        DefaultChannel::ReliableOrdered
    } else {
        DefaultChannel::Unreliable
    }
}

fn config() -> ConnectionConfig {
    ConnectionConfig { available_bytes_per_tick: 256 << 10, ..ConnectionConfig::default() }
}

/// renet sends acks in every flush, so it is flushed only with a new message, or once in a frame.
#[derive(Default)]
struct FlushLimiter {
    has_new: bool,
    flushed_at: Option<Instant>,
}

impl FlushLimiter {
    fn should_flush(&mut self) -> bool {
        let is_due =
            std::mem::take(&mut self.has_new) || self.flushed_at.is_none_or(|time| time.elapsed() > FRAME);
        self.flushed_at = is_due.then(Instant::now).or(self.flushed_at);
        is_due
    }
}

fn take_elapsed(since: &mut Instant) -> Duration {
    let now = Instant::now();
    now - std::mem::replace(since, now)
}

pub struct Server {
    server: RenetServer,
    transport: NetcodeServerTransport,
    socket: UdpSocket,
    updated_at: Instant,
    max_clients: usize,
    limiter: FlushLimiter,
}

impl Server {
    pub fn new(socket: UdpSocket, max_clients: usize) -> anyhow::Result<Self> {
        let settings = ServerConfig {
            current_time: SystemTime::UNIX_EPOCH.elapsed()?,
            max_clients,
            protocol_id: 0,
            public_addresses: vec![socket.local_addr()?],
            authentication: ServerAuthentication::Unsecure,
        };
        let transport = NetcodeServerTransport::new(settings, socket.try_clone()?)?;
        Ok(Self {
            server: RenetServer::new(config()),
            transport,
            socket,
            updated_at: Instant::now(),
            max_clients,
            limiter: FlushLimiter::default(),
        })
    }
}

impl Host for Server {
    fn connections(&self) -> usize {
        self.server.connected_clients()
    }

    fn send(&mut self, to: usize, reliability: Reliability, bytes: &[u8]) {
        self.limiter.has_new = true;
        self.server.send_message(to as u64, channel(reliability), bytes.to_vec());
    }

    fn flush(&mut self) {
        if self.limiter.should_flush() {
            self.transport.send_packets(&mut self.server);
        }
    }

    fn poll(&mut self, wait: Duration, on_message: OnMessage) {
        wait_readable(&self.socket, wait);
        let elapsed = take_elapsed(&mut self.updated_at);
        self.server.update(elapsed);
        let _ = self.transport.update(elapsed, &mut self.server);
        while self.server.get_event().is_some() {}
        for (client, reliability) in
            (0..self.max_clients).flat_map(|client| RELIABILITIES.map(|reliability| (client, reliability)))
        {
            while let Some(message) = self.server.receive_message(client as u64, channel(reliability)) {
                if on_message(client, &message) {
                    self.limiter.has_new = true;
                    self.server.send_message(client as u64, channel(Reliability::Reliable), message);
                }
            }
        }
    }
}

pub struct Client {
    client: RenetClient,
    transport: NetcodeClientTransport,
    updated_at: Option<Instant>,
    limiter: FlushLimiter,
}

impl Client {
    pub fn new(socket: UdpSocket, server_addr: SocketAddr, id: usize) -> anyhow::Result<Self> {
        let login = ClientAuthentication::Unsecure {
            protocol_id: 0,
            client_id: id as u64,
            server_addr,
            user_data: None,
        };
        let transport = NetcodeClientTransport::new(SystemTime::UNIX_EPOCH.elapsed()?, login, socket)?;
        Ok(Self {
            client: RenetClient::new(config()),
            transport,
            updated_at: None,
            limiter: FlushLimiter::default(),
        })
    }
}

impl Host for Client {
    fn connections(&self) -> usize {
        self.client.is_connected().into()
    }

    fn send(&mut self, _: usize, reliability: Reliability, bytes: &[u8]) {
        self.limiter.has_new = true;
        self.client.send_message(channel(reliability), bytes.to_vec());
    }

    fn flush(&mut self) {
        if self.limiter.should_flush() {
            let _ = self.transport.send_packets(&mut self.client);
        }
    }

    fn poll(&mut self, _: Duration, on_message: OnMessage) {
        let elapsed = take_elapsed(self.updated_at.get_or_insert_with(Instant::now));
        self.client.update(elapsed);
        let _ = self.transport.update(elapsed, &mut self.client);
        for reliability in RELIABILITIES {
            while let Some(message) = self.client.receive_message(channel(reliability)) {
                if on_message(0, &message) {
                    self.limiter.has_new = true;
                    self.client.send_message(channel(Reliability::Reliable), message);
                }
            }
        }
    }
}
