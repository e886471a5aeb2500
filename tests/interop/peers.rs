//! The other implementations, and a lossy link to them. Each stops when it is dropped.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rust_raknet::{RaknetListener, RaknetSocket, Reliability};
use tokio::sync::oneshot;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Library {
    RustRaknet,
    /// The C++ library through its Python binding, with this wire version.
    Original(u8),
}

pub enum Peer {
    Task(#[expect(dead_code, reason = "dropping it ends the task")] oneshot::Sender<()>),
    Process(Child),
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Self::Process(child) = self {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

impl Library {
    pub fn listen(self) -> (Peer, SocketAddr) {
        let Self::Original(version) = self else {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            let address = socket.local_addr().unwrap();
            return (spawn(listen(socket)), address);
        };
        let (mut child, mut port) = (python(&[version.into()]), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut port).unwrap();
        let port: u16 = port.trim().parse().expect("run `pip install -r tests/interop/requirements.txt`");
        (Peer::Process(child), (Ipv4Addr::LOCALHOST, port).into())
    }

    pub fn dial(self, server: SocketAddr) -> Peer {
        match self {
            Self::Original(version) => Peer::Process(python(&[version.into(), server.port()])),
            Self::RustRaknet => {
                spawn(async move { echo(RaknetSocket::connect(&server).await.unwrap()).await })
            }
        }
    }
}

fn python(arguments: &[u16]) -> Child {
    let mut command = Command::new("python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peer.py")).args(arguments.iter().map(u16::to_string));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Peer {
    let (stop, stopped) = oneshot::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.spawn(task);
    std::thread::spawn(move || runtime.block_on(stopped));
    Peer::Task(stop)
}

async fn listen(socket: UdpSocket) {
    socket.set_nonblocking(true).unwrap();
    let mut listener = RaknetListener::from_std(socket).await.unwrap();
    listener.listen().await;
    while let Ok(client) = listener.accept().await {
        tokio::spawn(echo(client));
    }
}

async fn echo(socket: RaknetSocket) {
    use Reliability::*;
    while let Ok(mut message) = socket.recv().await {
        let size = u32::from_le_bytes(message[8..12].try_into().unwrap()) as usize;
        message.extend((message.len()..size).map(|index| 0x86 + (index % 113) as u8));
        let mode = [Unreliable, UnreliableSequenced, Reliable, ReliableOrdered, ReliableSequenced]
            .into_iter()
            .nth(message[1].into())
            .unwrap();
        if socket.send_with_order_channel(&message, mode, message[2]).await.is_err() {
            return;
        }
    }
}

/// Forwards between the latest client and a server, and loses this share of the datagrams each way. Its two
/// sides have different ports, or the original would take its peer for itself.
pub fn relay(server: SocketAddr, loss: f64) -> (Arc<Mutex<SocketAddr>>, SocketAddr) {
    let [front, back] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let (address, client) = (front.local_addr().unwrap(), Arc::new(Mutex::new(server)));
    for (seed, from, to) in [(1, &front, &back), (2, &back, &front)] {
        let (from, to, client) =
            (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::downgrade(&client));
        from.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        std::thread::spawn(move || {
            let (mut rng, mut datagram) = (fastrand::Rng::with_seed(seed), [0; 2048]);
            while client.strong_count() > 0 {
                let (Ok((len, sender)), Some(client)) = (from.recv_from(&mut datagram), client.upgrade())
                else {
                    continue;
                };
                let mut client = client.lock().unwrap();
                if sender != server {
                    *client = sender;
                }
                if rng.f64() >= loss {
                    _ = to.send_to(&datagram[..len], if sender == server { *client } else { server });
                }
            }
        });
    }
    (client, address)
}
