//! Both back ends against plain sockets on loopback.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::base::datagram::{Burst, Outbox, Path, RecvMeta};
use crate::base::memory::Preallocator;
use crate::base::time::Micros;

const OPTIONS: SocketOptions = SocketOptions { buffer: 4 << 20, ipv6_only: false };
const BATCHING: Batching = Batching { datagrams: 8, largest_datagram: 1472, buffers: 16 };
const TIMEOUT: Micros = 5_000_000;

/// Runs a test on each back end. `$prepare` sees its sockets first.
macro_rules! on_both {
    ($test:ident, $prepare:expr) => {{
        let open = || {
            let (mut group, address) = Sockets::listen(([127, 0, 0, 1], 0).into(), 1, None, OPTIONS).unwrap();
            $prepare(&mut group[0]);
            (group.remove(0), address, Arc::new(EventFd::new().unwrap()))
        };
        let (sockets, address, event_fd) = open();
        $test(
            Mmsg::new(sockets, Some(event_fd.clone()), BATCHING, &mut Preallocator::on_demand()).unwrap(),
            address,
            &event_fd,
        );
        let (sockets, address, event_fd) = open();
        // Fewer completions than buffers, so that both can run out.
        match Uring::new(sockets, event_fd.clone(), BATCHING, 8) {
            Ok(io) => $test(io, address, &event_fd),
            Err((_, cause)) => assert!(std::env::var_os("CI").is_none(), "CI needs io_uring: {cause}"),
        }
    }};
}

impl Sink for Vec<Vec<u8>> {
    fn on_datagram(&mut self, _: &RecvMeta, datagram: &mut [u8], _: &mut Outbox) {
        self.push(datagram.to_vec());
    }
}

fn peer() -> (UdpSocket, Path) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_micros(TIMEOUT))).unwrap();
    let path = Path::to(socket.local_addr().unwrap());
    (socket, path)
}

fn send(io: &mut impl Io, datagrams: &[(Path, &[u8])]) {
    for (path, bytes) in datagrams {
        if io.outbox().is_full() {
            io.send().unwrap();
        }
        io.outbox().space().unwrap()[..bytes.len()].copy_from_slice(bytes);
        io.outbox().commit(path, bytes.len());
    }
    io.send().unwrap();
}

fn read(socket: &UdpSocket) -> Vec<u8> {
    let mut buffer = [0; 2000];
    let len = socket.recv(&mut buffer).unwrap();
    buffer[..len].to_vec()
}

/// Reads `count` datagrams, and fails if that takes many more rounds than it should.
fn receive(io: &mut (impl Io + Sleep), count: usize) -> Vec<Vec<u8>> {
    let mut received = Vec::new();
    for _ in 0..count + 20 {
        let more = io.receive(0, &mut received).unwrap();
        if received.len() >= count {
            break;
        } else if !more {
            io.sleep(Some(TIMEOUT)).unwrap();
        }
    }
    received
}

#[test]
fn running_out_of_buffers_and_completions_loses_nothing_and_leaves_no_spin() {
    fn test(mut io: impl Io + Sleep, address: SocketAddr, _: &EventFd) {
        let (socket, _) = peer();
        for _ in 0..20 {
            (0..200).for_each(|number| _ = socket.send_to(&[number], address).unwrap());
            assert!(receive(&mut io, 200).concat().into_iter().eq(0..200));
        }
        let mut more = Vec::new();
        assert!((0..3).any(|_| !io.receive(0, &mut more).unwrap()) && more.is_empty(), "it never rests");
    }
    on_both!(test, |_| {});
}

#[test]
fn a_send_error_loses_one_datagram_and_the_rest_of_the_batch_goes() {
    fn test(mut io: impl Io, _: SocketAddr, _: &EventFd) {
        let ((one, to_one), (other, to_other)) = (peer(), peer());
        // The kernel refuses port 0 before it looks for a route.
        let refused = Path::to(([127, 0, 0, 1], 0).into());
        let mut datagrams =
            [(refused, &b"x"[..]), (to_one, b"a"), (refused, b"x"), (refused, b"x"), (to_other, b"b")]
                .repeat(5);
        datagrams.push((refused, b"x"));
        send(&mut io, &datagrams);
        assert!((0..5).all(|_| read(&one) == b"a" && read(&other) == b"b"));
        assert_eq!(io.take_counters().send_errors, 16);
    }
    on_both!(test, |_| {});
    let portable = crate::io::Portable::bind(([127, 0, 0, 1], 0).into(), OPTIONS, BATCHING).unwrap();
    let address = portable.local_addr();
    test(portable, address, &EventFd::new().unwrap());
}

fn calls_for_a_burst(io: &mut impl Io) -> u64 {
    let (socket, path) = peer();
    let burst: [&[u8]; 4] = [&[1; 900], &[2; 900], &[3; 900], &[4; 10]];
    send(io, &burst.map(|bytes| (path, bytes)));
    assert!(burst.iter().all(|bytes| read(&socket) == *bytes));
    let counters = io.take_counters();
    assert_eq!(counters.send_errors, 0);
    counters.system_calls
}

#[test]
fn a_burst_is_one_send_and_goes_again_unsegmented_if_that_is_refused() {
    fn segmented(mut io: impl Io, _: SocketAddr, _: &EventFd) {
        assert_eq!(calls_for_a_burst(&mut io), 1);
    }
    fn refused(mut io: impl Io, _: SocketAddr, _: &EventFd) {
        assert_eq!([calls_for_a_burst(&mut io), calls_for_a_burst(&mut io)], [5, 1], "it is not tried again");
    }
    on_both!(segmented, |_| {});
    on_both!(refused, |sockets: &mut Sockets| sockets.break_segmentation());
}

#[test]
fn each_error_that_is_about_the_burst_has_its_datagrams_sent_singly() {
    for errno in [libc::EIO, libc::EINVAL, libc::EMSGSIZE] {
        let (mut group, _) = Sockets::listen(([127, 0, 0, 1], 0).into(), 1, None, OPTIONS).unwrap();
        let (socket, path) = peer();
        group[0].on_send_error(
            &Burst { path: &path, bytes: b"aab", segment: 2 },
            errno,
            &mut IoCounters::default(),
        );
        assert_eq!([read(&socket), read(&socket)], [&b"aa"[..], b"b"]);
    }
}

#[test]
fn a_burst_that_fails_singly_too_does_not_turn_segmentation_off() {
    let (mut group, _) = Sockets::listen(([127, 0, 0, 1], 0).into(), 1, None, OPTIONS).unwrap();
    let (refused, mut counters) = (Path::to(([127, 0, 0, 1], 0).into()), IoCounters::default());
    let mut outbox = BATCHING.new_outbox(&mut Preallocator::on_demand()).unwrap();
    (0..2).for_each(|_| outbox.commit(&refused, 1));
    group[0].on_send_error(&outbox.bursts().next().unwrap(), libc::EINVAL, &mut counters);
    assert_eq!((counters.send_errors, group[0].sends(&outbox).count()), (2, 1));
}

#[test]
fn an_oversized_datagram_is_counted_and_an_empty_one_is_passed_on() {
    fn test(mut io: impl Io + Sleep, address: SocketAddr, _: &EventFd) {
        let (socket, _) = peer();
        [1473, 60_000, 0, 1472]
            .into_iter()
            .for_each(|len| _ = socket.send_to(&vec![7; len], address).unwrap());
        assert_eq!(receive(&mut io, 2), [vec![], vec![7; 1472]]);
        assert_eq!(io.take_counters().malformed, 2);
    }
    on_both!(test, |_| {});
}

#[test]
fn the_event_fd_ends_every_sleep() {
    fn test(mut io: impl Io + Sleep, _: SocketAddr, event_fd: &EventFd) {
        for _ in 0..100 {
            io.receive(0, &mut Vec::new()).unwrap();
            event_fd.signal();
            io.sleep(None).unwrap();
        }
        assert!(io.take_counters().system_calls >= 100);
    }
    on_both!(test, |_| {});
}

#[test]
fn merged_datagrams_come_apart_again() {
    fn test(mut io: impl Io + Sleep, address: SocketAddr, _: &EventFd) {
        let datagrams: Vec<Vec<u8>> =
            (0..30).map(|number| vec![number; if number % 10 == 9 { 5 } else { 1400 }]).collect();
        send(&mut io, &datagrams.iter().map(|bytes| (Path::to(address), &bytes[..])).collect::<Vec<_>>());
        assert_eq!(receive(&mut io, 30), datagrams);
    }
    on_both!(test, |_| {});
}

#[test]
fn an_error_that_repeats_is_counted_and_named_and_lets_the_thread_sleep() {
    fn test(mut io: impl Io + Sleep, _: SocketAddr, _: &EventFd) {
        assert!((0..20).map(|_| io.receive(0, &mut Vec::new()).unwrap()).last() == Some(false));
        let counters = io.take_counters();
        assert!(matches!(counters.receive_errors, [0, 0, 0, other] if other >= 20), "{counters:?}");
        assert_eq!(counters.repeating_error, Some(libc::ENOTSOCK));
        let before = time_since_boot();
        io.sleep(Some(TIMEOUT)).unwrap();
        assert!(time_since_boot() >= before + 10_000, "it spins");
    }
    on_both!(test, Sockets::break_receiving);
}
