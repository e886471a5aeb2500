//! `tickwire top` and `tickwire record` against a running server.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;
use support::{Daemon, eventually, fail, scratch_folder, succeed, tickwire};

/// A server, and its inspect address.
fn serve(flags: &str) -> (Daemon, String) {
    let mut server = Daemon::start(&format!("serve --app world --max-connections 32 --inspect 0 {flags}"));
    let address = server.logged("tickwire top ");
    (server, address)
}

fn text(arguments: &str) -> String {
    String::from_utf8(succeed(arguments, b"")).unwrap()
}

fn list_when(inspect: &str, is_ready: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    eventually(|| {
        let list: Value = serde_json::from_str(&text(&format!("top {inspect} --json"))).unwrap();
        Some(list["connections"].as_array().unwrap().clone())
            .filter(|all| is_ready(all))
            .ok_or(list.to_string())
    })
}

fn players(server: &Daemon, count: usize) -> Daemon {
    Daemon::client(&format!("load {} --scenario tick --clients {count} --duration 5m", server.address))
}

#[test]
fn the_worst_connection_is_first_and_each_can_be_found() {
    let (server, inspect) = serve("--shards 2 --timeout 5m");
    let (_well, ill) = (players(&server, 9), players(&server, 1));
    list_when(&inspect, |all| all.len() == 10);
    ill.signal(Signal::KILL);
    let all = list_when(&inspect, |all| all[0]["verdict"] == "silent" && all[1]["verdict"] == "healthy");
    let (id, address) = (all[0]["id"].as_str().unwrap(), all[0]["address"].as_str().unwrap());
    assert!(inspect.starts_with("127.0.0.1:") && all[0]["is_bad"] == true);
    assert_eq!(text(&format!("top {inspect} --limit 3")).lines().count(), 4 + 3);
    for wanted in [id, address] {
        assert!(
            text(&format!("top {inspect} {wanted}")).starts_with(&format!("connection  {id} from {address}"))
        );
    }
    // Both generators gave their first client this address.
    let ip = address.split_once(':').unwrap().0;
    fail(&format!("top {inspect} {ip}"), b"", 1, "several connections match");
    assert_eq!(text(&format!("top {inspect} --find {ip}")).lines().count(), 4 + 2);
    fail(&format!("top {inspect} 31.7"), b"", 1, "no connection matches 31.7");
    fail(&format!("top {inspect} 1.2.3"), b"", 2, "expected a connection id");
    fail(&format!("top {inspect} x/../y"), b"", 2, "expected a connection id");
}

#[test]
fn a_player_is_found_by_the_user_id_in_the_token() {
    let folder = scratch_folder("token");
    let public = text(&format!("keygen {folder}/server.key"));
    text(&format!("keygen --kind token {folder}/token.key"));
    let (server, inspect) = serve(&format!("--key {folder}/server.key --token-key {folder}/token.key"));
    let (key, user) = (public.split_whitespace().last().unwrap(), u64::MAX - 1);
    let token = text(&format!(
        "token --token-key {folder}/token.key --server-key {key} --server {} --user-id {user}",
        server.address
    ));
    std::fs::write(format!("{folder}/token"), token).unwrap();
    let mut client = tickwire(&format!("cat {} --token {folder}/token", server.address));
    let mut client = client.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    list_when(&inspect, |all| all.len() == 1);
    assert!(text(&format!("top {inspect} {user}")).contains(&format!(", user {user}, open for")));
    client.kill().and_then(|()| client.wait()).unwrap();
}

#[test]
fn a_trace_is_fetched_on_request_and_left_behind_by_a_connection_that_fails() {
    let (folder, own) = (scratch_folder("traces"), scratch_folder("fetched"));
    let (server, inspect) = serve(&format!("--timeout 3s --trace-dir {folder}"));
    let player = players(&server, 1);
    let id = list_when(&inspect, |all| all.len() == 1)[0]["id"].as_str().unwrap().to_owned();
    let record = |flags: &str| text(&format!("record {inspect} {id} {flags}"));
    record(&format!("--duration 1s --output {own}/first.twtrace"));
    assert!(text(&format!("trace {own}/first.twtrace")).ends_with("first.html\n"));
    fail(&format!("record {inspect} {id} --output {own}/first.twtrace"), b"", 1, "cannot create");
    list_when(&inspect, |all| all[0]["is_recorded"] == false);
    record("--detach");
    list_when(&inspect, |all| all[0]["is_recorded"] == true);
    player.signal(Signal::KILL);
    let left = eventually(|| {
        let file = std::fs::read_dir(&folder).unwrap().next().ok_or("no trace")?.unwrap();
        Some(std::fs::read_to_string(file.path()).unwrap())
            .filter(|trace| trace.ends_with("\"timed_out\"}\n"))
            .ok_or("unfinished".into())
    });
    record(&format!("--output {own}/second.twtrace"));
    assert!(
        std::fs::read_to_string(format!("{own}/second.twtrace"))
            .unwrap()
            .ends_with(left.split_once('\n').unwrap().1)
    );
    fail(&format!("record {inspect} {id}"), b"", 1, "no connection matches");
}

fn status(address: &str, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(format!("{request}\r\n\r\n").as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap()[9..12].to_owned()
}

#[test]
fn nothing_about_players_is_served_unless_asked_for_or_to_a_web_page() {
    let mut server = Daemon::start("serve --max-connections 8 --metrics 0");
    let metrics = server.logged("metrics on http://").replace("/metrics", "");
    fail(&format!("top {metrics}"), b"", 1, "is not a server's --inspect address");
    assert!(!server.terminate().1.contains("tickwire top"));
    fail(&format!("top {metrics}"), b"", 1, "was the server started with --inspect?");
    fail("serve --listen 0 --inspect 0 --trace-dir /no/such/folder", b"", 2, "is not a folder");

    let (_server, inspect) = serve("");
    for (request, expected) in [
        ("GET /connections HTTP/1.1\r\nHost: localhost:1", "200"),
        ("GET /connections?find=[::1]:5 HTTP/1.1\r\nHost: [::1]:1", "200"),
        ("GET /connections HTTP/1.1\r\nHost: rebound.example", "403"),
        ("GET /connections?limit=1001 HTTP/1.1", "400"),
        ("POST /connections/0.0/trace HTTP/1.1", "404"),
        ("PUT /connections/4294967295.99999999/trace HTTP/1.1", "404"),
        ("CONNECT localhost:1 HTTP/1.1", "404"),
        ("OPTIONS * HTTP/1.1", "404"),
    ] {
        assert_eq!(status(&inspect, request), expected, "{request}");
    }
}

#[test]
fn a_servers_text_stays_text() {
    let (server, inspect) = serve("");
    let _player = players(&server, 1);
    list_when(&inspect, |all| all.len() == 1);
    let body = text(&format!("top {inspect} --json")).replace("127.1.0.1", "\\u001b[2J");
    let mock = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = mock.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut stream = mock.accept().unwrap().0;
        assert!(stream.read(&mut [0; 1000]).unwrap() > 0);
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
    assert!(text(&format!("top {address}")).contains("\\u{1b}[2J"));
}

/// `script` gives it a terminal.
#[test]
fn on_a_terminal_keys_open_a_connection_and_write_its_trace() {
    let ((server, inspect), folder) = (serve(""), scratch_folder("live"));
    let _player = players(&server, 1);
    list_when(&inspect, |all| all.len() == 1);
    let line = format!("stty rows 24 cols 120; exec {} top {inspect}", env!("CARGO_BIN_EXE_tickwire"));
    let mut script = Command::new("script");
    script
        .args(["-qefc", &line, "/dev/null"])
        .current_dir(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let Ok(mut top) = script.spawn() else { return assert!(std::env::var_os("CI").is_none()) };
    let (mut screen, mut seen) = (std::io::BufReader::new(top.stdout.take().unwrap()).bytes(), Vec::new());
    for (keys, expected) in [
        ("", "q quit"),
        ("\r", "last heard"),
        ("r", "being recorded"),
        ("w", "tickwire trace tickwire-"),
        ("q", "\x1b[?1049l"),
    ] {
        top.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        while !seen.ends_with(expected.as_bytes()) {
            seen.push(screen.next().expect(expected).unwrap());
            assert!(seen.len() < 200_000, "{expected}: {}", String::from_utf8_lossy(&seen));
        }
    }
    assert!(top.wait().unwrap().success());
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 1);
}
