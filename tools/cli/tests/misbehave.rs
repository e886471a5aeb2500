//! `tickwire load --misbehave`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use serde_json::Value;
use support::{Daemon, fail, json_report, load, run, scratch};

/// Radon gives up after a few resends, which a busy machine could bring about.
const SERVE: &str = "serve --max-connections 64 --radon-max-resends 255";
const KINDS: [&str; 3] = ["vanish", "crawl", "deaf"];
const TWO_OF_EACH: &str = "--misbehave vanish=2 --misbehave Crawl=2 --misbehave DEAF=1 --misbehave deaf=1";

fn count(report: &Value, kind: &str, field: &str) -> u64 {
    report["misbehaving"][kind][field].as_u64().unwrap_or_else(|| panic!("no {kind}.{field}: {report}"))
}

#[track_caller]
fn assert_two_of_each_connected(report: &Value) {
    for kind in KINDS {
        assert_eq!(["clients", "connected"].map(|field| count(report, kind, field)), [2, 2], "{report}");
    }
}

#[test]
fn only_healthy_clients_are_counted_in_each_scenario_and_protocol() {
    for protocol in ["native", "raknet", "radon"] {
        let echo = Daemon::start(&format!("{SERVE} --protocol {protocol}"));
        let world = Daemon::start(&format!("{SERVE} --protocol {protocol} --app world"));
        let common = format!("--protocol {protocol} --clients 2 --duration 600ms {TWO_OF_EACH}");
        let scenarios = ["echo --rate 50", "idle", "churn", "bulk --size 20000"];
        for scenario in &scenarios[..if protocol == "radon" { 2 } else { 4 }] {
            let report = load(&echo.address, &format!("{common} --scenario {scenario}"));
            assert!(report["clients"] == 2 && report["received"] == report["sent"], "{report}");
            assert!(report["connections"] == 2 || *scenario == "churn", "{report}");
            assert_two_of_each_connected(&report);
        }
        let report = load(&world.address, &format!("{common} --scenario tick"));
        assert_eq!(report["offered"], 36, "{report}");
        assert_two_of_each_connected(&report);
    }
}

#[test]
fn a_deaf_client_sends_without_answers_until_the_server_closes_it() {
    let server = Daemon::start(&format!("{SERVE} --stall-timeout 2s"));
    // It turns deaf after a third, which leaves five times the stall timeout.
    let arguments = "--clients 1 --size 4000 --duration 15s --misbehave deaf=1";
    let report = load(&server.address, arguments);
    assert!(count(&report, "deaf", "sent") > count(&report, "deaf", "received") + 64, "{report}");
    assert_eq!(count(&report, "deaf", "closed"), 1, "{report}");
    assert_eq!(report["misbehaving"]["deaf"]["reasons"]["reliable messages made no progress"], 1);
}

#[test]
fn a_crawling_client_gets_only_what_its_link_carries() {
    let server = Daemon::start(SERVE);
    // Each client sends 4 Mbit/s.
    let report =
        load(&server.address, "--clients 1 --rate 500 --size 1000 --duration 3s --misbehave crawl=1");
    assert_eq!(report["received"], report["sent"]);
    assert!(count(&report, "crawl", "received") < 1200, "{report}");
}

#[test]
fn a_vanished_client_does_not_close_its_connection() {
    let server = Daemon::start("serve --max-connections 2 --timeout 10m");
    load(&server.address, "--scenario idle --clients 1 --duration 600ms --misbehave vanish=1");
    fail(&format!("load {} --scenario idle --clients 2", server.address), b"", 1, "the server is full");
}

#[test]
fn a_full_server_denies_the_misbehaving_clients_and_the_run_goes_on() {
    let server = Daemon::start("serve --max-connections 3");
    let report = load(&server.address, "--scenario idle --clients 2 --duration 300ms --misbehave deaf=3");
    assert_eq!(["connected", "failed_dials", "closed"].map(|field| count(&report, "deaf", field)), [1, 2, 0]);
    assert_eq!(report["misbehaving"]["deaf"]["reasons"]["denied: the server is full"], 2);
}

#[test]
fn generators_divide_them_and_their_reports_add_up() {
    let server = Daemon::start(SERVE);
    let scenario = scratch(
        "misbehave.toml",
        r#"clients = 4
        stage = [{ duration = "600ms", clients = 4 }]
        group = [
            { name = "wired", stream = [{ rate = 50 }] },
            { name = "mobile", link = { delay = "5ms" }, session = "100ms", stream = [{ in_flight = 2 }] },
        ]"#,
    );
    let generator = |index: usize, flags: &str| {
        let arguments = format!("--scenario {scenario} --generators 2 --index {index} {flags}");
        load(&server.address, &arguments)
    };
    let parts = [0, 1].map(|index| generator(index, TWO_OF_EACH));
    let files = [0, 1].map(|index| scratch(&format!("misbehave-{index}.json"), parts[index].to_string()));
    let merged = json_report(&format!("report {}", files.join(" ")));
    assert_eq!(merged["clients"], 4);
    assert_two_of_each_connected(&merged);
    for kind in KINDS {
        assert_eq!(
            count(&merged, kind, "sent"),
            parts.iter().map(|part| count(part, kind, "sent")).sum::<u64>()
        );
    }

    let page = files[0].replace(".json", ".html");
    let text = String::from_utf8(run(&format!("report {} --report {page}", files.join(" ")), b"").stdout);
    assert!(text.unwrap().contains("  crawl      2 clients, 2 connected"));
    assert!(std::fs::read_to_string(page).unwrap().contains("<td>crawl</td><td>2</td><td>2</td>"));

    let plain = generator(1, "").to_string();
    assert!(!plain.contains("misbehaving"), "{plain}");
    fail(&format!("report {} {}", files[0], scratch("plain.json", plain)), b"", 2, "another test");
}

#[test]
fn bad_values_are_wrong_usage() {
    let cases = [
        ("mute=1", "vanish, crawl and deaf"),
        ("deaf", "expected vanish=N"),
        ("deaf=0", "from 1 to 10000000"),
        ("deaf=few", "from 1 to 10000000"),
        ("deaf=10000001", "from 1 to 10000000"),
        ("deaf=10000000", "at most 10000000 clients"),
        ("crawl=16384 --misbehave crawl=1", "the limit is 16384"),
    ];
    let server = Daemon::start(SERVE);
    for (value, message) in cases {
        fail(&format!("load {} --misbehave {value}", server.address), b"", 2, message);
    }
}

#[test]
fn the_apps_serve_the_others_in_full_beside_a_crowd_that_has_stopped() {
    let echo = Daemon::start(SERVE);
    let report = load(&echo.address, "--clients 3 --size 1000 --duration 2s --misbehave deaf=12");
    assert!(report["sent"].as_u64() > Some(0) && report["received"] == report["sent"], "{report}");
    assert_eq!(count(&report, "deaf", "closed"), 0, "{report}");
    let world = Daemon::start(&format!("{SERVE} --app world"));
    let report = load(&world.address, "--scenario tick --clients 4 --duration 3s --misbehave vanish=60");
    assert_eq!((&report["connections"], count(&report, "vanish", "connected")), (&4.into(), 60), "{report}");
}
