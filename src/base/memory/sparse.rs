//! A value for those few of many keys that have one at a time.

use super::{HashIndex, OutOfMemory, Preallocator};

pub(crate) struct SparseMap<T> {
    values: Box<[Option<T>]>,
    index: HashIndex,
    free: Vec<u32>,
}

impl<T> SparseMap<T> {
    pub const BYTES_PER_VALUE: usize = size_of::<Option<T>>() + 24;

    pub fn new(capacity: usize, secret: u64, memory: &mut Preallocator) -> Result<Self, OutOfMemory> {
        let mut free: Vec<u32> = memory.vec(capacity)?;
        free.extend(0..capacity as u32);
        Ok(Self {
            values: memory.filled(capacity, || None)?,
            index: HashIndex::new(capacity, secret, memory)?,
            free,
        })
    }

    pub fn is_full(&self) -> bool {
        self.free.is_empty()
    }

    pub fn get(&self, key: u32) -> Option<&T> {
        self.values[self.index.find(key.into())?].as_ref()
    }

    pub fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        self.values[self.index.find(key.into())?].as_mut()
    }

    /// The key has no value, and the map is not full.
    pub fn insert(&mut self, key: u32, value: T) {
        if let Some(position) = self.free.pop() {
            self.values[position as usize] = Some(value);
            self.index.insert(position as usize, key.into());
        }
    }

    pub fn remove(&mut self, key: u32) -> Option<T> {
        let position = self.index.find(key.into())?;
        self.index.remove(position);
        self.free.push(position as u32);
        self.values[position].take()
    }
}
