//! The wrap of the 24-bit numbers, which start just short of it in these tests.

use std::time::Duration;

use super::wire::{ACK, ranges};
use crate::base::{Mode, Protocol};
use crate::host::Event;
use crate::sim::{Link, Simulator};
use crate::{Config, Credentials};

#[test]
fn no_range_crosses_the_wrap_and_the_last_number_goes_last() {
    let (mut datagram, wrap) = ([0; 64], 1 << 24);
    let len = ranges::write(&mut datagram, ACK, (wrap - 3..wrap + 2).rev()).unwrap();
    let records: [&[u8]; 4] = [
        &[ACK, 0, 3],
        &[0, 0xFD, 0xFF, 0xFF, 0xFE, 0xFF, 0xFF],
        &[0, 0, 0, 0, 1, 0, 0],
        &[1, 0xFF, 0xFF, 0xFF],
    ];
    assert_eq!(datagram[..len], records.concat());
}

#[test]
fn every_number_wraps_under_loss_and_reordering() {
    let (here, there) = ("192.0.2.1:1".parse().unwrap(), "192.0.2.2:2".parse().unwrap());
    let (config, tick) =
        (Config::default().protocol(Protocol::RakNet).max_connections(1), Duration::from_millis(20));
    for seed in 0..20 {
        let mut sim = Simulator::new(seed);
        sim.set_link(there, Link::default().delay(tick).loss(0.1).reordering(0.2, 3 * tick));
        let mut server = sim.server(here, config.clone()).unwrap();
        let mut client = sim.client(there, here, &Credentials::trust_anyone(), config.clone()).unwrap();
        let (mut sent, mut received) = (0_u16, [Vec::<u16>::new(), Vec::new()]);
        for _ in 0..900 {
            if client.is_connected() && sent < 300 {
                let message = [&[0xFE], &sent.to_le_bytes()[..]].concat();
                client.send(Mode::ReliableOrdered, &message).unwrap();
                client.send(Mode::ReliableSequenced.on(1), &message).unwrap();
                sent += 1;
            }
            drop(client.poll().unwrap());
            sim.advance(tick);
            for event in &server.poll().unwrap() {
                let Event::Message(message) = event else { continue };
                received[usize::from(message.channel())]
                    .push(u16::from_le_bytes([message.bytes()[1], message.bytes()[2]]));
            }
        }
        let [ordered, sequenced] = received;
        assert!(ordered.into_iter().eq(0..300) && client.queued_messages() == 0);
        assert!(
            sequenced.is_sorted_by(|a, b| a < b) && sequenced.len() > 150 && sequenced.last() == Some(&299)
        );
    }
}
