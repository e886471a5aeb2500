//! How a server that has lost a connection tells its client, and what others can make of that.

use tickwire::{Config, Counter, Credentials, DisconnectReason, Mode, ServerKey};

use crate::pair::{CLIENT, Pair, SERVER, client_address, delay};
use crate::support::raw::{PROTOCOL_ID, RESET, RESET_PROBE, RawClient, with_checksum};
use crate::support::{Log, address, ms, secs, small};

fn keyed(byte: u8) -> Config {
    small().server_key(ServerKey::from_bytes([byte; 32]))
}

fn restart(pair: &mut Pair, config: Config) {
    pair.sim.crash(SERVER);
    (pair.server, pair.at_server) = (pair.sim.server(SERVER, config).unwrap(), Log::default());
}

/// Cuts the client off until it has made a reset probe, and returns that.
fn capture_probe(pair: &mut Pair) -> Vec<u8> {
    pair.sim.set_link(CLIENT, delay(10).loss(1.0));
    pair.sim.capture();
    pair.run(secs(3));
    pair.sim.set_link(CLIENT, delay(10));
    pair.sim.capture().into_iter().find(|datagram| datagram.bytes[0] == RESET_PROBE).unwrap().bytes
}

#[test]
fn a_restarted_server_resets_idle_and_playing_clients_within_two_seconds() {
    for plays in [false, true] {
        for (one_way, phase) in
            [5, 50, 100].into_iter().flat_map(|one_way| (0..20).map(move |phase| (one_way, phase)))
        {
            let config = keyed(1);
            let mut pair = Pair::connected(1, delay(one_way), config.clone());
            pair.run(secs(4) + ms(100 * phase));
            restart(&mut pair, config.clone());
            // Another client takes the same slot.
            let _other =
                pair.sim.client(client_address(1), SERVER, &Credentials::trust_anyone(), config).unwrap();
            for _ in 0..100 {
                let _ = plays.then(|| pair.client.send(Mode::Unreliable, b"input"));
                pair.step(ms(20));
            }
            assert_eq!(pair.at_client.reasons(), [DisconnectReason::Reset], "{one_way} ms, phase {phase}");
            assert!(pair.at_server.disconnected.is_empty() && pair.at_server.connected.len() == 1);
        }
    }
}

#[test]
fn every_client_of_a_swarm_is_reset_after_the_server_was_away() {
    let mut pair = Pair::settled(keyed(1).max_connections(60));
    let mut swarm = pair.sim.swarm(client_address(1), SERVER, small().max_connections(50)).unwrap();
    (0..50).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
    swarm.flush();
    pair.run(secs(1));
    pair.sim.crash(SERVER);
    pair.run(secs(5));
    // The new one is too small to have had their slots.
    restart(&mut pair, keyed(1).max_connections(1));
    pair.run(secs(1));
    let mut log = Log::default();
    log.take(swarm.poll().unwrap());
    assert_eq!(log.reasons(), [DisconnectReason::Reset; 50]);
}

#[test]
fn a_client_that_was_timed_out_while_it_slept_is_told() {
    let mut pair =
        Pair::dialling(1, delay(10), small().timeout(secs(2)), small(), &Credentials::trust_anyone());
    pair.run(secs(1));
    pair.sim.freeze(CLIENT, true);
    pair.run(secs(3));
    pair.sim.freeze(CLIENT, false);
    pair.run(ms(500));
    assert_eq!(pair.at_client.reasons(), [DisconnectReason::Reset]);
}

#[test]
fn a_server_with_another_key_cannot_reset() {
    for config in [keyed(2), small()] {
        let mut pair = Pair::settled(keyed(1));
        restart(&mut pair, config);
        pair.run(secs(11));
        assert!(pair.at_server(Counter::Resets) > 0);
        assert_eq!(pair.at_client.reasons(), [DisconnectReason::TimedOut]);
    }
}

#[test]
fn nobody_can_get_the_token_of_a_live_connection() {
    let mut pair = Pair::settled(keyed(1));
    let twin = address("192.0.2.2:7777");
    let _twin = pair.sim.server(twin, keyed(1)).unwrap();
    let probe = capture_probe(&mut pair);
    let eavesdropper = |server| RawClient::new(client_address(1), server, 0);
    let mut answers = eavesdropper(twin).exchange(&mut pair.sim, &probe);
    assert!(eavesdropper(SERVER).exchange(&mut pair.sim, &probe).is_empty());
    for at in 1..probe.len() - 4 {
        let mut changed = probe[..probe.len() - 4].to_vec();
        changed[at] ^= 0x10;
        answers
            .extend(eavesdropper(SERVER).exchange(&mut pair.sim, &with_checksum(&PROTOCOL_ID, &[&changed])));
    }
    assert_eq!(answers.len(), 13, "the twin answers, and so does a change to any byte of the id");
    for answer in answers {
        let forged = with_checksum(&PROTOCOL_ID, &[&[RESET], &probe[13..17], &probe[5..13], &answer[13..29]]);
        pair.sim.inject(SERVER, CLIENT, &forged);
    }
    pair.run(secs(1));
    assert!(pair.client.is_connected() && pair.at_client(Counter::DroppedCorrupt) == 13);
}

#[test]
fn a_reset_is_smaller_than_its_probe_is_never_answered_and_ends_no_later_connection() {
    let mut pair = Pair::settled(keyed(1));
    let (probe, asker) = (capture_probe(&mut pair), RawClient::new(client_address(1), SERVER, 0));
    restart(&mut pair, keyed(1));
    let reset = asker.exchange(&mut pair.sim, &probe).remove(0);
    assert!(reset[0] == RESET && reset.len() < probe.len());
    assert!(asker.exchange(&mut pair.sim, &reset).is_empty());

    pair.sim.crash(CLIENT);
    let mut later = pair.join(CLIENT, &Credentials::trust_anyone(), small()).unwrap();
    pair.sim.inject(SERVER, CLIENT, &reset);
    pair.run(secs(1));
    assert!(later.poll().unwrap().is_empty() && later.counters().get(Counter::DroppedCorrupt) == 1);
}
