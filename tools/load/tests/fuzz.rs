//! The fuzz targets for the files that the load tester reads.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::net::SocketAddr;

use tickwire::sim::Simulator;
use tickwire::{Config, Event};
use tickwire_load::{Margin, Report, Scenario};

/// Plays a scenario's start against an echo, so that its templates are written and matched.
fn play(scenario: &Scenario) -> Option<Report> {
    let (mut sim, address) = (Simulator::new(1), SocketAddr::from(([192, 0, 2, 1], 7777)));
    let mut server = sim.server(address, Config::default().max_connections(4)).unwrap();
    let test = scenario.against(address, Config::default()).ok()?;
    let echo = |sim: &mut Simulator| {
        for event in &server.poll()? {
            let Event::Message(message) = event else { continue };
            _ = server.send(message.connection(), message.delivery(), message.bytes());
        }
        server.flush();
        if sim.now().as_millis() < 200 { Ok(()) } else { Err(tickwire::Error::NotConnected) }
    };
    test.simulate(&mut sim, echo).ok()
}

tickwire_fuzz::target!(fuzz_scenario_files, |text: &str| {
    // A scenario can name other files, and there are none in this folder.
    if !text.contains("\"/") && !text.contains("'/") {
        let groups = format!("clients = 2\nstage = [{{ duration = '100ms', clients = 2 }}]\n{text}");
        _ = Scenario::from_toml("missing/test.toml", text);
        _ = Scenario::from_toml("missing/test.toml", &groups).map(|scenario| play(&scenario));
    }
});

tickwire_fuzz::target!(fuzz_load_reports, |text: &str| {
    let Ok(mut report) = Report::from_json(text) else { return };
    let again = Report::from_json(&report.to_json()).unwrap();
    assert_eq!(again.to_string(), report.to_string());
    _ = report.merge(&again);
    report.set_baseline(again, Margin::default());
    assert!(!report.to_string().contains('\x1b') && !report.to_html(&[]).contains("<script"));
});
