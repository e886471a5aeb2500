//! Doubly linked lists of slab records. They are circular, so an empty one costs four bytes.

use super::slab::{Id, Links, Slab};

/// A list that runs through link number `LINK` of its records.
pub(crate) struct List<T, const LINK: usize = 0> {
    head: Option<Id<T>>,
}

impl<T, const LINK: usize> Default for List<T, LINK> {
    fn default() -> Self {
        Self { head: None }
    }
}

impl<T, const LINK: usize> List<T, LINK> {
    pub fn is_empty(&self) -> bool {
        self.head.is_none()
    }

    pub fn front(&self) -> Option<Id<T>> {
        self.head
    }

    pub fn back<const N: usize>(&self, slab: &Slab<T, N>) -> Option<Id<T>> {
        slab.links(self.head?, LINK).prev
    }

    pub fn after<const N: usize>(&self, slab: &Slab<T, N>, id: Id<T>) -> Option<Id<T>> {
        slab.links(id, LINK).next.filter(|&next| Some(next) != self.head)
    }

    /// Whether the record is on this list, given that it can be on no other through this link.
    pub fn holds<const N: usize>(&self, slab: &Slab<T, N>, id: Id<T>) -> bool {
        slab.links(id, LINK).prev.is_some()
    }

    pub fn iter<'a, const N: usize>(&'a self, slab: &'a Slab<T, N>) -> impl Iterator<Item = Id<T>> {
        std::iter::successors(self.head, |&id| self.after(slab, id))
    }

    #[inline]
    pub fn push_back<const N: usize>(&mut self, slab: &mut Slab<T, N>, id: Id<T>) {
        match self.head {
            Some(head) => Self::link_before(slab, head, id),
            None => {
                *slab.links_mut(id, LINK) = Links { prev: Some(id), next: Some(id) };
                self.head = Some(id);
            }
        }
    }

    pub fn insert_before<const N: usize>(&mut self, slab: &mut Slab<T, N>, at: Id<T>, id: Id<T>) {
        Self::link_before(slab, at, id);
        if self.head == Some(at) {
            self.head = Some(id);
        }
    }

    #[inline]
    pub fn pop_front<const N: usize>(&mut self, slab: &mut Slab<T, N>) -> Option<Id<T>> {
        let head = self.head?;
        self.remove(slab, head);
        Some(head)
    }

    /// Takes the record off this list. Does nothing if its link is on no list.
    #[inline]
    pub fn remove<const N: usize>(&mut self, slab: &mut Slab<T, N>, id: Id<T>) {
        let links = slab.links_mut(id, LINK);
        let (Some(prev), Some(next)) = (links.prev.take(), links.next.take()) else { return };
        if next == id {
            self.head = None;
            return;
        }
        slab.links_mut(prev, LINK).next = Some(next);
        slab.links_mut(next, LINK).prev = Some(prev);
        if self.head == Some(id) {
            self.head = Some(next);
        }
    }

    #[inline]
    fn link_before<const N: usize>(slab: &mut Slab<T, N>, at: Id<T>, id: Id<T>) {
        debug_assert!(slab.links(id, LINK).prev.is_none(), "already on a list");
        let prev = slab.links_mut(at, LINK).prev.replace(id);
        *slab.links_mut(id, LINK) = Links { prev, next: Some(at) };
        if let Some(prev) = prev {
            slab.links_mut(prev, LINK).next = Some(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Preallocator;
    use super::*;

    #[test]
    fn behaves_like_a_vector() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut slab: Slab<u32> = Slab::new(8, &mut Preallocator::on_demand()).unwrap();
        let mut list: List<u32> = List::default();
        let mut model: Vec<Id<u32>> = Vec::new();
        for value in 0..5_000 {
            let at = rng.usize(..=model.len());
            if rng.bool() && at < model.len() {
                let id = model.remove(at);
                list.remove(&mut slab, id);
                slab.remove(id);
            } else if let Ok(id) = slab.insert(value) {
                match model.get(at) {
                    Some(&next) => list.insert_before(&mut slab, next, id),
                    None => list.push_back(&mut slab, id),
                }
                model.insert(at, id);
            } else {
                assert_eq!(model.len(), 8);
            }
            assert!(list.iter(&slab).eq(model.iter().copied()));
            assert!(list.back(&slab) == model.last().copied());
        }
    }
}
