//! Metrics, the kernel's drops and draining.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, UdpSocket};
use std::sync::{Arc, Barrier};

use tickwire::ops::MetricsEndpoint;
use tickwire::{Counter, DisconnectReason, Event, Handler, HandlerServer, Mode, Resource, Server};

use crate::support::live::{backends, bind, bind_with, connect, run};
use crate::support::{ms, numbered, secs, small};

/// Sends a request, and reads the response. That is empty if the server has reset the connection.
fn exchange(mut socket: &TcpStream, request: &[u8]) -> String {
    let mut response = String::new();
    let _ = socket.write_all(request).and_then(|()| socket.shutdown(Shutdown::Write));
    let _ = socket.read_to_string(&mut response);
    response
}

fn get(address: SocketAddr, request: &[u8]) -> String {
    exchange(&TcpStream::connect(address).unwrap(), request)
}

const GET_HEALTH: &[u8] = b"GET /health HTTP/1.1\r\n\r\n";

fn endpoint_with_idle_connections(server: &Server, count: usize) -> (MetricsEndpoint, Vec<TcpStream>) {
    let endpoint = MetricsEndpoint::bind("127.0.0.1:0", server.monitor()).unwrap();
    let idle = (0..count).map(|_| TcpStream::connect(endpoint.local_addr()).unwrap()).collect();
    (endpoint, idle)
}

#[test]
fn idle_connections_do_not_delay_a_health_check() {
    let server = Server::bind("127.0.0.1:0", small()).unwrap();
    let (endpoint, idle) = endpoint_with_idle_connections(&server, 50);
    assert!(get(endpoint.local_addr(), GET_HEALTH).starts_with("HTTP/1.1 "));
    // A server that took them in order would have closed all of these before it answered.
    assert!(idle.iter().all(|socket| exchange(socket, GET_HEALTH).starts_with("HTTP/1.1 ")));
}

#[test]
fn a_connection_over_the_limit_closes_the_oldest() {
    let server = Server::bind("127.0.0.1:0", small()).unwrap();
    let (endpoint, idle) = endpoint_with_idle_connections(&server, 128);
    assert!(get(endpoint.local_addr(), GET_HEALTH).starts_with("HTTP/1.1 "));
    assert_eq!(exchange(&idle[0], GET_HEALTH), "");
    assert!(exchange(&idle[1], GET_HEALTH).starts_with("HTTP/1.1 "));
}

#[test]
fn dropping_the_endpoint_closes_its_connections() {
    let server = Server::bind("127.0.0.1:0", small()).unwrap();
    let (endpoint, idle) = endpoint_with_idle_connections(&server, 1);
    drop(endpoint);
    assert_eq!(exchange(&idle[0], GET_HEALTH), "");
}

#[test]
fn the_endpoint_serves_metrics_and_survives_bad_requests() {
    let mut server = Server::bind("127.0.0.1:0", small().shards(2)).unwrap();
    let (address, endpoint) =
        (server.local_addr(), MetricsEndpoint::bind("127.0.0.1:0", server.monitor()).unwrap());
    let (mut client, mut logs) = connect(&mut server, address, small());
    (0..7).for_each(|number| client.send(Mode::Reliable, &numbered(number, 300)).unwrap());
    run([&mut server, client.as_host()], &mut logs, |server, _| server.messages.len() == 7);
    let address = endpoint.local_addr();
    assert!(address.ip().is_loopback());
    let too_long = format!("GET /health HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(9000));
    let refusal = get(address, too_long.as_bytes());
    assert!(refusal.is_empty() || refusal.starts_with("HTTP/1.1 431"), "{refusal}");
    assert_eq!(get(address, b"GET /metr"), "");
    assert!(get(address, b"\xff\r\n\r\n").starts_with("HTTP/1.1 400"));
    assert!(get(address, b"POST /metrics HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 404"));
    let head = get(address, b"HEAD /metrics?x=1 HTTP/1.1\r\n\r\n");
    assert!(head.starts_with("HTTP/1.1 200") && head.ends_with("\r\n\r\n"), "{head}");
    let page = get(address, b"GET /metrics HTTP/1.1\r\n\r\n");
    for line in [
        "\ntickwire_connections 1\n",
        "\ntickwire_messages_received_total 7\n",
        "\ntickwire_receive_errors_total{kind=\"other\"} 0\n",
        "resource=\"connections\"} 0.25\n",
    ] {
        assert!(page.contains(line), "{line} is not in {page}");
    }
    assert!(get(address, GET_HEALTH).ends_with("\r\n\r\nok\n"));
    drop(server);
    assert!(get(address, GET_HEALTH).starts_with("HTTP/1.1 503"));
}

/// Holds its shard in the first tick, between two meetings with the test.
struct Stall(Option<Arc<Barrier>>);

impl Handler for Stall {
    fn event(&mut self, _: &mut Server, _: Event) {}

    fn tick(&mut self, _: &mut Server) {
        self.0.take().inspect(|barrier| _ = (barrier.wait(), barrier.wait()));
    }
}

#[test]
fn every_datagram_is_either_read_or_counted_as_the_kernels_drop() {
    for config in backends() {
        let barrier = Arc::new(Barrier::new(2));
        let bind = |address, config| HandlerServer::bind(address, config, |_| Stall(Some(barrier.clone())));
        let server = bind_with("127.0.0.1:0", config.socket_buffer(1), bind).unwrap();
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        barrier.wait();
        let sent =
            (0..5000).filter(|_| socket.send_to(&[0; 1000], server.local_addr()).is_ok()).count() as u64;
        barrier.wait();
        let count = |counter| server.monitor().snapshot().counters().get(counter);
        let counts = || [Counter::DroppedByKernel, Counter::DatagramsReceived].map(count);
        let is_complete = |_| {
            std::thread::sleep(ms(20));
            counts().iter().sum::<u64>() == sent
        };
        assert!(
            (0..1000).any(is_complete) && counts()[0] > 0,
            "{:?} of {sent} on {:?}",
            counts(),
            server.io_backend()
        );
    }
}

#[test]
fn a_drain_delivers_all_that_was_accepted_and_then_the_code() {
    for config in backends() {
        let mut server = bind("127.0.0.1:0", config.clone().shards(2)).unwrap();
        let address = server.local_addr();
        let (mut client, [at_server, mut log]) = connect(&mut server, address, config);
        let sent = (0..)
            .take_while(|&number| {
                server.send(at_server.connected[0], Mode::ReliableOrdered, &numbered(number, 1000)).is_ok()
            })
            .count();
        server.flush();
        assert!(server.monitor().snapshot().used(Resource::SmallSendPool) > 1 << 20);
        std::thread::scope(|scope| {
            let drain = scope.spawn(|| server.drain(9, secs(60), |_| {}).unwrap());
            assert!((0..600).any(|_| {
                (0..100).for_each(|_| log.take(client.wait(ms(1)).unwrap()));
                !log.disconnected.is_empty()
            }));
            assert_eq!(drain.join().unwrap(), 0);
        });
        assert!(
            log.numbers().into_iter().eq(0..sent as u32)
                && log.reasons() == [DisconnectReason::ClosedByPeer(9)]
        );
    }
}

/// Waits until a server's health is as wanted, calling `meanwhile` every few milliseconds.
fn await_health(server: &mut Server, wanted: bool, mut meanwhile: impl FnMut(&mut Server)) -> bool {
    (0..4000).any(|_| {
        meanwhile(server);
        std::thread::sleep(ms(5));
        server.monitor().is_healthy() == wanted
    })
}

#[test]
fn a_server_is_unhealthy_while_its_game_leaves_events_unread() {
    for start in [Server::bind, Server::polled] {
        let mut server = start("127.0.0.1:0", small().stall_timeout(ms(300))).unwrap();
        let address = server.local_addr();
        let (mut client, _) = connect(&mut server, address, small());
        client.send(Mode::Unreliable, b"anybody there?").unwrap();
        client.flush();
        assert!(await_health(&mut server, false, |_| {}));
        assert!(await_health(&mut server, true, |server| drop(server.poll())));
    }
}
