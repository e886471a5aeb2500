//! The manual's gate passes a sound town and stops a broken one, in the simulator and on sockets.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::time::Duration;

use support::town::{FOLDER, Fault, FaultyTown, LiveTown};
use support::{fail, in_parallel, outcome, scratch, succeed};
use tickwire::Config;
use tickwire::sim::Simulator;
use tickwire_examples::town::Town;
use tickwire_load::{Report, Scenario, Verdict};

/// Each fault, and the threshold that it must miss.
const FAULTS: [(Fault, &str); 4] = [
    (Fault::LoginsTake(Duration::from_secs(3)), "login.p99<500ms"),
    (Fault::LoginsLost, "login.failed<1%"),
    (Fault::MapsLost, "map.failed==0"),
    (Fault::StandsStill, "connect.p99<1s"),
];

fn read(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

fn simulate(seed: u64, fault: Fault) -> Report {
    let (mut sim, address) = (Simulator::new(seed), "192.0.2.1:7777".parse().unwrap());
    let mut town = FaultyTown::new(sim.server(address, Town::config()).unwrap(), fault);
    let test =
        Scenario::from_toml("town.toml", &read("town.toml")).unwrap().against(address, Config::default());
    test.unwrap().scaled_to(100).simulate(&mut sim, |_| town.update()).unwrap()
}

#[test]
fn a_sound_town_passes_and_a_seed_repeats_its_report() {
    let [first, again, other] = [1, 1, 2].map(|seed| simulate(seed, Fault::None));
    assert_eq!([first.verdict(), other.verdict()], [Verdict::Passed; 2], "{first}\n{other}");
    assert!(first.to_json() == again.to_json() && first.operation("map") != other.operation("map"));
    assert_eq!(first.operation_names(), ["connect", "login", "map", "move"]);
    let [wired, mobile] = ["wired.login", "mobile.login"].map(|name| first.operation(name).unwrap());
    assert_eq!([wired.count(), mobile.count()], [75, 25]);
    assert_eq!([wired.latency(0.5), mobile.latency(0.5)].map(|time| time.unwrap().as_millis()), [1, 80]);
}

#[test]
fn each_broken_town_misses_its_threshold_in_the_simulator() {
    in_parallel(&FAULTS, |&(fault, threshold)| {
        let mut report = simulate(1, fault);
        assert_eq!(report.verdict(), Verdict::Missed, "{report}");
        assert!(report.failures().iter().any(|failure| failure.contains(threshold)), "{report}");
        report.add_thresholds(&["p99<250ms".parse().unwrap(), "loss<1%".parse().unwrap()]);
        let is_pooled_miss = |failure: &String| failure.contains(": p99<") || failure.contains(": loss<");
        // Those who play while the server stands still do show that.
        assert!(
            fault == Fault::StandsStill || !report.failures().iter().any(is_pooled_miss),
            "the pooled figures do not show it: {report}"
        );
    });
}

#[test]
fn each_broken_town_misses_its_threshold_on_sockets() {
    let short =
        read("town.toml").replace("\"5s\"\nclients", "\"500ms\"\nclients").replace("\"10s\"", "\"2s\"");
    let file = scratch("town.toml", short.replace("bytes =", "timeout = \"3s\"\nbytes ="));
    in_parallel(&FAULTS, |&(fault, threshold)| {
        let town = LiveTown::start(fault);
        let (status, report) = outcome(&format!("load {} --scenario {file} --clients 40", town.address));
        assert!(
            status == Some(3) && report["failures"].to_string().contains(threshold),
            "{}",
            report["failures"]
        );
    });
}

#[test]
fn a_regression_of_one_operation_gives_status_3_and_chance_does_not() {
    let slower = Fault::LoginsTake(Duration::from_millis(30));
    let [old, same, new] = [(1, Fault::None), (3, Fault::None), (1, slower)].map(|(seed, fault)| {
        scratch(&format!("{seed}{}.json", fault == slower), simulate(seed, fault).to_json())
    });
    let page = scratch("regression.html", "");
    succeed(&format!("report {same} --baseline {old}"), b"");
    succeed(&format!("report {old} --baseline {new}"), b"");
    let text = fail(
        &format!("report {new} --baseline {old} --report {page}"),
        b"",
        3,
        "regressed: login p50, 1.00 → 31",
    );
    assert!(String::from_utf8(text).unwrap().contains("margin of 20% or 5ms"));
    assert!(std::fs::read_to_string(page).unwrap().contains(r#"<td class="bad">1.00 → 31"#));
    let changes = outcome(&format!("report {new} --baseline {old}")).1["baseline"]["changes"].take();
    assert_eq!(
        [&changes["mobile.login"]["p50"]["regressed"], &changes["move"]["p99"]["regressed"]],
        [true, false]
    );
    succeed(&format!("report {new} --baseline {old} --margin 50%,40ms"), b"");
    for margin in ["10", "1,5%", "fast"] {
        fail(&format!("report {new} --baseline {old} --margin {margin}"), b"", 2, "10%,2ms");
    }
    fail(&format!("report {new} --baseline {old} --report {old}"), b"", 2, "is an input");
}

#[test]
fn the_manual_prints_the_files_that_are_tested() {
    let manual = std::fs::read_to_string(format!("{FOLDER}/../../../docs/launch-gate.md")).unwrap();
    ["town.toml", "crowd.toml", "gate"]
        .into_iter()
        .for_each(|name| assert!(manual.contains(&read(name)), "{name}"));
}
