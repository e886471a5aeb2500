//! rust-raknet, with its batch calls and its receive batching.

use std::net::{SocketAddr, UdpSocket};
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::anyhow;
use rust_raknet::{RaknetListener, RaknetSocket, Reliability};
use tokio::sync::Semaphore;

use super::async_host::{AsyncHost, EventSender, MAX_CONNECTING};

const BATCH: usize = 64;
const BACKLOG: NonZeroUsize = NonZeroUsize::new(4096).expect("it is not zero");

pub fn listen(socket: UdpSocket) -> anyhow::Result<AsyncHost> {
    AsyncHost::start(|events| async move {
        let listener = RaknetListener::from_std(socket).await.map_err(|error| anyhow!("{error:?}"))?;
        let mut listener = listener.with_receive_batching(true).with_accept_backlog(BACKLOG);
        listener.listen().await;
        for client in 0.. {
            serve(
                listener.accept().await.map_err(|error| anyhow!("{error:?}"))?,
                events.for_connection(client),
            );
        }
        Ok(())
    })
}

pub fn connect(server: SocketAddr, clients: usize) -> anyhow::Result<AsyncHost> {
    AsyncHost::start(|events| async move {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTING));
        for client in 0..clients {
            let (permit, events) = (permits.clone().acquire_owned().await?, events.for_connection(client));
            tokio::spawn(async move {
                let _permit = permit;
                RaknetSocket::connect(&server).await.map(|socket| serve(socket, events))
            });
        }
        Ok(())
    })
}

fn serve(socket: RaknetSocket, events: EventSender) {
    let (reader, mut batches) = (Arc::new(socket), events.connected());
    let writer = reader.clone();
    tokio::spawn(async move {
        while let Some([unreliable, reliable]) = batches.recv().await {
            for (messages, mode) in
                [(unreliable, Reliability::Unreliable), (reliable, Reliability::ReliableOrdered)]
            {
                if !messages.is_empty() && writer.send_bytes_batch(&messages, mode).await.is_err() {
                    return;
                }
            }
        }
    });
    tokio::spawn(async move {
        let mut messages = Vec::new();
        while reader.recv_bytes_batch(&mut messages, BATCH).await.is_ok() {
            events.deliver(std::mem::take(&mut messages));
        }
    });
}
