//! Servers, generators, links, tokens and storms.

use std::net::SocketAddr;

use tickwire::sim::{Link, Simulator};
use tickwire::{Config, Event, Security, TokenKey};
use tickwire_load::{Misbehavior, Preset, Report, Scenario, Verdict};

use crate::{SERVER, figures, ms, now, run, run_with, scenario, test};

const PING: &str =
    "step = [{ name = 'ping', send = 'p', expect = 'p', think = '100ms', repeat = 'forever' }]";

#[test]
fn generators_get_the_same_mix_and_their_operations_add_up() {
    let groups = format!(
        "name = 'wired'\nshare = 3\n{PING}\n[[group]]\nname = 'mobile'\nlink = {{ delay = '20ms' }}\n{PING}"
    );
    let whole = test(2, &groups).scaled_to(32).thresholds(&["ping.count>500".parse().unwrap()]);
    let parts = [0, 1, 2, 3].map(|index| run(&whole.clone().generator(index, 4), |message| now(message)).0);
    for part in &parts {
        assert_eq!([figures(part, "wired.connect")[0], figures(part, "mobile.connect")[0]], [6, 2]);
        assert_eq!(part.verdict(), Verdict::Partial, "{part}");
    }
    let merged = Report::from_json(&parts.each_ref().map(Report::to_json).join("\n")).unwrap();
    let alone = run(&whole, |message| now(message)).0;
    assert_eq!(merged.verdict(), Verdict::Passed, "{merged}");
    assert!(["ping", "mobile.ping"].iter().all(|name| merged.operation(name) == alone.operation(name)));
}

#[test]
fn each_server_gets_tokens_for_its_own_address_and_key() {
    let (mut sim, key) =
        (Simulator::new(1), format!("tickwire-token-key:{}", "7".repeat(64)).parse::<TokenKey>().unwrap());
    let (other, mut users) = ("192.0.2.2:7777".parse::<SocketAddr>().unwrap(), Vec::new());
    let config = Config::default().require_tokens([key.clone()]);
    let mut servers = [SERVER, other].map(|address| sim.server(address, config.clone()).unwrap());
    let keys = servers.each_ref().map(|server| server.public_key());
    let test = test(1, "").server(other).scaled_to(4).tokens(key, &keys);
    let report = test.simulate(&mut sim, |_| {
        for (index, server) in servers.iter_mut().enumerate() {
            for event in &server.poll()? {
                users.extend(if let Event::Connected(peer) = event {
                    peer.user_id().zip(Some(index))
                } else {
                    None
                });
            }
        }
        Ok(())
    });
    users.sort_unstable();
    assert_eq!(
        (users, figures(&report.unwrap(), "192.0.2.2:7777.connect")[0]),
        (vec![(0, 0), (1, 1), (2, 1), (3, 0)], 2)
    );
    let error = test.trust(&[keys[0]; 3]).simulate(&mut sim, |_| Ok(())).unwrap_err();
    assert!(error.to_string().contains("3 server keys for 2"), "{error}");
}

#[test]
fn one_server_that_stands_still_or_dies_is_not_hidden_by_the_other() {
    let stream = "stream = [{ name = 'move', mode = 'unreliable', rate = 20 }]";
    for (until, reason) in
        [(3000, "no answer came for 2.0 s"), (u64::MAX, "4 connection(s) failed or were dropped")]
    {
        let (mut sim, other) = (Simulator::new(1), "192.0.2.2:7777".parse::<SocketAddr>().unwrap());
        let mut servers = [SERVER, other].map(|address| sim.server(address, Config::default()).unwrap());
        let report = test(4, stream).server(other).scaled_to(8).simulate(&mut sim, |sim| {
            sim.freeze(other, (ms(1000)..ms(until)).contains(&sim.now()));
            for server in &mut servers {
                for event in &server.poll()? {
                    if let Event::Message(message) = event {
                        let _ = server.send(message.connection(), message.delivery(), message.bytes());
                    }
                }
            }
            Ok(())
        });
        let report = report.unwrap();
        assert!(
            report.verdict() == Verdict::Failed && report.failures().concat().contains(reason),
            "{report}"
        );
    }
}

#[test]
fn a_links_changes_count_from_the_start_of_each_connection() {
    let link = "link = { then = [{ at = '500ms', delay = '100ms' }] }\nsession = '1s'\n";
    let step = "step = [{ name = 'first', send = 'p', expect = 'p', think = '600ms' }, { name = 'later', send = 'p', expect = 'p' }]";
    let (report, _) =
        run(&test(5, &format!("{link}{step}")), |message| if message == b"p" { now("p") } else { vec![] });
    let ([sessions, .., first], later) = (figures(&report, "first"), report.operation("later").unwrap());
    assert!(sessions > 3 && first == 1 && later.latency(0.0) > Some(ms(200)), "{report}");
}

#[test]
fn a_frozen_server_shows_in_the_connects_of_a_ramp_and_as_a_stall() {
    let config = Config::default().security(Security::Checksum);
    let idle = Scenario::preset(Preset::Idle, 0, ms(0)).against(SERVER, config.clone()).unwrap();
    let mut sim = Simulator::new(1);
    let mut server = sim.server(SERVER, config.clone()).unwrap();
    // More are due meanwhile than may be under way at once, and their wait in the generator counts.
    let report = idle.stage(ms(2000), 3000).stage(ms(3000), 3000).simulate(&mut sim, |sim| {
        sim.freeze(SERVER, (ms(100)..ms(3100)).contains(&sim.now()));
        server.poll().map(drop)
    });
    let report = report.unwrap();
    let connect = report.operation("connect").unwrap();
    assert!(connect.latency(0.5) > Some(ms(1900)) && connect.latency(0.1) > Some(ms(1100)), "{report}");
    assert!(report.longest_stall() > ms(2900) && report.verdict() == Verdict::Failed, "{report}");
}

#[test]
fn a_long_round_trip_does_not_slow_a_ramp() {
    let config = Config::default().security(Security::Checksum);
    let mut sim = Simulator::new(1);
    sim.set_link(SERVER, Link::default().delay(ms(100)));
    let mut server = sim.server(SERVER, config.clone()).unwrap();
    let test = Scenario::preset(Preset::Idle, 0, ms(0))
        .against(SERVER, config)
        .unwrap()
        .stage(ms(1000), 2000)
        .stage(ms(1000), 2000);
    let report = test.simulate(&mut sim, |_| server.poll().map(drop)).unwrap();
    assert!(report.operation("connect").unwrap().latency(0.99) < Some(ms(700)), "{report}");
}

#[test]
fn clients_misbehave_in_the_simulator_too() {
    let config = Config::default().timeout(ms(1000));
    let test =
        scenario(6, PING).unwrap().against(SERVER, config.clone()).unwrap().misbehave(Misbehavior::Vanish, 2);
    let (report, _) = run_with(&test, config, |message| now(message)).unwrap();
    let vanished = report.misbehaving(Misbehavior::Vanish).unwrap();
    assert_eq!((vanished.connected, vanished.closed, report.verdict()), (2, 2, Verdict::Passed), "{report}");
}

#[test]
fn a_long_test_has_a_bounded_timeline_for_each_operation() {
    let (report, _) = run(&test(900, &PING.replace("100ms", "1s")), |message| now(message));
    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    let timeline = json["detail"]["groups"][0]["operations"][1]["timeline"].as_array().unwrap();
    let count: u64 = timeline.iter().map(|interval| interval["count"].as_u64().unwrap()).sum();
    assert_eq!((timeline.len(), count), (300, figures(&report, "ping")[0]));
}
