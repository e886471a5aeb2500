//! Tickwire's RakNet against rust-raknet and the C++ library, as server and as client.
//!
//! Each message names its own mode, channel and size. The peer sends it back that way, filled up to
//! that size, so one round trip tests both directions.

mod peers;
#[path = "../support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use peers::{Library, relay};
use support::{Log, Received, assert_keeps_promise, ms, secs};
use tickwire::{
    Client, Config, Counter, Credentials, DisconnectReason, Host, Mode, Protocol, Server, raknet,
};

const EACH: u32 = 300;
const MEGABYTE: usize = 1_000_000;
const HEADER: usize = 12;

/// The rate keeps the peers' small socket buffers from making loss on the clean link.
fn config() -> Config {
    Config::default()
        .protocol(Protocol::RakNet)
        .max_connections(4)
        .max_send_rate(2_000_000)
        .tick_interval(ms(5))
}

/// rust-raknet ignores the ordering index of sequenced frames, so each mode has a channel of its own.
fn channel_of(mode: Mode) -> u8 {
    match mode {
        Mode::UnreliableSequenced => 1,
        Mode::ReliableOrdered => 2,
        Mode::ReliableSequenced => 31,
        _ => 0,
    }
}

/// No byte of the filler is an id that RakNet reserves.
fn message(mode: Mode, number: u32, size: usize) -> Vec<u8> {
    let value = Mode::ALL.iter().position(|&known| known == mode).unwrap() as u8;
    let header = [[0xFE, value, channel_of(mode), 0], number.to_le_bytes(), (size as u32).to_le_bytes()];
    header.into_iter().flatten().chain((HEADER..size).map(|index| 0x86 + (index % 113) as u8)).collect()
}

struct Exchange<'a> {
    host: &'a mut Host,
    log: Log,
}

impl Exchange<'_> {
    #[track_caller]
    fn run_until(&mut self, done: impl Fn(&Log) -> bool) {
        let started = Instant::now();
        while !done(&self.log) {
            assert!(
                started.elapsed() < secs(90) && self.log.disconnected.is_empty(),
                "{:?} {:?}",
                self.log.reasons(),
                self.host.counters()
            );
            self.log.take(self.host.wait(ms(5)).unwrap());
        }
    }

    fn send(&mut self, mode: Mode, bytes: &[u8]) {
        self.host.send(self.log.connected[0], mode.on(channel_of(mode)), bytes).unwrap();
    }

    fn all_modes(&mut self, loss: f64) {
        let size_of = |number: u32| if number % 50 == 7 { 1340 } else { HEADER + number as usize % 200 };
        for number in 0..EACH {
            Mode::ALL.iter().for_each(|&mode| self.send(mode, &message(mode, number, size_of(number))));
            self.log.take(self.host.wait(Duration::ZERO).unwrap());
            std::thread::sleep(ms(2));
        }
        let numbers = |log: &Log, mode: Mode| -> Vec<u32> {
            let of_mode =
                log.messages.iter().filter(|received| received.delivery == mode.on(channel_of(mode)));
            of_mode.map(|received| u32::from_le_bytes(received.bytes[4..8].try_into().unwrap())).collect()
        };
        self.run_until(|log| {
            [Mode::Reliable, Mode::ReliableOrdered]
                .iter()
                .all(|&mode| numbers(log, mode).len() >= EACH as usize)
                && numbers(log, Mode::ReliableSequenced).last() == Some(&(EACH - 1))
        });
        for &mode in Mode::ALL {
            let numbers = numbers(&self.log, mode);
            assert_keeps_promise(mode, EACH, &numbers);
            assert!(numbers.len() > EACH as usize / 30, "{mode}: only {} at a loss of {loss}", numbers.len());
        }
        for received in &self.log.messages {
            let number = u32::from_le_bytes(received.bytes[4..8].try_into().unwrap());
            assert!(received.bytes == message(received.delivery.mode(), number, size_of(number)));
        }
    }

    /// Sends a message, and returns the megabyte that comes back.
    fn megabyte_for(&mut self, message: &[u8]) -> Vec<u8> {
        let is_it = |received: &Received| received.bytes.len() == MEGABYTE;
        self.log.messages.clear();
        self.send(Mode::ReliableOrdered, message);
        self.run_until(|log| log.messages.iter().any(is_it));
        self.log.messages.drain(..).find(is_it).unwrap().bytes
    }

    fn megabytes(&mut self, library: Library) {
        let mut whole = message(Mode::ReliableOrdered, 0, MEGABYTE);
        assert!(self.megabyte_for(&whole[..HEADER]) == whole, "a megabyte from {library:?}");
        let resends = self.host.counters().get(Counter::Resends);
        let mut echo = self.megabyte_for(&whole);
        // The peer's own fault: the original joins pieces in their order of arrival, so once one has
        // been lost all that can be asked is that it has each of them once.
        if library != Library::RustRaknet && self.host.counters().get(Counter::Resends) > resends {
            println!("{library:?} may have shuffled the pieces");
            echo.sort_unstable();
            whole.sort_unstable();
        }
        assert!(echo == whole, "a megabyte to {library:?} and back");
    }
}

fn exchange(host: &mut Host, library: Library, loss: f64) {
    let mut exchange = Exchange { host, log: Log::default() };
    exchange.run_until(|log| !log.connected.is_empty());
    exchange.all_modes(loss);
    exchange.megabytes(library);
    exchange.host.close(exchange.log.connected[0], 0);
    exchange.run_until(|log| !log.disconnected.is_empty());
    assert_eq!(exchange.log.reasons(), [DisconnectReason::Closed(0)]);
}

fn as_server(library: Library, loss: f64, config: Config) {
    let mut server = Server::bind("127.0.0.1:0", config).unwrap();
    let (_link, address) = relay(server.local_addr(), loss);
    let _peer = library.dial(address);
    exchange(&mut server, library, loss);
}

fn as_client(library: Library, loss: f64) {
    let (_peer, server) = library.listen();
    let (_link, address) = relay(server, loss);
    exchange(
        Client::connect(address, &Credentials::trust_anyone(), config()).unwrap().as_host(),
        library,
        loss,
    );
}

#[test]
fn serves_rust_raknet() {
    as_server(Library::RustRaknet, 0.0, config());
}

#[test]
fn serves_rust_raknet_under_loss() {
    as_server(Library::RustRaknet, 0.1, config());
}

#[test]
fn dials_rust_raknet() {
    as_client(Library::RustRaknet, 0.0);
}

#[test]
fn dials_rust_raknet_under_loss() {
    as_client(Library::RustRaknet, 0.1);
}

#[test]
fn serves_the_original() {
    as_server(Library::Original(6), 0.0, config());
}

/// rust-raknet's client cannot echo a cookie, so only this one is tried with them.
#[test]
fn serves_the_original_with_cookies_under_loss() {
    as_server(Library::Original(10), 0.1, config().raknet_cookies(true));
}

#[test]
fn dials_the_original() {
    as_client(Library::Original(6), 0.0);
}

#[test]
fn dials_the_original_under_loss() {
    as_client(Library::Original(11), 0.1);
}

/// The server sees the relay's address both times.
#[test]
fn a_client_that_has_crashed_gets_back_in_from_the_same_address() {
    for library in [Library::RustRaknet, Library::Original(6)] {
        let mut server = Server::bind("127.0.0.1:0", config().timeout(secs(600))).unwrap();
        let (_link, address) = relay(server.local_addr(), 0.0);
        let mut log = Log::default();
        for visits in 1..=2 {
            let (_peer, started) = (library.dial(address), Instant::now());
            while log.connected.len() < visits {
                assert!(started.elapsed() < secs(60), "{library:?}: {:?}", server.counters());
                log.take(server.wait(ms(5)).unwrap());
            }
        }
        assert_eq!(log.reasons(), [DisconnectReason::Replaced], "{library:?}");
    }
}

#[test]
fn pings_the_original() {
    let (_peer, server) = Library::Original(6).listen();
    assert!(raknet::ping(server, secs(20)).unwrap().reply().ends_with(b"written elsewhere"));
}
