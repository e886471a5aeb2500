//! No thread allocates after start-up. It has no test harness, whose threads would.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "support/counting.rs"]
mod counting;
#[allow(dead_code, reason = "only the walker is needed here")]
#[path = "replication/kinds.rs"]
mod kinds;
mod support;

use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Instant, SystemTime};

use counting::{BYTES, CALLS};
use support::{ms, secs};
use tickwire::{
    Channel, Client, Config, Counter, Credentials, DisconnectReason, Event, Host, Mode, Protocol, Server,
    Swarm, TokenClaims, TokenKey,
};

/// Forwards between one client address and the server, and loses every `period`th datagram.
struct Relay {
    socket: UdpSocket,
    server: SocketAddr,
    client: Option<SocketAddr>,
    period: usize,
    seen: usize,
}

impl Relay {
    fn forward(&mut self) {
        let mut buffer = [0; 1500];
        while let Ok((len, from)) = self.socket.recv_from(&mut buffer) {
            self.seen += 1;
            let to = if from == self.server { self.client.unwrap() } else { self.server };
            self.client = Some(from).filter(|&from| from != self.server).or(self.client);
            if !self.seen.is_multiple_of(self.period) {
                self.socket.send_to(&buffer[..len], to).unwrap();
            }
        }
    }
}

#[derive(Default)]
struct Seen {
    connects: usize,
    large_messages: usize,
    receipts: usize,
    timeouts: usize,
    closes: usize,
}

impl Seen {
    fn poll(&mut self, host: &mut Host) {
        for event in &host.poll().unwrap() {
            match event {
                Event::Connected(_) => self.connects += 1,
                Event::Message(message) => {
                    self.large_messages += usize::from(message.bytes().len() == LARGE.len())
                }
                Event::Delivered(_) | Event::Lost(_) => self.receipts += 1,
                Event::Disconnected(_, DisconnectReason::TimedOut) => self.timeouts += 1,
                Event::Disconnected(..) => self.closes += 1,
                _ => {}
            }
        }
    }
}

static LARGE: [u8; 200_000] = [0xFE; _];

struct Rig {
    server: Server,
    swarm: Swarm,
    client: Client,
    relay: Relay,
    at_swarm: Seen,
    at_client: Seen,
    at_server: Seen,
}

impl Rig {
    fn around(server: Server, config: Config) -> Self {
        let relay = Relay {
            socket: UdpSocket::bind("0.0.0.0:0").unwrap(),
            server: server.local_addr(),
            client: None,
            period: 7,
            seen: 0,
        };
        relay.socket.set_nonblocking(true).unwrap();
        let swarm = Swarm::new(
            ("127.0.0.1", relay.socket.local_addr().unwrap().port()),
            config.clone().max_connections(1),
        )
        .unwrap();
        let client = Client::connect(server.local_addr(), &Credentials::trust_anyone(), config).unwrap();
        Self {
            server,
            swarm,
            client,
            relay,
            at_swarm: Seen::default(),
            at_client: Seen::default(),
            at_server: Seen::default(),
        }
    }

    fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let started = Instant::now();
        while !done(self) {
            assert!(started.elapsed() < secs(60), "{:?}", self.server.counters());
            for event in &self.server.wait(ms(1)).unwrap() {
                match event {
                    Event::Request(peer) => self.server.accept(peer.connection()),
                    Event::Message(message) => {
                        _ = self.server.send(message.connection(), message.delivery(), message.bytes())
                    }
                    Event::Disconnected(_, DisconnectReason::TimedOut) => self.at_server.timeouts += 1,
                    _ => {}
                }
            }
            self.at_swarm.poll(&mut self.swarm);
            self.at_client.poll(self.client.as_host());
            self.relay.forward();
        }
    }

    /// The same life on another protocol, with what that has.
    fn visit_plainly(&mut self, round: usize) {
        self.relay.period = 7;
        let (id, protocol) =
            (self.swarm.connect(&Credentials::trust_anyone()).unwrap(), self.swarm.protocol());
        self.run_until(|rig| rig.at_swarm.connects == round);
        let mut receipts = self.at_swarm.receipts;
        for (&mode, size) in
            protocol.modes().iter().cycle().take(5).flat_map(|mode| [(mode, 20), (mode, 1340)])
        {
            let delivery = if mode.is_sequenced() { mode.on(1) } else { mode.on(1).with_receipt(1) };
            self.swarm.send(id, delivery, &LARGE[..size]).unwrap();
            receipts += usize::from(delivery.receipt().is_some());
        }
        let splits = self.swarm.send(id, Mode::ReliableOrdered, &LARGE).is_ok();
        assert_eq!(
            splits,
            protocol == Protocol::RakNet && self.server.set_ping_reply(&LARGE[..round]).is_ok()
        );
        self.run_until(|rig| {
            rig.at_swarm.receipts == receipts && (!splits || rig.at_swarm.large_messages == round)
        });
        if round == 2 {
            self.relay.period = 1;
        } else {
            self.swarm.close(id, 0);
        }
        self.run_until(|rig| {
            rig.at_swarm.closes + rig.at_swarm.timeouts == round
                && rig
                    .server
                    .connections()
                    .iter()
                    .all(|&id| rig.server.peer_address(id) != rig.relay.socket.local_addr().ok())
        });
        // A Radon server lingers over an address that has timed out.
        let until = self.server.clock() + if splits { ms(0) } else { ms(3200) };
        self.run_until(|rig| rig.server.clock() >= until);
        self.swarm.flush();
    }

    /// Connects, sends in every way, and ends by a timeout in round 2 and by closing in the others.
    fn visit(&mut self, round: usize, credentials: &Credentials) {
        self.relay.period = 7;
        let id = self.swarm.connect(credentials).unwrap();
        self.run_until(|rig| rig.at_swarm.connects == round && rig.client.is_connected());
        for (&mode, size) in Mode::ALL.iter().flat_map(|mode| [(mode, 20), (mode, 1340)]) {
            self.swarm.send(id, mode.on(1).with_receipt(1), &LARGE[..size]).unwrap();
            self.client.send(mode.on(2).with_deadline(ms(1)), &LARGE[..size]).unwrap();
        }
        self.swarm.send(id, Mode::ReliableOrdered, &LARGE).unwrap();
        self.client.send(Mode::ReliableOrdered, &LARGE).unwrap();
        self.server.broadcast(Mode::ReliableSequenced.on(3).with_key(1), &LARGE[..99], |_, _| {}).unwrap();
        self.server.block(std::net::IpAddr::from([192, 0, 2, round as u8])).unwrap();
        self.run_until(|rig| {
            [rig.at_swarm.large_messages, rig.at_client.large_messages] == [round; 2]
                && rig.at_swarm.receipts == 10 * round
        });
        assert!(self.swarm.stats(id).is_some());
        if round == 2 {
            self.relay.period = 1;
        } else {
            self.swarm.close(id, 0);
        }
        self.run_until(|rig| {
            rig.at_swarm.closes + rig.at_swarm.timeouts == round && rig.server.connections().len() == 1
        });
        self.swarm.flush();
    }
}

fn nothing_is_allocated_after_start_up(config: Config) {
    let config = config.timeout(secs(3)).pin_datagram_size(548).all_channels(Channel::default().keys(2));
    let key = TokenKey::generate().unwrap();
    let server = support::live::bind(
        "127.0.0.1:0",
        config.clone().shards(2).require_approval(true).allow_tokens([key.clone()]),
    )
    .unwrap();
    let claims = TokenClaims::new(1, server.local_addr(), server.public_key(), SystemTime::now() + secs(600));
    let tokens = [(); 3].map(|()| Credentials::token(claims.seal(&key).unwrap()).hello(b"hello"));
    let mut rig = Rig::around(server, config);
    let before = CALLS.load(SeqCst);
    (1..).zip(&tokens).for_each(|(round, token)| rig.visit(round, token));
    assert_eq!(CALLS.load(SeqCst) - before, 0, "allocations on {:?}", rig.server.io_backend());
    assert!(
        rig.at_swarm.timeouts == 1
            && rig.at_server.timeouts >= 1
            && rig.swarm.counters().get(Counter::Resends) > 100
    );
}

fn nor_on_another_protocol(protocol: Protocol) {
    let config = support::small().protocol(protocol).timeout(secs(3));
    let mut rig = Rig::around(Server::bind("127.0.0.1:0", config.clone()).unwrap(), config);
    let before = CALLS.load(SeqCst);
    (1..=2).for_each(|round| rig.visit_plainly(round));
    assert_eq!(CALLS.load(SeqCst) - before, 0, "allocations on {protocol}");
    assert!(rig.at_swarm.timeouts == 1 && rig.swarm.counters().get(Counter::Resends) > 0);
}

fn nor_in_a_redirect() {
    let mut servers = [(); 2].map(|()| Server::bind("127.0.0.1:0", support::small()).unwrap());
    let targets =
        servers.each_ref().map(|server| (server.local_addr(), Credentials::trust_key(server.public_key())));
    let mut client = Client::connect(targets[0].0, &targets[0].1, support::small()).unwrap();
    let (before, started, mut redirects) = (CALLS.load(SeqCst), Instant::now(), 0);
    while redirects < 10 {
        assert!(started.elapsed() < secs(60));
        for (server, (address, credentials)) in servers.iter_mut().zip(targets.iter().rev()) {
            for event in &server.wait(ms(1)).unwrap() {
                if let Event::Connected(peer) = event {
                    server.redirect(peer.connection(), *address, credentials.clone(), b"").unwrap();
                }
            }
        }
        redirects +=
            client.poll().unwrap().iter().filter(|event| matches!(event, Event::Redirected(_))).count();
    }
    assert_eq!(CALLS.load(SeqCst) - before, 0, "allocations in redirects");
}

/// Entities walk through the view, and are spawned and despawned. The first lap sizes everything.
fn nor_in_replication() {
    use tickwire::replication::{Options, Replica, Replicator, World};
    let mut server = Server::bind("127.0.0.1:0", support::small()).unwrap();
    let mut client =
        Client::connect(server.local_addr(), &Credentials::trust_anyone(), support::small()).unwrap();
    let mut world = World::new(kinds::schema(), Options::default().max_view(96)).unwrap();
    let (mut replicator, mut replica) = (Replicator::new(&world), Replica::new(kinds::schema()));
    let mut ids = [(); 200].map(|()| world.spawn(&kinds::walker(0.0, 0.0)).unwrap());
    let (avatar, started, mut before) =
        (world.spawn(&kinds::walker(0.0, 0.0)).unwrap(), Instant::now(), None);
    for tick in 0.. {
        assert!(started.elapsed() < secs(60));
        match replica.totals().packets {
            1000.. => break,
            500.. => before = before.or(Some(CALLS.load(SeqCst))),
            _ => {}
        }
        for event in &server.wait(ms(1)).unwrap() {
            if let (false, Event::Connected(peer)) = (replicator.on_event(&event), event) {
                replicator.set_avatar(peer.connection(), avatar);
            }
        }
        world.despawn(ids[tick % 200]);
        ids[tick % 200] = world.spawn(&kinds::walker(0.0, 0.0)).unwrap();
        world.set_owner(ids[tick % 200], (tick % 10 == 0).then_some(avatar)).unwrap();
        for (place, &id) in ids.iter().enumerate() {
            world.set(id, &kinds::walker(((place * 7 + tick) % 150) as f32 - 75.0, 1.0)).unwrap();
        }
        world.commit(server.clock());
        replicator.send(&world, &mut *server).unwrap();
        server.flush();
        client.poll().unwrap().iter().for_each(|event| _ = replica.on_event(&event).unwrap());
        replica.advance(server.clock());
        assert!(replica.entities().all(|id| replica.interpolated::<kinds::Walker>(id).is_some()));
    }
    assert_eq!(Some(CALLS.load(SeqCst)), before, "allocations in replication");
}

fn nor_by_the_radon_socket() {
    use tickwire::radon::{Event, Options, Socket};
    let mut sockets = [(); 2].map(|()| Socket::bind("127.0.0.1:0", Options::default().max_peers(4)).unwrap());
    let (to, before, mut seen) = (sockets[1].local_addr(), CALLS.load(SeqCst), [0; 3]);
    for round in 0..400 {
        let stranger = SocketAddr::from(([127, 77, 0, round as u8], to.port()));
        (0..40).for_each(|_| _ = [to, stranger].map(|peer| sockets[0].send(peer, 0, &LARGE[..1000])));
        // Every hundredth is left to time out.
        if round % 100 > 0 {
            sockets[0].disconnect(stranger);
        }
        for socket in &mut sockets {
            socket.update(if round % 100 == 99 { secs(20) } else { ms(10) });
            while let Some(event) = socket.recv() {
                seen[usize::from(matches!(event, Event::Lost(_)))
                    + 2 * usize::from(matches!(event, Event::TimedOut(_)))] += 1;
            }
        }
    }
    assert_eq!(CALLS.load(SeqCst) - before, 0, "allocations by the Radon socket");
    assert!(seen.iter().all(|&count| count > 0), "{seen:?}");
}

fn the_memory_estimate_is_within_a_tenth() {
    for config in [
        Config::default().max_connections(1),
        Config::default().max_connections(64),
        Config::default().max_connections(1000),
        Config::default().shards(2),
        Config::default().workers(3),
        Config::default().max_connections(100_000).connection_reserve(0),
        Config::default().max_connections(100_000),
        Config::default().max_connections(50_000).protocol(Protocol::RakNet),
        Config::default().max_connections(50_000).protocol(Protocol::Radon),
    ] {
        let before = BYTES.load(SeqCst);
        let _server = Server::bind("127.0.0.1:0", config.clone()).unwrap();
        let (allocated, estimated) = (BYTES.load(SeqCst) - before, config.memory_needed());
        println!("{allocated} bytes allocated, {estimated} estimated");
        assert!(allocated.abs_diff(estimated) < allocated / 10);
    }
}

fn main() {
    // Test runners ask for a list first. There is one test, and it has no name to be chosen by.
    if std::env::args().any(|argument| argument == "--list") {
        return;
    }
    support::live::backends().into_iter().for_each(nothing_is_allocated_after_start_up);
    [Protocol::RakNet, Protocol::Radon].into_iter().for_each(nor_on_another_protocol);
    nor_in_a_redirect();
    nor_in_replication();
    nor_by_the_radon_socket();
    the_memory_estimate_is_within_a_tenth();
    println!("allocations: 6 passed, 0 failed");
}
