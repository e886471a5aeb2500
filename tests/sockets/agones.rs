//! What Agones' sidecar is told.

use tickwire::Server;
use tickwire::ops::{Agones, AgonesOptions};

use crate::support::live::{connect, run};
use crate::support::sidecar::Sidecar;
use crate::support::{secs, small};

fn server_with_players(count: usize) -> (Server, Vec<tickwire::Client>) {
    let mut server = Server::bind("127.0.0.1:0", small().timeout(secs(600))).unwrap();
    let address = server.local_addr();
    let clients = (0..count).map(|_| connect(&mut server, address, small().timeout(secs(600))).0).collect();
    (server, clients)
}

#[test]
fn agones_is_told_the_key_readiness_health_players_and_shutdown() {
    let ((server, _clients), mut sidecar) = (server_with_players(1), Sidecar::new(Some([0, 1000])));
    let agones = Agones::start_on(sidecar.port(), &server).unwrap();
    sidecar.is_up = false;
    sidecar.serve_rounds(1);
    sidecar.is_up = true;
    sidecar.serve_until(|sidecar| sidecar.counter == Some([1, 8]));
    let annotation =
        format!(r#"PUT /metadata/annotation {{"key":"server-key","value":"{}"}}"#, server.public_key());
    assert!(sidecar.count(&annotation) >= 2 && sidecar.count("POST /ready {}") >= 1, "{:?}", sidecar.calls);
    std::thread::scope(|scope| {
        scope.spawn(|| drop(agones));
        sidecar.serve_until(|sidecar| sidecar.count("POST /shutdown {}") == 1);
    });
}

#[test]
fn a_counter_stops_at_the_fleets_capacity_and_a_missing_one_is_left_alone() {
    for (declared, expected, refusals) in [(Some([0, 2]), Some([2, 2]), 0), (None, None, 1)] {
        let ((server, _clients), mut sidecar) = (server_with_players(3), Sidecar::new(declared));
        let _agones = Agones::start_on(sidecar.port(), &server).unwrap();
        sidecar.serve_rounds(3);
        assert_eq!(sidecar.counter, expected);
        assert_eq!(sidecar.calls.iter().filter(|(_, status)| *status != 200).count(), refusals);
        drop(sidecar);
    }
}

#[test]
fn only_a_server_that_is_allocated_and_whose_players_have_left_is_shut_down() {
    let ((mut server, mut clients), mut sidecar) = (server_with_players(1), Sidecar::new(Some([0, 8])));
    let options = AgonesOptions::default().port(sidecar.port()).grace(Some(secs(0)));
    let _agones = Agones::start_with(&server, options).unwrap();
    sidecar.state = "Allocated";
    sidecar.serve_rounds(2);
    sidecar.state = "Ready";
    clients[0].close(0);
    run([&mut server, clients[0].as_host()], &mut Default::default(), |server, _| {
        !server.disconnected.is_empty()
    });
    sidecar.serve_until(|sidecar| sidecar.count("/gameserver") == 2 || sidecar.count("/shutdown") > 0);
    assert_eq!(sidecar.count("/shutdown"), 0);
    sidecar.state = "Allocated";
    sidecar.serve_until(|sidecar| sidecar.count("/shutdown") == 1);
}
