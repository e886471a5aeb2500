//! Recorded datagrams, which pin the wire: a change that refuses them is a break for the changelog.
//!
//! Each file in `tests/recorded` has what one side of a connection sent, as microseconds and bytes.
//! That side heard nothing after its peer's first data packet, so a release is free to answer
//! differently. The keys and the cookie follow from the simulator's seed, so the
//! order in which hosts draw from it is part of the record.

use std::path::PathBuf;
use std::time::Duration;

use tickwire::sim::{Link, Simulator};
use tickwire::{
    Channel, Cipher, Config, Credentials, Delivery, DisconnectReason, Mode, Security, ServerKey, TokenClaims,
    TokenKey,
};

use crate::pair::{CLIENT, Pair, SERVER, delay};
use crate::support::{ms, numbered, secs, small};

const RECORDINGS: [(&str, Option<Cipher>); 3] = [
    ("v2-checksum", None),
    ("v2-aes-gcm", Some(Cipher::AesGcm)),
    ("v2-chacha-poly", Some(Cipher::ChaChaPoly)),
];
const SIDES: [&str; 2] = ["client", "server"];

fn path(name: &str, side: &str) -> PathBuf {
    // The package in `tests/systems` has these tests too.
    let root = env!("CARGO_MANIFEST_DIR").trim_end_matches("tests/systems");
    [root, "tests/recorded", &format!("{name}-{side}.txt")].iter().collect()
}

/// Every mode alone, bundled and split, with a key, with a receipt, and empty.
fn messages() -> Vec<(Delivery, Vec<u8>)> {
    let of_mode = |mode: &Mode| {
        [
            (mode.on(0), 300),
            (mode.on(31), 0),
            (mode.on(31), 20),
            (mode.on(31), 21),
            (mode.on(2).with_receipt(1), 700),
        ]
    };
    let all = Mode::ALL.iter().flat_map(of_mode).chain([(Mode::ReliableSequenced.on(2).with_key(3), 9)]);
    all.zip(0..).map(|((delivery, len), number)| (delivery, numbered(number, len))).collect()
}

fn dialling(cipher: Option<Cipher>, link: Link) -> Pair {
    let config: Config = small()
        .protocol_id(0x0102)
        .channel(2, Channel::default().keys(4))
        .pin_datagram_size(548)
        .close_timeout(ms(100));
    let Some(cipher) = cipher else {
        let config = config.security(Security::Checksum);
        return Pair::dialling(1, link, config.clone(), config, &Credentials::trust_anyone().hello(b"hello"));
    };
    let (server_key, token_key) = (ServerKey::from_bytes([3; 32]), TokenKey::from_bytes([4; 32]));
    let claims =
        TokenClaims::new(42, SERVER, server_key.public_key(), std::time::UNIX_EPOCH + secs(4_000_000_000));
    let credentials =
        Credentials::token(Simulator::new(1).seal_token(&claims, &token_key).unwrap()).hello(b"hello");
    Pair::dialling(
        1,
        link,
        config.clone().server_key(server_key).require_tokens([token_key]),
        config.cipher(cipher),
        &credentials,
    )
}

#[test]
fn recorded_exchanges_are_still_accepted() {
    for ((name, cipher), side) in
        RECORDINGS.into_iter().flat_map(|recording| SIDES.map(|side| (recording, side)))
    {
        let mut pair = dialling(cipher, Link::default().loss(1.0));
        let (from, to) = if side == "client" { (CLIENT, SERVER) } else { (SERVER, CLIENT) };
        for line in std::fs::read_to_string(path(name, side)).unwrap().lines() {
            let (time, hex) = line.split_once(' ').unwrap();
            pair.step((Duration::from_micros(time.parse().unwrap()) + ms(10)).saturating_sub(pair.sim.now()));
            pair.sim.inject(from, to, &data_encoding::HEXLOWER.decode(hex.as_bytes()).unwrap());
        }
        pair.step(ms(10));
        let log = if side == "client" { &pair.at_server } else { &pair.at_client };
        let is_there = |(delivery, bytes): &(Delivery, Vec<u8>)| {
            let stream = |delivery: &Delivery| (delivery.mode(), delivery.channel(), delivery.key());
            log.messages
                .iter()
                .any(|message| message.bytes == *bytes && stream(&message.delivery) == stream(delivery))
        };
        assert!(
            log.messages.len() == messages().len() && messages().iter().all(is_there),
            "{name}, {side}: {}",
            pair.describe()
        );
        assert_eq!(log.reasons(), [DisconnectReason::CloseTimedOut], "{name}, {side}");
        assert!(
            side == "server"
                || log.hellos == [b"hello"] && log.users[0].as_ref().map(|user| user.0) == cipher.map(|_| 42)
        );
    }
}

#[test]
#[ignore = "it writes the recordings that do not exist yet"]
fn record() {
    for ((name, cipher), side) in
        RECORDINGS.into_iter().flat_map(|recording| SIDES.map(|side| (recording, side)))
    {
        if path(name, side).exists() {
            continue;
        }
        let (mut pair, from) = (dialling(cipher, delay(10)), if side == "client" { CLIENT } else { SERVER });
        let (clear, cut) = (delay(10), Link::default().loss(1.0));
        pair.sim.capture();
        while !(if side == "client" {
            pair.client.is_connected()
        } else {
            !pair.server.connections().is_empty()
        }) {
            pair.step(ms(1));
        }
        if side == "client" {
            pair.sim.set_links(CLIENT, clear, cut)
        } else {
            pair.sim.set_links(CLIENT, cut, clear)
        }
        let id = if side == "client" { pair.client.connection() } else { pair.id() };
        let host = if side == "client" { pair.client.as_host() } else { &mut pair.server };
        messages().iter().for_each(|(delivery, bytes)| host.send(id, *delivery, bytes).unwrap());
        host.close(id, 7);
        pair.run(ms(200));
        let line = |datagram: tickwire::sim::Datagram| {
            format!("{} {}\n", datagram.sent_at.as_micros(), data_encoding::HEXLOWER.encode(&datagram.bytes))
        };
        let lines: String =
            pair.sim.capture().into_iter().filter(|datagram| datagram.from == from).map(line).collect();
        std::fs::write(path(name, side), lines).unwrap();
    }
}
