//! The zone on the real transport, in the simulator.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use tickwire::replication::Replica;
use tickwire::sim::{Link, Simulator};
use tickwire::{Client, Config, Credentials, Server};
use tickwire_load::world::TICK;
use tickwire_load::zone::{INPUT_MODE, Input, SIDE, Walker, Zone, schema};

use crate::{NPCS, PLAYERS};

const WARM_UP_TICKS: usize = 150;
const TICKS: usize = 300;

struct Player {
    client: Client,
    replica: Replica,
    input: Input,
}

struct Game {
    sim: Simulator,
    server: Server,
    zone: Zone,
    players: Vec<Player>,
}

impl Game {
    fn new(players: usize, npcs: usize, side: f32, link: &Link) -> anyhow::Result<Self> {
        let (mut sim, address) = (Simulator::new(1), SocketAddr::from(([192, 0, 2, 1], 7777)));
        let server = sim.server(address, Config::default().max_connections(players))?;
        let join = |number: usize| {
            let from = SocketAddr::from(([198, 18, (number >> 8) as u8, number as u8], 4000));
            sim.set_link(from, link.clone());
            let client = sim.client(from, address, &Credentials::trust_anyone(), Config::default())?;
            Ok(Player { client, replica: Replica::new(schema()?), input: Input::default() })
        };
        let players: Vec<Player> = (0..players).map(join).collect::<anyhow::Result<_>>()?;
        Ok(Self { sim, server, zone: Zone::new(npcs, players.len(), side)?, players })
    }

    /// `steer` gives a player's next input from its random one.
    fn tick(&mut self, steer: impl Fn(Input, &Replica) -> Input) -> anyhow::Result<()> {
        self.server.poll()?.iter().try_for_each(|event| self.zone.on_event(&event))?;
        self.zone.step(self.server.clock())?;
        self.zone.replicator.send(&self.zone.world, &mut *self.server)?;
        self.server.flush();
        self.sim.advance(TICK);
        for (number, Player { client, replica, input }) in self.players.iter_mut().enumerate() {
            client.poll()?.iter().try_for_each(|event| replica.on_event(&event).map(drop))?;
            *input = steer(input.next_at_random(number as u64), replica);
            if client.is_connected() {
                client.send_packed(INPUT_MODE, input)?;
                client.flush();
            }
        }
        Ok(())
    }
}

/// The bytes for each entity update at a round trip of 100 ms and 2% loss each way, and the mean view.
pub fn payload() -> anyhow::Result<(f64, f64)> {
    let mut game =
        Game::new(PLAYERS, NPCS, SIDE, &Link::default().delay(Duration::from_millis(50)).loss(0.02))?;
    (0..WARM_UP_TICKS).try_for_each(|_| game.tick(|input, _| input))?;
    let before = game.zone.replicator.totals();
    (0..TICKS).try_for_each(|_| game.tick(|input, _| input))?;
    let (after, in_view) =
        (game.zone.replicator.totals(), game.players.iter().map(|player| player.replica.in_view()));
    Ok((
        (after.bytes - before.bytes) as f64 / (after.updates - before.updates) as f64,
        in_view.sum::<usize>() as f64 / PLAYERS as f64,
    ))
}

/// Of 500 players who run about in a square of 20 m, the p99 age of each one's nearest 20, and the oldest age of all.
/// An age is the time since the state that a replica has, unless that is still the server's.
pub fn crowd() -> anyhow::Result<[Duration; 2]> {
    let link =
        Link::default().delay(Duration::from_millis(50)).bandwidth(256_000, Duration::from_millis(500));
    let (mut game, mut nearest, mut oldest) = (Game::new(500, 0, 20.0, &link)?, Vec::new(), Duration::ZERO);
    let keep_running = |input: Input, replica: &Replica| {
        let own = replica.avatar().and_then(|avatar| replica.get::<Walker>(avatar));
        let [x, y] = own.map_or([0.0; 2], |own| own.position.map(|coordinate| 10.0 - coordinate));
        let inwards = y.atan2(x).to_degrees().rem_euclid(360.0) as u16 % 360;
        Input { direction: input.direction.filter(|_| x.hypot(y) < 8.0).or(Some(inwards)), ..input }
    };
    (0..WARM_UP_TICKS).try_for_each(|_| game.tick(keep_running))?;
    for _ in 0..TICKS {
        game.tick(keep_running)?;
        let (world, now) = (&game.zone.world, game.server.clock());
        let walkers: Vec<_> =
            world.entities().filter_map(|id| Some((id, world.get::<Walker>(id)?))).collect();
        for Player { replica, .. } in &game.players {
            let [x, y] =
                replica.avatar().and_then(|id| world.get::<Walker>(id)).context("no avatar")?.position;
            let measure = |&(id, walker): &(_, Walker)| {
                let age = if replica.get(id) == Some(walker) {
                    Duration::ZERO
                } else {
                    now - replica.updated_at(id)?
                };
                Some(((walker.position[0] - x).hypot(walker.position[1] - y), age))
            };
            let mut ages: Vec<(f32, Duration)> =
                walkers.iter().map(measure).collect::<Option<_>>().context("one is not in view")?;
            oldest = ages.iter().map(|age| age.1).fold(oldest, Duration::max);
            ages.select_nth_unstable_by(21, |one, other| one.0.total_cmp(&other.0));
            nearest.extend(ages[..21].iter().filter(|age| age.0 > 0.0).map(|age| age.1));
        }
    }
    let place = nearest.len() * 99 / 100;
    Ok([*nearest.select_nth_unstable(place).1, oldest])
}
