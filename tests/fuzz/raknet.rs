//! A RakNet peer's datagrams at a server and at a client, before, during and after the handshake.

use std::time::Duration;

use crate::support::raknet::{Frame, MAGIC, RawClient};
use crate::{SERVER, cramped_on, host};
use tickwire::sim::Simulator;
use tickwire::{Credentials, Event, Mode, Protocol};
use tickwire_fuzz::arbitrary::{self, Arbitrary};

#[derive(Debug, Arbitrary)]
enum Step<'a> {
    Raw(&'a [u8]),
    Offline(u8, &'a [u8]),
    Connect(u8),
    Frames(&'a [u8]),
    Frame {
        mode: u8,
        skips: u8,
        order: u8,
        sequence: u8,
        channel: bool,
        split: Option<(u8, u8, u8)>,
        first: u8,
        len: u16,
    },
    /// From a false server, to a client.
    Answer(&'a [u8]),
    OfflineAnswer(u8, &'a [u8]),
    Send(u8, u16),
    Pause(bool),
    Close,
    Wait(u16),
}

tickwire_fuzz::target!(fuzz_raknet, |input: (bool, bool, Vec<Step>)| {
    let ((cookies, approves, steps), mut sim) = (input, Simulator::new(1));
    let config = cramped_on(Protocol::RakNet);
    let mut server =
        sim.server(SERVER, config.clone().raknet_cookies(cookies).require_approval(approves)).unwrap();
    let mut client = sim.client(host(3), host(4), &Credentials::trust_anyone(), config).unwrap();
    let mut raw = RawClient::new(host(2), SERVER);
    for step in steps.into_iter().take(96) {
        let id = server.connections().first().copied();
        match step {
            Step::Raw(bytes) => _ = raw.exchange(&mut sim, bytes),
            Step::Offline(id, rest) => _ = raw.exchange(&mut sim, &[&[id], &MAGIC[..], rest].concat()),
            Step::Connect(guid) => {
                raw = RawClient::new(host(2), SERVER);
                raw.connect(&mut sim, guid.into());
            }
            Step::Frames(bytes) => _ = raw.send(&mut sim, bytes),
            Step::Frame { mode, skips, order, sequence, channel, split, first, len } => {
                (0..skips / 128).for_each(|_| _ = raw.frame(2));
                let split = split.map(|(count, id, index)| {
                    (count.into(), (id % 40).into(), (index % count.max(1)).into())
                });
                let frame = Frame {
                    order: (order % 8).into(),
                    sequence: sequence.into(),
                    channel: channel.into(),
                    split,
                    ..raw.frame(mode % 5)
                };
                raw.send(&mut sim, &frame.with(&vec![first; usize::from(len) % 1440]));
            }
            Step::Answer(bytes) => sim.inject(host(4), host(3), bytes),
            Step::OfflineAnswer(id, rest) => {
                sim.inject(host(4), host(3), &[&[id], &MAGIC[..], rest].concat())
            }
            Step::Send(mode, len) => {
                let (mode, bytes) = (Mode::ALL[usize::from(mode) % 5], vec![0xFE; len.into()]);
                _ = (id.map(|id| server.send(id, mode, &bytes)), client.send(mode, &bytes));
            }
            Step::Pause(paused) => _ = id.map(|id| server.pause_receiving(id, paused)),
            Step::Close => {
                if let Some(id) = id {
                    server.close(id, 0);
                }
            }
            Step::Wait(milliseconds) => sim.advance(Duration::from_millis(milliseconds.into())),
        }
        for event in &server.poll().unwrap() {
            match event {
                Event::Request(peer) => server.accept(peer.connection()),
                Event::Message(message) => {
                    assert!(message.bytes()[0] >= 0x1B && message.bytes().len() <= 70_000)
                }
                _ => {}
            }
        }
        drop(client.poll().unwrap());
    }
    for _ in 0..4 {
        sim.advance(Duration::from_secs(11));
        drop((server.poll().unwrap(), client.poll().unwrap()));
    }
    assert_eq!((sim.resources_in_use(), server.connections().len()), (0, 0));
});
