//! RakNet and Radon on the engine's sockets, and Radon's own socket.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use tickwire::radon::{Event, Options, Socket};
use tickwire::{Config, Counter, Credentials, Mode, Protocol, SendError, Server, Swarm, raknet};

use crate::support::live::{loopback_backends, run};
use crate::support::{Log, ms, radon, secs};

#[test]
fn a_swarm_and_two_shards_find_their_connections_by_address() {
    let cases = [
        (Protocol::RakNet, "127.0.0.1:0"),
        (Protocol::RakNet, "[::1]:0"),
        (Protocol::Radon, "127.0.0.1:0"),
        (Protocol::Radon, "[::1]:0"),
    ];
    for (config, (protocol, listen)) in
        loopback_backends().iter().flat_map(|config| cases.map(|case| (config, case)))
    {
        let config = config.clone().protocol(protocol).shards(2).radon_max_resends(255);
        let mut server = Server::bind(listen, config.clone().max_connections(80)).unwrap();
        let (mut swarm, mut logs) =
            (Swarm::new(server.local_addr(), config.max_connections(40)).unwrap(), <[Log; 2]>::default());
        (0..40).for_each(|_| _ = swarm.connect(&Credentials::trust_anyone()).unwrap());
        run([&mut server, &mut swarm], &mut logs, |_, clients| clients.connected.len() == 40);
        for &id in &logs[1].connected {
            swarm.send(id, Mode::Reliable, &[0xFE, id.index() as u8]).unwrap();
        }
        run([&mut server, &mut swarm], &mut logs, |server, _| server.messages.len() == 40);
        for message in &logs[0].messages {
            server.send(message.connection, Mode::Reliable, &message.bytes).unwrap();
        }
        run([&mut server, &mut swarm], &mut logs, |_, clients| clients.messages.len() == 40);
        assert!(
            logs[1]
                .messages
                .iter()
                .all(|message| usize::from(message.bytes[1]) == message.connection.index())
        );
        assert!([0, 1].iter().all(|&shard| logs[0].connected.iter().any(|id| id.shard() == shard)));
    }
}

#[test]
fn one_swarm_dials_several_servers_that_its_sockets_suit() {
    let protocols = [Protocol::Native, Protocol::RakNet, Protocol::Radon];
    for (protocol, listen) in protocols.into_iter().flat_map(|one| [(one, "127.0.0.1:0"), (one, "[::1]:0")]) {
        let (config, anyone) =
            (Config::default().protocol(protocol).max_connections(4), Credentials::trust_anyone());
        let mut servers = [(); 2].map(|()| Server::bind(listen, config.clone()).unwrap());
        let mut swarm = Swarm::new(servers[0].local_addr(), config).unwrap();
        for server in &mut servers {
            let next = swarm.next_connection();
            let (id, mut logs) =
                (swarm.connect_to(server.local_addr(), &anyone).unwrap(), <[Log; 2]>::default());
            run([server, &mut swarm], &mut logs, |_, clients| clients.connected == [id]);
            swarm.send(id, Mode::Reliable, &[0xFE]).unwrap();
            run([server, &mut swarm], &mut logs, |server, _| server.messages.len() == 1);
            assert_eq!((next, swarm.peer_address(id)), (Some(id), Some(server.local_addr())));
        }
        for other in ["192.0.2.1:1", "[2001:db8::1]:1", "127.0.0.1:0", "[::]:1"] {
            assert!(!swarm.can_reach(other.parse().unwrap()), "{other}");
        }
        assert!(swarm.connect_to("127.0.0.1:0".parse().unwrap(), &anyone).is_err());
    }
}

#[test]
fn every_shard_answers_a_ping_alike_and_silence_is_an_error() {
    let config =
        Config::default().protocol(Protocol::RakNet).max_connections(2).shards(2).raknet_ping_reply(b"here");
    let server = Server::bind("127.0.0.1:0", config).unwrap();
    let pongs: Vec<_> = (0..12).map(|_| raknet::ping(server.local_addr(), secs(60)).unwrap()).collect();
    assert!(pongs.iter().all(|pong| pong.reply() == b"here" && pong.guid() == pongs[0].guid()));
    let deaf = UdpSocket::bind("127.0.0.1:0").unwrap();
    assert!(raknet::ping(deaf.local_addr().unwrap(), ms(20)).is_err());
}

fn number_of(datagram: &[u8]) -> u32 {
    u32::from_le_bytes(*datagram[4..].first_chunk().unwrap())
}

/// A Radon socket, with the test as its peer.
struct Bench {
    socket: Socket,
    raw: UdpSocket,
    peer: SocketAddr,
}

impl Bench {
    fn new(options: Options) -> Self {
        let [own, raw] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        raw.set_read_timeout(Some(secs(60))).unwrap();
        Self { socket: Socket::from_std(own, options).unwrap(), peer: raw.local_addr().unwrap(), raw }
    }

    /// Returns once the socket has read it.
    fn say(&mut self, datagram: &[u8]) {
        let before = self.socket.counters().get(Counter::DatagramsReceived);
        self.raw.send_to(datagram, self.socket.local_addr()).unwrap();
        while self.socket.counters().get(Counter::DatagramsReceived) == before {
            self.socket.update(Duration::ZERO);
        }
    }

    fn hear(&self) -> Vec<u8> {
        let mut datagram = [0; 2000];
        let len = self.raw.recv(&mut datagram).unwrap();
        datagram[..len].to_vec()
    }
}

#[test]
fn the_radon_socket_resends_by_its_frames_and_reports_what_it_gives_up() {
    let mut bench = Bench::new(Options::default());
    bench.socket.send(bench.peer, 0x1234, b"hi").unwrap();
    let mut first = None;
    for sent in 1..=4 {
        let datagram = bench.hear();
        assert_eq!(datagram, radon(0x1234, *first.get_or_insert(number_of(&datagram)), 0, 0, b"hi"));
        bench.socket.update(ms(99));
        assert_eq!((bench.socket.counters().get(Counter::DatagramsSent), bench.socket.recv()), (sent, None));
        bench.socket.update(ms(1));
    }
    assert!(
        matches!(bench.socket.recv(), Some(Event::Lost(packet)) if packet.bytes() == b"hi" && packet.peer() == bench.peer)
    );
    bench.socket.send(bench.peer, 0, b"ho").unwrap();
    bench.say(&radon(0, 0, first.unwrap(), 0b10, b""));
    assert!(bench.socket.is_idle());
}

#[test]
fn the_radon_socket_delivers_once_and_acknowledges_each_time() {
    let mut bench = Bench::new(Options::default());
    for _ in 0..2 {
        bench.say(&radon(999, 1, 0, 0, b"hi"));
        assert_eq!(bench.hear(), radon(0, u32::MAX, 0, 0b10, b""));
    }
    bench.say(b"not radon, but long enough");
    assert!(
        matches!(bench.socket.recv(), Some(Event::Received(packet)) if packet.stream() == 999 && packet.bytes() == b"hi")
    );
    assert_eq!((bench.socket.recv(), bench.socket.counters().get(Counter::DroppedMalformed)), (None, 1));
}

#[test]
fn the_radon_socket_bounds_its_peers_and_its_queues() {
    let mut bench = Bench::new(Options::default().max_peers(1).resend_timeout(secs(60)));
    let taken = (0..2000).take_while(|_| bench.socket.send(bench.peer, 0, b"x").is_ok()).count();
    assert_eq!((taken, bench.socket.counters().get(Counter::DatagramsSent)), (32 + 1024, 32));
    assert_eq!(bench.socket.send(bench.socket.local_addr(), 0, b"x"), Err(SendError::Full));
    assert_eq!(bench.socket.send(bench.peer, 0, b""), Err(SendError::Empty));
    bench.socket.update(secs(10));
    let events: Vec<Event> = std::iter::from_fn(|| bench.socket.recv()).collect();
    assert!(events.len() == taken + 1 && events.last() == Some(&Event::TimedOut(bench.peer)));
    assert_eq!(bench.socket.peers().count(), 0);
}

#[test]
fn the_radon_socket_drops_a_peer_and_has_room_for_another() {
    let mut bench = Bench::new(Options::default().max_peers(1));
    (0..40).for_each(|number| bench.socket.send(bench.peer, number, b"x").unwrap());
    assert_eq!([(); 2].map(|()| bench.socket.disconnect(bench.peer)), [true, false]);
    let lost = |event| if let Event::Lost(packet) = event { packet.stream() } else { panic!("{event:?}") };
    assert!(std::iter::from_fn(|| bench.socket.recv()).map(lost).eq(0..40));
    bench.say(&radon(0, 0, 0, 0, b""));
    assert!(bench.socket.is_idle() && bench.socket.peers().count() == 0, "a keep-alive brought it back");
    bench.socket.send(bench.socket.local_addr(), 0, b"x").unwrap();
}

#[test]
fn the_radon_socket_talks_to_the_engine() {
    let mut server = Server::bind(
        "127.0.0.1:0",
        Config::default().protocol(Protocol::Radon).max_connections(1).radon_max_resends(255),
    )
    .unwrap();
    let options = Options::default().max_resends(255).peer_timeout(secs(1000));
    let (mut socket, mut echoes) = (Socket::bind("127.0.0.1:0", options).unwrap(), Vec::new());
    (0..200).for_each(|number| socket.send(server.local_addr(), 9, &[number]).unwrap());
    while echoes.len() < 200 {
        assert!(server.clock() < secs(60));
        for event in &server.wait(ms(1)).unwrap() {
            let tickwire::Event::Message(message) = event else { continue };
            server.send(message.connection(), message.delivery(), message.bytes()).unwrap();
        }
        socket.update(ms(1));
        while let Some(Event::Received(packet)) = socket.recv() {
            echoes.push((packet.stream(), packet.bytes()[0]));
        }
    }
    echoes.sort_unstable();
    assert!(echoes.into_iter().eq((0..200).map(|number| (9, number))));
}

#[test]
fn a_radon_socket_numbers_on_for_a_peer_that_it_has_timed_out_and_keeps_others_from_doing_so() {
    let peer = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    peer.set_read_timeout(Some(secs(10))).unwrap();
    let mut socket =
        Socket::bind("127.0.0.1:0", Options::default().max_resends(0).peer_timeout(secs(60))).unwrap();
    let next = || {
        let mut datagram = [0; 32];
        (peer.recv(&mut datagram).unwrap(), number_of(&datagram))
    };
    socket.send(peer.local_addr().unwrap(), 0, b"a").unwrap();
    socket.update(secs(2));
    let (len, first) = next();
    assert_eq!((len, next()), (17, (16, first)));
    socket.update(secs(60));
    assert_eq!(socket.peers().count(), 0);
    socket.send(peer.local_addr().unwrap(), 0, b"b").unwrap();
    assert_eq!(next(), (17, first + 1));
}

/// Runs both until the sender has settled everything, and returns how much arrived.
fn settle(sender: &mut Socket, receiver: &mut Socket) -> usize {
    let (deadline, mut arrived) = (std::time::Instant::now() + secs(60), 0);
    while !sender.is_idle() {
        assert!(std::time::Instant::now() < deadline, "never acknowledged");
        // No time passes, so nothing is resent or given up.
        sender.update(Duration::ZERO);
        receiver.update(Duration::ZERO);
        arrived += std::iter::from_fn(|| receiver.recv()).count();
    }
    arrived
}

#[test]
fn either_radon_socket_restarts_on_its_port_and_loses_nothing() {
    for count in [1, 2, 33, 100] {
        let ports = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let start =
            |side: usize| Socket::from_std(ports[side].try_clone().unwrap(), Options::default()).unwrap();
        let mut sockets = [start(0), start(1)];
        for restarting in [0, 0, 1, 1, 0] {
            for _ in 0..2 {
                let [sender, receiver] = &mut sockets;
                (0..count).for_each(|_| sender.send(receiver.local_addr(), 0, b"same").unwrap());
                assert_eq!(settle(sender, receiver), count);
                sockets.reverse();
            }
            sockets[restarting] = start(restarting);
        }
    }
}

#[test]
fn the_radon_socket_tells_a_peer_that_starts_at_0_again_by_its_bytes() {
    let mut bench = Bench::new(Options::default());
    for payload in [b"one", b"two", b"two", b"one"] {
        bench.say(&radon(0, 0, 0, 0, payload));
    }
    let events: Vec<Event> = std::iter::from_fn(|| bench.socket.recv()).collect();
    assert!(matches!(&events[..], [Event::Received(_), Event::Received(second)] if second.bytes() == b"two"));
}

#[test]
fn the_radon_socket_does_not_deliver_a_resend_again_after_a_timeout() {
    let (mut bench, packet) = (Bench::new(Options::default()), radon(0, 1 << 29, 0, 0, b"once"));
    bench.say(&packet);
    bench.socket.update(secs(10));
    bench.say(&packet);
    let events: Vec<Event> = std::iter::from_fn(|| bench.socket.recv()).collect();
    assert!(matches!(events[..], [Event::Received(_), Event::TimedOut(_)]), "{events:?}");
}
