//! Whether an endpoint takes connections or makes them.

use std::sync::Arc;

use super::admission::Admission;
use super::target::Target;
use crate::base::memory::OutOfMemory;

#[derive(Clone)]
pub(crate) enum Role {
    Listen(Arc<Admission>),
    Dial(Target),
}

/// A [`Role`] with the protocol's own listener in it.
pub(super) enum RoleState<L> {
    Listener(L),
    Target(Target),
}

impl<L> RoleState<L> {
    pub fn open(
        role: Role,
        listen: impl FnOnce(Arc<Admission>) -> Result<L, OutOfMemory>,
    ) -> Result<Self, OutOfMemory> {
        match role {
            Role::Listen(admission) => listen(admission).map(Self::Listener),
            Role::Dial(target) => Ok(Self::Target(target)),
        }
    }

    #[inline]
    pub fn listener(&mut self) -> Option<&mut L> {
        if let Self::Listener(listener) = self { Some(listener) } else { None }
    }
}
