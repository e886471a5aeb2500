//! Radon datagrams at a server that answers them.

use std::time::Duration;

use crate::{SERVER, cramped_on, host};
use tickwire::sim::Simulator;
use tickwire::{Event, Protocol};
use tickwire_fuzz::arbitrary::{self, Arbitrary};

#[derive(Debug, Arbitrary)]
enum Step<'a> {
    Raw(&'a [u8]),
    WithMagic(u8, &'a [u8]),
    /// Numbers near zero, on either side of the wrap.
    Near {
        stream: u8,
        number: i8,
        ack: i8,
        history: u32,
        copies: u8,
    },
    Close,
    Wait(u16),
}

tickwire_fuzz::target!(fuzz_radon, |steps: Vec<Step>| {
    let mut sim = Simulator::new(1);
    let mut server = sim.server(SERVER, cramped_on(Protocol::Radon)).unwrap();
    for step in steps.into_iter().take(128) {
        match step {
            Step::Raw(bytes) => sim.inject(host(2), SERVER, bytes),
            Step::WithMagic(peer, rest) => {
                sim.inject(host(2 + peer % 4), SERVER, &[&[0x6E, 0x52], rest].concat())
            }
            Step::Near { stream, number, ack, history, copies } => {
                let words =
                    [i32::from(number).to_le_bytes(), i32::from(ack).to_le_bytes(), history.to_le_bytes()]
                        .concat();
                sim.inject(host(2), SERVER, &[&[0x6E, 0x52, stream, 0], &words[..], &[copies]].concat());
            }
            Step::Close => {
                if let Some(&id) = server.connections().first() {
                    server.close(id, 0);
                }
            }
            Step::Wait(milliseconds) => sim.advance(Duration::from_millis(milliseconds.into())),
        }
        sim.advance(Duration::from_millis(1));
        for event in &server.poll().unwrap() {
            let Event::Message(message) = event else { continue };
            (0..message.bytes()[0])
                .for_each(|_| _ = server.send(message.connection(), message.delivery(), message.bytes()));
        }
    }
    for _ in 0..4 {
        server.flush();
        sim.advance(Duration::from_secs(11));
        drop(server.poll().unwrap());
    }
    assert_eq!((sim.resources_in_use(), server.connections().len()), (0, 0));
});
