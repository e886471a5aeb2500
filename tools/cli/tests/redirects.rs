//! A load test follows its clients from zone to zone.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod support;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tickwire::{Config, Server, ServerKey};
use tickwire_examples::border::Zone;
use tickwire_load::world::TICK;

fn tick_until(stop: &AtomicBool, zone: &mut Zone) {
    let mut due = Instant::now();
    while !stop.load(Ordering::Relaxed) {
        zone.tick().unwrap();
        due += TICK;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}

#[test]
fn bots_walk_back_and_forth_and_miss_no_event() {
    let config = Config::default().max_connections(100).server_key(ServerKey::from_bytes([5; 32]));
    let [west, east] = [(); 2].map(|()| Server::bind("127.0.0.1:0", config.clone()).unwrap());
    let (west_address, east_address, stop) = (west.local_addr(), east.local_addr(), AtomicBool::new(false));
    let mut zones = [Zone::new(west, east_address, 10), Zone::new(east, west_address, 10)];
    let report = std::thread::scope(|scope| {
        zones.iter_mut().for_each(|zone| _ = scope.spawn(|| tick_until(&stop, zone)));
        let arguments = "--scenario tick --clients 20 --duration 4s";
        let report = scope.spawn(|| support::load(&west_address.to_string(), arguments)).join();
        stop.store(true, Ordering::Relaxed);
        report.unwrap()
    });
    assert!(report["redirects"].as_u64() >= Some(40) && report["failed_redirects"] == 0, "{report}");
    assert!(report["connections"] == 20 && report["modes"]["reliable-ordered"]["lost"] == 0, "{report}");
    assert!(zones.iter().all(|zone| zone.most_crossings > 0));
}
