//! Saved results: those of 0.1.0 open and mean the same, and damaged ones are refused.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use serde_json::{Value, json};
use tickwire_load::{Report, Scenario, Verdict};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reports-0.1.0");

fn text(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{name}.json")).unwrap()
}

fn changed(name: &str, change: impl FnOnce(&mut Value)) -> Result<Report, tickwire_load::Error> {
    let mut saved: Value = serde_json::from_str(&text(name)).unwrap();
    change(&mut saved["detail"]);
    Report::from_json(&saved.to_string())
}

/// Whether `new` has all that `old` has, but for the number of the format.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (_, Value::Object(old)) => old.iter().all(|(key, old)| key == "format" || keeps(&new[key], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn every_figure_of_0_1_0_is_kept() {
    let cases = [
        ("tick", Verdict::Passed, 0.0),
        ("echo", Verdict::Passed, 0.0),
        ("idle", Verdict::Passed, 0.0),
        ("groups-0", Verdict::Partial, 0.0),
        ("groups-1", Verdict::Partial, 0.25),
        ("interrupted", Verdict::Failed, 0.0),
        ("dropped", Verdict::Failed, 0.0),
    ];
    for (name, verdict, loss) in cases {
        let report = Report::from_json(&text(name)).unwrap();
        let [new, old] = [report.to_json(), text(name)].map(|json| serde_json::from_str(&json).unwrap());
        assert!(keeps(&new, &old), "{new}\n{old}");
        assert_eq!((report.verdict(), report.counts().loss()), (verdict, loss), "{name}");
        assert_eq!(report.is_complete(), verdict == Verdict::Passed, "{name}");
        assert_eq!(Report::from_json(&report.to_json()).unwrap(), report);
    }
}

#[test]
fn the_generators_of_0_1_0_add_up_as_they_did_and_their_scenario_opens() {
    let mut merged =
        Report::from_json(&format!("{}a log line\n{}", text("groups-0"), text("groups-1"))).unwrap();
    merged.add_thresholds(Scenario::from_file(format!("{FOLDER}/groups.toml")).unwrap().thresholds());
    let shown = merged.to_string();
    for line in ["78 of 88 expected", "12.50% lost", "p50 2.67 ms, p99 51.07 ms", "met: p99<1s", "passed"] {
        assert!(shown.contains(line), "{shown}");
    }
}

#[test]
fn results_that_powershell_saved_as_utf_16_are_read() {
    let path = format!("{}/{}-utf-16.json", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let saved = format!("\u{feff}{}", text("echo").replace('\n', "\r\n"));
    std::fs::write(&path, saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert_eq!(Report::from_file(path).unwrap(), Report::from_json(&text("echo")).unwrap());
}

#[test]
fn a_surplus_hides_no_loss_of_another_mode_group_or_generator() {
    let add_surplus = |mode: &'static str| {
        changed("groups-0", |detail| detail["groups"][0]["modes"][mode]["received"] = json!(99)).unwrap()
    };
    for mut merged in ["unreliable", "reliable-ordered"].map(add_surplus) {
        merged.merge(&Report::from_json(&text("groups-1")).unwrap()).unwrap();
        assert_eq!(merged.counts().loss(), 10.0 / 88.0);
    }
}

#[test]
fn a_stall_is_found_in_the_time_series_of_0_1_0() {
    let frozen = changed("echo", |detail| {
        let (busy, mut still) = (detail["timeline"][0].clone(), detail["timeline"][0].clone());
        still["received"] = json!(0);
        detail["timeline"] = json!([busy, still, still, still, busy]);
        detail["groups"][0]["latency"] = json!([[500, 19], [4_000_000, 1]]);
    });
    assert_eq!(
        frozen.map(|report| (report.verdict(), report.longest_stall().as_secs())).unwrap(),
        (Verdict::Failed, 3)
    );
}

#[test]
fn results_that_are_too_large_or_do_not_add_up_are_refused() {
    let refused = |pointer: &str, value: Value, problem: &str| {
        let error = changed("echo", |detail| *detail.pointer_mut(pointer).unwrap() = value).unwrap_err();
        assert!(error.to_string().contains(problem), "{pointer}: {error}");
    };
    let group = serde_json::from_str::<Value>(&text("idle")).unwrap()["detail"]["groups"][0].take();
    refused("/groups", json!(vec![group; 10_001]), "limit of 10000");
    refused("/groups/0/latency", json!(vec![[1, 1]; 32_769]), "limit of 32768");
    refused("/timeline/0/latency", json!(vec![[1, 1]; 32_769]), "limit of 32768");
    [json!([]), json!([0, 0]), json!([1])]
        .into_iter()
        .for_each(|parts| refused("/parts", parts, "generators"));
    refused("/seconds", json!(-1), "no length");
    refused("/format", json!(99), "newer");
    assert!(Report::from_json(&text("echo").replace("reliable-ordered", "lossy")).is_err());
    let twice = Report::from_json(&(text("dropped") + &text("echo")));
    assert!(twice.unwrap_err().to_string().contains("several runs"));
}

#[test]
fn the_largest_numbers_overflow_nothing() {
    let report = changed("groups-1", |detail| {
        (detail["seconds"], detail["peak"]) = (json!(1e300), json!(u64::MAX));
        detail["groups"][0]["latency"] = json!([[u64::MAX, u64::MAX], [1, u64::MAX], [1, u64::MAX]]);
        detail["groups"][0]["modes"]["unreliable"]["expected"] = json!(u64::MAX);
    });
    let report = report.unwrap();
    assert_eq!([0.4, 0.6].map(|share| report.latency(share).unwrap().as_secs()), [0, 3600]);
    assert!(
        [report.to_string(), report.to_json(), report.to_html(&[])]
            .iter()
            .all(|text| text.contains("failed"))
    );
}
