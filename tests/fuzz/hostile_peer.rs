//! A peer that has connected, and then says anything at all while the server sends to it.
//! Whatever it did, nothing leaks and another client is served afterwards.

use std::time::Duration;

use crate::frames::{BYTES, Frame, encode, size};
use crate::support::raw::{FIRST_ID, FIRST_PACKET, whole};
use crate::{SERVER, cramped, host, raw_client};
use tickwire::sim::Simulator;
use tickwire::{Credentials, Event, Mode, Server};
use tickwire_fuzz::arbitrary::{self, Arbitrary};

#[derive(Debug, Arbitrary)]
enum Step<'a> {
    Packet(Vec<Frame<'a>>),
    Renumber(i16),
    Ack(u8, u32),
    Move(u8),
    Wait(u16),
    Poll,
    Send { stream: u8, size: u8, options: u8 },
    Pause(bool),
    Redirect,
    Close,
}

fn send(server: &mut Server, stream: u8, choice: u8, options: u8) {
    let plain = Mode::ALL[usize::from(stream % 5)].on(stream >> 7);
    let deliveries = [
        plain,
        plain.with_receipt(1),
        plain.with_key(1),
        plain.with_max_resends(1),
        plain.with_deadline(Duration::from_millis(50)),
    ];
    let _ =
        server.broadcast(deliveries[usize::from(options % 5)], &BYTES[..size(choice) as usize], |_, _| {});
    if options >= 0x80 {
        let ids = server.connections().to_vec();
        ids.iter().cycle().take(9).for_each(|&id| _ = server.send(id, plain, &BYTES[..usize::from(choice)]));
    }
    server.flush();
}

tickwire_fuzz::target!(fuzz_hostile_peer, |steps: Vec<Step>| {
    let mut sim = Simulator::new(1);
    let mut server = sim.server(SERVER, cramped(false)).unwrap();
    let mut raw = raw_client(host(2), 1).connect(&mut sim);
    let id = server.poll().unwrap().iter().next().unwrap().connection();
    for step in steps.into_iter().take(200) {
        match step {
            Step::Packet(frames) => _ = raw.send(&mut sim, &encode(&frames)),
            Step::Renumber(by) => raw.next_number = raw.next_number.saturating_add_signed(by.into()),
            Step::Ack(number, history) => raw.ack = (FIRST_PACKET + u64::from(number), history),
            Step::Move(to) => raw.address = host(2 + to % 2),
            Step::Wait(milliseconds) => sim.advance(Duration::from_millis(u64::from(milliseconds) / 16)),
            Step::Poll => server.poll().unwrap().iter().for_each(|event| _ = format!("{event:?}")),
            Step::Send { stream, size, options } => send(&mut server, stream, size, options),
            Step::Pause(paused) => _ = server.pause_receiving(id, paused),
            Step::Redirect => _ = server.redirect(id, host(5), Credentials::trust_anyone(), b"next"),
            Step::Close => server.close(id, 0),
        }
    }
    for _ in 0..3 {
        drop(server.poll().unwrap());
        server.flush();
        sim.advance(Duration::from_secs(11));
    }
    assert_eq!((server.connections().len(), sim.resources_in_use()), (0, 0));
    raw_client(host(9), 2).connect(&mut sim).send(&mut sim, &whole(4, 0, FIRST_ID, b"next"));
    assert!(server.poll().unwrap().iter().any(|event| matches!(event, Event::Message(_))));
});
