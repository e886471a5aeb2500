//! A client's view of its server's clock.

use std::time::Duration;

use tickwire::sim::Simulator;
use tickwire::{Credentials, DisconnectReason, Mode, Protocol};

use crate::pair::{CLIENT, Pair, SERVER, delay};
use crate::support::{ms, secs, small};

fn error(pair: &Pair) -> Duration {
    pair.client.server_clock().unwrap().abs_diff(pair.server.clock())
}

#[test]
fn a_client_knows_the_servers_clock_through_jitter_and_loss() {
    let mut sim = Simulator::new(1);
    let server = sim.server(SERVER, small()).unwrap();
    sim.advance(secs(10_000));
    sim.set_link(CLIENT, delay(60).jitter(ms(20)).loss(0.1));
    let mut client = sim.client(CLIENT, SERVER, &Credentials::trust_anyone(), small()).unwrap();
    assert_eq!(client.server_clock(), None);
    // The second span crosses the wrap of the 32-bit time in the question.
    for span in [20, 5000] {
        sim.advance(secs(span));
        drop(client.poll());
        assert!(client.server_clock().unwrap().abs_diff(server.clock()) < ms(6));
    }
}

/// Plays for `span`, and checks that the clock only ever goes forwards.
fn play(pair: &mut Pair, span: Duration, is_active: bool) {
    for _ in 0..span.as_millis() / 10 {
        let before = pair.client.server_clock();
        if is_active {
            pair.client.send(Mode::Unreliable, &[0xFE]).unwrap();
        }
        pair.step(ms(10));
        assert!(before.is_none() || pair.client.server_clock() > before);
    }
}

#[test]
fn it_never_runs_backwards_as_the_estimate_improves() {
    for (protocol, slow) in
        [Protocol::Native, Protocol::RakNet].into_iter().flat_map(|it| [(it, 60), (it, 400)])
    {
        // A slow way to the server makes the first estimate too late.
        let mut pair = Pair::connected(1, delay(5), small().protocol(protocol));
        pair.sim.set_links(CLIENT, delay(slow), delay(5));
        play(&mut pair, secs(1), true);
        pair.sim.suspend(SERVER, ms(slow * 5));
        play(&mut pair, secs(8), true);
        assert!(error(&pair) < ms(slow), "{protocol}: {:?}", error(&pair));
        pair.sim.set_link(CLIENT, delay(5));
        play(&mut pair, secs(8), true);
        assert!(error(&pair) < ms(2), "{protocol}: {:?}", error(&pair));
    }
}

#[test]
fn it_is_right_within_three_seconds_of_a_sleep() {
    for (protocol, is_active) in
        [Protocol::Native, Protocol::RakNet].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        for (awake, asleep) in (0..20).zip([300, 4000, 7000].into_iter().cycle()) {
            let mut pair = Pair::connected(awake, delay(40).jitter(ms(10)), small().protocol(protocol));
            play(&mut pair, secs(15) + ms(230 * awake), is_active);
            pair.sim.suspend(CLIENT, ms(asleep));
            play(&mut pair, secs(3), is_active);
            assert!(error(&pair) < ms(20), "{protocol}, {is_active}, {awake}: {:?}", error(&pair));
        }
    }
}

#[test]
fn a_connection_that_was_dropped_during_a_sleep_is_reported_within_three_seconds() {
    for awake in 0..20 {
        let mut pair = Pair::connected(awake, delay(40), small());
        pair.run(secs(5) + ms(110 * awake));
        pair.sim.suspend(CLIENT, secs(60));
        pair.run(secs(3));
        assert_eq!(pair.at_client.reasons(), [DisconnectReason::Reset]);
    }
}
