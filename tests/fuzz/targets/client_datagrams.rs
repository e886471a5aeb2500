//! A false server's answers to a client, at every stage of its handshake and after it.
#![no_main]

use std::time::Duration;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use tickwire::sim::Simulator;
use tickwire::{Credentials, Mode};
use tickwire_fuzz::raw::{DATA, PROTOCOL_ID, REPLY, VERDICT, with_checksum};
use tickwire_fuzz::{SERVER, cramped, host};

#[derive(Debug, Arbitrary)]
enum Step<'a> {
    Raw(&'a [u8]),
    Handshake(u8, &'a [u8]),
    Reply { parameters: &'a [u8] },
    Verdict(u8, &'a [u8]),
    Accept,
    Data { number: u8, ack: u8, history_and_times: [u8; 6], frames: &'a [u8] },
    Wait(u16),
}

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<Step>)| {
    let (encrypted, steps) = input;
    let mut sim = Simulator::new(1);
    let mut client = sim.client(host(2), SERVER, &Credentials::trust_anyone(), cramped(encrypted)).unwrap();
    sim.capture();
    sim.advance(Duration::from_millis(1));
    let request = sim.capture().remove(0).bytes;
    let (nonce, id) = (&request[5..13], &request[13..17]);
    let salt = [&PROTOCOL_ID, nonce, &[1]].concat();
    for step in steps.into_iter().take(64) {
        let datagram = match step {
            Step::Raw(bytes) => bytes.to_vec(),
            Step::Handshake(kind, rest) => with_checksum(&PROTOCOL_ID, &[&[kind], id, nonce, rest]),
            Step::Reply { parameters } => {
                with_checksum(&PROTOCOL_ID, &[&[REPLY], id, nonce, &[1; 16], parameters])
            }
            Step::Verdict(reason, body) => with_checksum(&salt, &[&[VERDICT], id, nonce, &[reason], body]),
            Step::Accept => with_checksum(&salt, &[&[VERDICT], id, nonce, &[0; 29]]),
            Step::Data { number, ack, history_and_times, frames } => with_checksum(
                &salt,
                &[&[DATA], id, &[0xFF, 0xFF, number, 0xFF, 0xFF, ack], &history_and_times, frames],
            ),
            Step::Wait(milliseconds) => {
                sim.advance(Duration::from_millis(milliseconds.into()));
                continue;
            }
        };
        sim.inject(SERVER, host(2), &datagram);
        sim.advance(Duration::from_millis(1));
        drop(client.poll().unwrap());
        let _ = (
            client.send(Mode::Reliable, &[0; 700]),
            client.server_clock(),
            client.stats(),
            client.send_budget(),
        );
        assert!(!encrypted || !client.is_connected(), "a connection without keys");
    }
});
