//! Finds the entities that come into a client's view.

use super::viewer::{Stage, View, Viewer};
use crate::replication::entity::EntityId;
use crate::replication::world::{Access, Audience, World, squared_distance};

/// An entity that walks into view is found within this many ticks. Any other is found at once.
const INTERVAL: u64 = 4;
/// The most that enter one view in a tick, so that the client's game need not build a whole zone in one frame.
const MAX_ENTERING: usize = 64;
/// A new entity's priority is as if it had waited this many ticks.
const HEAD_START: u64 = 4;

struct Candidate {
    /// Its squared distance, or below zero if it is seen anywhere.
    rank: f32,
    entity: EntityId,
    access: Access,
}

pub(super) struct Search {
    /// A bit for each entity that is in the view or among the candidates. All are clear between searches.
    marks: Vec<u64>,
    candidates: Vec<Candidate>,
    /// The squared distance and the slot of each entity that a nearer one may displace.
    present: Vec<(f32, usize)>,
}

#[inline(always)]
fn bit_of(index: u32) -> (usize, u64) {
    (index as usize / 64, 1 << (index % 64))
}

impl Search {
    pub fn new(world: &World) -> Self {
        let (entities, view) = (world.options.max_entities, world.options.max_view);
        Self {
            marks: vec![0; entities.div_ceil(64)],
            candidates: Vec::with_capacity(entities),
            present: Vec::with_capacity(view),
        }
    }

    /// `phase` spreads the clients' regular searches over the ticks.
    pub fn is_due(world: &World, viewer: &Viewer, phase: usize) -> bool {
        let ((tick, place), viewpoint) = (viewer.searched, &viewer.viewpoint);
        tick == 0
            || (world.tick + phase as u64) / INTERVAL != (tick + phase as u64) / INTERVAL
            || world.listed_at > tick
            || squared_distance(place, viewpoint.position) > world.options.margin().powi(2)
            || world.grid.has_newcomers(viewpoint.position, viewpoint.rules.instance, tick)
    }

    pub fn run(
        &mut self,
        world: &World,
        viewer: &mut Viewer,
        filter: &mut impl FnMut(EntityId, EntityId) -> f32,
    ) {
        let is_current = |view: &&View| {
            view.is_seen()
                && (world.records[view.entity.index()].revision == view.revision
                    || world.contains(view.entity))
        };
        for (word, bit) in viewer.views.iter().filter(is_current).map(|view| bit_of(view.entity.index)) {
            self.marks[word] |= bit;
        }
        self.gather(world, viewer, filter);
        let marked =
            viewer.views.iter().map(|view| view.entity).chain(self.candidates.iter().map(|it| it.entity));
        marked.for_each(|entity| {
            self.marks.get_mut(bit_of(entity.index).0).into_iter().for_each(|word| *word = 0)
        });

        let by_rank = |one: &Candidate, other: &Candidate| one.rank.total_cmp(&other.rank);
        let has_more = self.candidates.len() > MAX_ENTERING;
        if has_more {
            self.candidates.select_nth_unstable_by(MAX_ENTERING, by_rank);
            self.candidates.truncate(MAX_ENTERING);
        }
        self.candidates.sort_unstable_by(by_rank);
        let admitted = self.admit(world, viewer);
        let is_making_room = admitted < self.candidates.len() && self.make_room(world, viewer, admitted);
        let is_unfinished = is_making_room || has_more && admitted == MAX_ENTERING;
        viewer.searched = (if is_unfinished { 0 } else { world.tick }, viewer.viewpoint.position);
    }

    fn gather(&mut self, world: &World, viewer: &Viewer, filter: &mut impl FnMut(EntityId, EntityId) -> f32) {
        let (avatar, position, rules) =
            (viewer.viewpoint.avatar, viewer.viewpoint.position, &viewer.viewpoint.rules);
        let (Self { marks, candidates, .. }, radius) = (self, world.options.view_radius.powi(2));
        candidates.clear();
        let mut consider = |index: u32, is_listed: bool| {
            let ((word, bit), distance) =
                (bit_of(index), squared_distance(world.records[index as usize].position, position));
            // One branch, which is seldom taken, is cheaper than two that cannot be predicted.
            if !((marks[word] & bit == 0) & (is_listed | (distance <= radius))) {
                return;
            }
            let entity = world.id_at(index);
            let access = world
                .access((avatar, rules), entity)
                .filter(|access| !access.needs_nearness || distance <= radius);
            if let Some(access) = access.filter(|_| entity == avatar || filter(avatar, entity) > 0.0) {
                marks[word] |= bit;
                let rank = if access.needs_nearness { distance } else { -1.0 - f32::from(access.role as u8) };
                candidates.push(Candidate { rank, entity, access });
            }
        };
        let audiences = [Audience::Everybody, Audience::Owner(avatar)];
        let audiences = audiences.into_iter().chain(rules.groups.iter().copied().map(Audience::Group));
        let listed = audiences.flat_map(|audience| world.seen_by(audience)).copied();
        listed.chain(world.contains(avatar).then_some(avatar.index)).for_each(|index| consider(index, true));
        world.grid.visit(position, rules.instance, |index| world.prefetch_record(index));
        world.grid.visit(position, rules.instance, |index| consider(index, false));
    }

    /// Gives the first candidates the lowest free slots. Returns how many got one.
    fn admit(&self, world: &World, viewer: &mut Viewer) -> usize {
        let (views, mut slot) = (&mut viewer.views, 0);
        for (admitted, &Candidate { entity, access, .. }) in self.candidates.iter().enumerate() {
            slot += views[slot..].iter().take_while(|view| view.stage != Stage::Free).count();
            if slot >= world.options.max_view {
                return admitted;
            } else if slot == views.len() {
                views.push(View::default());
            }
            let (revision, sent_tick) =
                (world.records[entity.index()].revision, world.tick.saturating_sub(HEAD_START));
            views[slot] =
                View { entity, revision, access, stage: Stage::Entering, sent_tick, ..View::default() };
        }
        self.candidates.len()
    }

    /// Has the farthest entities leave a full view, for candidates that are nearer by more than the hysteresis. Returns
    /// whether any slot will come free.
    fn make_room(&mut self, world: &World, viewer: &mut Viewer, admitted: usize) -> bool {
        let (mut leaving, position) =
            (viewer.views.iter().filter(|view| !view.is_seen()).count(), viewer.viewpoint.position);
        let distance = |view: &View| match view.access.needs_nearness {
            true => squared_distance(world.records[view.entity.index()].position, position),
            false => -1.0 - f32::from(view.access.role as u8),
        };
        self.present.clear();
        self.present.extend(
            viewer
                .views
                .iter()
                .zip(0..)
                .filter(|(view, _)| view.is_seen())
                .map(|(view, slot)| (distance(view), slot)),
        );
        self.present.sort_unstable_by(|one, other| other.0.total_cmp(&one.0));
        for (candidate, &(farthest, slot)) in
            self.candidates.iter().skip(admitted + leaving).zip(&self.present)
        {
            let needed = if candidate.rank < 0.0 {
                candidate.rank
            } else {
                (candidate.rank.sqrt() + world.options.margin()).powi(2)
            };
            if farthest > needed {
                viewer.views[slot].leave(&viewer.acks);
                leaving += 1;
            }
        }
        leaving > 0
    }
}
