//! The Grafana dashboard and the alert rules are valid, and about metrics that a server has.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use support::{Daemon, run_tool, scrape, scratch};

const DASHBOARD: &str = include_str!("../../deploy/grafana-dashboard.json");
const ALERTS: &str = include_str!("../../deploy/alerts.yaml");

#[test]
fn the_alerts_fire_for_an_ill_server_and_not_for_a_few_ill_players() {
    let folder = env!("CARGO_MANIFEST_DIR");
    run_tool("promtool", &["check", "rules", &format!("{folder}/../deploy/alerts.yaml")]);
    run_tool("promtool", &["test", "rules", &format!("{folder}/tests/alerts.test.yaml")]);
}

#[test]
fn the_dashboards_queries_are_valid() {
    let dashboard: serde_json::Value = serde_json::from_str(DASHBOARD).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |(target, index): (&serde_json::Value, u32)| {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        serde_json::json!({"record": format!("query:{index}"), "expr": query})
    };
    let rules: Vec<_> = targets.zip(0..).map(rule).collect();
    assert!(rules.len() >= 12);
    let file =
        scratch("queries.yaml", serde_json::json!({"groups": [{"name": "all", "rules": rules}]}).to_string());
    run_tool("promtool", &["check", "rules", &file]);
}

#[test]
fn every_metric_that_they_name_is_served_and_drops_are_counted_in_one_unit() {
    let mut server = Daemon::start("serve --max-connections 8 --metrics 0");
    let metrics = scrape(&server.logged("metrics on http://"));
    let words = [DASHBOARD, ALERTS]
        .into_iter()
        .flat_map(|text| text.split(|c: char| !c.is_ascii_lowercase() && c != '_'));
    for name in words.filter(|word| word.starts_with("tickwire_")) {
        assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name}");
    }
    let reasons = |metric: &str| -> Vec<&str> {
        metrics.lines().filter_map(|line| line.strip_prefix(metric)?.split('"').nth(1)).collect()
    };
    assert_eq!(reasons("tickwire_connection_verdicts{"), tickwire::Verdict::NAMES);
    assert_eq!(
        reasons("tickwire_dropped_messages_total{").join(" "),
        "no_room stale incomplete superseded expired backlog closed"
    );
    assert_eq!(
        reasons("tickwire_dropped_total{").join(" "),
        "by_kernel malformed corrupt unknown wrong_address duplicate bad_cookie busy blocked rate_limited"
    );
}
