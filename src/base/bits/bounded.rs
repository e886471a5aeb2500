//! Lists, bytes and text with a capacity in their type, stored inline.

use std::fmt;
use std::ops::{Deref, DerefMut};

use arrayvec::{ArrayString, ArrayVec};

use super::{Error, Result};

/// Up to `N` items. `List<u8, N>` is bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct List<T, const N: usize>(ArrayVec<T, N>);

impl<T, const N: usize> List<T, N> {
    /// Adds an item, unless there are `N`.
    pub fn push(&mut self, item: T) -> Result {
        self.0.try_push(item).map_err(|_| Error::OutOfRange)
    }

    /// Keeps only the first `len`.
    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    pub(super) fn resize(&mut self, len: usize)
    where
        T: Default,
    {
        self.0.truncate(len);
        self.0.extend(std::iter::repeat_with(T::default).take(len - self.0.len()));
    }
}

impl<T, const N: usize> Default for List<T, N> {
    fn default() -> Self {
        Self(ArrayVec::new())
    }
}

impl<T, const N: usize> Deref for List<T, N> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T, const N: usize> DerefMut for List<T, N> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T: Clone, const N: usize> TryFrom<&[T]> for List<T, N> {
    type Error = Error;

    fn try_from(items: &[T]) -> Result<Self> {
        items.try_into().map(Self).map_err(|_| Error::OutOfRange)
    }
}

impl<T: fmt::Debug, const N: usize> fmt::Debug for List<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Up to `N` bytes of UTF-8. A peer's can hold control characters.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Text<const N: usize>(ArrayString<N>);

impl<const N: usize> Deref for Text<N> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const N: usize> TryFrom<&str> for Text<N> {
    type Error = Error;

    fn try_from(text: &str) -> Result<Self> {
        text.try_into().map(Self).map_err(|_| Error::OutOfRange)
    }
}

impl<const N: usize> fmt::Debug for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
