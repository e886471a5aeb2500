//! A transfer fills a bottleneck, keeps its queue short, and shares it.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Channel, Config, Counter, Credentials, Host, Mode};

use crate::pair::{CLIENT, Pair, SERVER, client_address, delay};
use crate::support::{ms, numbered, p99, roomy, secs, small};

const TICK: Duration = Duration::from_micros(33_333);
const LINK_BYTES_PER_SECOND: f64 = 250_000.0;
const CHUNK: usize = 16 * 1024;

/// The server's way out has the bottleneck, so all its clients share it.
fn bottleneck(seed: u64, loss: f64, buffer: Duration, config: Config) -> Pair {
    let mut pair = Pair::connected(seed, Link::default(), config);
    pair.sim.set_links(SERVER, delay(25).bandwidth(2_000_000, buffer).loss(loss), delay(25).loss(loss));
    // The path is longer than the one that it connected on.
    pair.run(secs(13));
    pair
}

fn keep_busy(host: &mut Host, channel: u8) {
    for position in 0..host.connections().len() {
        let id = host.connections()[position];
        while host.queued_bytes(id) < Some(16 * CHUNK) {
            host.send(id, Mode::ReliableOrdered.on(channel), &[0; CHUNK]).unwrap();
        }
    }
}

/// Half a minute of transfer beside a 30 Hz channel. Returns the transfer's share of the link,
/// and what the channel's 99th percentile of latency gains.
fn transfer_beside_inputs(mut pair: Pair) -> (f64, Duration) {
    let start = pair.client.clock();
    for number in 0..900 {
        keep_busy(&mut pair.server, 1);
        pair.server.send(pair.id(), Mode::Unreliable, &numbered(number, 32)).unwrap();
        pair.step(TICK);
    }
    let (inputs, chunks): (Vec<_>, Vec<_>) =
        pair.at_client.messages.iter().partition(|message| message.bytes.len() == 32);
    let gains: Vec<_> =
        inputs.iter().map(|input| input.arrived_at - start - TICK * input.number() - ms(25)).collect();
    let outcome = ((chunks.len() * CHUNK) as f64 / (30.0 * LINK_BYTES_PER_SECOND), p99(gains));
    println!("{outcome:?}, {} lost", pair.at_server(Counter::PacketsLost));
    outcome
}

#[test]
fn a_transfer_fills_a_bloated_link_and_barely_delays_the_inputs_beside_it() {
    let (share, gain) = transfer_beside_inputs(bottleneck(1, 0.0, secs(1), small()));
    assert!(share >= 0.8 && gain < ms(50), "{share} of the link, {gain:?} gained");
}

#[test]
fn random_loss_is_not_taken_for_congestion() {
    for seed in 0..5 {
        let (share, _) = transfer_beside_inputs(bottleneck(seed, 0.05, secs(1), small()));
        assert!(share >= 0.6, "seed {seed}: {share}");
    }
}

#[test]
fn a_link_with_next_to_no_buffer_is_not_flooded() {
    let mut pair =
        Pair::connected(1, delay(25).bandwidth(50_000_000, ms(2)), small().receive_window(4 << 20));
    for _ in 0..2000 {
        while pair.client.send(Mode::ReliableOrdered, &[0; CHUNK]).is_ok() {}
        pair.step(ms(5));
        pair.at_server.messages.clear();
    }
    let share = (pair.at_server(Counter::MessagesReceived) * CHUNK as u64) as f64 / 62_500_000.0;
    let loss = pair.at_client(Counter::PacketsLost) as f64 / pair.at_client(Counter::DatagramsSent) as f64;
    assert!(share > 0.6 && loss < 0.15, "{share} of the link, {loss} lost");
}

#[test]
fn two_transfers_share_a_link_whenever_the_second_starts() {
    for (seed, loss, head_start) in [(1, 0.0, 0), (2, 0.0, 200), (3, 0.05, 100)] {
        let mut pair = bottleneck(seed, loss, secs(1), small());
        for _ in 0..head_start {
            keep_busy(&mut pair.server, 0);
            pair.step(TICK);
        }
        let mut second = pair.join(client_address(1), &Credentials::trust_anyone(), small()).unwrap();
        pair.at_client.messages.clear();
        let mut chunks = 0;
        for _ in 0..900 {
            keep_busy(&mut pair.server, 0);
            pair.step(TICK);
            chunks += second.poll().unwrap().iter().count();
        }
        let ratio = chunks as f64 / pair.at_client.messages.len() as f64;
        println!("{ratio}");
        assert!((0.5..=2.0).contains(&ratio), "seed {seed}: {ratio}");
    }
}

#[test]
fn channels_share_a_full_link_by_priority_and_then_by_weight() {
    let config = roomy().channel(1, Channel::default().weight(3)).channel(2, Channel::default().priority(-1));
    let mut pair = bottleneck(1, 0.0, secs(1), config);
    for channel in (0..3).cycle().take(1800) {
        pair.server.send(pair.id(), Mode::ReliableOrdered.on(channel), &[0; 1000]).unwrap();
    }
    pair.drain(secs(20));
    let count = |first: usize, channel| {
        pair.at_client.messages[..first]
            .iter()
            .filter(|message| message.delivery.channel() == channel)
            .count()
    };
    assert!((295..=305).contains(&count(400, 1)), "{}", count(400, 1));
    assert_eq!(count(1200, 2), 0);
}

#[test]
fn a_download_that_fills_the_queue_leaves_room_for_a_priority_channel() {
    let mut pair = Pair::settled(small().channel(1, Channel::default().priority(1)));
    while pair.client.send(Mode::Reliable, &[0; 1000]).is_ok() {}
    assert_eq!(pair.client.send(Mode::Reliable.on(1), &numbered(7, 8)), Ok(()));
    pair.run_until(secs(1), |pair| !pair.at_server.messages.is_empty());
    assert_eq!(pair.at_server.messages[0].number(), 7);
}

#[test]
fn a_rate_cap_holds_and_sets_the_budget_of_a_tick() {
    let mut pair = Pair::plain();
    pair.client.cap_send_rate(Some(30_000)).unwrap();
    pair.run(ms(100));
    assert_eq!(pair.client.send_budget(), 999);
    pair.client.send(Mode::Reliable, &[0; 400]).unwrap();
    assert_eq!(pair.client.send_budget(), 599);

    (0..400).for_each(|_| pair.client.send(Mode::Reliable, &[0; 1000]).unwrap());
    pair.sim.capture();
    pair.run(secs(10));
    let bytes: usize = pair
        .sim
        .capture()
        .iter()
        .filter(|datagram| datagram.from == CLIENT)
        .map(|datagram| datagram.bytes.len())
        .sum();
    assert!((295_000..303_000).contains(&bytes) && pair.client.send_budget() == 0, "{bytes}");
    pair.client.cap_send_rate(None).unwrap();
    pair.drain(secs(1));
}

#[test]
fn a_channels_budget_and_queue_count_only_what_goes_before_it() {
    let config = small()
        .max_send_rate(30_000)
        .channel(0, Channel::default().priority(1))
        .channel(2, Channel::default().weight(3))
        .channel(3, Channel::default().priority(-1));
    let mut pair = Pair::settled(config);
    let of_channels = |pair: &Pair| {
        [0, 1, 2, 3]
            .map(|channel| (pair.client.channel_budget(channel), pair.client.channel_queued_bytes(channel)))
    };
    assert_eq!(of_channels(&pair), [(999, 0); 4]);
    pair.client.send(Mode::Reliable.on(0), &[0; 199]).unwrap();
    pair.client.send(Mode::Reliable.on(1), &[0; 100]).unwrap();
    assert_eq!(of_channels(&pair), [(800, 199), (700, 299), (700, 199), (700, 299)]);

    pair.client.send(Mode::ReliableOrdered.on(1), &[0; 60_000]).unwrap();
    assert_eq!(of_channels(&pair), [(800, 199), (0, 60_299), (600, 199), (0, 60_299)]);
    pair.run(secs(1));
    let [first, (0, download), third, (0, last)] = of_channels(&pair) else { panic!() };
    assert_eq!((first, third, pair.client.send_budget()), ((999, 0), (749, 0), 0));
    assert!((28_000..33_000).contains(&download) && last == download);
    pair.drain(secs(3));
    assert_eq!(of_channels(&pair), [(999, 0); 4]);
    assert_eq!(pair.server.channel_budget(pair.id(), 32), None);
}

#[test]
fn a_clients_window_grows_for_a_long_fast_path_unless_it_is_set() {
    let megabytes_in_five_seconds = |client: Config| {
        let mut pair = Pair::dialling(1, delay(100), roomy(), client, &Credentials::trust_anyone());
        pair.run(secs(1));
        for _ in 0..500 {
            while pair.server.send(pair.id(), Mode::ReliableOrdered, &[0; CHUNK]).is_ok() {}
            pair.step(ms(10));
        }
        (pair.at_client.messages.len() * CHUNK) >> 20
    };
    assert!(megabytes_in_five_seconds(small()) > 20);
    assert!(megabytes_in_five_seconds(small().receive_window(256 << 10)) < 7);
}

#[test]
fn uploads_from_hosts_with_clocks_of_their_own_share_a_link_and_keep_its_queue_short() {
    let mut pair = Pair::plain();
    pair.sim.set_links(SERVER, delay(20), delay(20).bandwidth(8_000_000, secs(2)));
    let (mut clients, mut round_trips) = (Vec::new(), Vec::new());
    for step in 0..8000 {
        if step % 330 == 0 && clients.len() < 4 {
            let number = 1 + clients.len() as u8;
            clients.push(pair.join(client_address(number), &Credentials::trust_anyone(), small()).unwrap());
        }
        for client in &mut clients {
            drop(client.poll().unwrap());
            keep_busy(client.as_host(), 0);
            client.flush();
        }
        pair.step(ms(10));
        pair.at_server.messages.clear();
        round_trips.push(clients[0].stats().unwrap().rtt());
    }
    let sent: Vec<u64> = clients.iter().map(|client| client.stats().unwrap().sent().bytes()).collect();
    let slowest = p99(round_trips);
    assert!(sent.iter().all(|&bytes| bytes > 10_000_000) && slowest < ms(250), "{sent:?}, {slowest:?}");
}

#[test]
fn jumbo_datagrams_fill_a_link_after_its_route_has_grown() {
    let mut pair = bottleneck(1, 0.0, secs(1), small().link_mtu(9000));
    pair.sim.set_link(CLIENT, delay(100));
    assert!(transfer_beside_inputs(pair).0 > 0.65);
}
