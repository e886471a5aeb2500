//! The files that each release has stored open whole. Each folder in `tests/released` has those of one.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use serde_json::Value;
use support::{Daemon, scratch, succeed};
use tickwire::Decryptor;
use tickwire_load::{Report, Scenario};

const RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];

fn path(release: &str, name: &str) -> String {
    format!("{}/../../tests/released/{release}/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn text(release: &str, name: &str) -> String {
    std::fs::read_to_string(path(release, name)).unwrap()
}

fn output(arguments: &str) -> String {
    String::from_utf8(succeed(arguments, b"")).unwrap()
}

#[test]
fn the_keys_of_0_1_0_are_the_same_keys() {
    let [key, token_key] = ["server-key.txt", "token-key.txt"].map(|name| path("0.1.0", name));
    let public_key = text("0.1.0", "public-key.txt");
    assert_eq!(output(&format!("keygen {key} --show-public")), public_key);
    let parsed: tickwire::TokenKey = text("0.1.0", "token-key.txt").parse().unwrap();
    assert_eq!(parsed.to_secret_string().trim(), text("0.1.0", "token-key.txt").trim());

    let server = Daemon::start(&format!("serve --max-connections 8 --key {key} --token-key {token_key}"));
    let address = &server.address;
    let token = output(&format!(
        "token --token-key {token_key} --user-id 1 --server {address} --server-key {public_key}"
    ));
    assert_eq!(
        succeed(&format!("cat {address} --token {}", scratch("token", token)), b"hello\n"),
        b"hello\n"
    );
}

fn settings(toml: &str) -> Vec<&str> {
    toml.lines().filter(|line| line.contains(" = ") && !line.starts_with('#')).collect()
}

/// `defaults.toml` is what `tickwire config` printed, and `changed.toml` the same with other values.
#[test]
fn every_setting_keeps_its_value_and_the_server_starts() {
    for (release, name) in
        RELEASES.into_iter().flat_map(|release| [(release, "defaults.toml"), (release, "changed.toml")])
    {
        let (old, new) = (text(release, name), output(&format!("config --config {}", path(release, name))));
        let (mut missing, kept) = (settings(&old), settings(&new));
        assert!(missing.len() > 20);
        missing.retain(|line| !kept.contains(line));
        assert_eq!(missing, [""; 0], "{release}/{name}");
        let server = Daemon::start(&format!("serve --config {}", path(release, name)));
        assert!(server.address.starts_with("127.0.0.1:"));
    }
}

/// Each has every key that its release knew.
#[test]
fn scenarios_run_with_all_their_groups_and_thresholds() {
    let server = Daemon::start("serve --max-connections 64");
    for release in RELEASES {
        let file = path(release, "scenario.toml");
        let report = support::load(&server.address, &format!("--quiet --scenario {file}"));
        let groups = report["detail"]["groups"].as_array().unwrap();
        assert_eq!(groups.len(), text(release, "scenario.toml").matches("[[group]]").count());
        assert!(report["received"] != 0 && Scenario::from_file(&file).unwrap().thresholds().len() == 2);
    }
}

/// Those of 0.1.0, which are migrated, are in the load tester's tests.
#[test]
fn a_load_report_reads_back_the_same() {
    let saved = text("0.2.0", "report.json");
    let again = Report::from_json(&saved).unwrap().to_json();
    let [saved, again] = [saved, again].map(|json| serde_json::from_str::<Value>(&json).unwrap());
    assert_eq!(again["detail"], saved["detail"]);
}

#[test]
fn a_key_log_opens() {
    assert_eq!(Decryptor::new(&text("0.2.0", "key-log.txt")).unwrap().connections(), 1);
}
