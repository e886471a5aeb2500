//! A peer that has connected, and then says anything at all while the server sends to it.
//! Whatever it did, nothing leaks and another client is served afterwards.
#![no_main]

use std::time::Duration;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use tickwire::sim::Simulator;
use tickwire::{Event, Mode, Server};
use tickwire_fuzz::raw::{FIRST_ID, FIRST_PACKET, bundle, fragment, offer, whole};
use tickwire_fuzz::{SERVER, cramped, host, raw_client};

const SIZES: [u32; 8] = [0, 16, 32, 600, 1340, 5000, 65_536, 70_000];
static BYTES: [u8; 70_000] = [0; _];

#[derive(Debug, Arbitrary)]
enum Frame<'a> {
    Raw(&'a [u8]),
    Whole { stream: u8, id: u8, size: u8 },
    Fragment { stream: u8, id: u8, unit: u8, size: u8, len: u8 },
    Offer { stream: u8, id: u8, size: u8, skip: bool, round: u8 },
    Grant { stream: u8, id: u8 },
    Recall { stream: u8, id: u8, round: u8 },
    Bundle { stream: u8, id: u8, members: &'a [u8] },
}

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
    Close,
}

fn size(choice: u8) -> u32 {
    SIZES[usize::from(choice % 8)]
}

impl Frame<'_> {
    fn encode(&self) -> Vec<u8> {
        let (mode, channel, id_of) = (
            |stream: u8| 1 + stream % 5,
            |stream: u8| stream >> 7,
            |id: u8| FIRST_ID.wrapping_add(id.into()),
        );
        match *self {
            Self::Raw(bytes) => bytes.to_vec(),
            Self::Whole { stream, id, size: choice } => {
                whole(mode(stream), channel(stream), id_of(id), &BYTES[..size(choice % 4) as usize])
            }
            Self::Fragment { stream, id, unit, size: choice, len } => {
                let id = if mode(stream) > 2 { id_of(id) } else { id.into() };
                fragment(
                    mode(stream),
                    channel(stream),
                    id,
                    16 * u32::from(unit),
                    size(choice),
                    &BYTES[..usize::from(len) * 4],
                )
            }
            Self::Offer { stream, id, size: choice, skip, round } => {
                let mut frame = offer(mode(stream), channel(stream), id_of(id), size(choice));
                frame[1] |= u8::from(skip) << 2;
                frame.pop();
                frame.extend((!skip).then_some(round % 4));
                frame
            }
            Self::Bundle { stream, id, members } => bundle(mode(stream), channel(stream), id_of(id), members),
            Self::Grant { stream, id } => {
                [[4, mode(stream) << 5 | channel(stream)], id_of(id).to_be_bytes()].concat()
            }
            Self::Recall { stream, id, round } => {
                [&[11, mode(stream) << 5 | channel(stream)][..], &id_of(id).to_be_bytes(), &[round % 4]]
                    .concat()
            }
        }
    }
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

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut sim = Simulator::new(1);
    let mut server = sim.server(SERVER, cramped(false)).unwrap();
    let mut raw = raw_client(host(2), 1).connect(&mut sim);
    let id = server.poll().unwrap().iter().next().unwrap().connection();
    for step in steps.into_iter().take(200) {
        match step {
            Step::Packet(frames) => {
                _ = raw.send(&mut sim, &frames.iter().flat_map(Frame::encode).collect::<Vec<_>>())
            }
            Step::Renumber(by) => raw.next_number = raw.next_number.saturating_add_signed(by.into()),
            Step::Ack(number, history) => raw.ack = (FIRST_PACKET + u64::from(number), history),
            Step::Move(to) => raw.address = host(2 + to % 2),
            Step::Wait(milliseconds) => sim.advance(Duration::from_millis(u64::from(milliseconds) / 16)),
            Step::Poll => server.poll().unwrap().iter().for_each(|event| _ = format!("{event:?}")),
            Step::Send { stream, size, options } => send(&mut server, stream, size, options),
            Step::Pause(paused) => _ = server.pause_receiving(id, paused),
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
