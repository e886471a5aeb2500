//! A broken or partial run never passes, and only what was sent and never arrived is lost.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::io::{BufReader, read_to_string};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use support::{Daemon, fail, run, scratch, succeed, tickwire};

const SERVE: &str = "serve --max-connections 64";
/// For runs whose point is not the verdict on a machine that may itself stand still.
const TOLERANT: &str = "--threshold stall<1m";

fn signal(process: &Daemon, signal: Signal) {
    kill_process(Pid::from_child(&process.child), signal).unwrap();
}

/// Starts `load`, and returns once `words` are in its progress.
fn start(address: &str, flags: &str, words: &str) -> Daemon {
    let mut command = tickwire(&format!("load {address} --json {flags}"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let output = BufReader::new(child.stdout.take().unwrap());
    let mut load = Daemon { child, output, address: String::new() };
    load.logged(words);
    load
}

fn finish(mut load: Daemon) -> (Option<i32>, Value) {
    let report = read_to_string(&mut load.output).unwrap();
    (load.child.wait().unwrap().code(), serde_json::from_str(&report).expect("there is a report"))
}

fn outcome(arguments: &str) -> (Option<i32>, Value) {
    let output = run(&format!("{arguments} --json"), b"");
    let errors = String::from_utf8_lossy(&output.stderr);
    (output.status.code(), serde_json::from_slice(&output.stdout).expect(&errors))
}

#[track_caller]
fn assert_failed((status, report): &(Option<i32>, Value), reason: &str) {
    assert_eq!(*status, Some(1), "{}", report["failures"]);
    assert_eq!(report["verdict"], "failed");
    assert!(report["failures"].to_string().contains(reason), "{}", report["failures"]);
}

fn in_parallel<T: Sync>(cases: &[T], test: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| cases.iter().for_each(|case| _ = scope.spawn(|| test(case))));
}

#[test]
fn a_run_whose_server_is_killed_fails() {
    let cases = [("native", "idle"), ("native", "churn"), ("raknet", "idle"), ("radon", "idle")];
    in_parallel(&cases, |(protocol, scenario)| {
        let server = Daemon::start(&format!("{SERVE} --protocol {protocol}"));
        let flags = format!("--protocol {protocol} --scenario {scenario} --clients 2 --duration 3s");
        let load = start(&server.address, &flags, "of 3s");
        signal(&server, Signal::KILL);
        assert_failed(&finish(load), "");
    });
}

#[test]
fn a_run_whose_server_freezes_fails() {
    in_parallel(&["echo", "echo --mode unreliable", "idle"], |scenario| {
        let server = Daemon::start(SERVE);
        let load =
            start(&server.address, &format!("--scenario {scenario} --clients 1 --duration 6s"), "of 6s");
        signal(&server, Signal::STOP);
        sleep(Duration::from_secs(4));
        signal(&server, Signal::CONT);
        let outcome = finish(load);
        assert_failed(&outcome, "no answer came");
        assert_failed(
            &self::outcome(&format!(
                "report {}",
                scratch(scenario.replace(' ', "").as_str(), outcome.1.to_string())
            )),
            "no answer came",
        );
    });
}

#[test]
fn ticks_that_a_frozen_world_skipped_are_not_lost() {
    let server = Daemon::start(&format!("{SERVE} --app world"));
    let load = start(&server.address, "--scenario tick --clients 2 --duration 4s", "of 4s");
    signal(&server, Signal::STOP);
    sleep(Duration::from_secs(2));
    signal(&server, Signal::CONT);
    let outcome = finish(load);
    assert_failed(&outcome, "did not send");
    let count = |field: &str| outcome.1[field].as_u64().unwrap();
    assert_eq!([count("expected"), count("lost")], [280, 0], "{}", outcome.1["modes"]);
    assert_eq!(count("received") - count("unsolicited") + count("unsent"), 280);
}

#[test]
fn a_slow_link_loses_nothing() {
    let cases = [("echo", "--mode unreliable --rate 20"), ("world", "--scenario tick")];
    in_parallel(&cases, |(app, flags)| {
        let server = Daemon::start(&format!("{SERVE} --app {app}"));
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
        // The delay keeps it closing until the second signal comes.
        let relay = Daemon::start(&format!("relay {} --delay 100ms", server.address));
        let load = start(&relay.address, &format!("--clients 2 --rate 10 --duration 5m {flags}"), "of 300s");
        signal(&load, Signal::TERM);
        sleep(Duration::from_millis(5));
        signal(&load, Signal::TERM);
        assert_failed(&finish(load), "ended early");
    });
}

#[test]
fn a_later_signal_ends_the_process() {
    let server = Daemon::start(SERVE);
    let mut load = start(&server.address, "--clients 1 --duration 5m", "of 300s");
    signal(&server, Signal::STOP);
    while load.child.try_wait().unwrap().is_none() {
        signal(&load, Signal::TERM);
        sleep(Duration::from_millis(100));
    }
    assert_eq!(read_to_string(&mut load.output).unwrap(), "", "it did not wait for the server");
}

#[test]
fn a_generator_passes_its_part_and_report_wants_all_parts() {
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
fn the_thresholds_of_a_scenario_file_travel_with_its_results() {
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
fn clients_that_are_turned_away_fail_a_run_unless_a_threshold_allows_them() {
    let scenario = "clients = 2\nstage = [{ duration = '0s', clients = 3 }, { duration = '2s', clients = 3 }]\n[[group]]";
    let file = scratch("away.toml", scenario);
    in_parallel(&[("", 1), ("--threshold dropped<2", 0)], |(flags, status)| {
        let server = Daemon::start("serve --max-connections 2");
        let (found, report) = outcome(&format!("load {} --scenario {file} {flags}", server.address));
        assert_eq!((found, &report["failed_dials"]), (Some(*status), &1.into()), "{report}");
    });
}

#[test]
fn a_run_against_the_wrong_app_fails() {
    let server = Daemon::start(&format!("{SERVE} --app world"));
    let load = format!("load {} --mode unreliable --rate 50 --clients 1 --duration 200ms", server.address);
    assert_failed(&outcome(&load), "none of the 10 expected");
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
    let flags = format!("--scenario idle --clients 1 --duration 500ms --search 2 {TOLERANT}");
    let load = start(&server.address, &flags, "1 clients pass");
    signal(&server, Signal::KILL);
    assert_failed(&finish(load), "stopped answering");
}

#[test]
fn the_demo_loses_nothing_and_fails_if_it_is_cut_short() {
    let report = String::from_utf8(run("demo --clients 50 --duration 350ms", b"").stdout).unwrap();
    assert_eq!(report.matches(" 0.00% lost").count(), 2, "{report}");

    let mut child = tickwire("demo --clients 2 --duration 5m").stdout(Stdio::piped()).spawn().unwrap();
    let output = BufReader::new(child.stdout.take().unwrap());
    let mut demo = Daemon { child, output, address: String::new() };
    demo.line();
    signal(&demo, Signal::TERM);
    assert!(read_to_string(&mut demo.output).unwrap().contains("ended early"));
    assert_eq!(demo.child.wait().unwrap().code(), Some(1));
}
