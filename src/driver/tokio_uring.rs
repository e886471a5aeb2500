//! A client whose transport is a task on the caller's tokio-uring runtime.

use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_uring::net::UdpSocket;

use super::async_host::Async;
use super::single_shard::client_config;
use super::sockets::open_for;
use super::transport::Transport;
use crate::base::Error;
use crate::base::datagram::reachable_from;
use crate::config::Config;
use crate::host::Client;
use crate::io::{Sockets, address_of_self};
use crate::security::Credentials;

impl Async<Client> {
    /// As [`connect`](Self::connect), with no thread: a task on the current tokio-uring runtime
    /// drives the socket. That runtime allocates for each datagram. It needs the `tokio-uring` feature.
    pub async fn connect_on_tokio_uring(
        server: impl ToSocketAddrs,
        credentials: &Credentials,
        config: Config,
    ) -> Result<Self, Error> {
        let mut config = client_config(server, config)?;
        let (socket, local) = open_for(&mut config, |address, config| {
            let socket = Sockets::open_plain(address, config.socket_options())?;
            socket.local_addr().map(|local| (socket, local))
        })?;
        let largest = config.wire.largest_datagram();
        let (client, transport) = Transport::with_client(config, credentials)?;
        tokio_uring::spawn(drive(transport, UdpSocket::from_std(socket), local, largest));
        Self::new(client)?.connected().await
    }
}

async fn drive(mut transport: Transport, socket: UdpSocket, local: SocketAddr, largest: usize) {
    let flushed = Arc::new(Notify::new());
    let flush = flushed.clone();
    transport.on_flush(move || flush.notify_one());
    // One receive is always under way, so none is cancelled with a datagram in it.
    let mut receiving = pin!(socket.recv_from(vec![0; largest]));
    let mut outgoing: Vec<(SocketAddr, Vec<u8>)> = Vec::new();
    loop {
        let timeout = transport.transmit(|to, datagram| outgoing.push((to, datagram.to_vec())));
        for (to, datagram) in outgoing.drain(..) {
            // A datagram that cannot be sent is loss, which the protocol repairs.
            let _ = socket.send_to(datagram, reachable_from(local, to)).await;
        }
        if transport.is_finished() {
            break;
        }
        tokio::select! {
            (outcome, mut buffer) = &mut receiving => {
                if let Ok((len, from)) = outcome {
                    transport.receive(from, &mut buffer[..len]);
                }
                receiving.set(socket.recv_from(buffer));
            }
            () = flushed.notified() => {}
            () = tokio::time::sleep(timeout.unwrap_or(Duration::from_secs(60))) => {}
        }
    }
    // tokio-uring does not cancel a receive that is dropped, and it holds the socket open until it ends.
    let _ = socket.send_to(vec![0], address_of_self(local)).await;
    drop(receiving.await);
}
