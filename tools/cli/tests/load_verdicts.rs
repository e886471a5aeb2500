//! A broken or partial run never passes, and only what was sent and never arrived is lost.
//!
//! A test that kills or freezes the server gives the run five minutes and then interrupts it. With a
//! short run, a busy machine could let the run end before the server is touched.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::io::read_to_string;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use support::{Daemon, fail, in_parallel, outcome, run, scratch, succeed};

const SERVE: &str = "serve --max-connections 64";
/// Keeps a run from failing when a busy machine pauses it.
const TOLERANT: &str = "--threshold stall<1m";
/// Keeps a server that was paused from dropping the unreliable messages in its queues.
const NO_EXPIRY: &str = "--unreliable-expiry 1m";

/// Starts `load`, and returns once `words` are in its progress.
fn start(address: &str, flags: &str, words: &str) -> Daemon {
    let mut load = Daemon::client(&format!("load {address} --json {flags}"));
    load.logged(words);
    load
}

fn finish(mut load: Daemon) -> (Option<i32>, Value) {
    let report = read_to_string(&mut load.output).unwrap();
    (load.child.wait().unwrap().code(), serde_json::from_str(&report).expect("there is a report"))
}

/// Starts a run that lasts until it is interrupted, and returns once it is measuring.
fn start_long(address: &str, flags: &str) -> Daemon {
    start(address, &format!("{flags} --duration 5m"), "of 300s")
}

fn interrupt(load: Daemon) -> (Option<i32>, Value) {
    load.signal(Signal::TERM);
    finish(load)
}

/// Stops the server for at least this many seconds.
fn freeze(server: &Daemon, seconds: u64) {
    server.signal(Signal::STOP);
    sleep(Duration::from_secs(seconds));
    server.signal(Signal::CONT);
}

#[track_caller]
fn assert_failed((status, report): &(Option<i32>, Value), reason: &str) {
    assert_eq!(*status, Some(1), "{}", report["failures"]);
    assert_eq!(report["verdict"], "failed");
    assert!(report["failures"].to_string().contains(reason), "{}", report["failures"]);
}

#[test]
fn a_run_ends_and_fails_when_every_connection_has_timed_out() {
    let server = Daemon::start(SERVE);
    let load = start_long(&server.address, "--scenario idle --clients 2");
    drop(server);
    assert_failed(&finish(load), "every connection was dropped");
}

#[test]
fn a_run_reports_that_its_server_was_killed() {
    let cases = [("native", "idle"), ("native", "churn"), ("raknet", "idle"), ("radon", "idle")];
    in_parallel(&cases, |(protocol, scenario)| {
        let server = Daemon::start(&format!("{SERVE} --protocol {protocol}"));
        let flags = format!("--protocol {protocol} --scenario {scenario} --clients 2");
        let mut load = start_long(&server.address, &flags);
        drop(server);
        // By its next progress line, it has read the server's last datagrams.
        load.logged("of 300s");
        let failures = interrupt(load).1["failures"].to_string();
        assert!(
            failures.contains("stopped answering") || failures.contains("dropped"),
            "{flags}: {failures}"
        );
    });
}

#[test]
fn a_run_reports_that_its_server_froze() {
    in_parallel(&["echo", "echo --mode unreliable", "idle"], |scenario| {
        let server = Daemon::start(SERVE);
        let load = start_long(&server.address, &format!("--scenario {scenario} --clients 1"));
        // An idle client notices only when its keep-alive pings, which begin after 2 s, go unanswered.
        freeze(&server, 6);
        let first = interrupt(load);
        assert_failed(&first, "no answer came");
        let saved = scratch(&scenario.replace(' ', ""), first.1.to_string());
        assert_failed(&outcome(&format!("report {saved}")), "no answer came");
    });
}

#[test]
fn ticks_that_a_frozen_world_skipped_are_not_lost() {
    let server = Daemon::start(&format!("{SERVE} --app world {NO_EXPIRY}"));
    let load = start_long(&server.address, "--scenario tick --clients 2");
    freeze(&server, 3);
    let outcome = interrupt(load);
    assert_failed(&outcome, "did not send");
    let (count, modes) = (|field: &str| outcome.1[field].as_u64().unwrap(), &outcome.1["modes"]);
    assert_eq!(count("lost"), 0, "{modes}");
    assert_eq!(count("received") - count("unsolicited") + count("unsent"), count("expected"), "{modes}");
}

#[test]
fn a_slow_link_loses_nothing() {
    let cases = [("echo", "--mode unreliable --rate 20"), ("world", "--scenario tick")];
    in_parallel(&cases, |(app, flags)| {
        let server = Daemon::start(&format!("{SERVE} --app {app} {NO_EXPIRY}"));
        let relay = Daemon::start(&format!("relay {} --delay 400ms", server.address));
        let (_, report) = outcome(&format!("load {} {flags} --clients 2 --duration 500ms", relay.address));
        let count = |field: &str| report[field].as_u64().unwrap_or(0);
        assert_eq!(count("received") - count("unsolicited") + count("unsent"), count("expected"), "{report}");
        assert!(report["lost"] == 0 && (*app == "world" || count("late") > 0), "{report}");
    });
}

#[test]
fn two_signals_at_once_cut_a_run_short_and_it_reports_and_fails() {
    in_parallel(&["", "--search --threshold dropped==0"], |flags| {
        let server = Daemon::start(SERVE);
        let load = start_long(&server.address, &format!("--clients 2 --rate 10 {flags}"));
        // A stopped process gets both signals at the moment that it continues.
        for signal in [Signal::STOP, Signal::TERM, Signal::INT, Signal::CONT] {
            load.signal(signal);
        }
        assert_failed(&finish(load), "ended early");
    });
}

#[test]
fn a_later_signal_ends_the_process() {
    let server = Daemon::start(SERVE);
    let mut load = start_long(&server.address, "--clients 1");
    server.signal(Signal::STOP);
    // The run now has unanswered messages, for which it waits when it is interrupted.
    load.logged("of 300s");
    assert!((0..600).any(|_| {
        load.signal(Signal::TERM);
        sleep(Duration::from_millis(100));
        load.child.try_wait().unwrap().is_some()
    }));
    assert_eq!(read_to_string(&mut load.output).unwrap(), "", "it did not wait for the server");
}

#[test]
fn one_generator_passes_alone_and_report_requires_all() {
    let server = Daemon::start(SERVE);
    let [first, second] = [0, 1].map(|index| {
        let flags = format!("--scenario idle --clients 2 --duration 10ms --generators 2 --index {index}");
        let part = succeed(&format!("load {} {flags} --json {TOLERANT}", server.address), b"");
        scratch(&format!("part-{index}.json"), part)
    });
    let text = fail(&format!("report {first}"), b"", 1, "1 of 2 generators");
    assert!(String::from_utf8(text).unwrap().contains("partial"));
    assert_eq!(outcome(&format!("report {first} {second}")).1["verdict"], "passed");
}

#[test]
fn a_threshold_with_no_data_is_missed() {
    let server = Daemon::start(SERVE);
    for threshold in ["loss<1%", "delivered>99%", "achieved>99%", "corrupt==0"] {
        let flags = format!("--scenario idle --clients 1 --duration 10ms --threshold {threshold}");
        fail(&format!("load {} {flags}", server.address), b"", 3, "no data");
    }
}

#[test]
fn the_thresholds_of_a_scenario_file_are_saved_with_its_results() {
    let server = Daemon::start(SERVE);
    let scenario = "thresholds = ['p50<1ns']\nclients = 1\nstage = [{ duration = '100ms', clients = 1 }]\n\
        group = [{ stream = [{ rate = 50 }] }]";
    let load = format!("load {} --json --scenario {}", server.address, scratch("own.toml", scenario));
    let (results, page) = (scratch("own.json", fail(&load, b"", 3, "p50<1ns")), scratch("own.html", ""));
    fail(&format!("report {results} --report {page}"), b"", 3, "missed: p50<1ns");
    assert!(std::fs::read_to_string(page).unwrap().contains("missed: p50&lt;1ns"));
}

#[test]
fn a_group_or_a_generator_with_no_clients_is_refused() {
    let server = Daemon::start(SERVE);
    let scenario = "clients = 2\nstage = [{ duration = '10ms', clients = 2 }]\n\
        group = [{ name = 'many', share = 99 }, { name = 'few' }]";
    let load = format!("load {}", server.address);
    fail(&format!("{load} --scenario {}", scratch("few.toml", scenario)), b"", 2, "`few` gets none");
    fail(&format!("{load} --clients 2 --generators 4 --index 3"), b"", 2, "more generators than clients");
}

#[test]
fn refused_clients_fail_a_run_unless_a_threshold_allows_them() {
    let scenario = "clients = 2\nstage = [{ duration = '0s', clients = 3 }, { duration = '2s', clients = 3 }]\n[[group]]";
    let file = scratch("away.toml", scenario);
    in_parallel(&[("", 1), ("--threshold dropped<2", 0)], |(flags, status)| {
        let server = Daemon::start("serve --max-connections 2");
        let (found, report) =
            outcome(&format!("load {} --scenario {file} {flags} {TOLERANT}", server.address));
        assert_eq!((found, &report["failed_dials"]), (Some(*status), &1.into()), "{report}");
    });
}

#[test]
fn a_run_against_the_wrong_app_fails() {
    let server = Daemon::start(&format!("{SERVE} --app world"));
    let load = format!("load {} --mode unreliable --rate 50 --clients 1 --duration 200ms", server.address);
    assert_failed(&outcome(&load), "expected messages came to");
}

#[test]
fn a_search_that_finds_nothing_prints_its_last_run() {
    let server = Daemon::start(SERVE);
    let flags = "--clients 1 --rate 50 --duration 100ms --search --threshold p50<1ns";
    let (status, report) = outcome(&format!("load {} {flags}", server.address));
    assert_eq!((status, &report["verdict"]), (Some(3), &"missed".into()));
}

#[test]
fn a_search_whose_server_is_killed_fails() {
    let server = Daemon::start(SERVE);
    let flags = format!("--scenario idle --clients 1 --duration 500ms --search {TOLERANT}");
    let load = start(&server.address, &flags, "1 clients pass");
    drop(server);
    assert_failed(&finish(load), "stopped answering");
}

#[test]
fn the_demo_loses_nothing_and_fails_if_it_is_cut_short() {
    let report = String::from_utf8(run("demo --clients 50 --duration 350ms", b"").stdout).unwrap();
    assert_eq!(report.matches(" 0.00% lost").count(), 2, "{report}");

    let mut demo = Daemon::client("demo --clients 2 --duration 5m");
    demo.line();
    demo.signal(Signal::TERM);
    assert!(read_to_string(&mut demo.output).unwrap().contains("ended early"));
    assert_eq!(demo.child.wait().unwrap().code(), Some(1));
}
