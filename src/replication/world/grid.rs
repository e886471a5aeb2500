//! Finds the entities near a point. The cells are hashed into buckets, so the world needs no bounds.

const NONE: u32 = u32::MAX;
/// A chunk fills one cache line.
const CHUNK: usize = 15;

#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
struct Chunk {
    entities: [u32; CHUNK],
    next: u32,
}

/// A chain of chunks, of which all but the first are full.
#[derive(Debug, Clone, Copy)]
struct Bucket {
    first: u32,
    first_len: u32,
    /// The last tick in which an entity came other than by walking.
    appeared_at: u64,
}

#[derive(Debug, Clone, Copy)]
struct Place {
    bucket: u32,
    /// Its chunk times [`CHUNK`], and its position there.
    at: u32,
}

#[derive(Debug)]
pub(in crate::replication) struct Grid {
    cells_per_unit: f32,
    buckets: Vec<Bucket>,
    chunks: Vec<Chunk>,
    free_chunks: u32,
    /// By entity.
    places: Vec<Place>,
}

impl Grid {
    pub(super) fn new(max_entities: usize, cell_size: f32) -> Self {
        let buckets = (max_entities / 4).next_power_of_two().max(64);
        Self {
            cells_per_unit: 1.0 / cell_size,
            buckets: vec![Bucket { first: NONE, first_len: 0, appeared_at: 0 }; buckets],
            chunks: Vec::with_capacity(buckets + max_entities / CHUNK),
            free_chunks: NONE,
            places: vec![Place { bucket: NONE, at: 0 }; max_entities],
        }
    }

    #[inline]
    fn cell(&self, position: [f32; 2]) -> [i64; 2] {
        position.map(|coordinate| {
            let scaled = f64::from(coordinate) * f64::from(self.cells_per_unit);
            (scaled as i64).wrapping_sub((scaled < 0.0).into())
        })
    }

    /// Neighbours in a row have neighbouring buckets.
    #[inline]
    fn bucket(&self, [x, y]: [i64; 2], instance: u32) -> usize {
        let row = (y as u64 ^ u64::from(instance) << 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (row >> (64 - self.buckets.len().ilog2())).wrapping_add(x as u64) as usize & (self.buckets.len() - 1)
    }

    /// A Z-order curve: places that are near each other mostly have near numbers.
    pub fn z_order(&self, position: [f32; 2], instance: u32) -> u64 {
        let spread = |cell: i64| {
            let steps = [(8, 0x00FF_00FF), (4, 0x0F0F_0F0F), (2, 0x3333_3333), (1, 0x5555_5555)];
            steps.iter().fold(u64::from(cell as u16), |bits, (shift, mask)| (bits | bits << shift) & mask)
        };
        let [x, y] = self.cell(position).map(spread);
        u64::from(instance) << 32 | y << 1 | x
    }

    /// `appeared_at` is the tick, if clients must notice it at once.
    #[inline]
    pub(super) fn put(
        &mut self,
        entity: u32,
        (position, instance): ([f32; 2], u32),
        appeared_at: Option<u64>,
    ) {
        let bucket = self.bucket(self.cell(position), instance);
        if self.places[entity as usize].bucket != bucket as u32 {
            self.remove(entity);
            self.insert(entity, bucket);
        }
        appeared_at.into_iter().for_each(|tick| self.buckets[bucket].appeared_at = tick);
    }

    fn insert(&mut self, entity: u32, number: usize) {
        let bucket = &mut self.buckets[number];
        if bucket.first == NONE || bucket.first_len as usize == CHUNK {
            if self.free_chunks == NONE {
                self.free_chunks = self.chunks.len() as u32;
                self.chunks.push(Chunk { entities: [0; CHUNK], next: NONE });
            }
            let chunk = self.free_chunks;
            self.free_chunks = std::mem::replace(&mut self.chunks[chunk as usize].next, bucket.first);
            (bucket.first, bucket.first_len) = (chunk, 0);
        }
        self.chunks[bucket.first as usize].entities[bucket.first_len as usize] = entity;
        self.places[entity as usize] =
            Place { bucket: number as u32, at: bucket.first * CHUNK as u32 + bucket.first_len };
        bucket.first_len += 1;
    }

    /// The bucket's last entity takes its place.
    pub(super) fn remove(&mut self, entity: u32) {
        let Place { bucket, at } = self.places[entity as usize];
        let Some(bucket) = self.buckets.get_mut(bucket as usize) else { return };
        bucket.first_len -= 1;
        let last = self.chunks[bucket.first as usize].entities[bucket.first_len as usize];
        self.chunks[at as usize / CHUNK].entities[at as usize % CHUNK] = last;
        self.places[last as usize].at = at;
        self.places[entity as usize].bucket = NONE;
        if bucket.first_len == 0 {
            let next = std::mem::replace(&mut self.chunks[bucket.first as usize].next, self.free_chunks);
            (self.free_chunks, bucket.first, bucket.first_len) = (bucket.first, next, CHUNK as u32);
        }
    }

    fn around(&self, position: [f32; 2], instance: u32) -> [&Bucket; 9] {
        let [x, y] = self.cell(position);
        let near = |middle: i64, step: usize| middle.wrapping_add(step as i64 - 1);
        std::array::from_fn(|cell| {
            &self.buckets[self.bucket([near(x, cell % 3), near(y, cell / 3)], instance)]
        })
    }

    pub fn has_newcomers(&self, position: [f32; 2], instance: u32, since: u64) -> bool {
        self.around(position, instance).iter().any(|bucket| bucket.appeared_at > since)
    }

    /// Visits every entity within a cell's size of a point, and some others, maybe twice.
    #[inline]
    pub fn visit(&self, position: [f32; 2], instance: u32, mut visit: impl FnMut(u32)) {
        for bucket in self.around(position, instance) {
            let (mut next, mut len) = (bucket.first, bucket.first_len as usize);
            while let Some(chunk) = self.chunks.get(next as usize) {
                chunk.entities[..len].iter().copied().for_each(&mut visit);
                (next, len) = (chunk.next, CHUNK);
            }
        }
    }
}
