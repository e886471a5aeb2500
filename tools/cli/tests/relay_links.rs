//! The relay's traces, policers, buffers, changes and competing flows. The tests count datagrams
//! instead of timing them.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::io::Write;
use std::net::UdpSocket;
use std::time::Duration;

use flate2::write::GzEncoder;
use support::{Daemon, fail, scratch};

const STAGE: &str = "clients = 1\n[[stage]]\nduration = '10ms'\nclients = 1\n";
/// With headers, it fills one opportunity of a trace.
const FULL: usize = 1472;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn socket() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    // It only ends a test that has hung.
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket
}

/// Sends ten full datagrams and then an empty one, and counts those that arrive before that.
fn full_datagrams_passed(flags: &str) -> usize {
    let (server, client) = (socket(), socket());
    let relay = Daemon::start(&format!("relay {} {flags}", server.local_addr().unwrap()));
    for len in [FULL; 10].into_iter().chain([0]) {
        client.send_to(&vec![0; len], &relay.address).unwrap();
    }
    (0..11).take_while(|_| server.recv(&mut [0; FULL]).unwrap() == FULL).count()
}

#[test]
fn a_policer_passes_its_bucket() {
    assert_eq!(full_datagrams_passed("--policer 1bit --bucket 4600"), 3);
}

#[test]
fn a_trace_holds_what_fits_the_buffer_and_a_change_lets_it_go() {
    // The first opportunity is an hour away, so what arrives has left because of the change.
    for (name, content) in [("hour.txt", b"3600000\r\n".to_vec()), ("hour.gz", gzip("3600000\n"))] {
        let flags = format!("--trace-up {} --buffer 6100B --then 2s:trace-up=none", scratch(name, content));
        assert_eq!(full_datagrams_passed(&flags), 4);
    }
}

#[test]
fn a_tcp_flow_takes_the_tokens_of_its_own_direction() {
    let passed = |flow| {
        let (server, client) = (socket(), socket());
        let flags = format!("--delay 1ms --policer 1bit --bucket 3100 {flow}");
        let relay = Daemon::start(&format!("relay {} {flags}", server.local_addr().unwrap()));
        // By the time that the first has arrived, the flow has started.
        client.send_to(&[], &relay.address).unwrap();
        server.recv(&mut []).unwrap();
        [FULL, 0].iter().for_each(|&len| _ = client.send_to(&vec![0; len], &relay.address).unwrap());
        server.recv(&mut [0; FULL]).unwrap()
    };
    assert_eq!([passed("--tcp-up reno"), passed("--tcp-down cubic")], [0, FULL]);
}

#[test]
fn bad_links_are_refused_with_the_reason() {
    let trace = scratch("good.txt", "1\n");
    let many: String = (1..=17).map(|at| format!(" --then {at}s:trace-up={trace}")).collect();
    for (flags, problem) in [
        (format!("--trace-down {}", scratch("bad.txt", "1\n\nsoon\n")), "line 3 is not"),
        (format!("--trace-down {}", scratch("cut.gz", &gzip("1\n2\n")[..14])), "cut.gz: "),
        ("--trace-up /dev/zero".to_owned(), "larger than 128 MiB"),
        (many, "at most 16 traces"),
        ("--buffer 100".to_owned(), "or a size such as 1MiB"),
        ("--bucket 2GiB".to_owned(), "from 1 to 1073741824"),
        ("--tcp-down cubic".to_owned(), "to compete for"),
        ("--tcp-down bbr".to_owned(), "reno, cubic or none"),
        ("--then 10s".to_owned(), "such as 10s:delay=50ms"),
        ("--then 10s:latency=1ms".to_owned(), "no `latency`"),
        ("--then 2s:loss=1% --then 1s:loss=0".to_owned(), "after 2s"),
    ] {
        fail(&format!("relay 127.0.0.1:9 --listen 127.0.0.1:0 --duration 1ms {flags}"), b"", 2, problem);
    }
}

#[test]
fn a_scenario_takes_changes_and_finds_its_traces_beside_it() {
    let server = Daemon::start("serve --max-connections 8");
    let trace = scratch("beside.gz", gzip("1\n"));
    let scenario = |change: &str| {
        let name = trace.rsplit('/').next().unwrap();
        let link = format!("[group.link]\ntrace_down = '{name}'\nbuffer = '1MiB'\nthen = [{{ {change} }}]");
        format!("--scenario {}", scratch("changing.toml", format!("{STAGE}[[group]]\n{link}")))
    };
    assert_eq!(support::load(&server.address, &scenario("at = '5ms', policer = '1mbit'"))["connections"], 1);
    fail(&format!("load {} {}", server.address, scenario("delay = '1ms'")), b"", 2, ":9: `at` is missing");
}
