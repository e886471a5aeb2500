//! A client is moved between two servers.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::sim::{Link, Simulator};
use tickwire::{
    Client, Config, ConnectionId, Counter, Credentials, DenyReason, DisconnectReason, Event, Mode, Protocol,
    RedirectError, SendError, Server, TokenClaims, TokenKey,
};

use crate::pair::{CLIENT, Pair, SERVER, delay, rough};
use crate::support::{address, ms, numbered, secs, small};

const TICK: Duration = Duration::from_micros(33_333);

/// A server whose game sends a snapshot in each tick, and answers each reliable message.
struct Zone {
    server: Server,
    /// What its snapshots and answers end in.
    name: u8,
    requests: Vec<u32>,
    hellos: Vec<Vec<u8>>,
    failures: Vec<RedirectError>,
    ends: Vec<DisconnectReason>,
    turned_bad: bool,
}

fn number_of(bytes: &[u8]) -> u32 {
    u32::from_le_bytes(*bytes.first_chunk().unwrap())
}

impl Zone {
    fn player(&self) -> ConnectionId {
        self.server.connections()[0]
    }

    fn tick(&mut self) {
        for event in &self.server.poll().unwrap() {
            match event {
                Event::Connected(peer) => self.hellos.push(peer.hello().to_vec()),
                Event::Request(peer) => self.server.refuse(peer.connection(), 7),
                Event::Message(message) if message.mode().is_reliable() => {
                    self.requests.push(number_of(message.bytes()));
                    let answer = [message.bytes(), &[self.name]].concat();
                    self.server.send(message.connection(), message.delivery(), &answer).unwrap();
                }
                Event::RedirectFailed(_, error) => self.failures.push(error),
                Event::Disconnected(_, reason) => self.ends.push(reason),
                Event::QualityChanged(..) => self.turned_bad = true,
                _ => {}
            }
        }
        self.server.broadcast(Mode::UnreliableSequenced, &[self.name; 200], |_, _| {}).unwrap();
        self.server.flush();
    }
}

struct World {
    sim: Simulator,
    zones: [Zone; 2],
    client: Client,
    /// The zone that the client's events say that it is in.
    zone: u8,
    redirects: Vec<(SocketAddr, Vec<u8>)>,
    failures: Vec<RedirectError>,
    ends: Vec<DisconnectReason>,
    answers: Vec<u32>,
    snapshots: Vec<Duration>,
    requests: u32,
    /// The size of the request in each tick, if there is one.
    request_size: Option<usize>,
    client_runs: bool,
}

impl World {
    fn new(seed: u64, link: Link, second: Config) -> Self {
        let mut sim = Simulator::new(seed);
        sim.set_link(CLIENT, link);
        let zones =
            [(0, SERVER, small()), (1, address("192.0.2.2:7777"), second)].map(|(name, at, config)| {
                let (requests, hellos, failures, ends) = Default::default();
                Zone {
                    server: sim.server(at, config).unwrap(),
                    name,
                    requests,
                    hellos,
                    failures,
                    ends,
                    turned_bad: false,
                }
            });
        let client = sim.client(CLIENT, SERVER, &Credentials::trust_anyone(), small()).unwrap();
        let (redirects, failures, ends, answers, snapshots) = Default::default();
        let (zone, requests, request_size, client_runs) = (0, 0, Some(40), true);
        let mut world = Self {
            sim,
            zones,
            client,
            zone,
            redirects,
            failures,
            ends,
            answers,
            snapshots,
            requests,
            request_size,
            client_runs,
        };
        world.run_until(|world| world.snapshots.len() > 10);
        world
    }

    fn play(&mut self) {
        for event in &self.client.poll().unwrap() {
            assert_eq!(event.connection(), self.client.connection());
            match event {
                Event::Message(message) => {
                    assert_eq!(message.bytes().last(), Some(&self.zone), "it is from the wrong server");
                    match message.mode().is_reliable() {
                        true => self.answers.push(number_of(message.bytes())),
                        false => self.snapshots.push(self.client.clock()),
                    }
                }
                Event::Redirected(to) => {
                    self.zone ^= 1;
                    self.redirects.push((to.address(), to.data().to_vec()));
                }
                Event::RedirectFailed(_, error) => self.failures.push(error),
                Event::Disconnected(_, reason) => self.ends.push(reason),
                _ => {}
            }
        }
    }

    /// The client polls every few milliseconds, and the zones' ticks are out of step.
    fn tick(&mut self) {
        for part in 0..8 {
            if part % 5 == 0 {
                self.zones[part / 5].tick();
            }
            if self.client_runs {
                self.play();
            }
            if part == 2 && self.client_runs {
                let _ = self.client.send(Mode::Unreliable.with_receipt(0), &[0; 32]);
                let request = self.request_size.map(|size| numbered(self.requests, size));
                self.requests += u32::from(
                    request.is_some_and(|bytes| self.client.send(Mode::ReliableOrdered, &bytes).is_ok()),
                );
                self.client.flush();
            }
            self.sim.advance(TICK / 8);
        }
    }

    fn run(&mut self, span: Duration) {
        (0..span.as_micros() / TICK.as_micros()).for_each(|_| self.tick());
    }

    #[track_caller]
    fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let end = self.sim.now() + secs(60);
        while !done(self) {
            assert!(self.sim.now() < end, "{:?} {:?} {:?}", self.ends, self.failures, self.zones[0].ends);
            self.tick();
        }
    }

    fn redirect(&mut self, data: &[u8]) {
        let other = &self.zones[usize::from(self.zone ^ 1)].server;
        let (to, key) = (other.local_addr(), other.public_key());
        let zone = &mut self.zones[usize::from(self.zone)];
        let player = *zone.server.connections().last().unwrap();
        zone.server.redirect(player, to, key, data).unwrap();
    }

    fn longest_gap(&self) -> Duration {
        self.snapshots.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap()
    }

    /// Each request has reached one zone, and its answer has come, in order. Nothing is left held.
    #[track_caller]
    fn assert_whole(mut self) {
        self.request_size = None;
        self.run_until(|world| world.answers.len() >= world.requests as usize);
        let mut requests = [&self.zones[0].requests[..], &self.zones[1].requests].concat();
        requests.sort_unstable();
        assert!(
            requests.into_iter().eq(0..self.requests) && self.answers.iter().copied().eq(0..self.requests)
        );
        assert_eq!(self.ends, []);
        self.client.close(0);
        self.run(secs(15));
        assert_eq!(self.sim.resources_in_use(), 0);
    }
}

#[test]
fn a_client_moves_with_one_event_and_hardly_a_gap() {
    for (round_trip, request_size) in
        [20, 100, 200].into_iter().flat_map(|span| [(span, None), (span, Some(40))])
    {
        let mut world = World::new(1, delay(round_trip / 2), small());
        world.request_size = request_size;
        for (moves, data) in [(1, &b"north gate"[..]), (2, b""), (3, &[9; 128])] {
            world.redirect(data);
            world.run(secs(2) + TICK * moves);
            let zone = &world.zones[usize::from(world.zone)];
            assert_eq!(world.redirects[moves as usize - 1..], [(zone.server.local_addr(), data.to_vec())]);
            assert_eq!(zone.hellos.last().unwrap(), data);
            assert_eq!(world.client.as_host().connections().len(), 1);
        }
        println!("at {round_trip} ms, the longest gap is {:?}", world.longest_gap());
        assert!(world.longest_gap() < 2 * TICK, "{:?} at {round_trip} ms", world.longest_gap());
        assert_eq!(world.zones[0].ends, [DisconnectReason::Redirected; 2]);
        assert!(!world.zones[0].turned_bad && !world.zones[1].turned_bad);
        assert_eq!(world.zones[0].server.counters().get(Counter::UncleanDisconnects), 0);
        assert_eq!(world.client.counters().get(Counter::Redirects), 3);
        world.assert_whole();
    }
}

#[test]
fn every_request_is_answered_once_through_moves_on_bad_links() {
    for seed in 0..40 {
        let mut world = World::new(seed, rough([0.02, 0.1, 0.25][seed as usize % 3]), small());
        world.request_size = Some([4, 300, 3000][seed as usize / 3 % 3]);
        for moves in 1..=6 {
            world.redirect(b"");
            world.run_until(|world| {
                world.redirects.len() == moves
                    && world.zones[0].hellos.len() + world.zones[1].hellos.len() > moves
            });
            world.run(TICK * (seed as u32 % 7));
        }
        assert_eq!(world.failures, [], "seed {seed}");
        world.assert_whole();
    }
}

#[test]
fn a_download_from_the_old_server_is_finished_first() {
    let mut world = World::new(1, delay(50).bandwidth(2_000_000, ms(100)), small());
    let (player, map) = (world.zones[0].player(), [numbered(1 << 30, 1_000_000), vec![0]].concat());
    world.zones[0].server.send(player, Mode::ReliableOrdered.on(1), &map).unwrap();
    world.redirect(b"");
    world.run_until(|world| world.zone == 1);
    assert_eq!(world.answers.extract_if(.., |number| *number == 1 << 30).count(), 1);
    assert_eq!(world.zones[1].hellos.len(), 1, "the new server has kept its place");
    world.assert_whole();
}

#[test]
fn a_client_stays_if_it_is_refused_or_gets_no_answer_and_both_games_are_told() {
    let tokens = small().require_tokens([TokenKey::from_bytes([1; 32])]);
    for (second, is_silent, error) in [
        (small().require_approval(true), false, RedirectError::Denied(DenyReason::Refused(7))),
        (tokens, false, RedirectError::Denied(DenyReason::TokenRequired)),
        (small().protocol_id(9), false, RedirectError::Denied(DenyReason::WrongProtocolId)),
        (small(), true, RedirectError::NoAnswer),
    ] {
        for link in [delay(50), rough(0.2)] {
            let (is_clean, mut world) = (link == delay(50), World::new(2, link, second.clone()));
            world.sim.freeze(world.zones[1].server.local_addr(), is_silent);
            for tries in 1..=3 {
                world.redirect(b"");
                world.run_until(|world| world.zones[0].failures.len() == tries);
            }
            world.run(secs(1));
            assert_eq!(
                (&world.failures[..], &world.zones[0].failures[..]),
                (&[error; 3][..], &[error; 3][..])
            );
            assert!(world.zone == 0 && (!is_clean || world.longest_gap() < 2 * TICK));
            world.assert_whole();
        }
    }
}

#[test]
fn the_longest_token_and_data_fit_the_smallest_datagram() {
    let key = TokenKey::from_bytes([1; 32]);
    let mut world = World::new(1, delay(10).max_datagram(600), small().require_tokens([key.clone()]));
    let (to, server_key) = (world.zones[1].server.local_addr(), world.zones[1].server.public_key());
    let claims = TokenClaims::new(42, to, server_key, world.sim.wall_clock() + secs(60)).user_data(&[5; 256]);
    let (token, player) = (world.sim.seal_token(&claims, &key).unwrap(), world.zones[0].player());
    world.zones[0].server.redirect(player, to, token, &[6; 128]).unwrap();
    world.run(ms(100));
    world.sim.set_link(CLIENT, delay(10));
    world.run_until(|world| world.zone == 1);
    let monitor = world.zones[1].server.monitor();
    assert_eq!(monitor.connections().map(|info| info.user_id()).collect::<Vec<_>>(), [Some(42)]);
}

#[test]
fn a_close_at_any_moment_of_a_redirect_leaves_nothing_behind() {
    for (ticks, closer) in (0..20).flat_map(|ticks| [(ticks, "client"), (ticks, "server")]) {
        let mut world = World::new(1, delay(50), small());
        let player = world.zones[0].player();
        world.request_size = None;
        world.run(ms(200));
        world.redirect(b"");
        world.run(TICK * ticks);
        if closer == "client" {
            world.client.close(3)
        } else {
            world.zones[0].server.close(player, 4)
        }
        world.run(secs(2));
        match world.ends[..] {
            [DisconnectReason::Closed(3) | DisconnectReason::ClosedByPeer(4)] => {}
            [] if closer == "server" && world.zone == 1 => world.client.close(0),
            _ => panic!("{:?} when the {closer} closes after {ticks} ticks", world.ends),
        }
        world.run(secs(1));
        assert!(world.zones.iter().all(|zone| zone.server.connections().is_empty()), "{closer}, {ticks}");
        assert_eq!(world.sim.resources_in_use(), 0);
    }
}

#[test]
fn a_client_that_stands_still_at_any_moment_of_a_redirect_still_arrives() {
    for ticks in 0..20 {
        let mut world = World::new(1, delay(50), small());
        world.redirect(b"");
        world.run(TICK * ticks);
        world.sim.freeze(CLIENT, true);
        world.client_runs = false;
        world.run(secs(4));
        world.sim.freeze(CLIENT, false);
        world.client_runs = true;
        world.run(secs(3));
        assert_eq!((world.zone, &world.ends[..]), (1, &[][..]), "after {ticks} ticks");
        world.assert_whole();
    }
}

#[test]
fn the_server_clock_is_the_new_servers_and_unread_messages_keep_their_accounts() {
    let mut world = World::new(1, delay(20), small());
    world.run(secs(5));
    world.sim.crash(world.zones[1].server.local_addr());
    world.zones[1].server = world.sim.server(world.zones[1].server.local_addr(), small()).unwrap();
    assert!(world.client.server_clock().unwrap() > secs(5));
    world.client.cap_send_rate(Some(50_000)).unwrap();
    world.redirect(b"");
    world.tick();
    world.client_runs = false;
    world.run(secs(1));
    world.client_runs = true;
    world.run(secs(1));
    assert!(world.client.server_clock().unwrap().abs_diff(world.zones[1].server.clock()) < ms(5));
    assert_eq!(world.client.stats().unwrap().bandwidth(), 50_000);
    world.assert_whole();
}

#[test]
fn a_wildcard_means_the_same_machine_and_a_home_network_is_out_of_reach() {
    let mut world = World::new(1, delay(10), small());
    let player = world.zones[0].player();
    for (tries, to) in (1..).zip(["192.168.0.1:80", "127.0.0.1:7777", "0.0.0.0:7777"]) {
        world.sim.capture();
        world.zones[0].server.redirect(player, address(to), Credentials::trust_anyone(), b"").unwrap();
        world.run(ms(200));
        assert_eq!(world.zones[0].failures, vec![RedirectError::Unreachable; tries]);
        assert!(world.sim.capture().iter().all(|datagram| [CLIENT, SERVER].contains(&datagram.to)));
    }
    world.zones[1].server = world.sim.server(SocketAddr::new(SERVER.ip(), 7778), small()).unwrap();
    world.zones[0]
        .server
        .redirect(player, address("0.0.0.0:7778"), Credentials::trust_anyone(), b"")
        .unwrap();
    world.run_until(|world| world.zone == 1);
    world.assert_whole();
}

#[test]
fn a_redirect_that_cannot_be_is_refused_at_once() {
    let (mut pair, to, anyone) = (Pair::plain(), address("192.0.2.2:1"), Credentials::trust_anyone);
    let (player, own) = (pair.id(), pair.client.connection());
    assert!(matches!(
        pair.server.redirect(player, to, anyone(), &[0; 129]),
        Err(SendError::TooLarge { limit: 128, .. })
    ));
    assert!(matches!(pair.client.as_host().redirect(own, to, anyone(), b""), Err(SendError::Unsupported(_))));
    pair.server.redirect(player, to, anyone(), b"").unwrap();
    assert_eq!(pair.server.redirect(player, to, anyone(), b""), Err(SendError::Moving));
    pair.server.close(player, 0);
    assert_eq!(pair.server.redirect(player, to, anyone(), b""), Err(SendError::NotConnected));

    let mut pair = Pair::settled(small().protocol(Protocol::RakNet));
    let player = pair.id();
    assert_eq!(pair.server.redirect(player, to, anyone(), b""), Err(SendError::Unsupported("redirects")));
}

#[test]
fn an_outage_or_a_new_address_at_any_moment_of_a_redirect_drops_nobody() {
    let token_key = TokenKey::from_bytes([1; 32]);
    for (ticks, outage, roams) in
        (0..20).flat_map(|ticks| [(ticks, 6, false), (ticks, 0, true), (ticks, 4, true)])
    {
        let mut world = World::new(1, delay(50), small().require_tokens([token_key.clone()]));
        let (player, to) = (world.zones[0].player(), &world.zones[1].server);
        let (address, expiry) = (to.local_addr(), world.sim.wall_clock() + secs(60));
        let token = TokenClaims::new(1, address, to.public_key(), expiry).seal(&token_key).unwrap();
        world.zones[0].server.redirect(player, address, token, b"").unwrap();
        world.run(TICK * ticks);
        world.sim.set_link(CLIENT, delay(50).loss(1.0));
        world.run(secs(outage));
        world.sim.set_link(CLIENT, delay(50));
        world.sim.rebind(CLIENT, if roams { crate::pair::client_address(9) } else { CLIENT });
        world.run(secs(5));
        assert_eq!(world.ends, [], "after {ticks} ticks, {outage} s");
        assert!(world.zone == 1 || roams && world.failures.len() == 1, "after {ticks} ticks, {outage} s");
        world.assert_whole();
    }
}
