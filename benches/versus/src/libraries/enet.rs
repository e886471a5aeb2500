//! rusty_enet, with its throttle off so that it drops nothing by choice.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::anyhow;
use rusty_enet::{Event, HostSettings, Packet, PeerID};

use super::host::{Host, OnMessage, Reliability};
use super::socket::wait_readable;

const CHANNELS: usize = 2;

pub struct Enet {
    host: rusty_enet::Host<UdpSocket>,
    connections: usize,
}

impl Enet {
    pub fn new(socket: UdpSocket, peer_limit: usize, server: Option<SocketAddr>) -> anyhow::Result<Self> {
        let settings = HostSettings { peer_limit, channel_limit: CHANNELS, ..HostSettings::default() };
        let mut host = rusty_enet::Host::new(socket, settings).map_err(|error| anyhow!("{error:?}"))?;
        if let Some(server) = server {
            host.connect(server, CHANNELS, 0).map_err(|error| anyhow!("{error:?}"))?;
        }
        Ok(Self { host, connections: 0 })
    }
}

impl Host for Enet {
    fn connections(&self) -> usize {
        self.connections
    }

    fn send(&mut self, to: usize, reliability: Reliability, bytes: &[u8]) {
        let packet = if reliability == Reliability::Reliable {
            Packet::reliable(bytes)
        } else {
            Packet::unreliable(bytes)
        };
        let _ = self.host.peer_mut(PeerID(to)).send(reliability as u8, &packet);
    }

    fn flush(&mut self) {
        self.host.flush();
    }

    fn poll(&mut self, wait: Duration, on_message: OnMessage) {
        wait_readable(self.host.socket(), wait);
        while let Ok(Some(event)) = self.host.service() {
            match event {
                Event::Connect { peer, .. } => {
                    peer.set_throttle(5000, 32, 0);
                    self.connections += 1;
                }
                Event::Receive { peer, channel_id, packet } if on_message(peer.id().0, packet.data()) => {
                    let _ = peer.send(channel_id, &packet);
                }
                _ => {}
            }
        }
    }
}
