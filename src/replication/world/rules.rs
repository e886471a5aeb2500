//! Who may see an entity.

use arrayvec::ArrayVec;

use super::World;
use crate::replication::entity::EntityId;
use crate::replication::error::Error;
use crate::replication::wire::Role;

pub(super) const MAX_GROUPS: usize = 8;

/// Who sees an entity, beside its owner and those who share a group with it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visibility {
    /// Those whose avatars are near it, in the same instance. An entity without a position is near nobody.
    #[default]
    Nearby,
    /// Every client, in any instance.
    Always,
    /// Nobody.
    Private,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(in crate::replication) struct Rules {
    pub(super) visibility: Visibility,
    pub instance: u32,
    pub(super) owner: Option<EntityId>,
    pub groups: ArrayVec<u64, MAX_GROUPS>,
}

/// Some clients, who see an entity wherever it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::replication) enum Audience {
    Everybody,
    Owner(EntityId),
    Group(u64),
}

/// How a client may see an entity.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(in crate::replication) struct Access {
    pub role: Role,
    pub needs_nearness: bool,
}

impl Rules {
    fn audiences(&self) -> impl Iterator<Item = Audience> {
        let everybody = (self.visibility == Visibility::Always).then_some(Audience::Everybody);
        everybody
            .into_iter()
            .chain(self.owner.map(Audience::Owner))
            .chain(self.groups.iter().copied().map(Audience::Group))
    }
}

impl World {
    /// Chooses who sees an entity.
    pub fn set_visibility(&mut self, entity: EntityId, visibility: Visibility) -> Result<(), Error> {
        self.set_rules(entity, Rules { visibility, ..self.rules(entity)?.clone() })
    }

    /// Moves an entity to an instance, such as one party's copy of a dungeon. All start in instance 0.
    pub fn set_instance(&mut self, entity: EntityId, instance: u32) -> Result<(), Error> {
        self.set_rules(entity, Rules { instance, ..self.rules(entity)?.clone() })
    }

    /// Gives an entity to the client that has this avatar, which then always sees it, with its `owner_only` fields.
    /// An avatar is its own client's already.
    pub fn set_owner(&mut self, entity: EntityId, avatar: Option<EntityId>) -> Result<(), Error> {
        avatar.map(|avatar| self.rules(avatar)).transpose()?;
        self.set_rules(entity, Rules { owner: avatar, ..self.rules(entity)?.clone() })
    }

    /// Puts an entity in a group, such as a party or a guild, whose number the game chooses. A client sees everything
    /// that shares a group with its avatar, at any distance and in any instance.
    pub fn join_group(&mut self, entity: EntityId, group: u64) -> Result<(), Error> {
        let mut rules = self.rules(entity)?.clone();
        if !rules.groups.contains(&group) {
            rules.groups.try_push(group).or(Err(Error::TooManyGroups))?;
        }
        self.set_rules(entity, rules)
    }

    /// Takes it out again.
    pub fn leave_group(&mut self, entity: EntityId, group: u64) -> Result<(), Error> {
        let mut rules = self.rules(entity)?.clone();
        rules.groups.retain(|&mut other| other != group);
        self.set_rules(entity, rules)
    }

    pub(in crate::replication) fn rules(&self, entity: EntityId) -> Result<&Rules, Error> {
        self.index_of(entity).map(|index| &self.details[index].rules)
    }

    pub(super) fn set_rules(&mut self, entity: EntityId, rules: Rules) -> Result<(), Error> {
        let index = self.index_of(entity)?;
        if self.details[index].rules == rules {
            return Ok(());
        }
        self.open_tick();
        let (old, new) = (std::mem::replace(&mut self.details[index].rules, rules.clone()), rules);
        for audience in old.audiences().filter(|&audience| new.audiences().all(|kept| kept != audience)) {
            self.unlist(audience, entity.index);
        }
        for audience in new.audiences().filter(|&audience| old.audiences().all(|kept| kept != audience)) {
            self.audiences.entry(audience).or_default().push(entity.index);
            self.listed_at = self.tick;
        }
        self.records[index].revision = self.records[index].revision.wrapping_add(1);
        self.place(index, true);
        Ok(())
    }

    /// An owner's list stays while the owner does, so that its short-lived entities cost no allocation.
    fn unlist(&mut self, audience: Audience, entity: u32) {
        let Some(members) = self.audiences.get_mut(&audience) else { return };
        members.iter().position(|&member| member == entity).map(|place| members.swap_remove(place));
        if members.is_empty() && matches!(audience, Audience::Group(_)) {
            self.audiences.remove(&audience);
        }
    }

    pub(in crate::replication) fn seen_by(&self, audience: Audience) -> &[u32] {
        self.audiences.get(&audience).map_or(&[], Vec::as_slice)
    }

    /// `own` is the avatar's rules.
    pub(in crate::replication) fn access(
        &self,
        (avatar, own): (EntityId, &Rules),
        entity: EntityId,
    ) -> Option<Access> {
        let rules = self.rules(entity).ok()?;
        let role = match rules.owner {
            _ if entity == avatar => Role::Avatar,
            Some(owner) if owner == avatar && self.contains(owner) => Role::Owned,
            _ => Role::Other,
        };
        let is_seen_anywhere = role.is_owner()
            || rules.visibility == Visibility::Always
            || rules.groups.iter().any(|group| own.groups.contains(group));
        let is_seen_nearby = rules.visibility == Visibility::Nearby && rules.instance == own.instance;
        (is_seen_anywhere || is_seen_nearby).then_some(Access { role, needs_nearness: !is_seen_anywhere })
    }
}
