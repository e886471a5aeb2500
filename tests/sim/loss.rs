//! Loss is hidden, at a bounded cost in bytes.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Channel, Config, Counter, Mode, Resend};

use crate::pair::{CLIENT, Pair, SERVER, delay};
use crate::support::{ms, numbered, p99, secs, small};

const FRAME: Duration = Duration::from_micros(16_667);

const MESSAGES: usize = 3600;

/// A minute of 32-byte ordered messages at 60 Hz on a new connection. Returns each one's one-way
/// latency, and the bytes per message in both directions with IP and UDP headers.
fn minute(seed: u64, link: Link, config: Config) -> (Vec<Duration>, usize) {
    let mut pair = Pair::connected(seed, link, config);
    let start = pair.server.clock();
    pair.sim.capture();
    for number in 0..MESSAGES {
        pair.client.send(Mode::ReliableOrdered, &numbered(number as u32, 32)).unwrap();
        pair.step(FRAME);
    }
    let bytes: usize = pair.sim.capture().iter().map(|datagram| datagram.bytes.len() + 28).sum();
    pair.drain(secs(10));
    assert_eq!(pair.at_server.messages.len(), MESSAGES);
    let latencies =
        pair.at_server.messages.iter().map(|message| message.arrived_at - start - FRAME * message.number());
    (latencies.collect(), bytes / MESSAGES)
}

/// The 99th percentile over twenty such minutes, and the bytes per message of the dearest.
fn stream(link: &Link, config: &Config) -> (Duration, usize) {
    let (latencies, bytes): (Vec<_>, Vec<_>) =
        (0..20).map(|seed| minute(seed, link.clone(), config.clone())).unzip();
    let outcome = (p99(latencies.concat()), bytes.into_iter().max().unwrap());
    println!("{outcome:?}");
    outcome
}

#[test]
fn bursts_of_loss_are_hidden_better_than_by_resending_on_loss() {
    let link = delay(50).burst_loss(0.05, 3.0);
    let on_loss = small().all_channels(Channel::default().resend(Resend::OnLoss));
    assert!(stream(&link, &small()).0 < stream(&link, &on_loss).0);
}

#[test]
fn the_three_policies_trade_bytes_for_latency() {
    let run =
        |resend| stream(&delay(50).loss(0.05), &small().all_channels(Channel::default().resend(resend)));
    let (on_loss, adaptive, every_tick) =
        (run(Resend::OnLoss), run(Resend::Adaptive), run(Resend::EveryTick { max_bytes: 1000 }));
    assert!(on_loss.0 > ms(150) && adaptive.0 < ms(70) && every_tick.0 < ms(70));
    assert!(on_loss.1 < adaptive.1 && adaptive.1 < every_tick.1);
}

#[test]
fn every_tick_repeats_up_to_its_byte_limit_without_help_from_the_game() {
    let mut pair =
        Pair::settled(small().all_channels(Channel::default().resend(Resend::EveryTick { max_bytes: 250 })));
    pair.sim.set_link(CLIENT, delay(100));
    pair.run(secs(10));
    (0..5).for_each(|_| pair.client.send(Mode::Reliable, &[0; 100]).unwrap());
    pair.run(ms(180));
    // Five or six ticks begin before the ack, and two messages fit the limit of each.
    assert!((10..=12).contains(&pair.at_client(Counter::Repeats)), "{}", pair.describe());
    pair.drain(secs(1));
}

#[test]
fn a_dead_peer_is_not_flooded_while_it_times_out() {
    let mut pair = Pair::settled(
        crate::support::roomy()
            .all_channels(Channel::default().resend(Resend::EveryTick { max_bytes: 5000 })),
    );
    pair.sim.crash(CLIENT);
    pair.sim.capture();
    while pair.at_server.disconnected.is_empty() {
        for mode in [Mode::Unreliable, Mode::ReliableOrdered] {
            pair.server.send(pair.id(), mode, &[0; 200]).unwrap();
        }
        pair.step(FRAME);
    }
    let sent: Vec<_> = pair.sim.capture().into_iter().filter(|datagram| datagram.from == SERVER).collect();
    assert!(
        sent.len() < 50 && sent.iter().map(|datagram| datagram.bytes.len()).sum::<usize>() < 30_000,
        "{}",
        sent.len()
    );
}

#[test]
fn a_live_peer_at_20_percent_loss_stays_for_an_hour() {
    let mut pair = Pair::connected(1, delay(50).loss(0.2), small());
    (0..3600).for_each(|_| pair.step(secs(1)));
    assert!(pair.client.is_connected() && pair.at_server.disconnected.is_empty());
}
