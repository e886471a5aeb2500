//! Radon on the engine: its bytes, its windows and its one mode.

mod restarts;

use tickwire::sim::Simulator;
use tickwire::{Channel, Config, Counter, DisconnectReason, Mode, Protocol, SendError, Server};

use crate::pair::{CLIENT, Pair, SERVER, client_address, delay, rough};
use crate::support::{Log, assert_keeps_promise, ms, numbered, radon, secs, small};

fn config() -> Config {
    small().protocol(Protocol::Radon)
}

/// A datagram's number, ack and history.
fn fields(datagram: &[u8]) -> [u32; 3] {
    [4, 8, 12].map(|offset| u32::from_le_bytes(*datagram[offset..].first_chunk().unwrap()))
}

/// A server, with the test as its peer.
struct Bench {
    sim: Simulator,
    server: Server,
    log: Log,
}

impl Bench {
    fn new(config: Config) -> Self {
        let mut sim = Simulator::new(1);
        sim.capture();
        Self { server: sim.server(SERVER, config).unwrap(), sim, log: Log::default() }
    }

    /// Returns what the server has sent.
    fn run(&mut self, milliseconds: u64) -> Vec<Vec<u8>> {
        self.server.flush();
        self.sim.advance(ms(milliseconds));
        self.log.take(self.server.poll().unwrap());
        self.sim.capture().iter().map(|datagram| datagram.bytes.clone()).collect()
    }

    fn exchange(&mut self, datagram: &[u8]) -> Vec<Vec<u8>> {
        self.sim.inject(CLIENT, SERVER, datagram);
        self.run(11)
    }

    fn send(&mut self, bytes: &[u8]) {
        self.server.send(self.log.connected[0], Mode::Reliable.on(3), bytes).unwrap();
    }
}

#[test]
fn the_header_has_these_bytes() {
    let mut bench = Bench::new(config());
    let answers = bench.exchange(b"\x6E\x52\x07\x00\x21\x01\x00\x00\0\0\0\0\0\0\0\0hi");
    assert_eq!(answers, [b"\x6E\x52\0\0\xFF\xFF\xFF\xFF\x02\x01\x00\x00\x00\x00\x00\x80"]);
    assert!(bench.log.messages[0].bytes == b"hi" && bench.log.messages[0].delivery == Mode::Reliable.on(7));
    bench.send(b"ho");
    let [sent] = &bench.run(1)[..] else { panic!("not one datagram") };
    assert_eq!([&sent[..4], &sent[8..]].concat(), b"\x6E\x52\x03\x00\x02\x01\x00\x00\x00\x00\x00\x80ho");
    assert!(fields(sent)[0] < 1 << 31, "a window that starts at 0 takes it as new");
}

#[test]
fn the_window_slides_just_far_enough_and_wraps() {
    let mut bench = Bench::new(config());
    let steps = [
        (2, true, 0, 0b100),
        (0, true, 0, 0b101),
        (2, false, 0, 0b101),
        (33, true, 2, 1 << 31 | 1),
        (1, false, 2, 1 << 31 | 1),
        (0x7000_001F, true, 0x7000_0000, 1 << 31),
        (0xE000_001F, true, 0xE000_0000, 1 << 31),
        (u32::MAX, true, u32::MAX - 31, 1 << 31),
        (1, true, u32::MAX - 29, 0b101 << 29),
        (0, true, u32::MAX - 29, 0b111 << 29),
        (u32::MAX, false, u32::MAX - 29, 0b111 << 29),
    ];
    for (number, is_new, ack, history) in steps {
        assert_eq!(
            bench.exchange(&radon(0, number, 0, 0, b"x")),
            [radon(0, u32::MAX, ack, history, b"")],
            "{number}"
        );
        assert_eq!(bench.log.messages.drain(..).count(), usize::from(is_new), "{number}");
    }
}

#[test]
fn a_lone_header_is_neither_delivered_nor_acknowledged() {
    let mut bench = Bench::new(config());
    assert!(bench.exchange(&radon(0, 0, 0, 0, b"")).is_empty() && bench.log.connected.is_empty());
    bench.exchange(&radon(0, 0, 0, 0, b"x"));
    assert!(bench.exchange(&radon(0, 1, 0, 0, b"")).is_empty());
    bench.exchange(&radon(0, 1, 0, 0, b"y"));
    assert!(bench.exchange(&radon(32, 2, 0, 0, b"no such channel")).is_empty());
    assert_eq!(bench.log.messages.len(), 2);
}

#[test]
fn a_packet_is_resent_under_its_number_and_then_given_up() {
    let mut bench = Bench::new(config());
    bench.exchange(&radon(0, 0, 0, 0, b"x"));
    bench.send(b"ho");
    let first = bench.run(50);
    assert_eq!(first, [radon(3, fields(&first[0])[0], 0, 1, b"ho")]);
    for _ in 0..3 {
        assert!(bench.run(100) == first && bench.log.lost.is_empty());
    }
    assert!(bench.run(100).is_empty() && bench.log.lost == [None]);
}

#[test]
fn unacknowledged_packets_never_span_more_than_the_window() {
    let mut bench = Bench::new(config());
    bench.exchange(&radon(0, 0, 0, 0, b"x"));
    (0..50).for_each(|_| bench.send(b"y"));
    let numbers: Vec<u32> = bench.run(1).iter().map(|datagram| fields(datagram)[0]).collect();
    let first = numbers[0];
    assert!(numbers.into_iter().eq(first..first + 32));
    assert!(bench.exchange(&radon(0, 0, first, !1, b"")).is_empty(), "the first is still open");
    assert!(
        bench.exchange(&radon(0, 0, first - 1, 0, b"")).is_empty()
            && bench.exchange(&radon(0, 0, first + 9, !0, b"")).is_empty()
    );
    assert_eq!(bench.exchange(&radon(0, 0, first, 1, b"")).len(), 18);
}

#[test]
fn a_peer_that_remembers_an_earlier_connection_gets_numbers_that_it_takes() {
    for window in [70, 1 << 30, 1 << 31, u32::MAX] {
        let mut bench = Bench::new(config());
        bench.exchange(&radon(0, 500, window, 0b1011, b"x"));
        bench.send(b"y");
        let [number, ack, history] = fields(&bench.run(1)[0]);
        assert!(number.wrapping_sub(window) as i32 >= 32 && (ack, history) == (469, 1 << 31));
    }
}

#[test]
fn peers_are_bounded_and_expire() {
    let mut bench = Bench::new(config());
    let knock = |bench: &mut Bench| {
        (0..20).for_each(|peer| bench.sim.inject(client_address(peer), SERVER, &radon(0, 0, 0, 0, b"x")))
    };
    knock(&mut bench);
    bench.run(9000);
    assert_eq!((bench.server.connections().len(), bench.server.counters().get(Counter::Denials)), (8, 12));
    bench.run(2000);
    assert_eq!(bench.log.reasons(), [DisconnectReason::TimedOut; 8]);
    bench.run(4000);
    knock(&mut bench);
    bench.run(1);
    assert_eq!(bench.server.connections().len(), 8);
}

fn introduced(link: tickwire::sim::Link, config: Config) -> Pair {
    let mut pair = Pair::dialling(1, link, config.clone(), config, &tickwire::Credentials::trust_anyone());
    pair.run(secs(15));
    pair.client.send(Mode::Reliable, &numbered(0, 4)).unwrap();
    pair.run_until(secs(5), |pair| !pair.at_server.messages.is_empty());
    pair
}

#[test]
fn every_packet_arrives_once_or_its_sender_is_told() {
    for max_resends in [1, 30] {
        let mut pair = introduced(rough(0.2), config().radon_max_resends(max_resends));
        (1..2000).for_each(|number| {
            pair.client.send(Mode::Reliable.on(5).with_receipt(number.into()), &numbered(number, 99)).unwrap()
        });
        pair.drain(secs(120));
        let mut numbers = pair.at_server.numbers();
        let given_up: Vec<u32> = pair
            .at_client
            .lost
            .iter()
            .flatten()
            .map(|&tag| tag as u32)
            .filter(|tag| !numbers.contains(tag))
            .collect();
        assert_eq!(given_up.is_empty(), max_resends == 30);
        numbers.extend(given_up);
        assert_keeps_promise(Mode::Reliable, 2000, &numbers);
    }
}

#[test]
fn both_ends_keep_an_idle_connection_alive_and_a_close_is_silent() {
    let mut pair = introduced(delay(10), config());
    pair.run(secs(60));
    pair.client.close(7);
    pair.run(secs(5));
    assert!(pair.at_client.reasons() == [DisconnectReason::Closed(7)] && pair.at_server.reasons().is_empty());
    pair.run(secs(6));
    assert_eq!(pair.at_server.reasons(), [DisconnectReason::TimedOut]);
}

#[test]
fn it_refuses_what_it_lacks() {
    let mut pair = introduced(delay(10), config());
    assert!(matches!(pair.client.send(Mode::ReliableOrdered, b"x"), Err(SendError::Unsupported(_))));
    assert!(matches!(pair.client.send(Mode::Reliable, &[0; 1341]), Err(SendError::TooLarge { .. })));
    assert_eq!(pair.client.send(Mode::Reliable, b""), Err(SendError::Empty));
    let sized = |size: usize| {
        config().channel(0, Channel::default().max_message_size(Mode::Reliable, size)).validate()
    };
    assert!(
        sized(1436).is_ok() && sized(1437).is_err() && config().require_approval(true).validate().is_err()
    );
}

#[test]
fn a_swarm_that_dials_again_from_one_address_loses_nothing() {
    let mut bench = Bench::new(config());
    let mut swarm = bench.sim.swarm(CLIENT, SERVER, config().max_connections(1)).unwrap();
    for (number, pause) in [(0, 100), (1, 4000), (2, 0)] {
        let id = swarm.connect(&tickwire::Credentials::trust_anyone()).unwrap();
        for step in 0..4 {
            drop(swarm.poll().unwrap());
            match step {
                1 => swarm.send(id, Mode::Reliable, &numbered(number, 8)).unwrap(),
                2 => swarm.close(id, 0),
                _ => {}
            }
            swarm.flush();
            bench.run(50);
        }
        bench.run(pause);
    }
    assert_eq!(bench.log.numbers(), [0, 1, 2]);
}

#[test]
fn a_message_over_its_channels_limit_is_not_taken() {
    let mut bench = Bench::new(config().all_channels(Channel::default().max_message_size(Mode::Reliable, 1)));
    bench.exchange(b"\x6E\x52\0\0\0\0\0\0\0\0\0\0\0\0\0\0hi");
    assert!(bench.log.messages.is_empty() && bench.server.counters().get(Counter::DroppedMalformed) == 1);
}
