//! A stranger's datagrams at a server: raw, with a right checksum, or with a real cookie too.

use std::time::Duration;

use crate::support::raw::{DATA, PROTOCOL_ID, with_checksum};
use crate::{SERVER, cramped, host, raw_client};
use tickwire::sim::Simulator;
use tickwire_fuzz::arbitrary::{self, Arbitrary};

#[derive(Debug, Arbitrary)]
enum Step<'a> {
    Raw(&'a [u8]),
    Checked(&'a [u8]),
    Request { with_cookie: bool, offer: &'a [u8], len: u16 },
    Join(&'a [u8]),
    Withdraw(&'a [u8]),
    NewAttempt(u8),
    Wait(u16),
}

tickwire_fuzz::target!(fuzz_server_datagrams, |input: (bool, Vec<Step>)| {
    let (encrypted, steps) = input;
    let mut sim = Simulator::new(1);
    let mut server = sim.server(SERVER, cramped(encrypted)).unwrap();
    let attempt = |sim: &mut Simulator, number: u8| {
        let raw = raw_client(host(2 + number % 4), number.into());
        let mut answer = raw.exchange(sim, &raw.bare_request(2, encrypted.into())).remove(0);
        // What is due to an earlier connection may come in the cookie's place.
        answer.resize(29, 0);
        (raw, answer.split_off(13))
    };
    let (mut raw, mut cookie) = attempt(&mut sim, 0);
    for step in steps.into_iter().take(64) {
        match step {
            Step::Raw(bytes) => _ = raw.exchange(&mut sim, bytes),
            Step::Checked(bytes) => _ = raw.exchange(&mut sim, &with_checksum(&PROTOCOL_ID, &[bytes])),
            Step::Request { with_cookie, offer, len } => {
                let echoed = if with_cookie { &cookie[..] } else { &[0; 16] };
                let request = raw.request(encrypted.into(), echoed, offer, 4 + usize::from(len % 1300));
                let answers = raw.exchange(&mut sim, &request);
                let is_handshake = |answer: &&Vec<u8>| answer[0] < DATA;
                let answered: usize = answers.iter().filter(is_handshake).map(Vec::len).sum();
                assert!(with_cookie || answered <= request.len(), "amplification");
            }
            Step::Withdraw(body) => {
                let header = [&[0x26, 0, 0, 0, 0], &raw.nonce[..], &raw.id].concat();
                raw.exchange(&mut sim, &with_checksum(&raw.salt(), &[&header, body]));
            }
            Step::Join(rest) => {
                _ = raw.exchange(&mut sim, &with_checksum(&raw.salt(), &[&raw.join_header(&cookie), rest]))
            }
            Step::NewAttempt(number) => {
                sim.advance(Duration::from_millis(1));
                (raw, cookie) = attempt(&mut sim, number);
            }
            Step::Wait(milliseconds) => sim.advance(Duration::from_millis(milliseconds.into())),
        }
        drop(server.poll().unwrap());
        assert!(!encrypted || server.connections().is_empty(), "a connection without keys");
    }
});
