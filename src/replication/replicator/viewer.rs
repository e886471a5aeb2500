//! One client: the entities in its view, and which of them it needs to hear of.

use super::acks::{Acks, Sends};
use crate::replication::entity::EntityId;
use crate::replication::wire::Role;
use crate::replication::world::{Access, NOWHERE, Rules, World, squared_distance};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stage {
    #[default]
    Free,
    /// The client has not been sent a bit about it.
    Entering,
    Visible,
    /// Every packet from `baseline_packet` on says so, until one has arrived.
    Leaving,
}

/// One entity in one client's view. Its place among the client's is its *slot*, by which packets name it.
#[derive(Clone, Copy, Default)]
pub(super) struct View {
    pub entity: EntityId,
    /// The entity's, when `access` was worked out.
    pub revision: u32,
    pub access: Access,
    pub stage: Stage,
    pub sends: Sends,
    pub sent_tick: u64,
    /// The client has the entity's state of this tick, or with 0 none. It came in that packet.
    pub baseline_tick: u64,
    pub baseline_packet: u32,
}

impl View {
    pub fn is_seen(&self) -> bool {
        matches!(self.stage, Stage::Entering | Stage::Visible)
    }

    pub fn leave(&mut self, acks: &Acks) {
        self.stage = if self.stage == Stage::Entering { Stage::Free } else { Stage::Leaving };
        self.baseline_packet = acks.next();
    }

    /// Returns whether the client may still see it.
    #[cold]
    fn review(&mut self, world: &World, viewpoint: &Viewpoint) -> bool {
        let Some(access) = world.access((viewpoint.avatar, &viewpoint.rules), self.entity) else {
            return false;
        };
        if access.role != self.access.role {
            (self.sends, self.baseline_tick) = (Sends::default(), 0);
        }
        (self.access, self.revision) = (access, world.records[self.entity.index()].revision);
        true
    }

    #[inline(always)]
    fn is_due(&mut self, world: &World, acks: &Acks) -> bool {
        if let Some(packet) = self.sends.take_delivered(acks) {
            (self.baseline_packet, self.baseline_tick) = (packet, acks.tick_of(packet));
        }
        let changed = world.changed(self.entity.index(), self.access.role.is_owner());
        if changed <= self.baseline_tick {
            // The baseline of an entity at rest stays within the history, however long it rests.
            self.baseline_tick = if self.sends.is_empty() { world.tick } else { self.baseline_tick };
            return false;
        }
        // The avatar goes with every input number, so that the two always belong together.
        changed > self.sent_tick || !self.sends.is_under_way(acks) || self.access.role == Role::Avatar
    }
}

/// Where a client looks from. If its avatar is despawned, the place and the instance stay.
pub(super) struct Viewpoint {
    pub avatar: EntityId,
    pub position: [f32; 2],
    pub rules: Rules,
    /// The avatar's, when the rules were copied.
    pub revision: Option<u32>,
}

impl Viewpoint {
    /// Returns whether its rules have changed.
    fn update(&mut self, world: &World) -> bool {
        let Ok(rules) = world.rules(self.avatar) else {
            self.rules.groups.clear();
            return self.revision.replace(u32::MAX) != Some(u32::MAX);
        };
        let record = &world.records[self.avatar.index()];
        let has_changed = self.revision.replace(record.revision) != Some(record.revision);
        if has_changed {
            self.rules.clone_from(rules);
        }
        self.position = record.position;
        has_changed
    }
}

/// An entity that the client should be sent.
#[derive(Clone, Copy)]
pub(super) struct Due {
    pub slot: u32,
    /// The game's weight for it, until it is replaced by its priority.
    pub weight: f32,
}

/// What a scan finds, in the order of the slots.
#[derive(Default)]
pub(super) struct Work {
    pub due: Vec<Due>,
    pub leaving: Vec<u32>,
    /// It waits while a new avatar does, for room in a full view.
    pub input: Option<u32>,
}

pub(super) struct Viewer {
    pub viewpoint: Viewpoint,
    pub views: Vec<View>,
    pub acks: Acks,
    /// How many greetings it has been sent, and whether the last is still to be sent, and has arrived.
    pub greetings: u32,
    pub is_greeting_due: bool,
    pub is_greeted: bool,
    pub input: Option<u32>,
    /// `None` once the client has that number.
    pub input_sends: Option<Sends>,
    pub served_tick: u64,
    /// The tick and the place of the last search for entities. Tick 0 asks for one at once.
    pub searched: (u64, [f32; 2]),
    /// Whether its last update could not take all that was due.
    pub is_limited: bool,
}

impl Viewer {
    pub fn new(avatar: EntityId, max_view: usize) -> Self {
        Self {
            viewpoint: Viewpoint { avatar, position: NOWHERE, rules: Rules::default(), revision: None },
            views: Vec::with_capacity(max_view.min(256)),
            acks: Acks::after(0),
            greetings: 0,
            is_greeting_due: true,
            is_greeted: false,
            input: None,
            input_sends: None,
            served_tick: 0,
            searched: (0, NOWHERE),
            is_limited: false,
        }
    }

    /// Follows the avatar, and takes out of the view what its new rules forbid.
    pub fn update_viewpoint(&mut self, world: &World) {
        if !self.viewpoint.update(world) {
            return;
        }
        self.searched.0 = 0;
        for view in self.views.iter_mut().filter(|view| view.is_seen()) {
            if !view.review(world, &self.viewpoint) {
                view.leave(&self.acks);
            }
        }
    }

    /// Takes out of the view what may no longer be seen, and lists what the client must be told.
    #[inline]
    pub fn scan(
        &mut self,
        world: &World,
        filter: &mut impl FnMut(EntityId, EntityId) -> f32,
        work: &mut Work,
    ) {
        let (viewpoint, acks) = (&self.viewpoint, &self.acks);
        let farthest = (world.options.view_radius + world.options.margin()).powi(2);
        let mut has_avatar = !world.contains(viewpoint.avatar);
        work.due.clear();
        work.leaving.clear();
        for (slot, view) in (0..).zip(&mut self.views) {
            if view.is_seen() {
                let record = &world.records[view.entity.index()];
                let may_see = (record.revision == view.revision || view.review(world, viewpoint))
                    && (!view.access.needs_nearness
                        || squared_distance(record.position, viewpoint.position) <= farthest);
                let weight = match view.access.role {
                    _ if !may_see => 0.0,
                    Role::Avatar => {
                        has_avatar = true;
                        1.0
                    }
                    _ => filter(viewpoint.avatar, view.entity),
                };
                if weight > 0.0 {
                    work.due.extend(view.is_due(world, acks).then_some(Due { slot, weight }));
                    continue;
                }
                view.leave(acks);
            }
            match view.stage {
                Stage::Leaving if acks.has_reached(view.baseline_packet) => view.stage = Stage::Free,
                Stage::Leaving => work.leaving.push(slot),
                _ => {}
            }
        }
        self.input_sends.take_if(|sends| sends.take_delivered(acks).is_some());
        work.input = self.input.filter(|_| has_avatar && self.input_sends.is_some());
    }
}
