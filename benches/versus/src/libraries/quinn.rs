//! quinn: datagrams for unreliable messages, and one length-prefixed stream each way for the others.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use quinn::rustls::RootCertStore;
use quinn::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use quinn::{ClientConfig, Connection, Endpoint, EndpointConfig, ServerConfig, TokioRuntime};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;

use super::async_host::{AsyncHost, Batch, EventSender, MAX_CONNECTING};

pub const NAME: &str = "localhost";
/// Larger messages are handed to the stream without a copy.
const SMALL: usize = 4096;

/// Ed25519 signs without randomness, so both processes make the same certificate from one seed.
fn identity() -> anyhow::Result<(CertificateDer<'static>, PrivatePkcs8KeyDer<'static>)> {
    let prefix = [0x30, 0x2E, 2, 1, 0, 0x30, 5, 6, 3, 0x2B, 0x65, 0x70, 4, 0x22, 4, 0x20];
    let key = PrivatePkcs8KeyDer::from([&prefix[..], &[7; 32]].concat());
    let pair = rcgen::KeyPair::from_pkcs8_der_and_sign_algo(&key, &rcgen::PKCS_ED25519)?;
    Ok((rcgen::CertificateParams::new([NAME.to_owned()])?.self_signed(&pair)?.into(), key))
}

pub fn endpoint(socket: UdpSocket, server: Option<ServerConfig>) -> std::io::Result<Endpoint> {
    Endpoint::new(EndpointConfig::default(), server, socket, Arc::new(TokioRuntime))
}

pub fn server_config() -> anyhow::Result<ServerConfig> {
    let (certificate, key) = identity()?;
    Ok(ServerConfig::with_single_cert(vec![certificate], key.into())?)
}

pub fn client_config() -> anyhow::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(identity()?.0)?;
    Ok(ClientConfig::with_root_certificates(Arc::new(roots))?)
}

pub fn listen(socket: UdpSocket) -> anyhow::Result<AsyncHost> {
    let config = server_config()?;
    AsyncHost::start(|events| async move {
        let (endpoint, mut count) = (endpoint(socket, Some(config))?, 0);
        while let Some(incoming) = endpoint.accept().await {
            let events = events.for_connection(count);
            tokio::spawn(async move { incoming.await.map(|connection| serve(connection, events)) });
            count += 1;
        }
        Ok(())
    })
}

pub fn connect(server: SocketAddr, clients: usize) -> anyhow::Result<AsyncHost> {
    let config = client_config()?;
    AsyncHost::start(|events| async move {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTING));
        for client in 0..clients {
            let (permit, events) = (permits.clone().acquire_owned().await?, events.for_connection(client));
            let connecting = endpoint(super::socket::bind_for(server)?, None)?.connect_with(
                config.clone(),
                server,
                NAME,
            )?;
            tokio::spawn(async move {
                let _permit = permit;
                connecting.await.map(|connection| serve(connection, events))
            });
        }
        Ok(())
    })
}

fn serve(connection: Connection, events: EventSender) {
    tokio::spawn(write(connection.clone(), events.connected()));
    tokio::spawn(read_stream(connection.clone(), events.clone()));
    tokio::spawn(async move {
        while let Ok(datagram) = connection.read_datagram().await {
            events.deliver(vec![datagram]);
        }
    });
}

async fn write(connection: Connection, mut batches: UnboundedReceiver<Batch>) -> anyhow::Result<()> {
    let (mut stream, mut framed) = (connection.open_uni().await?, BytesMut::new());
    while let Some([unreliable, reliable]) = batches.recv().await {
        unreliable.into_iter().try_for_each(|datagram| connection.send_datagram(datagram))?;
        for message in reliable {
            framed.put_u32(message.len() as u32);
            if message.len() <= SMALL {
                framed.put(message);
            } else {
                stream.write_all_chunks(&mut [framed.split().freeze(), message]).await?;
            }
        }
        if !framed.is_empty() {
            stream.write_chunk(framed.split().freeze()).await?;
        }
    }
    Ok(())
}

async fn read_stream(connection: Connection, events: EventSender) -> anyhow::Result<()> {
    let (mut stream, mut buffer) = (connection.accept_uni().await?, BytesMut::new());
    let mut chunks = vec![Bytes::new(); 64];
    while let Some(count) = stream.read_chunks(&mut chunks).await? {
        chunks[..count].iter_mut().for_each(|chunk| buffer.put(std::mem::take(chunk)));
        let mut messages = Vec::new();
        while let Some(len) = buffer.first_chunk().map(|&prefix| u32::from_be_bytes(prefix) as usize) {
            if buffer.len() < 4 + len {
                buffer.reserve(4 + len - buffer.len());
                break;
            }
            buffer.advance(4);
            messages.push(buffer.split_to(len).freeze());
        }
        if !messages.is_empty() {
            events.deliver(messages);
        }
    }
    Ok(())
}
