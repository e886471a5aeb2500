//! A false server's answers to a client, at every stage of its handshake, after it, and after a redirect.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::sim::Simulator;
use tickwire::{Credentials, Mode};
use tickwire_fuzz::arbitrary::{self, Arbitrary};

use crate::frames::{Frame, encode};
use crate::support::raw::{DATA, PROTOCOL_ID, REPLY, VERDICT, with_checksum};
use crate::{SERVER, cramped, host, parameters};

const REQUEST: u8 = 0x20;

#[derive(Debug, Arbitrary)]
enum Step<'a> {
    Raw(&'a [u8]),
    Handshake(u8, &'a [u8]),
    Reply {
        parameters: Option<&'a [u8]>,
    },
    Verdict(u8, &'a [u8]),
    Accept,
    Data {
        number: u8,
        ack: u8,
        history_and_times: [u8; 6],
        frames: Vec<Frame<'a>>,
    },
    Wait(u16),
    /// From now on, answers as the server that the client dialled this many attempts ago.
    Become(u8),
}

/// A server that the client has dialled, and its request.
type Attempt = (SocketAddr, Vec<u8>);

fn answer(step: Step, request: &[u8]) -> Vec<u8> {
    let (nonce, id) = (&request[5..13], &request[13..17]);
    let salt = [&PROTOCOL_ID, nonce, &[1]].concat();
    match step {
        Step::Raw(bytes) => bytes.to_vec(),
        Step::Handshake(kind, rest) => with_checksum(&PROTOCOL_ID, &[&[kind], id, nonce, rest]),
        Step::Reply { parameters: own } => {
            with_checksum(&PROTOCOL_ID, &[&[REPLY], id, nonce, &[1; 16], own.unwrap_or(&parameters())])
        }
        Step::Verdict(reason, body) => with_checksum(&salt, &[&[VERDICT], id, nonce, &[reason], body]),
        Step::Accept => with_checksum(&salt, &[&[VERDICT], id, nonce, &[0; 29]]),
        Step::Data { number, ack, history_and_times, frames } => with_checksum(
            &salt,
            &[&[DATA], id, &[0xFF, 0xFF, number, 0xFF, 0xFF, ack], &history_and_times, &encode(&frames)],
        ),
        Step::Wait(_) | Step::Become(_) => Vec::new(),
    }
}

fn new_attempts(sim: &mut Simulator) -> impl Iterator<Item = Attempt> {
    let requests = sim.capture().into_iter().filter(|datagram| datagram.bytes.first() == Some(&REQUEST));
    requests.map(|datagram| (datagram.to, datagram.bytes))
}

tickwire_fuzz::target!(fuzz_client_datagrams, |input: (bool, Vec<Step>)| {
    let ((encrypted, steps), mut sim) = (input, Simulator::new(1));
    let mut client = sim.client(host(2), SERVER, &Credentials::trust_anyone(), cramped(encrypted)).unwrap();
    sim.capture();
    sim.advance(Duration::from_millis(1));
    let (mut attempts, mut current): (Vec<Attempt>, usize) = (new_attempts(&mut sim).collect(), 0);
    for step in steps.into_iter().take(64) {
        match step {
            Step::Wait(milliseconds) => sim.advance(Duration::from_millis(milliseconds.into())),
            Step::Become(age) => current = (attempts.len() - 1).saturating_sub(age.into()),
            step => sim.inject(attempts[current].0, host(2), &answer(step, &attempts[current].1)),
        }
        sim.advance(Duration::from_millis(1));
        attempts.extend(new_attempts(&mut sim));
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
