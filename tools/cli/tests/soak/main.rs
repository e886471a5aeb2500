//! Long runs on real sockets. They take a few seconds here, and `tools/checks/soak` runs them in earnest.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod echo;
#[path = "../support/mod.rs"]
mod support;
mod zone;

use std::time::Duration;

use support::{Daemon, eventually, scrape};

/// What `TICKWIRE_SOAK` asks for.
fn full_length() -> Option<Duration> {
    std::env::var("TICKWIRE_SOAK").ok().map(|text| humantime::parse_duration(&text).unwrap())
}

/// Without the pages of its program, which the kernel brings in and drops as it likes.
fn resident_kib(server: &Daemon) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

fn await_empty_pools(metrics: &str) {
    eventually(|| {
        let page = scrape(metrics);
        let pools: Vec<&str> = page.lines().filter(|line| line.starts_with("tickwire_fill_ratio{")).collect();
        let are_empty = !pools.is_empty() && pools.iter().all(|line| line.ends_with(" 0"));
        if are_empty { Ok(()) } else { Err(pools.join("\n")) }
    });
}
