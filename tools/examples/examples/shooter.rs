//! Interpolation, prediction and rewinding together: one player runs, and another shoots at where it is drawn.
//!
//! `cargo run --example shooter` plays a minute in the simulator, at a round trip of 150 ms with jitter and 2% loss.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use tickwire::bits::{self, Pack, Stream};
use tickwire::replication::{Entity, EntityId, Options, Replica, Replicator, Schema, World};
use tickwire::sim::{Link, Simulator};
use tickwire::{Client, Config, ConnectionId, Credentials, Event, Mode, Server};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const TICK: Duration = Duration::from_micros(33_333);
/// In metres: one tick's run, a soldier's radius, and how far a hit pushes it.
const STRIDE: f32 = 0.2;
const RADIUS: f32 = 0.3;
const KNOCKBACK: f32 = 0.1;

#[derive(Clone, Copy, Default, Entity)]
struct Soldier {
    #[entity(position, range = -100.0..=100.0, step = 0.01)]
    position: [f32; 2],
}

impl Soldier {
    fn moved(self, [dx, dy]: [f32; 2]) -> Self {
        Self { position: [self.position[0] + dx, self.position[1] + dy].map(|it| it.clamp(-100.0, 100.0)) }
    }

    /// Both ends run this, and so agree unless something else has happened on the server.
    fn after(self, input: &Input) -> Self {
        self.moved([f32::from(input.run) * STRIDE, 0.0])
    }

    fn distance(self, [x, y]: [f32; 2]) -> f32 {
        (self.position[0] - x).hypot(self.position[1] - y)
    }
}

#[derive(Clone, Copy, Default)]
struct Input {
    number: u32,
    /// Left, still or right.
    run: i8,
    /// Where the player has aimed, and the render time of its picture in microseconds.
    shot: Option<([f32; 2], u64)>,
}

impl Pack for Input {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        stream.varint(&mut self.number)?;
        stream.int(&mut self.run, -1..=1)?;
        stream.option(&mut self.shot, |stream, (aim, seen_at)| {
            stream.vector(aim, -100.0..=100.0, 0.01).and_then(|()| stream.varint(seen_at))
        })
    }
}

#[derive(Debug, Default)]
struct Score {
    shots: u32,
    hits: u32,
    hits_without_rewinding: u32,
}

struct Game {
    server: Server,
    world: World,
    replicator: Replicator,
    score: Score,
}

impl Game {
    fn tick(&mut self) -> Result {
        for event in &self.server.poll()? {
            match event {
                _ if self.replicator.on_event(&event) => {}
                Event::Connected(peer) => {
                    self.replicator.set_avatar(peer.connection(), self.world.spawn(&Soldier::default())?);
                }
                Event::Message(message) => match message.unpack() {
                    Ok(input) => self.on_input(message.connection(), &input)?,
                    Err(_) => self.server.close(message.connection(), 1),
                },
                Event::Disconnected(client, _) => {
                    self.replicator.remove(client).map(|avatar| self.world.despawn(avatar));
                }
                _ => {}
            }
        }
        self.world.commit(self.server.clock());
        self.replicator.send(&self.world, &mut *self.server)?;
        self.server.flush();
        Ok(())
    }

    /// A real game also limits how many inputs a client may apply in a second.
    fn on_input(&mut self, client: ConnectionId, input: &Input) -> Result {
        let avatar = self.replicator.avatar(client).ok_or("no avatar")?;
        self.change(avatar, |soldier| soldier.after(input))?;
        self.replicator.set_input(client, input.number);
        input.shot.map_or(Ok(()), |(aim, seen_at)| self.shoot(avatar, aim, Duration::from_micros(seen_at)))
    }

    /// Rewinding: the shot is tested against the world that the shooter saw.
    fn shoot(&mut self, shooter: EntityId, aim: [f32; 2], seen_at: Duration) -> Result {
        let others = || self.world.entities().filter(|&id| id != shooter);
        let is_hit = |soldier: Option<Soldier>| soldier.is_some_and(|it| it.distance(aim) <= RADIUS);
        let victim = others().find(|&id| is_hit(self.world.rewind(id, seen_at)));
        self.score.shots += 1;
        self.score.hits += u32::from(victim.is_some());
        self.score.hits_without_rewinding += u32::from(others().any(|id| is_hit(self.world.get(id))));
        victim.map_or(Ok(()), |id| self.change(id, |soldier| soldier.moved([0.0, KNOCKBACK])))
    }

    fn change(&mut self, id: EntityId, change: impl Fn(Soldier) -> Soldier) -> Result {
        Ok(self.world.set(id, &change(self.world.get(id).ok_or("no soldier")?))?)
    }
}

struct Player {
    client: Client,
    replica: Replica,
    /// The inputs that the avatar's newest state does not have yet.
    pending: VecDeque<Input>,
    sent: u32,
}

impl Player {
    fn receive(&mut self) -> Result {
        for event in &self.client.poll()? {
            self.replica.on_event(&event)?;
        }
        self.client.server_clock().into_iter().for_each(|now| self.replica.advance(now));
        self.pending.retain(|input| Some(input.number) > self.replica.last_input());
        Ok(())
    }

    /// Prediction and reconciliation: the server's newest word, with the later inputs applied again.
    fn own(&self) -> Option<Soldier> {
        let confirmed: Soldier = self.replica.get(self.replica.avatar()?)?;
        Some(self.pending.iter().fold(confirmed, Soldier::after))
    }

    /// Interpolation: everybody else is drawn a little in the past, between two known states.
    fn enemy(&self) -> Option<Soldier> {
        self.replica
            .entities()
            .find(|&id| !self.replica.owns(id))
            .and_then(|id| self.replica.interpolated(id))
    }

    fn act(&mut self, run: i8, target: Option<Soldier>) -> Result {
        self.sent += 1;
        let shot = target.map(|target| (target.position, self.replica.render_time().as_micros() as u64));
        let mut input = Input { number: self.sent, run, shot };
        self.client.send_packed(Mode::ReliableOrdered, &mut input)?;
        self.client.flush();
        self.pending.push_back(input);
        Ok(())
    }
}

/// Returns the score, and the largest correction of the runner's own position.
fn play() -> Result<(Score, f32)> {
    let (mut sim, address) = (Simulator::new(1), SocketAddr::from(([192, 0, 2, 1], 7777)));
    let schema = Schema::default().with::<Soldier>()?;
    let world = World::new(schema.clone(), Options::default())?;
    let (server, replicator) =
        (sim.server(address, Config::default().max_connections(2))?, Replicator::new(&world));
    let mut game = Game { server, world, replicator, score: Score::default() };
    let mut join = |port: u16| -> Result<Player> {
        let from = SocketAddr::from(([198, 51, 100, 1], port));
        let link = Link::default().delay(Duration::from_millis(75)).jitter(Duration::from_millis(10));
        sim.set_link(from, link.loss(0.02));
        let client = sim.client(from, address, &Credentials::trust_anyone(), Config::default())?;
        Ok(Player { client, replica: Replica::new(schema.clone()), pending: VecDeque::new(), sent: 0 })
    };
    let (mut runner, mut shooter, mut correction) = (join(1)?, join(2)?, 0.0_f32);
    for tick in 0..1800 {
        let predicted = runner.own();
        game.tick()?;
        sim.advance(TICK);
        runner.receive().and_then(|()| shooter.receive())?;
        if let Some((predicted, reconciled)) = predicted.zip(runner.own()).filter(|_| shooter.own().is_some())
        {
            correction = correction.max(reconciled.distance(predicted.position));
            runner.act(if tick % 180 < 90 { 1 } else { -1 }, None)?;
            shooter.act(0, shooter.enemy().filter(|_| tick % 15 == 7))?;
        }
    }
    Ok((game.score, correction))
}

fn main() -> Result {
    let (Score { shots, hits, hits_without_rewinding }, correction) = play()?;
    println!("{hits} of {shots} shots hit. Without rewinding, {hits_without_rewinding} would have.");
    println!(
        "The runner's own position was corrected by at most {correction:.2} m, and a hit pushes it {KNOCKBACK} m."
    );
    Ok(())
}

#[test]
fn what_is_aimed_at_is_hit_and_only_a_hit_corrects_the_prediction() -> Result {
    let (score, correction) = play()?;
    assert!(
        score.shots > 100 && score.hits + 3 >= score.shots && score.hits_without_rewinding < 10,
        "{score:?}"
    );
    assert!((correction - KNOCKBACK).abs() < 0.01, "{correction}");
    Ok(())
}
