//! The second table: a download beside the game on generated paths, which nothing was tuned for.

use std::time::Duration;

use crate::paths::rows::{self, STEADY};
use crate::paths::scenario::Path;
use crate::paths::synthetic::{self, Drawn};
use crate::table::Row;
use crate::table::Target::{AtLeast, AtMost};
use crate::targets::download;

const DRAWN_PATHS: u64 = 40;
/// These only point at the paths that deserve a look.
const LEAST_SHARE: f64 = 55.0;
const MOST_AGE_ADDED: f64 = 110.0;

fn kind(name: &str, path: fn(u64) -> Path) -> Row {
    Row::new(name, 3, move |seed| {
        let measured = rows::download(seed, path(seed), STEADY.start..Duration::from_secs(65));
        download(measured, AtLeast(LEAST_SHARE), AtMost(MOST_AGE_ADDED))
    })
}

fn drawn(seed: u64) -> Row {
    let drawn = Drawn::new(seed);
    Row::new(format!("drawn #{seed:02}: {drawn}"), 1, move |_| {
        download(rows::download(seed, drawn.link(), STEADY), AtLeast(LEAST_SHARE), AtMost(MOST_AGE_ADDED))
    })
}

pub fn rows() -> Vec<Row> {
    let kinds = [
        kind("cellular", synthetic::cellular),
        kind("Wi-Fi", synthetic::wifi),
        kind("satellite, geostationary", |_| synthetic::geostationary()),
        kind("satellite, low orbit", synthetic::low_orbit),
    ];
    kinds.into_iter().chain((0..DRAWN_PATHS).map(drawn)).collect()
}
