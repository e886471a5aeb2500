//! What each end learns of the other in the handshake, and how the wire grows.

use tickwire::sim::Simulator;
use tickwire::{
    Channel, Config, Counter, Credentials, DenyReason, DisconnectReason, Mode, Security, SendError,
};

use crate::pair::{CLIENT, Pair, SERVER, client_address, delay};
use crate::support::raw::{
    DATA, DENY, FIRST_ID, HEADER, JOIN, PROTOCOL_ID, REPLY, RawClient, VERDICT, parameter, whole,
    with_checksum,
};
use crate::support::{Log, address, ms, numbered, secs, small};

fn limited(mode: Mode, bytes: usize) -> Config {
    small().all_channels(Channel::default().max_message_size(mode, bytes))
}

fn between(server: Config, client: Config) -> Pair {
    let mut pair = Pair::dialling(1, delay(5), server, client, &Credentials::trust_anyone());
    pair.run(ms(200));
    pair
}

fn limit_in(outcome: Result<(), SendError>) -> Option<usize> {
    outcome.err().map(|error| match error {
        SendError::TooLarge { limit, .. } => limit,
        other => panic!("{other}"),
    })
}

#[test]
fn every_way_of_sending_refuses_what_is_over_the_peers_limit_and_takes_what_is_not() {
    let generous = limited(Mode::Reliable, 2000);
    let strict = [
        (small(), 1340),
        (generous.clone().max_received_size(1999), 1999),
        (limited(Mode::Reliable, 20), 20),
    ];
    for ((strict, limit), from_client) in
        strict.into_iter().flat_map(|case| [(case.clone(), true), (case, false)])
    {
        let mut pair =
            if from_client { between(strict, generous.clone()) } else { between(generous.clone(), strict) };
        let id = if from_client { pair.client.connection() } else { pair.id() };
        let host = if from_client { pair.client.as_host() } else { &mut pair.server };
        assert_eq!(host.message_size_limit(id, Mode::Reliable), Some(limit));
        // The small ones would share a bundle.
        for (size, expected) in [(4, None), (limit, None), (limit + 1, Some(limit))] {
            let bytes = numbered(0, size);
            assert_eq!(limit_in(host.send(id, Mode::Reliable, &bytes)), expected);
            let write = |buffer: &mut [u8]| {
                buffer[..size].copy_from_slice(&bytes);
                size
            };
            assert_eq!(limit_in(host.send_with(id, Mode::Reliable, 2000, write)), expected);
            let mut outcome = Ok(());
            host.broadcast(Mode::Reliable, &bytes, |_, error| outcome = Err(error)).unwrap();
            assert_eq!(limit_in(outcome), expected);
        }
        pair.drain(secs(1));
        assert_eq!(pair.at_client.numbers().len() + pair.at_server.numbers().len(), 6);
        assert!(pair.client.is_connected());
    }
}

#[test]
fn each_of_many_clients_has_its_own_limits_and_never_more_than_it_takes() {
    let mut pair = between(small().max_connections(100), small());
    let config = |number: usize| {
        small().channel(3, Channel::default().max_message_size(Mode::Unreliable, 100 + number))
    };
    for round in 0..2 {
        let join = |number| {
            pair.join(client_address(1 + number as u8), &Credentials::trust_anyone(), config(round + number))
        };
        let clients: Vec<_> = (0..80).map(join).collect();
        for (number, &id) in pair.at_server.connected[1 + 80 * round..].iter().enumerate() {
            let limits = [3, 4]
                .map(|channel| pair.server.message_size_limit(id, Mode::Unreliable.on(channel)).unwrap());
            // Beyond 64 different sets of limits, a client's lowest stands for all of them.
            assert_eq!(limits, [100 + round + number, if number < 64 { 1340 } else { 100 + round + number }]);
        }
        assert_eq!(pair.server.message_size_limit(pair.id(), Mode::Unreliable.on(3)), Some(1340));
        drop(clients);
        pair.run(secs(4));
    }
}

#[test]
fn the_unsplit_size_that_is_reported_can_be_sent_in_every_mode() {
    let raised = small().all_channels(
        Mode::ALL.iter().fold(Channel::default(), |channel, &mode| channel.max_message_size(mode, 9000)),
    );
    let servers = [(small(), 1340), (raised.clone().max_received_size(700), 700), (raised.clone(), 1431)];
    for (server, expected) in servers {
        let mut pair = between(server, raised.clone());
        assert_eq!(pair.client.stats().unwrap().unsplit_size(), expected);
        Mode::ALL.iter().for_each(|&mode| pair.client.send(mode, &numbered(0, expected)).unwrap());
        pair.drain(secs(1));
        assert_eq!(pair.at_server.numbers().len(), 5);
    }
}

#[test]
fn channels_whose_keys_differ_are_refused_by_name() {
    let with_keys = |keys| small().channel(2, Channel::default().keys(keys));
    for (server, client) in [(4, 0), (0, 4), (4, 5)] {
        let pair = between(with_keys(server), with_keys(client));
        let [DisconnectReason::Denied(reason @ DenyReason::ChannelMismatch { .. })] =
            pair.at_client.reasons()[..]
        else {
            panic!("{}", pair.describe())
        };
        assert!(reason.to_string().starts_with(&format!("channel 2 has {server} keys on the server")));
        assert!(pair.at_server.connected.is_empty());
    }
}

#[test]
fn no_datagram_is_larger_than_the_peer_takes() {
    for client in [small().link_mtu(9000), small().pin_datagram_size(1400)] {
        let mut pair = between(small().link_mtu(1280), client);
        pair.client.send(Mode::ReliableOrdered, &numbered(0, 50_000)).unwrap();
        pair.drain(secs(1));
        let largest = pair.client.stats().unwrap().datagram_size();
        assert_eq!((largest, pair.at_server(Counter::DroppedMalformed)), (1252, 0));
    }
}

#[test]
fn thirty_two_different_channels_connect_with_the_longest_hello() {
    let channel = |index: usize| {
        let keyed = Channel::default().keys(index as u16);
        Mode::ALL
            .iter()
            .fold(keyed, |channel, &mode| channel.max_message_size(mode, 20_000 + 5 * index + mode as usize))
    };
    let config = (0..32).fold(small(), |config, index| config.channel(index, channel(index.into())));
    let credentials = Credentials::trust_anyone().hello(&[1; 128]);
    let mut pair =
        Pair::dialling(1, delay(5), config.clone().max_received_size(20_100), config, &credentials);
    pair.run(ms(100));
    let limits = [0, 19, 31].map(|index| pair.client.message_size_limit(Mode::Reliable.on(index)).unwrap());
    assert_eq!(limits, [20_002, 20_097, 20_100]);
}

#[test]
fn a_request_of_any_other_version_hears_which_the_server_speaks() {
    let mut pair = Pair::plain();
    let raw = RawClient::new(client_address(1), SERVER, 1);
    for version in (0..16).filter(|&version| version != 2) {
        let answer = raw.exchange(&mut pair.sim, &raw.bare_request(version, 1)).remove(0);
        assert_eq!(
            answer,
            with_checksum(&PROTOCOL_ID, &[&[DENY], &raw.id, &raw.nonce, &[3, 0, 0, 0, 1 << 2]])
        );
    }
}

#[test]
fn a_server_of_another_version_that_reads_only_bare_requests_is_heard() {
    let mut sim = Simulator::new(1);
    let mut client = sim.client(CLIENT, SERVER, &Credentials::trust_anyone(), small()).unwrap();
    sim.capture();
    sim.advance(secs(1));
    let request = sim.capture().into_iter().find(|request| request.bytes.len() == 64).unwrap().bytes;
    let denial = with_checksum(&PROTOCOL_ID, &[&[0x12], &request[13..17], &request[5..13], &[3, 0, 0, 0, 0]]);
    RawClient::new(SERVER, CLIENT, 0).exchange(&mut sim, &denial);
    let mut log = Log::default();
    log.take(client.poll().unwrap());
    assert_eq!(log.reasons(), [DisconnectReason::Denied(DenyReason::WrongVersion)]);
}

/// Parameters and frames of a later release around a known parameter, and those of a peer that knows
/// nothing optional. With each: whether it knows the frames 6 to 9.
fn other_releases() -> [(Vec<u8>, bool); 2] {
    let limits = parameter(5, &[32, 0, 50, 50, 50, 50, 50]);
    let frames = parameter(4, &[0xE0, 6, 7, 8, 9, 10, 31]);
    let later =
        [parameter(99, &[0xEE; 300]), frames, parameter(1 << 27, &[]), limits.clone(), parameter(0, &[1])];
    [(later.concat(), true), (limits, false)]
}

/// The first frame of each data packet.
fn first_frames(packets: Vec<Vec<u8>>) -> Vec<u8> {
    let has_frames = |packet: &Vec<u8>| packet[0] & !1 == DATA && packet.len() > HEADER + 4;
    packets.into_iter().filter(has_frames).map(|packet| packet[HEADER]).collect()
}

#[test]
fn a_client_that_knows_more_or_less_is_served_and_gets_only_the_frames_that_it_knows() {
    for (parameters, knows_frames) in other_releases() {
        let mut pair = Pair::settled(small().security(Security::Checksum));
        let mut raw =
            RawClient { parameters, ..RawClient::new(client_address(1), SERVER, 1) }.connect(&mut pair.sim);
        let time_request = [&[8, 0, 0, 0, 0], &whole(4, 0, FIRST_ID, &numbered(7, 4))[..]].concat();
        let mut answers = raw.send(&mut pair.sim, &time_request);
        pair.run(ms(50));
        answers.extend(
            pair.sim.capture().into_iter().filter(|sent| sent.to == raw.address).map(|sent| sent.bytes),
        );
        assert_eq!(first_frames(answers).contains(&9), knows_frames, "a time reply");
        assert_eq!(pair.at_server.numbers(), [7]);
        assert_eq!(pair.server.message_size_limit(pair.at_server.connected[1], Mode::Reliable), Some(50));
        raw.address = address("203.0.113.1:1");
        assert_eq!(
            first_frames(raw.send(&mut pair.sim, &[1])).contains(&6),
            knows_frames,
            "a path challenge"
        );
    }
}

#[test]
fn a_server_that_knows_more_or_less_is_joined_and_gets_only_the_frames_that_it_knows() {
    for (parameters, knows_frames) in other_releases() {
        let (mut sim, wire) = (Simulator::new(1), RawClient::new(SERVER, CLIENT, 0));
        let config = small().security(Security::Checksum);
        let mut client = sim.client(CLIENT, SERVER, &Credentials::trust_anyone(), config).unwrap();
        let request = wire.exchange(&mut sim, &[]).remove(0);
        let (nonce, id) = (&request[5..13], &request[13..17]);
        let reply = with_checksum(&PROTOCOL_ID, &[&[REPLY], id, nonce, &[1; 16], &parameters]);
        assert_eq!(wire.exchange(&mut sim, &reply)[0][0], JOIN);
        let verdict =
            with_checksum(&[&PROTOCOL_ID, nonce, &[1]].concat(), &[&[VERDICT], id, nonce, &[0; 50]]);
        let packets = wire.exchange(&mut sim, &verdict);
        let asks_the_time = packets.iter().any(|packet| packet[HEADER..HEADER + 2] == [1, 8]);
        drop(client.poll().unwrap());
        assert_eq!((client.message_size_limit(Mode::Reliable), asks_the_time), (Some(50), knows_frames));
    }
}

#[test]
fn a_malformed_parameter_admits_nobody() {
    let too_many_channels = parameter(5, &[33, 0, 1, 1, 1, 1, 1]);
    let numbers =
        [(1, 0u32), (2, (1 << 28) + 1), (3, 547)].map(|(tag, value)| parameter(tag, &value.to_be_bytes()));
    for parameters in numbers.into_iter().chain([too_many_channels, parameter(1, &[1]), vec![99, 5, 0]]) {
        let mut pair = Pair::settled(small().security(Security::Checksum));
        let raw = RawClient { parameters, ..RawClient::new(client_address(1), SERVER, 1) };
        let reply = raw.exchange(&mut pair.sim, &raw.bare_request(2, 0)).remove(0);
        assert!(raw.exchange(&mut pair.sim, &raw.join(&reply[13..29])).is_empty());
        assert_eq!(pair.at_server(Counter::DroppedMalformed), 1);
    }
}
