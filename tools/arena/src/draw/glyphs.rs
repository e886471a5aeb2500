//! A cache of rasterized glyphs.

use std::collections::HashMap;

use anyhow::anyhow;
use epaint_default_fonts::{HACK_REGULAR, UBUNTU_LIGHT};
use fontdue::{Font, FontSettings, Metrics};

/// Chat can contain any number of different characters, so the cache is cleared at this size.
const MAX_CACHED: usize = 4096;

pub struct Glyphs {
    /// The proportional one, and the monospaced one.
    fonts: [Font; 2],
    cache: HashMap<(char, u32, bool), (Metrics, Vec<u8>)>,
}

impl Glyphs {
    pub fn new() -> anyhow::Result<Self> {
        let load =
            |bytes: &[u8]| Font::from_bytes(bytes, FontSettings::default()).map_err(|error| anyhow!(error));
        Ok(Self { fonts: [load(UBUNTU_LIGHT)?, load(HACK_REGULAR)?], cache: HashMap::new() })
    }

    /// A glyph's metrics, and its coverage of each pixel, row by row.
    pub fn get(&mut self, letter: char, pixels: f32, is_mono: bool) -> &(Metrics, Vec<u8>) {
        if self.cache.len() == MAX_CACHED {
            self.cache.clear();
        }
        let font = &self.fonts[usize::from(is_mono || !self.fonts[0].has_glyph(letter))];
        self.cache.entry((letter, pixels.to_bits(), is_mono)).or_insert_with(|| {
            let (metrics, coverage) = font.rasterize(letter, pixels);
            // Light text on a dark background looks thinner than it is.
            let embolden = |share: u8| ((f32::from(share) / 255.0).powf(0.6) * 255.0) as u8;
            (metrics, coverage.into_iter().map(embolden).collect())
        })
    }
}
