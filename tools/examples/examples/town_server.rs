//! Serves the town, which the manual's launch gate tests, with its metrics on the TCP port of the same number.
//!
//! `cargo run --release --example town_server [ADDRESS]`

use std::error::Error;
use std::time::Duration;

use tickwire::Server;
use tickwire::ops::MetricsEndpoint;
use tickwire_examples::town::Town;

fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7777".to_owned());
    let mut town = Town::new(Server::bind(address, Town::config())?);
    let _metrics = MetricsEndpoint::bind(town.server.local_addr(), town.server.monitor())?;
    println!("listening on {}", town.server.local_addr());
    loop {
        town.update(Duration::from_secs(1))?;
    }
}
