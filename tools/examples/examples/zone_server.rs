//! A zone: each player's movement goes to the players near it. `zone_bots` load-tests it.
//!
//! `cargo run --release --example zone_server [ADDRESS]`

mod zone;

use std::error::Error;
use std::time::{Duration, Instant};

use tickwire::ops::MetricsEndpoint;
use tickwire::{Config, ConnectionId, Event, Mode, Server};
use zone::{CELLS, Movement};

const TICK: Duration = Duration::from_millis(50);

/// The players in each cell of a grid, and each player's cell.
struct Grid {
    cells: Vec<Vec<ConnectionId>>,
    places: Vec<Option<(usize, usize)>>,
}

impl Grid {
    fn place(&mut self, player: ConnectionId, cell: Option<(usize, usize)>) {
        let old = std::mem::replace(&mut self.places[player.index()], cell);
        if old != cell {
            old.iter().for_each(|(x, y)| self.cells[y * CELLS + x].retain(|&other| other != player));
            cell.iter().for_each(|(x, y)| self.cells[y * CELLS + x].push(player));
        }
    }

    fn around(&self, (x, y): (usize, usize)) -> impl Iterator<Item = ConnectionId> {
        let near = |middle: usize| middle.saturating_sub(1)..CELLS.min(middle + 2);
        near(y).flat_map(move |y| near(x).flat_map(move |x| self.cells[y * CELLS + x].iter().copied()))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7777".to_owned());
    let mut server = Server::bind(address, Config::default().tick_interval(TICK))?;
    let metrics = MetricsEndpoint::bind("127.0.0.1:0", server.monitor())?;
    println!("listening on {}, with metrics on http://{}/metrics", server.local_addr(), metrics.local_addr());
    let mut grid =
        Grid { cells: vec![Vec::new(); CELLS * CELLS], places: vec![None; server.max_connections()] };
    let mut due = Instant::now();
    loop {
        for event in &server.poll()? {
            match event {
                Event::Message(message) => {
                    let Some(movement) = Movement::read(message.bytes()) else { continue };
                    grid.place(message.connection(), Some(movement.cell()));
                    // The mover hears it too. Whoever has no room gets the next one.
                    for player in grid.around(movement.cell()) {
                        let _ = server.send(player, Mode::Unreliable, message.bytes());
                    }
                }
                Event::Disconnected(player, _) => grid.place(player, None),
                _ => {}
            }
        }
        server.flush();
        due += TICK;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}
