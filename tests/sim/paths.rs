//! The path's size, and a change of path.

use tickwire::sim::Simulator;
use tickwire::{Channel, Counter, Credentials, Mode, Security};

use crate::pair::{CLIENT, Pair, SERVER, client_address, delay, rough};
use crate::support::{address, assert_keeps_promise, ms, numbered, p99, secs, small};

fn datagram_size(pair: &Pair) -> usize {
    pair.client.stats().unwrap().datagram_size()
}

#[test]
fn probing_finds_what_the_path_carries() {
    for (carried, link_mtu, expected) in
        [(9000, 1500, 1472), (1400, 1500, 1400), (700, 1500, 700), (548, 1500, 548), (9000, 9000, 8972)]
    {
        let mut pair = Pair::connected(1, delay(20).max_datagram(carried), small().link_mtu(link_mtu));
        assert_eq!(datagram_size(&pair), 548);
        pair.run(secs(10));
        assert!(
            (expected - 16..=expected).contains(&datagram_size(&pair)),
            "{carried}: {}",
            datagram_size(&pair)
        );
        assert_eq!(pair.client.stats().unwrap().loss(), 0.0);
    }
}

#[test]
fn ipv6_starts_at_1232_bytes_and_probes_to_1452() {
    let (server_address, mut sim) = (address("[2001:db8::1]:7777"), Simulator::new(1));
    sim.set_link(server_address, delay(10));
    let _server = sim.server(server_address, small()).unwrap();
    let mut client = sim
        .client(address("[2001:db8::2]:1"), server_address, &Credentials::trust_anyone(), small())
        .unwrap();
    let sizes = [45, 100].map(|span| {
        sim.advance(ms(span));
        drop(client.poll());
        client.stats().unwrap().datagram_size()
    });
    assert_eq!(sizes, [1232, 1452]);
}

#[test]
fn a_pinned_size_is_never_exceeded() {
    let mut pair = Pair::dialling(
        1,
        delay(5),
        small().pin_datagram_size(548),
        small().pin_datagram_size(548),
        &Credentials::trust_anyone(),
    );
    pair.sim.capture();
    pair.run(ms(100));
    pair.client.send(Mode::ReliableOrdered, &[0; 50_000]).unwrap();
    pair.drain(secs(1));
    assert_eq!(pair.sim.capture().iter().map(|datagram| datagram.bytes.len()).max(), Some(548));
}

#[test]
fn a_black_hole_that_opens_in_mid_message_is_survived() {
    for (seed, carried) in [(1, 548), (2, 1000), (3, 1400), (4, 1465)] {
        let mut pair = Pair::connected(seed, delay(20).loss(0.02), small());
        pair.run(secs(1));
        let message = numbered(1, 1 << 20);
        pair.client.send(Mode::ReliableOrdered, &message).unwrap();
        pair.run(ms(200));
        assert!(datagram_size(&pair) == 1472 && pair.at_server.messages.is_empty());
        pair.sim.set_link(CLIENT, delay(20).loss(0.02).max_datagram(carried));
        pair.drain(secs(15));
        pair.run(secs(5));
        assert!(pair.at_server.messages[0].bytes == message);
        assert!(
            (carried - 16..=carried).contains(&datagram_size(&pair)),
            "{carried}: {}",
            datagram_size(&pair)
        );
    }
}

#[test]
fn a_black_hole_does_not_swallow_unreliable_snapshots_for_long() {
    let mut pair = Pair::plain();
    pair.sim.set_link(CLIENT, delay(10).max_datagram(1000));
    for number in 0..90 {
        pair.client.send(Mode::UnreliableSequenced, &numbered(number, 1200)).unwrap();
        pair.step(ms(33));
    }
    assert!(pair.at_server.messages.len() > 75, "{}", pair.at_server.messages.len());
}

#[test]
fn random_loss_and_outages_do_not_shrink_the_mtu() {
    let mut pair = Pair::plain();
    for second in 0..120 {
        pair.sim.set_link(CLIENT, delay(20).loss(if second % 20 < 17 { 0.25 } else { 1.0 }));
        for _ in 0..20 {
            let _ = pair.client.send(Mode::ReliableOrdered, &[0; 5000]);
            pair.step(ms(50));
            assert_eq!(datagram_size(&pair), 1472);
        }
    }
}

#[test]
fn the_largest_message_crosses_the_smallest_mtu_under_loss_while_another_channel_stays_quick() {
    let config = small()
        .pin_datagram_size(548)
        .channel(1, Channel::default().max_message_size(Mode::ReliableOrdered, 64 << 20));
    let mut pair = Pair::connected(1, delay(25).loss(0.05), config);
    let (message, start) = (numbered(0, 64 << 20), pair.server.clock());
    pair.client.send(Mode::ReliableOrdered.on(1), &message).unwrap();
    let mut tick = 0;
    while pair.at_server.messages.iter().all(|received| received.bytes.len() == 32) {
        assert!(tick < 3000, "{}", pair.describe());
        pair.client.send(Mode::ReliableOrdered, &numbered(tick, 32)).unwrap();
        pair.step(ms(33));
        tick += 1;
    }
    let (inputs, large): (Vec<_>, Vec<_>) =
        pair.at_server.messages.iter().partition(|received| received.bytes.len() == 32);
    assert!(large[0].bytes == message);
    let latencies: Vec<_> =
        inputs.iter().map(|input| input.arrived_at - start - ms(33) * input.number()).collect();
    let latency = p99(latencies);
    println!("{tick} ticks, p99 {latency:?}");
    assert!(latency < ms(75));
}

#[test]
fn both_directions_go_on_when_the_clients_port_and_then_its_ip_change() {
    for (seed, security) in (0..10).zip([Security::Encrypted, Security::Checksum].into_iter().cycle()) {
        let mut pair = Pair::connected(seed, rough(0.05), small().security(security));
        let addresses = [CLIENT, address("198.51.100.1:5555"), address("203.0.113.7:6666")];
        for number in 0..300 {
            if let 100 | 200 = number {
                pair.sim.rebind(addresses[number as usize / 100 - 1], addresses[number as usize / 100]);
            }
            pair.client.send(Mode::ReliableOrdered, &numbered(number, 2000)).unwrap();
            pair.server.send(pair.id(), Mode::ReliableOrdered, &numbered(number, 2000)).unwrap();
            pair.step(ms(20));
        }
        pair.drain(secs(20));
        assert_keeps_promise(Mode::ReliableOrdered, 300, &pair.at_server.numbers());
        assert_keeps_promise(Mode::ReliableOrdered, 300, &pair.at_client.numbers());
        assert_eq!(
            (&pair.at_server.moves[..], pair.server.peer_address(pair.id())),
            (&addresses[1..], Some(addresses[2]))
        );
    }
}

#[test]
fn an_idle_client_is_found_at_its_new_address() {
    let mut pair = Pair::plain();
    pair.sim.rebind(CLIENT, client_address(1));
    pair.server.send(pair.id(), Mode::Reliable, b"there?").unwrap();
    pair.drain(secs(3));
    assert_eq!((pair.at_client.messages.len(), &pair.at_server.moves[..]), (1, &[client_address(1)][..]));
}

#[test]
fn copies_of_packets_from_elsewhere_move_nothing_even_if_they_arrive_first() {
    let mut pair = Pair::plain();
    let (thief, mut stolen, mut answered) = (client_address(7), 0, 0);
    pair.sim.capture();
    for number in 0..100 {
        pair.client.send(Mode::Unreliable, &numbered(number, 16)).unwrap();
        for span in [1, 20] {
            pair.step(ms(span));
            for datagram in pair.sim.capture() {
                if datagram.from == CLIENT {
                    stolen += datagram.bytes.len();
                    pair.sim.inject(thief, SERVER, &datagram.bytes);
                }
                answered += if datagram.to == thief { datagram.bytes.len() } else { 0 };
            }
        }
    }
    assert!(pair.at_server.numbers().into_iter().eq(0..100));
    assert!(pair.at_server(Counter::Moves) == 0 && answered > 0 && answered < stolen);
}
