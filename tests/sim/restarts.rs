//! One server takes another's place.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::time::Duration;

use tickwire::sim::{Datagram, Link, RestartFault, RestartStep, Simulator};
use tickwire::{
    Channel, Config, Credentials, DenyReason, DisconnectReason, Error, Event, Mode, Protocol, Security,
    Server, ServerKey, TokenClaims, TokenKey, Worker,
};

use crate::pair::{CLIENT, SERVER, client_address, delay, rough};
use crate::support::echo::{EchoGame, EchoPlayer};
use crate::support::raw::{DATA, JOIN};
use crate::support::{Log, address, ms, numbered, secs, small};

const TICK: Duration = ms(20);

struct World {
    sim: Simulator,
    /// `None` once both processes are dead.
    server: Option<Server>,
    workers: Vec<Worker>,
    game: EchoGame,
    players: Vec<EchoPlayer>,
    sent: Vec<Datagram>,
}

impl World {
    fn empty(seed: u64, config: Config) -> Self {
        let mut sim = Simulator::new(seed);
        sim.capture();
        let mut server = sim.server(SERVER, config).unwrap();
        let workers = server.take_workers();
        let (game, players, sent) = Default::default();
        Self { sim, server: Some(server), workers, game, players, sent }
    }

    fn playing(seed: u64, link: &Link, players: u8, config: Config) -> Self {
        let mut world = Self::empty(seed, config);
        for number in 0..players {
            world.sim.set_link(client_address(number), link.clone());
            world.dial(&Credentials::trust_anyone());
        }
        world.settle();
        world.play(30);
        world
    }

    fn server(&mut self) -> &mut Server {
        self.server.as_mut().unwrap()
    }

    fn dial(&mut self, credentials: &Credentials) {
        let from = client_address(self.players.len() as u8);
        self.players.push(EchoPlayer::new(self.sim.client(from, SERVER, credentials, small()).unwrap()));
    }

    fn step(&mut self) {
        self.sim.advance(TICK);
        self.server.iter_mut().for_each(|server| self.game.serve(server));
        self.workers.iter_mut().for_each(|worker| self.game.serve(worker));
        self.players.iter_mut().for_each(EchoPlayer::poll);
        self.sent.extend(self.sim.capture());
    }

    fn play(&mut self, ticks: usize) {
        for _ in 0..ticks {
            self.players.iter_mut().for_each(EchoPlayer::send);
            self.step();
        }
    }

    /// Runs until each player has every echo, or has been disconnected.
    #[track_caller]
    fn settle(&mut self) {
        let end = self.sim.now() + secs(30);
        while !self.players.iter().all(|player| player.has_every_echo() || player.end.is_some()) {
            assert!(self.sim.now() < end, "some echoes never came");
            self.step();
        }
    }

    #[track_caller]
    fn assert_nobody_noticed(&mut self) {
        self.play(30);
        self.settle();
        assert!(self.players.iter().all(|player| player.has_every_echo() && player.sent >= 30));
        assert_eq!(self.game.ends, []);
    }

    fn restart_into(&mut self, config: Config, mut game: EchoGame) -> Result<(), Error> {
        let old = (self.server.as_mut().unwrap(), &mut self.workers[..], &mut self.game);
        let mut server = self.sim.hot_restart(old, config, &mut game)?;
        (self.workers, self.server, self.game) = (server.take_workers(), Some(server), game);
        Ok(())
    }

    fn restart(&mut self, config: Config) -> Result<(), Error> {
        self.restart_into(config, EchoGame::default())
    }

    /// A packet's number is its nonce.
    fn assert_no_nonce_is_used_twice(&self) {
        let is_data = |datagram: &&Datagram| datagram.from == SERVER && datagram.bytes[0] & !1 == DATA;
        let mut seen: HashMap<(SocketAddr, &[u8]), &[u8]> = HashMap::new();
        for Datagram { to, bytes, .. } in self.sent.iter().filter(is_data) {
            let earlier = seen.insert((*to, &bytes[1..8]), bytes);
            assert!(earlier.is_none_or(|earlier| earlier == bytes), "{:02x?} again to {to}", &bytes[..8]);
        }
        assert!(seen.len() > 30);
    }
}

#[test]
fn ten_restarts_in_a_row_lose_nothing_on_a_bad_link() {
    for seed in 0..10 {
        let mut world = World::playing(seed, &rough(0.1), 6, small());
        for _ in 0..10 {
            world.restart(small()).unwrap();
            world.play(10);
        }
        world.assert_nobody_noticed();
        world.assert_no_nonce_is_used_twice();
        assert_eq!(world.game.generation, 10);
        (0..100).for_each(|_| world.step());
        assert_eq!(world.sim.resources_in_use(), 0);
    }
}

/// Which process serves after a fault: the old, the new, or neither, as after any crash.
fn survivor(fault: RestartFault) -> Option<u8> {
    match fault {
        RestartFault::KillOld(step) => (step > RestartStep::Receive).then_some(1),
        RestartFault::KillNew(step) => (step <= RestartStep::Commit).then_some(0),
        RestartFault::StallNew(step) => Some(u8::from(step > RestartStep::Commit)),
        _ => unreachable!(),
    }
}

#[test]
fn a_kill_or_a_stall_at_any_step_repeats_no_message_and_no_nonce() {
    let kinds = [RestartFault::KillOld, RestartFault::KillNew, RestartFault::StallNew];
    let faults = kinds.iter().flat_map(|kind| RestartStep::ALL.iter().map(|&step| kind(step)));
    for (fault, seed) in faults.flat_map(|fault| (0..4).map(move |seed| (fault, seed))) {
        let mut world = World::playing(seed, &rough(0.1), 4, small());
        world.sim.set_restart_fault(fault);
        assert_eq!(world.restart(small()).is_ok(), survivor(fault) == Some(1), "{fault:?}");
        if let Some(generation) = survivor(fault) {
            world.assert_nobody_noticed();
            assert_eq!(world.game.generation, generation, "{fault:?}");
            world.restart(small()).unwrap();
            world.assert_nobody_noticed();
        } else {
            world.server = None;
            world.play(30);
            world.settle();
            assert!(world.players.iter().all(|player| player.end == Some(DisconnectReason::TimedOut)));
        }
        world.assert_no_nonce_is_used_twice();
    }
}

#[test]
fn a_refusal_names_its_cause_and_the_old_server_serves_on() {
    let mut world = World::playing(1, &delay(10), 4, small());
    let smaller = Channel::default().max_message_size(Mode::ReliableOrdered, 100);
    for (config, cause) in [
        (small().server_key(ServerKey::from_bytes([1; 32])), "another key"),
        (small().protocol_id(9), "`protocol_id` differs"),
        (small().security(Security::Checksum), "`security` differs"),
        (small().protocol(Protocol::RakNet), "`protocol` differs"),
        (small().timeout(secs(5)), "`timeout` is lower"),
        (small().link_mtu(1280), "`link_mtu` is lower"),
        (small().channel(3, smaller), "channel 3's size limit"),
        (small().channel(3, Channel::default().keys(4)), "channel 3 has 0 keys"),
        (small().max_connections(3), "max_connections"),
        (small().max_connections(0), "max_connections"),
    ] {
        let error = world.restart(config).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        world.play(3);
    }
    let refusing = EchoGame { refusal: Some("the map has changed"), ..EchoGame::default() };
    assert!(world.restart_into(small(), refusing).unwrap_err().to_string().contains("the map has changed"));
    world.assert_nobody_noticed();
}

#[test]
fn too_little_room_for_queued_messages_names_the_pool() {
    let roomy = small().large_message_pool(16 << 20);
    let mut world = World::playing(1, &delay(10), 4, roomy.clone());
    for id in world.server().connections().to_vec() {
        (0..5).for_each(|_| world.server().send(id, Mode::ReliableOrdered.on(1), &[0; 200_000]).unwrap());
    }
    let error = world.restart(small().large_message_pool(3 << 20)).unwrap_err().to_string();
    assert!(error.contains("raise `large_message_pool`"), "{error}");
    world.restart(roomy).unwrap();
    world.assert_nobody_noticed();
}

#[test]
fn a_broadcast_is_still_stored_once() {
    let config = small().large_message_pool(1300 << 10);
    let mut world = World::playing(1, &delay(10), 8, config.clone());
    world
        .server()
        .broadcast(Mode::ReliableOrdered.on(1), &numbered(5, 200_000), |_, error| panic!("{error}"))
        .unwrap();
    world.restart(config).unwrap();
    let mut arrivals = 0;
    for _ in 0..100 {
        world.sim.advance(TICK);
        for player in &mut world.players {
            let is_it =
                |event: &Event| matches!(event, Event::Message(it) if it.bytes() == numbered(5, 200_000));
            arrivals += player.client.poll().unwrap().iter().filter(is_it).count();
        }
    }
    assert_eq!(arrivals, 8);
}

#[test]
fn connections_in_high_slots_fit_a_smaller_table_and_a_larger_one_admits_more() {
    let mut world = World::playing(1, &delay(10), 8, small());
    world.players.iter_mut().take(6).for_each(|player| player.client.close(0));
    (0..50).for_each(|_| world.step());
    world.players.drain(..6);
    for size in [2, 3, 2, 100] {
        world.restart(small().max_connections(size)).unwrap();
        world.assert_nobody_noticed();
    }
    for number in 10..30 {
        let client = world.sim.client(client_address(number), SERVER, &Credentials::trust_anyone(), small());
        world.players.push(EchoPlayer::new(client.unwrap()));
    }
    world.settle();
    world.assert_nobody_noticed();
}

#[test]
fn connections_stay_with_their_workers_or_go_to_the_first() {
    let mut world = World::playing(1, &delay(10), 6, small().workers(3));
    let owners = |world: &mut World| {
        let further = world.workers.iter().map(|worker| worker.connections().len()).collect::<Vec<_>>();
        [vec![world.server().connections().len()], further].concat()
    };
    for (index, id) in world.server().connections().to_vec().into_iter().enumerate().skip(1) {
        world.server().hand_over(id, 1 + index % 2).unwrap();
    }
    world.restart(small().workers(3)).unwrap();
    assert_eq!(owners(&mut world), [1, 2, 3]);
    world.assert_nobody_noticed();
    world.restart(small().workers(2)).unwrap();
    assert_eq!(owners(&mut world), [4, 2]);
    world.assert_nobody_noticed();

    let held_back = world.workers.pop().unwrap();
    assert!(world.restart(small()).unwrap_err().to_string().contains("workers"));
    world.workers.push(held_back);
    world.assert_nobody_noticed();
}

#[test]
fn spent_tokens_stay_spent_and_issued_ones_stay_good() {
    let (key, token_key) = (ServerKey::from_bytes([3; 32]), TokenKey::from_bytes([4; 32]));
    let config = small().server_key(key.clone()).require_tokens([token_key.clone()]).public_address(SERVER);
    let mut world = World::empty(1, config.clone());
    let claims = TokenClaims::new(7, SERVER, key.public_key(), world.sim.wall_clock() + secs(60));
    let [spent, issued] =
        [(); 2].map(|()| Credentials::token(world.sim.seal_token(&claims, &token_key).unwrap()));
    world.dial(&spent);
    world.settle();
    for _ in 0..2 {
        world.play(200);
        world.restart(config.clone()).unwrap();
    }
    world.dial(&spent);
    world.dial(&issued);
    world.settle();
    let ends: Vec<_> = world.players.iter().map(|player| player.end).collect();
    assert_eq!(ends, [None, Some(DisconnectReason::Denied(DenyReason::TokenReused)), None]);
}

#[test]
fn the_server_clock_runs_on_and_the_pause_is_not_taken_for_a_round_trip() {
    let mut world = World::playing(1, &delay(10), 1, small());
    world.play(200);
    let ahead = |world: &mut World| world.sim.now().abs_diff(world.server().clock());
    let before = ahead(&mut world);
    world.restart(small()).unwrap();
    assert_eq!(ahead(&mut world), before);
    world.play(5);
    let (id, estimate) = (world.server().connections()[0], world.players[0].client.server_clock().unwrap());
    assert!(estimate.abs_diff(world.server().clock()) < ms(2));
    assert!(world.server().stats(id).unwrap().rtt() < ms(25));
}

#[test]
fn a_client_gets_in_wherever_its_handshake_meets_the_restart() {
    let (key, token_key) = (ServerKey::from_bytes([3; 32]), TokenKey::from_bytes([4; 32]));
    let config = small().server_key(key.clone()).require_tokens([token_key.clone()]).public_address(SERVER);
    for (wait, needs_approval) in (0..40).flat_map(|step| [(ms(10 * step), false), (ms(10 * step), true)]) {
        let config = config.clone().require_approval(needs_approval);
        let mut world = World::empty(1, config.clone());
        let claims = TokenClaims::new(7, SERVER, key.public_key(), world.sim.wall_clock() + secs(60));
        let token = world.sim.seal_token(&claims, &token_key).unwrap();
        world.sim.set_link(CLIENT, delay(60));
        world.dial(&Credentials::token(token));
        world.sim.advance(wait);
        world.restart(config).unwrap();
        let mut log = Log::default();
        for _ in 0..50 {
            world.sim.advance(TICK);
            log.take(world.server().poll().unwrap());
            log.requests.drain(..).for_each(|(id, _)| world.server().accept(id));
            world.server().flush();
            world.players[0].poll();
        }
        assert!(world.players[0].has_every_echo(), "{wait:?}: {:?}", world.players[0].end);
        assert_eq!((world.server().connections().len(), log.reasons()), (1, vec![]), "{wait:?}");
    }
}

#[test]
fn so_does_one_whose_request_both_processes_answer() {
    let mut world = World::empty(1, small());
    world.sim.set_links(CLIENT, delay(20), delay(1));
    world.dial(&Credentials::trust_anyone());
    while !world.sent.iter().any(|datagram| datagram.bytes[0] == JOIN) {
        world.sim.advance(ms(1));
        world.sent.extend(world.sim.capture());
    }
    world.sim.set_links(CLIENT, delay(150), delay(1));
    world.sim.freeze(SERVER, true);
    world.sim.inject(CLIENT, SERVER, &world.sent[0].bytes);
    world.sim.freeze(SERVER, false);
    world.restart(small()).unwrap();
    world.settle();
    world.assert_nobody_noticed();
}

#[test]
fn a_redirect_goes_through_whenever_either_server_is_restarted() {
    let other = address("192.0.2.2:7777");
    for (ticks, restarts_target) in (0..16).flat_map(|ticks| [(ticks, false), (ticks, true)]) {
        let mut world = World::playing(1, &delay(25), 1, small());
        let (mut target, mut arrivals) = (world.sim.server(other, small()).unwrap(), EchoGame::default());
        let (id, key) = (world.server().connections()[0], target.public_key());
        world.server().redirect(id, other, key, &[]).unwrap();
        for tick in 0..100 {
            if tick == ticks && restarts_target {
                let mut game = EchoGame::default();
                target =
                    world.sim.hot_restart((&mut target, &mut [], &mut arrivals), small(), &mut game).unwrap();
                arrivals = game;
            } else if tick == ticks {
                world.restart(small()).unwrap();
            }
            world.step();
            arrivals.serve(&mut target);
        }
        assert!(world.players[0].has_every_echo() && world.server().connections().is_empty(), "{ticks}");
        assert_eq!((target.connections().len(), &arrivals.ends[..]), (1, &[][..]), "{ticks}");
    }
}

#[test]
fn raknet_clients_are_told_of_the_end_and_can_connect_again_at_once() {
    let config = small().protocol(Protocol::RakNet);
    let mut world = World::empty(1, config.clone());
    let mut ends = HashSet::new();
    for number in 0..2 {
        let client =
            world.sim.client(client_address(number), SERVER, &Credentials::trust_anyone(), config.clone());
        world.players = vec![EchoPlayer::new(client.unwrap())];
        world.settle();
        assert!(world.players[0].has_every_echo());
        world.restart(config.clone()).unwrap();
        world.step();
        ends.insert(format!("{:?}", world.players[0].end));
    }
    assert_eq!(ends, HashSet::from(["Some(ClosedByPeer(0))".to_owned()]));
}
