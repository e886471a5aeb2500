//! A seed picks the links and what happens in the world. Every replica is compared with the server's history in every tick.
//!
//! `TICKWIRE_SEEDS=0..10000` runs other seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use tickwire::replication::{EntityId, Options, Replica, Visibility, World};
use tickwire::sim::Link;

use crate::kinds::{Score, Ship, Task, Walker, ship, walker};
use crate::rig::{Rig, delay};
use crate::support::ms;
use crate::support::seeds::run_seeds;

const RADIUS: f32 = 50.0;
const HYSTERESIS: f32 = 5.0;

#[derive(Debug, Clone, PartialEq)]
enum State {
    Walker(Walker),
    Ship(Ship),
    Score(Score),
}

impl State {
    fn in_world(world: &World, id: EntityId) -> Self {
        world
            .get(id)
            .map(Self::Walker)
            .or(world.get(id).map(Self::Ship))
            .or(world.get(id).map(Self::Score))
            .unwrap()
    }

    fn in_replica(replica: &Replica, id: EntityId) -> Self {
        replica
            .get(id)
            .map(Self::Walker)
            .or(replica.get(id).map(Self::Ship))
            .or(replica.get(id).map(Self::Score))
            .unwrap()
    }

    fn as_seen(&self, is_owner: bool) -> Self {
        match self.clone() {
            Self::Walker(walker) if !is_owner => Self::Walker(Walker { gold: 0, ..walker }),
            Self::Ship(ship) if !is_owner => Self::Ship(Ship { cargo: [0.0; 5], ..ship }),
            state => state,
        }
    }

    fn place(&self) -> Option<[f32; 2]> {
        match self {
            Self::Walker(walker) => Some(walker.position),
            Self::Ship(Ship { position: [x, _, z], .. }) => Some([*x, *z]),
            Self::Score(_) => None,
        }
    }
}

/// The test's own account of an entity.
#[derive(Debug, Clone)]
struct Known {
    state: State,
    visibility: Visibility,
    instance: u32,
    owner: Option<EntityId>,
    groups: BTreeSet<u64>,
    is_stealthy: bool,
}

#[derive(Clone, Default)]
struct Moment {
    entities: BTreeMap<EntityId, Known>,
    avatars: Vec<EntityId>,
    input: u32,
}

impl Moment {
    fn owns(&self, player: usize, id: EntityId) -> bool {
        id == self.avatars[player] || self.entities[&id].owner == Some(self.avatars[player])
    }

    fn may_see(&self, player: usize, id: EntityId, radius: f32) -> bool {
        let (own, other) = (&self.entities[&self.avatars[player]], &self.entities[&id]);
        let distance =
            own.state.place().zip(other.state.place()).map(|([a, b], [c, d])| (a - c).hypot(b - d));
        let is_near = distance.is_some_and(|distance| distance <= radius) && own.instance == other.instance;
        let is_allowed = self.owns(player, id)
            || other.visibility == Visibility::Always
            || !own.groups.is_disjoint(&other.groups)
            || other.visibility == Visibility::Nearby && is_near;
        id == self.avatars[player] || is_allowed && !other.is_stealthy
    }
}

struct Run {
    rng: Rng,
    rig: Rig,
    now: Moment,
    /// By the time of the commit, in the wire's unit.
    history: BTreeMap<u128, Moment>,
}

fn link(rng: &mut Rng) -> Link {
    let link = delay(rng.choice([0, 20, 50, 400]).unwrap()).jitter(ms(rng.choice([0, 20]).unwrap()));
    let link = link
        .loss(rng.choice([0.0, 0.02, 0.3]).unwrap())
        .duplication(0.1)
        .reordering(rng.f64() / 3.0, ms(100));
    link.bandwidth(rng.choice([0, 0, 64_000]).unwrap(), ms(100))
        .max_datagram(rng.choice([548, 1472]).unwrap())
}

impl Run {
    fn coordinate(&mut self) -> f32 {
        self.rng.f32() * 160.0 - 80.0
    }

    fn note(&mut self, id: EntityId) {
        let (state, (visibility, instance, owner, groups, is_stealthy)) =
            (State::in_world(&self.rig.world, id), Default::default());
        self.now.entities.insert(id, Known { state, visibility, instance, owner, groups, is_stealthy });
    }

    fn spawn(&mut self) {
        let (x, y) = (self.coordinate(), self.coordinate());
        let id = match self.rng.u8(..8) {
            0 => self.rig.world.spawn(&Score::default()),
            1 | 2 => self.rig.world.spawn(&ship(x, y)),
            _ => self.rig.world.spawn(&walker(x, y)),
        };
        self.note(id.unwrap());
    }

    fn pick(&mut self) -> EntityId {
        *self.rng.choice(self.now.entities.keys()).unwrap()
    }

    /// Small changes and large ones, and often one back to an earlier value.
    fn change(&mut self, id: EntityId) {
        let (stride, other) = (self.rng.choice([0.0, 0.01, 0.3, 3.0, 100.0]).unwrap(), self.pick());
        let (rng, world) = (&mut self.rng, &mut self.rig.world);
        let walk = |at: f32, rng: &mut Rng| (at + stride * (rng.f32() - 0.5)).clamp(-100.0, 100.0);
        match State::in_world(world, id) {
            State::Score(_) => world.set(id, &Score { points: rng.u16(..3).wrapping_sub(1) }),
            State::Walker(mut walker) => {
                match rng.u8(..8) {
                    0 => walker.gold = rng.u32(..) >> rng.u32(..32),
                    1 => (walker.health, walker.heading) = (rng.u8(99..=100), rng.f32() * 20.0 - 10.0),
                    _ => walker.position = walker.position.map(|at| walk(at, rng)),
                }
                world.set(id, &walker)
            }
            State::Ship(mut ship) => {
                match rng.u8(..8) {
                    0 => ship.name = "x".repeat(rng.usize(..=16)).as_str().try_into().unwrap(),
                    1 => (ship.task, ship.serial) = (Task::Follow(other), rng.u64(..)),
                    2 => (ship.task, ship.mass, ship.hull) = (Task::Idle, rng.u32(..), rng.i16(..)),
                    3 => (ship.cargo[rng.usize(..5)], ship.is_docked) = (rng.f32() * 10.0, rng.bool()),
                    4 => {
                        (ship.rotation, ship.fuel, ship.trim) =
                            ([0.6, 0.0, -0.8, 0.0], rng.f32(), rng.i8(-5..=5))
                    }
                    _ => ship.position = ship.position.map(|at| walk(at, rng)),
                }
                world.set(id, &ship)
            }
        }
        .unwrap();
        self.now.entities.get_mut(&id).unwrap().state = State::in_world(&self.rig.world, id);
    }

    fn change_rules(&mut self, id: EntityId) {
        let (known, world, rng) =
            (self.now.entities.get_mut(&id).unwrap(), &mut self.rig.world, &mut self.rng);
        match (rng.u8(..5), rng.u64(..3)) {
            (0, _) => {
                known.visibility =
                    rng.choice([Visibility::Nearby, Visibility::Always, Visibility::Private]).unwrap()
            }
            (1, _) => known.instance = rng.u32(..4) / 3,
            (2, _) => known.owner = rng.choice(self.now.avatars.clone()).filter(|_| rng.bool()),
            (3, group) if known.groups.insert(group) => world.join_group(id, group).unwrap(),
            (3, group) => world.leave_group(id, known.groups.take(&group).unwrap()).unwrap(),
            _ => known.is_stealthy = rng.u8(..3) == 0,
        }
        world.set_visibility(id, known.visibility).unwrap();
        world.set_instance(id, known.instance).unwrap();
        // An earlier avatar may be gone by now.
        known.owner = known.owner.filter(|&owner| world.contains(owner));
        world.set_owner(id, known.owner).unwrap();
    }

    fn act(&mut self) {
        let (id, player) = (self.pick(), self.rng.usize(..self.rig.players.len()));
        match self.rng.u16(..1000) {
            0..60 => self.spawn(),
            60..120 if !self.now.avatars.contains(&id) => {
                assert!(self.rig.world.despawn(id) && self.now.entities.remove(&id).is_some())
            }
            120..200 => self.change_rules(id),
            200..204 => self.rig.sim.set_link(self.rig.players[player].address, link(&mut self.rng)),
            204 => self.rig.sim.set_link(self.rig.players[player].address, Link::default().loss(1.0)),
            205 => self.rig.restore_from_bytes(),
            206 => self.rig.change_replicator(),
            207..210 => {
                self.rig.replicator.set_avatar(self.rig.players[player].connection, id);
                self.now.avatars[player] = id;
            }
            210..300 => self.change(self.now.avatars[player]),
            _ => self.change(id),
        }
    }

    fn tick(&mut self) {
        self.rig
            .players
            .iter()
            .for_each(|player| self.rig.replicator.set_input(player.connection, self.now.input));
        self.history.insert(self.rig.server.clock().as_micros() / 100, self.now.clone());
        self.rig.tick_filtered(|_, id| if self.now.entities[&id].is_stealthy { 0.0 } else { 1.0 });
        (0..self.rig.players.len()).for_each(|player| self.check(player));
    }

    fn at(&self, time: Duration) -> &Moment {
        &self.history[&(time.as_micros() / 100)]
    }

    fn check(&self, player: usize) {
        let replica = &self.rig.players[player].replica;
        for id in replica.entities() {
            let then = self.at(replica.updated_at(id).unwrap());
            assert!(then.may_see(player, id, RADIUS + HYSTERESIS + 0.02), "{id:?} was sent though hidden");
            assert_eq!(replica.owns(id), then.owns(player, id));
            assert_eq!(State::in_replica(replica, id), then.entities[&id].state.as_seen(replica.owns(id)));
        }
        // The newest input that the client has heard of must not have changed the avatar beyond what it has.
        let moments = self.history.values().filter(|moment| Some(moment.input) == replica.last_input());
        let has_avatar_of = |moment: &Moment| {
            let id = moment.avatars[player];
            replica.avatar() == Some(id) && State::in_replica(replica, id) == moment.entities[&id].state
        };
        assert!(
            replica.avatar().is_none() || moments.into_iter().any(has_avatar_of),
            "the avatar is not that of its input"
        );
    }

    fn check_converged(&self, player: usize) {
        let replica = &self.rig.players[player].replica;
        for (&id, known) in &self.now.entities {
            let is_there = replica.updated_at(id).is_some();
            assert!(is_there || !self.now.may_see(player, id, RADIUS - 0.02), "{id:?} is missing");
            assert!(
                !is_there || self.now.may_see(player, id, RADIUS + HYSTERESIS + 0.02),
                "{id:?} is left over"
            );
            assert!(
                !is_there || State::in_replica(replica, id) == known.state.as_seen(self.now.owns(player, id))
            );
        }
        assert!(replica.entities().all(|id| self.now.entities.contains_key(&id)));
        assert_eq!(
            (replica.avatar(), replica.last_input()),
            (Some(self.now.avatars[player]), Some(self.now.input))
        );
    }
}

fn run(seed: u64) -> u64 {
    let mut rng = Rng::with_seed(seed);
    let options = Options::default()
        .view_radius(RADIUS)
        .hysteresis(HYSTERESIS)
        .history(rng.choice([2, 8, 32]).unwrap());
    let mut run = Run { rig: Rig::new(seed, options), rng, now: Moment::default(), history: BTreeMap::new() };
    for _ in 0..run.rng.usize(1..=3) {
        let (link, place) = (link(&mut run.rng), [run.coordinate(), run.coordinate()]);
        let avatar = run.rig.join(link.loss(0.0), place);
        run.note(avatar);
        run.now.avatars.push(avatar);
    }
    (0..run.rng.choice([5, 40, 250]).unwrap()).for_each(|_| run.spawn());
    let activity = run.rng.choice([2, 20, 200]).unwrap();
    for _ in 0..150 {
        (0..run.rng.usize(..=activity)).for_each(|_| run.act());
        run.now.input += 1;
        run.tick();
    }
    run.rig.players.iter().for_each(|player| run.rig.sim.set_link(player.address, delay(20)));
    let (mut quiet, mut ticks) = (0, 0..2000);
    while quiet < 120 {
        let before = run.rig.replicator.totals();
        run.rig.tick_filtered(|_, id| if run.now.entities[&id].is_stealthy { 0.0 } else { 1.0 });
        quiet = if run.rig.replicator.totals() == before { quiet + 1 } else { 0 };
        assert!(ticks.next().is_some(), "a world at rest is still being sent");
    }
    (0..run.rig.players.len()).for_each(|player| run.check_converged(player));
    run.rig.players.iter().map(|player| player.replica.totals().updates).sum()
}

#[test]
fn replicas_show_only_what_the_server_had_and_may_show_and_then_converge() {
    assert!(run_seeds("0..120", &[479], run) > 0);
}
