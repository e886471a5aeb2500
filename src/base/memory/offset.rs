//! A table whose first index is not 0.

use std::ops::{Index, IndexMut};

pub(crate) struct Offset<T> {
    first: usize,
    items: Box<[T]>,
}

impl<T> Offset<T> {
    pub fn new(first: usize, items: Vec<T>) -> Self {
        Self { first, items: items.into() }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        self.items.get(index.wrapping_sub(self.first))
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        self.items.get_mut(index.wrapping_sub(self.first))
    }

    pub fn iter(&self) -> std::slice::Iter<'_, T> {
        self.items.iter()
    }

    pub fn iter_mut(&mut self) -> std::slice::IterMut<'_, T> {
        self.items.iter_mut()
    }
}

impl<T> Index<usize> for Offset<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.items[index - self.first]
    }
}

impl<T> IndexMut<usize> for Offset<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.items[index - self.first]
    }
}
