//! The state as stored data: a sample of each version opens whole, and no damage to one causes a panic.

use super::*;
use crate::base::saved::{StateReader, StateWriter};
use crate::sim::Link;
use crate::{Channel, Credentials, Event, GameState, Host, Mode};

/// A release that changes the format adds a sample, which the ignored test writes.
const SAMPLES: [&[u8]; 1] = [include_bytes!("../../../../tests/recorded/restart-v1.bin")];
const SERVER: &str = "192.0.2.1:7777";
const CLIENT: &str = "198.51.100.1:4000";
const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Game(Vec<Vec<u8>>);

impl Restartable for Game {
    fn event(&mut self, _: &mut Host, _: Event) {}

    fn save(&mut self, server: &Server, state: &mut GameState) {
        state.set_server(*b"world");
        state.set_connection(server.connections()[0], *b"player");
    }

    fn restore(&mut self, _: &mut Server, state: &mut GameState) -> Result<(), Box<dyn std::error::Error>> {
        let parts = [state.server()].into_iter().chain(state.connections().map(|(_, bytes)| bytes));
        self.0 = parts.map(<[u8]>::to_vec).collect();
        Ok(())
    }
}

fn config() -> Config {
    let channel = Channel::default().keys(2).max_message_size(Mode::ReliableOrdered, 4000);
    let config = Config::default().max_connections(2).all_channels(channel).pin_datagram_size(548);
    config.max_queued_messages(64).small_message_pool(64 << 10).large_message_pool(260 << 10).max_blocked(0)
}

/// A description, a state with messages on their way in both directions, and the packets that finish the client's.
fn sample() -> Vec<u8> {
    let (mut sim, [address, from]) = (Simulator::new(1), [SERVER, CLIENT].map(|text| text.parse().unwrap()));
    let mut server = sim.server(address, config()).unwrap();
    let mut client = sim.client(from, address, &Credentials::trust_anyone(), config()).unwrap();
    sim.advance(10 * TICK);
    drop((server.poll(), client.poll()));
    sim.set_link(from, Link::default().loss(1.0));
    client.send(Mode::ReliableOrdered, &[7; 900]).unwrap();
    client.send(Mode::ReliableOrdered, b"after").unwrap();
    server.broadcast(Mode::ReliableOrdered, &[8; 600], |_, _| {}).unwrap();
    server.send(server.connections()[0], Mode::ReliableSequenced.on(1).with_key(1), b"keyed").unwrap();
    sim.capture();
    client.flush();
    server.flush();
    sim.advance(Duration::from_millis(1));
    let mut packets = sim.capture().into_iter().filter(|datagram| datagram.from == from);
    let held_back = packets.next().unwrap();
    packets.for_each(|datagram| sim.inject(from, address, &datagram.bytes));
    sim.advance(TICK);

    let node = sim.node_at(address).unwrap();
    let description = Description::of(server.config(), &node.event_loop.admission().unwrap(), address, 0);
    let shards = (std::slice::from_mut(&mut node.event_loop), &node.clock);
    let (state, _) = restart::save(shards, (&mut server, &mut []), &mut Game::default()).unwrap();
    let mut out = StateWriter::default();
    out.counted(&description.encode()).counted(&state).counted(&held_back.bytes);
    out.0
}

/// Restores a sample, gives it the missing packet, and runs it until its connection has timed out.
fn open(sample: &[u8]) -> Result<(Game, usize, Vec<Vec<u8>>), Error> {
    let (mut sim, mut input, mut game) = (Simulator::new(2), StateReader::new(sample), Game::default());
    let (old, state, packet) = (Description::decode(input.counted()?)?, input.counted()?, input.counted()?);
    let _placeholder = sim.server(SERVER.parse().unwrap(), config())?;
    sim.advance(20 * TICK);
    let clock = sim.node_at(old.address)?.clock.clone();
    let (mut node, mut server) = sim.build_successor(&old, config(), clock)?;
    let shards = (std::slice::from_mut(&mut node.event_loop), &node.clock);
    restart::restore((state, Vec::new()), shards, &mut server, &mut game)?;
    let mut server = sim.finish_restart(old.address, false, Ok(Some((node, server))))?;
    let queued = server.connections().iter().filter_map(|&id| server.queued_messages(id)).sum();
    sim.inject(CLIENT.parse().unwrap(), old.address, packet);
    let mut messages = Vec::new();
    for _ in 0..12 {
        sim.advance(100 * TICK);
        for event in &server.poll()? {
            messages.extend(if let Event::Message(message) = event {
                Some(message.bytes().to_vec())
            } else {
                None
            });
        }
    }
    Ok((game, queued, messages))
}

#[test]
fn a_state_of_each_version_opens_whole() {
    for sample in SAMPLES.into_iter().chain([&sample()[..]]) {
        let (game, queued, messages) = open(sample).unwrap();
        assert_eq!(game.0, [&b"world"[..], b"player"]);
        assert_eq!((queued, messages), (2, vec![vec![7; 900], b"after".to_vec()]));
    }
}

#[test]
fn a_later_version_is_refused_by_its_number() {
    let error = Description::decode(&[99]).err().unwrap().to_string();
    assert!(error.contains("has version 99, and this release reads up to version 1"), "{error}");
}

#[test]
fn a_damaged_state_is_refused_or_runs_without_a_panic() {
    let (sample, mut refusals) = (sample(), 0);
    let is_payload =
        |at: usize| sample[at.saturating_sub(3)..].iter().take(7).all(|&byte| byte == sample[at]);
    for at in (0..sample.len()).filter(|&at| sample[at] == 0 || !is_payload(at)) {
        for byte in [0, 0x7F, 0xFF, sample[at].wrapping_add(1)] {
            let mut damaged = sample.clone();
            damaged[at] = byte;
            refusals += usize::from(open(&damaged).is_err());
        }
    }
    assert!(refusals > 500, "{refusals}");
}

tickwire_fuzz::target!(fuzz_restart_state, |sample: &[u8]| drop(open(sample)));

#[test]
#[ignore = "it writes a sample of the current format"]
fn write_sample() {
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/restart-new.bin"), sample()).unwrap();
}
