//! Clients and polled servers on real sockets, with nothing that needs Linux. Deadlines here only end a test that has hung.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::net::{SocketAddr, UdpSocket};
use std::time::Instant;

use support::{ms, numbered, roomy, secs};
use tickwire::{
    Client, Config, Counter, Credentials, DisconnectReason, Error, Event, Mode, Protocol, Server,
};

type Dial = fn(SocketAddr, &Credentials, Config) -> Result<Client, Error>;

const DIALS: [Dial; 2] = [Client::connect, Client::connect_in_background];

/// Polls the client until `done` says so of an event. `serve` runs in between.
#[track_caller]
fn run(client: &mut Client, mut serve: impl FnMut(), mut done: impl FnMut(Event) -> bool) {
    let started = Instant::now();
    while client.wait(ms(1)).unwrap().iter().filter(|&event| done(event)).count() == 0 {
        assert!(started.elapsed() < secs(120), "{:?}", client.counters());
        serve();
    }
}

fn echo(server: &mut Server) {
    for event in &server.poll().unwrap() {
        if let Event::Message(message) = event {
            server.send(message.connection(), message.delivery(), message.bytes()).unwrap();
        }
    }
    server.flush();
}

/// Every mode and a large message come back, and the close is clean.
fn converse(client: &mut Client, mut serve: impl FnMut()) {
    run(client, &mut serve, |event| matches!(event, Event::Connected(_)));
    for (mode, size) in Mode::ALL.iter().map(|&mode| (mode, 300)).chain([(Mode::ReliableOrdered, 1 << 20)]) {
        let sent = numbered(mode as u32, size);
        client.send(mode, &sent).unwrap();
        run(
            client,
            &mut serve,
            |event| matches!(event, Event::Message(echo) if echo.bytes() == sent && echo.mode() == mode),
        );
    }
    client.close(0);
    run(client, serve, |event| matches!(event, Event::Disconnected(_, DisconnectReason::Closed(0))));
}

#[test]
fn each_kind_of_client_converses_with_a_polled_server_in_both_families() {
    for (listen, dial) in
        ["127.0.0.1:0", "[::1]:0"].into_iter().flat_map(|listen| DIALS.map(|dial| (listen, dial)))
    {
        let mut server = Server::polled(listen, roomy()).unwrap();
        let mut client =
            dial(server.local_addr(), &Credentials::trust_key(server.public_key()), roomy()).unwrap();
        converse(&mut client, || echo(&mut server));
    }
}

/// A server that was built for another system, and so maybe has other code for its ciphers.
#[test]
#[ignore = "it needs the address of an echo server in ECHO_SERVER"]
fn each_kind_of_client_converses_with_another_program() {
    let address = std::env::var("ECHO_SERVER").unwrap().parse().unwrap();
    DIALS
        .iter()
        .for_each(|dial| converse(&mut dial(address, &Credentials::trust_anyone(), roomy()).unwrap(), || {}));
}

#[test]
fn no_datagram_is_lost_between_waits_that_time_out() {
    let mut server = Server::polled("127.0.0.1:0", roomy()).unwrap();
    let (socket, to, started) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), server.local_addr(), Instant::now());
    let sender = std::thread::spawn(move || {
        for gap in (0..200).map(|number| ms(1) * (number % 20) / 10) {
            std::thread::sleep(gap);
            socket.send_to(b"noise", to).unwrap();
        }
    });
    while server.counters().get(Counter::DatagramsReceived) < 200 {
        assert!(started.elapsed() < secs(60), "{:?}", server.counters());
        drop(server.wait(ms(1)).unwrap());
    }
    sender.join().unwrap();
}

#[test]
fn a_long_wait_is_woken_by_each_datagram_and_does_not_spin() {
    let mut server = Server::polled("127.0.0.1:0", roomy()).unwrap();
    let mut client =
        Client::connect_in_background(server.local_addr(), &Credentials::trust_anyone(), roomy()).unwrap();
    assert!(server.wait(secs(600)).unwrap().iter().any(|event| matches!(event, Event::Connected(_))));
    run(&mut client, || echo(&mut server), |event| matches!(event, Event::Connected(_)));
    for number in 0..20 {
        client.send(Mode::ReliableOrdered, &[number]).unwrap();
        client.flush();
        assert!(server.wait(secs(600)).unwrap().iter().any(|event| matches!(event, Event::Message(_))));
    }
    let before = server.counters().get(Counter::SystemCalls);
    drop(server.wait(ms(300)).unwrap());
    assert!(server.counters().get(Counter::SystemCalls) - before < 1000);
}

#[test]
fn a_client_of_a_closed_port_times_out_and_a_ping_is_answered() {
    let closed = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for dial in DIALS {
        let mut client =
            dial(closed, &Credentials::trust_anyone(), roomy().connect_timeout(ms(300))).unwrap();
        run(&mut client, || {}, |event| matches!(event, Event::Disconnected(..)));
    }
    let mut server = Server::polled("127.0.0.1:0", roomy().protocol(Protocol::RakNet)).unwrap();
    server.set_ping_reply(b"hello").unwrap();
    let address = server.local_addr();
    let pinger = std::thread::spawn(move || tickwire::raknet::ping(address, secs(60)).unwrap());
    while !pinger.is_finished() {
        drop(server.wait(ms(1)).unwrap());
    }
    assert_eq!(pinger.join().unwrap().reply(), b"hello");
}
