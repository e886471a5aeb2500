//! One of two zone servers, which send their players back and forth. The game is in `src/border.rs`.
//!
//! `cargo run --release --example two_zones KEY_FILE ADDRESS NEIGHBOUR`

use std::error::Error;
use std::time::Instant;

use tickwire::{Config, Server};
use tickwire_examples::border::Zone;
use tickwire_load::world::{TICK, TICK_RATE};

fn main() -> Result<(), Box<dyn Error>> {
    let [key, address, neighbour] = <[String; 3]>::try_from(Vec::from_iter(std::env::args().skip(1)))
        .or(Err("usage: two_zones KEY_FILE ADDRESS NEIGHBOUR"))?;
    let config = Config::default().server_key(std::fs::read_to_string(key)?.parse()?);
    let mut zone = Zone::new(Server::bind(address, config)?, neighbour.parse()?, 3 * TICK_RATE);
    println!("listening on {}", zone.server.local_addr());
    let mut due = Instant::now();
    loop {
        zone.tick()?;
        due += TICK;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}
