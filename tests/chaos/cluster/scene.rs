//! A zone's replicated world, and its history for the replicas to be checked against.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use tickwire::replication::{Entity, EntityId, Options, Replica, Replicator, Schema, World};
use tickwire::{ConnectionId, Server};

use crate::choices::pick;

const RADIUS: f32 = 50.0;
const HYSTERESIS: f32 = 5.0;
const ROUNDING: f32 = 0.02;

#[derive(Debug, Clone, Copy, Default, PartialEq, Entity)]
struct Walker {
    #[entity(position, range = -100.0..=100.0, step = 0.01)]
    position: [f32; 2],
    #[entity(range = 0..=2)]
    mood: u8,
    #[entity(owner_only)]
    gold: u32,
}

impl Walker {
    fn distance(&self, other: &Self) -> f32 {
        (self.position[0] - other.position[0]).hypot(self.position[1] - other.position[1])
    }
}

pub fn schema() -> Schema {
    Schema::default().with::<Walker>().unwrap()
}

type Moment = BTreeMap<EntityId, Walker>;

fn as_seen(moment: &Moment, id: EntityId, avatar: EntityId) -> Option<Walker> {
    moment.get(&id).map(|&walker| if id == avatar { walker } else { Walker { gold: 0, ..walker } })
}

pub struct Scene {
    pub options: Options,
    pub world: World,
    pub replicator: Replicator,
    npcs: Vec<EntityId>,
    now: Rc<Moment>,
    /// By the time of the commit, in the wire's unit.
    history: BTreeMap<u128, Rc<Moment>>,
}

impl Scene {
    pub fn new(rng: &mut Rng) -> Self {
        let options = Options::default().max_entities(512).view_radius(RADIUS).hysteresis(HYSTERESIS);
        let options = options.history(pick(rng, &[2, 8, 32]));
        let (world, (npcs, now, history)) =
            (World::new(schema(), options.clone()).unwrap(), Default::default());
        let mut scene = Self { options, replicator: Replicator::new(&world), world, npcs, now, history };
        (0..pick(rng, &[3, 20, 150])).for_each(|_| scene.spawn_npc(rng));
        scene
    }

    /// Takes the state as the world has rounded it.
    fn note(&mut self, id: EntityId) {
        Rc::make_mut(&mut self.now).insert(id, self.world.get(id).unwrap());
    }

    fn spawn(&mut self, position: [f32; 2]) -> EntityId {
        let id = self.world.spawn(&Walker { position, mood: 0, gold: 1 }).unwrap();
        self.note(id);
        id
    }

    fn spawn_npc(&mut self, rng: &mut Rng) {
        let id = self.spawn([(); 2].map(|()| rng.f32() * 140.0 - 70.0));
        self.npcs.push(id);
    }

    fn despawn(&mut self, id: EntityId) {
        assert!(self.world.despawn(id) && Rc::make_mut(&mut self.now).remove(&id).is_some());
    }

    pub fn join(&mut self, client: ConnectionId) -> EntityId {
        let avatar = self.spawn([0.0; 2]);
        self.replicator.set_avatar(client, avatar);
        avatar
    }

    pub fn leave(&mut self, client: ConnectionId) {
        self.replicator.remove(client).into_iter().for_each(|avatar| self.despawn(avatar));
    }

    /// Small changes and large ones, and often one back to an earlier value.
    pub fn change(&mut self, rng: &mut Rng) {
        for _ in 0..rng.usize(..6) {
            let (&id, &(mut walker)) = rng.choice(&*self.now).unwrap();
            let stride = pick(rng, &[0.3, 3.0, 100.0]);
            match rng.u8(..6) {
                0 => walker.gold = rng.u32(..),
                1 | 2 => walker.mood = rng.u8(..=2),
                _ => {
                    walker.position =
                        walker.position.map(|at| (at + stride * (rng.f32() - 0.5)).clamp(-70.0, 70.0))
                }
            }
            self.world.set(id, &walker).unwrap();
            self.note(id);
        }
        if rng.u8(..8) == 0 {
            let id = self.npcs.swap_remove(rng.usize(..self.npcs.len()));
            self.despawn(id);
            self.spawn_npc(rng);
        }
    }

    pub fn send(&mut self, server: &mut Server) {
        self.history.insert(server.clock().as_micros() / 100, self.now.clone());
        self.world.commit(server.clock());
        self.replicator.send(&self.world, &mut **server).unwrap();
    }

    /// An entity that has just been updated has a state that the server had, and was in view then.
    pub fn check_update(&self, replica: &Replica, id: EntityId, avatar: EntityId) {
        let then = &self.history[&(replica.updated_at(id).unwrap().as_micros() / 100)];
        assert_eq!(replica.get(id), as_seen(then, id, avatar), "the server never had this state");
        assert!(
            then[&id].distance(&then[&avatar]) <= RADIUS + HYSTERESIS + ROUNDING,
            "{id:?} was sent though hidden"
        );
    }

    pub fn has_converged(&self, replica: &Replica, avatar: EntityId) -> bool {
        let is_right = |(&id, walker): (&EntityId, &Walker)| match replica.get(id) {
            None => walker.distance(&self.now[&avatar]) > RADIUS - ROUNDING,
            state => {
                state == as_seen(&self.now, id, avatar)
                    && walker.distance(&self.now[&avatar]) <= RADIUS + HYSTERESIS + ROUNDING
            }
        };
        self.now.iter().all(is_right) && replica.entities().all(|id| self.now.contains_key(&id))
    }
}
