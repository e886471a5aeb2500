//! Both back ends against plain sockets on loopback.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::datagram::{Outbox, Path};
use crate::memory::Budget;
use crate::time::Micros;

const OPTIONS: SocketOptions = SocketOptions { buffer: 4 << 20, ipv6_only: false };
const BATCHING: Batching = Batching { datagrams: 8, largest_datagram: 1472, buffers: 16 };
const PATIENCE: Micros = 5_000_000;

/// Runs a test on each back end. `$prepare` sees its sockets first.
macro_rules! on_both {
    ($test:ident, $prepare:expr) => {{
        let open = || {
            let (mut group, address) = Sockets::listen(([127, 0, 0, 1], 0).into(), 1, None, OPTIONS).unwrap();
            $prepare(&group[0]);
            (group.remove(0), address, Arc::new(Bell::new().unwrap()))
        };
        let (sockets, address, bell) = open();
        $test(
            Mmsg::new(sockets, Some(bell.clone()), BATCHING, &mut Budget::on_demand()).unwrap(),
            address,
            &bell,
        );
        let (sockets, address, bell) = open();
        // Fewer completions than buffers, so that both can run out.
        match Uring::new(sockets, bell.clone(), BATCHING, 8) {
            Ok(io) => $test(io, address, &bell),
            Err((_, cause)) => assert!(std::env::var_os("CI").is_none(), "CI needs io_uring: {cause}"),
        }
    }};
}

impl Sink for Vec<Vec<u8>> {
    fn take(&mut self, _: &Path, datagram: &mut [u8]) {
        self.push(datagram.to_vec());
    }
}

fn peer() -> (UdpSocket, Path) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_micros(PATIENCE))).unwrap();
    let path = Path::to(socket.local_addr().unwrap());
    (socket, path)
}

fn send(io: &mut impl Io, datagrams: &[(Path, &[u8])]) {
    let mut outbox = Outbox::new(32, 1472, &mut Budget::on_demand()).unwrap();
    for (path, bytes) in datagrams {
        outbox.space().unwrap()[..bytes.len()].copy_from_slice(bytes);
        outbox.commit(path, bytes.len());
    }
    io.send(&outbox).unwrap();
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
        let more = io.receive(&mut received).unwrap();
        if received.len() >= count {
            break;
        } else if !more {
            io.sleep(Some(PATIENCE)).unwrap();
        }
    }
    received
}

#[test]
fn running_out_of_buffers_and_completions_loses_nothing_and_leaves_no_spin() {
    fn test(mut io: impl Io + Sleep, address: SocketAddr, _: &Bell) {
        let (socket, _) = peer();
        for _ in 0..20 {
            (0..200).for_each(|number| _ = socket.send_to(&[number], address).unwrap());
            assert!(receive(&mut io, 200).concat().into_iter().eq(0..200));
        }
        let mut more = Vec::new();
        assert!((0..3).any(|_| !io.receive(&mut more).unwrap()) && more.is_empty(), "it never rests");
    }
    on_both!(test, |_| {});
}

#[test]
fn a_send_error_loses_one_datagram_and_the_rest_of_the_batch_goes() {
    fn test(mut io: impl Io, _: SocketAddr, _: &Bell) {
        let ((one, to_one), (other, to_other)) = (peer(), peer());
        // The kernel refuses port 0 before it looks for a route.
        let refused = Path::to(([127, 0, 0, 1], 0).into());
        let mut datagrams =
            [(refused, &b"x"[..]), (to_one, b"a"), (refused, b"x"), (refused, b"x"), (to_other, b"b")]
                .repeat(5);
        datagrams.push((refused, b"x"));
        send(&mut io, &datagrams);
        assert!((0..5).all(|_| read(&one) == b"a" && read(&other) == b"b"));
        assert_eq!(io.take_tally().send_errors, 16);
    }
    on_both!(test, |_| {});
}

#[test]
fn a_burst_is_one_send_and_goes_again_unsegmented_if_that_is_refused() {
    fn calls_for_a_burst(io: &mut impl Io) -> u64 {
        let (socket, path) = peer();
        let burst: [&[u8]; 4] = [&[1; 900], &[2; 900], &[3; 900], &[4; 10]];
        send(io, &burst.map(|bytes| (path, bytes)));
        assert!(burst.iter().all(|bytes| read(&socket) == *bytes));
        let tally = io.take_tally();
        assert_eq!(tally.send_errors, 0);
        tally.system_calls
    }
    fn segmented(mut io: impl Io, _: SocketAddr, _: &Bell) {
        assert_eq!(calls_for_a_burst(&mut io), 1);
    }
    fn refused(mut io: impl Io, _: SocketAddr, _: &Bell) {
        assert_eq!([calls_for_a_burst(&mut io), calls_for_a_burst(&mut io)], [5, 1], "it is not tried again");
    }
    on_both!(segmented, |_| {});
    on_both!(refused, Sockets::break_segmentation);
}

#[test]
fn an_oversized_datagram_is_counted_and_an_empty_one_is_passed_on() {
    fn test(mut io: impl Io + Sleep, address: SocketAddr, _: &Bell) {
        let (socket, _) = peer();
        [1473, 60_000, 0, 1472]
            .into_iter()
            .for_each(|len| _ = socket.send_to(&vec![7; len], address).unwrap());
        assert_eq!(receive(&mut io, 2), [vec![], vec![7; 1472]]);
        assert_eq!(io.take_tally().oversized, 2);
    }
    on_both!(test, |_| {});
}

#[test]
fn the_bell_ends_every_sleep_and_is_silent_when_nobody_sleeps() {
    fn test(mut io: impl Io + Sleep, _: SocketAddr, bell: &Bell) {
        for _ in 0..100 {
            io.receive(&mut Vec::new()).unwrap();
            bell.arm();
            assert!(bell.ring() && !bell.ring());
            io.sleep(None).unwrap();
        }
    }
    on_both!(test, |_| {});
}

#[test]
fn merged_datagrams_come_apart_again() {
    fn test(mut io: impl Io + Sleep, address: SocketAddr, _: &Bell) {
        let datagrams: Vec<Vec<u8>> =
            (0..30).map(|number| vec![number; if number % 10 == 9 { 5 } else { 1400 }]).collect();
        send(&mut io, &datagrams.iter().map(|bytes| (Path::to(address), &bytes[..])).collect::<Vec<_>>());
        assert_eq!(receive(&mut io, 30), datagrams);
    }
    on_both!(test, |_| {});
}
