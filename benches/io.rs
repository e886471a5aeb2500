//! What it takes each I/O back end to send one 200-byte datagram and to receive it, in batches of 64.
#![allow(missing_docs, clippy::unwrap_used, reason = "a benchmark fails by panicking")]
#![allow(unused, reason = "the library's private modules are built in whole")]

#[path = "../src/base/mod.rs"]
mod base;
#[path = "../src/io/mod.rs"]
mod io;

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Instant;

use base::datagram::{Outbox, Path, RecvMeta};
use base::memory::Preallocator;
use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use io::{Batching, EventFd, Io, Mmsg, Sink, SocketOptions, Sockets, Uring};

const BATCH: usize = 64;
const SIZE: usize = 200;
const BATCHING: Batching = Batching { datagrams: 256, largest_datagram: 1472, buffers: 256 };
const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

struct Count(usize);

impl Sink for Count {
    fn on_datagram(&mut self, _: &RecvMeta, _: &mut [u8], _: &mut Outbox) {
        self.0 += 1;
    }
}

fn with_back_end<I: Io>(bencher: &mut Bencher, open: impl Fn(Sockets) -> I) {
    let (mut group, address) =
        Sockets::listen(ANY_PORT, 1, None, SocketOptions { buffer: 4 << 20, ipv6_only: false }).unwrap();
    let mut io = open(group.remove(0));
    bencher.iter(|| {
        let mut count = Count(0);
        // Each is longer than the last, so that none can share a segmented send.
        (0..BATCH).for_each(|number| io.outbox().commit(&Path::to(address), SIZE - BATCH / 2 + number));
        io.send().unwrap();
        while count.0 < BATCH {
            io.receive(0, &mut count).unwrap();
        }
    });
}

fn with_std(bencher: &mut Bencher) {
    let socket = UdpSocket::bind(ANY_PORT).unwrap();
    let (address, mut buffer) = (socket.local_addr().unwrap(), [0; SIZE]);
    bencher.iter(|| {
        (0..BATCH).for_each(|_| _ = socket.send_to(&buffer, address).unwrap());
        (0..BATCH).for_each(|_| _ = socket.recv_from(&mut buffer).unwrap());
    });
}

fn with_tokio_uring(bencher: &mut Bencher) {
    bencher.iter_custom(|rounds| {
        tokio_uring::start(async {
            let socket = tokio_uring::net::UdpSocket::bind(ANY_PORT).await.unwrap();
            let (address, mut buffer, start) = (socket.local_addr().unwrap(), vec![0; SIZE], Instant::now());
            for _ in 0..rounds {
                for _ in 0..BATCH {
                    buffer = socket.send_to(buffer, address).await.1;
                }
                for _ in 0..BATCH {
                    buffer = socket.recv_from(buffer).await.1;
                }
            }
            start.elapsed()
        })
    });
}

fn back_ends(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("io");
    group.throughput(Throughput::Elements(BATCH as u64));
    let uring = |sockets: Sockets| {
        Uring::new(sockets, Arc::new(EventFd::new().unwrap()), BATCHING, 2048).ok().unwrap()
    };
    let mmsg = |sockets: Sockets| Mmsg::new(sockets, None, BATCHING, &mut Preallocator::resident()).unwrap();
    group.bench_function("io_uring", |bencher| with_back_end(bencher, uring));
    group.bench_function("mmsg", |bencher| with_back_end(bencher, mmsg));
    group.bench_function("std", with_std);
    group.bench_function("tokio-uring", with_tokio_uring);
}

criterion_group!(benches, back_ends);
criterion_main!(benches);
