//! The commands as scripts see them.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use support::{Daemon, fail, load, run, succeed, tickwire};

const SERVE: &str = "serve --max-connections 64";

#[test]
fn the_demo_reports_what_it_measured() {
    // The exit status is not checked, because a busy machine can stall the demo.
    let report = String::from_utf8(run("demo --clients 20 --duration 1s", b"").stdout).unwrap();
    assert!(report.contains("20 connections, 0 dropped") && report.contains("of 700 expected"), "{report}");
}

#[test]
fn each_echo_scenario_gets_back_all_that_it_sent() {
    for flags in ["--io auto", "--io mmsg --shards 2 --security checksum"] {
        let server = Daemon::start(&format!("{SERVE} {flags}"));
        for scenario in ["echo", "echo --rate 50 --size 1000 --mode reliable", "bulk", "churn"] {
            let report =
                load(&server.address, &format!("{flags} --clients 4 --duration 500ms --scenario {scenario}"));
            assert!(
                report["sent"].as_u64() > Some(0) && report["latency_ms"]["p50"].as_f64() > Some(0.0),
                "{report}"
            );
            assert_eq!([&report["received"], &report["expected"]], [&report["sent"]; 2]);
            assert!(!scenario.contains("--rate") || report["sent"] == 100, "{report}");
            assert_eq!(report["connections"] == 4, scenario != "churn", "{report}");
        }
    }
}

#[test]
fn tick_expects_what_the_world_sends_and_idle_only_stays() {
    let server = Daemon::start(&format!("{SERVE} --app world"));
    let report = load(&server.address, "--scenario tick --clients 10 --duration 2s");
    assert_eq!([&report["clients"], &report["sent"], &report["expected"]], [10, 600, 700]);
    assert!(report["seconds"] == 2.0 && report["received"].as_u64() > Some(0), "{report}");
    let report = load(&server.address, "--scenario idle --clients 10 --duration 100ms");
    assert_eq!([&report["connections"], &report["sent"], &report["received"]], [10, 0, 0]);
}

#[test]
fn cat_leaves_bytes_untouched_in_every_mode() {
    let server = Daemon::start(SERVE);
    for mode in ["unreliable", "unreliable-sequenced", "reliable", "reliable-ordered", "reliable-sequenced"] {
        let output = succeed(
            &format!("cat {} --mode {mode} --channel 31", server.address),
            b"one\r\n\n\xff\0\x1b\nno newline",
        );
        assert_eq!(output, b"one\r\n\n\xff\0\x1b\nno newline\n", "{mode}");
    }
}

#[test]
fn cat_waits_when_full_and_loses_nothing_through_a_bad_relay() {
    let server = Daemon::start(SERVE);
    let relay = Daemon::start(&format!(
        "relay {} --loss 5% --delay 1ms --duplicate 5% --reorder 5% --reorder-by 3ms --corrupt 1%",
        server.address
    ));
    let lines = (0..60_000)
        .map(|number| format!("{number:8}").repeat(if number % 20_000 == 0 { 40_000 } else { 5 }) + "\n");
    let input = lines.collect::<String>().into_bytes();
    assert!(succeed(&format!("cat {} --linger 3s", relay.address), &input) == input);
}

#[test]
fn cat_sends_and_prints_each_line_at_once() {
    let server = Daemon::start(SERVE);
    let mut cat = tickwire(&format!("cat {} --linger 0s", server.address))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) =
        (cat.stdin.take().unwrap(), BufReader::new(cat.stdout.take().unwrap()).lines());
    for line in ["ping", "pong"] {
        writeln!(input, "{line}").unwrap();
        assert_eq!(output.next().unwrap().unwrap(), line);
    }
    drop(input);
    assert!(cat.wait().unwrap().success());
}

#[test]
fn the_relay_adds_its_delay_in_each_direction() {
    let server = Daemon::start(SERVE);
    let relay = Daemon::start(&format!("relay {} --delay 30ms", server.address));
    let report = load(&relay.address, "--clients 2 --rate 20 --duration 500ms");
    assert!(report["received"] == 20 && report["latency_ms"]["p50"].as_f64() >= Some(60.0), "{report}");
}

#[test]
fn wrong_usage_exits_with_2_and_a_failure_with_1() {
    let server = Daemon::start("serve --max-connections 2");
    let address = &server.address;
    fail("serve --shards 0", b"", 2, "invalid `shards`");
    fail("serve --listen nonsense", b"", 2, "cannot resolve");
    fail("demo --duration 10", b"", 2, "500ms, 10s or 2m");
    fail("relay 127.0.0.1:9 --loss 5", b"", 2, "5% or 0.05");
    fail(&format!("load {address} --mode reliable --size 1341"), b"", 2, "1340");
    fail(&format!("load {address} --scenario tick --rate 5"), b"", 2, "--rate");
    fail(&format!("serve --listen {address}"), b"", 1, "already in use");
    fail(&format!("cat {address} --security checksum"), b"", 1, "another security setting");
    let too_long = [&b"fine\n"[..], &[b'x'; 1341]].concat();
    assert_eq!(
        fail(&format!("cat {address} --mode reliable"), &too_long, 1, "line 2 is longer than 1340"),
        b"fine\n"
    );
    fail(&format!("load {address} --clients 3"), b"", 1, "the server is full");
}

#[test]
fn keys_and_tokens_guard_a_server() {
    let folder = format!("{}/keys-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    std::fs::create_dir_all(&folder).unwrap();
    let public = String::from_utf8(succeed(&format!("keygen {folder}/server"), b"")).unwrap();
    succeed(&format!("keygen {folder}/tokens --kind token"), b"");
    assert_eq!(succeed(&format!("keygen {folder}/server --show-public"), b""), public.as_bytes());
    assert!(
        ["server", "tokens"].iter().all(|file| std::fs::metadata(format!("{folder}/{file}"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777
            == 0o600)
    );
    fail(&format!("keygen {folder}/server"), b"", 2, "exists");
    fail(&format!("serve --key {folder}/tokens"), b"", 2, "expected a server key");

    let server = Daemon::start(&format!("{SERVE} --key {folder}/server --token-key {folder}/tokens"));
    let (address, keys) = (&server.address, format!("--token-key {folder}/tokens --server-key {public}"));
    let token = succeed(&format!("token {keys} --server {address} --user-id 7 --expires-in 1h"), b"");
    let as_powershell_saves_it: Vec<u8> =
        [0xFF, 0xFE].into_iter().chain(token.iter().flat_map(|&byte| [byte, 0])).collect();
    std::fs::write(format!("{folder}/token"), as_powershell_saves_it).unwrap();
    let with_token = format!("cat {address} --token {folder}/token");
    assert_eq!(succeed(&with_token, b"in\n"), b"in\n");
    fail(&with_token, b"", 1, "already been used");
    fail(&format!("cat {address}"), b"", 1, "requires a connect token");
    fail(&format!("cat {address} --server-key {}", "1".repeat(64)), b"", 1, "does not have the pinned key");
    assert_eq!(
        load(address, &format!("{keys} --clients 5 --scenario idle --duration 10ms"))["connections"],
        5
    );
    std::fs::remove_dir_all(folder).unwrap();
}
