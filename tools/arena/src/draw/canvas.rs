//! Shapes and text, in the page's coordinates.

use anyhow::Context;
use tiny_skia::{
    FillRule, GradientStop, LineCap, LineJoin, Paint, Path, PathBuilder, Pixmap, RadialGradient, SpreadMode,
    Stroke, Transform,
};

use super::colour::{BACKGROUND, Colour, EDGE, PANEL};
use super::glyphs::Glyphs;

/// The size of the page.
pub const WIDTH: f32 = 1120.0;
pub const HEIGHT: f32 = 700.0;

pub type Point = (f32, f32);

#[derive(Debug, Clone, Copy)]
pub struct Style {
    size: f32,
    colour: Colour,
    is_mono: bool,
    /// The share of the text's width that lies left of its position.
    anchor: f32,
}

impl Style {
    pub const fn new(size: f32, colour: Colour) -> Self {
        Self { size, colour, is_mono: false, anchor: 0.0 }
    }

    pub const fn mono(self) -> Self {
        Self { is_mono: true, ..self }
    }

    pub const fn centred(self) -> Self {
        Self { anchor: 0.5, ..self }
    }

    pub const fn right(self) -> Self {
        Self { anchor: 1.0, ..self }
    }
}

pub struct Canvas {
    pixmap: Pixmap,
    /// What `backdrop` painted, and under which name.
    backdrop: Option<(&'static str, Pixmap)>,
    transform: Transform,
    glyphs: Glyphs,
}

impl Canvas {
    pub fn new() -> anyhow::Result<Self> {
        let pixmap = Pixmap::new(1, 1).context("no memory for a pixel")?;
        Ok(Self { pixmap, backdrop: None, transform: Transform::identity(), glyphs: Glyphs::new()? })
    }

    /// Fits the page into a window of this size.
    pub fn begin(&mut self, width: u32, height: u32) -> anyhow::Result<()> {
        if (width, height) != (self.pixmap.width(), self.pixmap.height()) {
            (self.pixmap, self.backdrop) =
                (Pixmap::new(width, height).context("the window is too large")?, None);
            let scale = (width as f32 / WIDTH).min(height as f32 / HEIGHT);
            let (left, top) = ((width as f32 - WIDTH * scale) / 2.0, (height as f32 - HEIGHT * scale) / 2.0);
            self.transform = Transform::from_row(scale, 0.0, 0.0, scale, left, top);
        }
        Ok(())
    }

    /// Starts a frame with its static background, which is repainted only when the name or the window's
    /// size changes.
    pub fn backdrop(&mut self, name: &'static str, paint: impl FnOnce(&mut Self)) {
        match &self.backdrop {
            Some((kept, pixmap)) if *kept == name => self.pixmap.data_mut().copy_from_slice(pixmap.data()),
            _ => {
                self.pixmap.fill(BACKGROUND.into());
                paint(self);
                self.backdrop = Some((name, self.pixmap.clone()));
            }
        }
    }

    /// As `0RGB`, row by row.
    pub fn pixels(&self) -> impl Iterator<Item = u32> {
        self.pixmap.data().as_chunks().0.iter().map(|&rgba| u32::from_be_bytes(rgba) >> 8)
    }

    pub fn fill(&mut self, path: &Option<Path>, colour: Colour) {
        let Some(path) = path else { return };
        self.pixmap.fill_path(path, &colour.paint(), FillRule::Winding, self.transform, None);
    }

    pub fn stroke(&mut self, path: &Option<Path>, width: f32, colour: Colour) {
        let Some(path) = path else { return };
        let stroke =
            Stroke { width, line_cap: LineCap::Round, line_join: LineJoin::Round, ..Stroke::default() };
        self.pixmap.stroke_path(path, &colour.paint(), &stroke, self.transform, None);
    }

    /// A stroke with a halo.
    pub fn glow(&mut self, path: &Option<Path>, width: f32, colour: Colour) {
        for (extra, opacity) in [(9.0, 0.08), (4.0, 0.2), (0.0, 1.0)] {
            self.stroke(path, width + extra, colour.faded(opacity));
        }
    }

    /// A radial gradient that fades to nothing at its radius.
    pub fn radial_glow(&mut self, (x, y): Point, radius: f32, colour: Colour) {
        let stops = [(0.0, 1.0), (0.5, 0.35), (1.0, 0.0)]
            .map(|(at, share)| GradientStop::new(at, colour.faded(share).into()));
        let centre = tiny_skia::Point::from_xy(x, y);
        let shader = RadialGradient::new(
            centre,
            0.0,
            centre,
            radius,
            stops.into(),
            SpreadMode::Pad,
            Transform::identity(),
        );
        if let Some((shader, path)) = shader.zip(circle((x, y), radius)) {
            self.pixmap.fill_path(
                &path,
                &Paint { shader, ..Paint::default() },
                FillRule::Winding,
                self.transform,
                None,
            );
        }
    }

    pub fn panel(&mut self, corner: Point, size: Point, opacity: f32) {
        let outline = rounded(corner, size, 10.0);
        self.fill(&outline, PANEL.faded(opacity));
        self.stroke(&outline, 1.0, EDGE.faded(0.7));
    }

    pub fn width_of(&mut self, text: &str, style: Style) -> f32 {
        let scale = self.transform.sx;
        let advance =
            |letter: char| self.glyphs.get(letter, style.size * scale, style.is_mono).0.advance_width;
        text.chars().map(advance).sum::<f32>() / scale
    }

    /// The longest start of the text that is no wider than `width`.
    pub fn fitting<'a>(&mut self, text: &'a str, width: f32, style: Style) -> &'a str {
        let mut used = 0.0;
        let overflow = text.char_indices().find(|&(_, letter)| {
            used += self.width_of(letter.encode_utf8(&mut [0; 4]), style);
            used > width
        });
        overflow.map_or(text, |(end, _)| &text[..end])
    }

    /// Writes on a baseline, and returns where the text ends.
    pub fn text(&mut self, (x, y): Point, text: &str, style: Style) -> f32 {
        let (Transform { sx: scale, tx, ty, .. }, width) = (self.transform, self.width_of(text, style));
        let (mut pen, baseline) = ((x - width * style.anchor) * scale + tx, (y * scale + ty).round() as i32);
        for letter in text.chars() {
            let (metrics, coverage) = self.glyphs.get(letter, style.size * scale, style.is_mono);
            let (left, top) =
                (pen.round() as i32 + metrics.xmin, baseline - metrics.ymin - metrics.height as i32);
            for (index, &share) in coverage.iter().enumerate().filter(|&(_, &share)| share > 0) {
                let place = (left + (index % metrics.width) as i32, top + (index / metrics.width) as i32);
                blend(&mut self.pixmap, place, style.colour.faded(f32::from(share) / 255.0));
            }
            pen += metrics.advance_width;
        }
        x + width * (1.0 - style.anchor)
    }
}

fn blend(pixmap: &mut Pixmap, (x, y): (i32, i32), colour: Colour) {
    let (width, height) = (pixmap.width() as i32, pixmap.height() as i32);
    if (0..width).contains(&x) && (0..height).contains(&y) {
        for (old, new) in pixmap.data_mut()[4 * (y * width + x) as usize..].iter_mut().zip(colour.rgb) {
            *old = (f32::from(*old) + (f32::from(new) - f32::from(*old)) * colour.opacity) as u8;
        }
    }
}

pub fn circle((x, y): Point, radius: f32) -> Option<Path> {
    PathBuilder::from_circle(x, y, radius)
}

pub fn polyline(points: impl IntoIterator<Item = Point>) -> Option<Path> {
    let mut path = PathBuilder::new();
    for (x, y) in points {
        if path.is_empty() { path.move_to(x, y) } else { path.line_to(x, y) }
    }
    path.finish()
}

pub fn rounded((left, top): Point, (width, height): Point, radius: f32) -> Option<Path> {
    let (right, bottom, mut path) = (left + width, top + height, PathBuilder::new());
    path.move_to(left + radius, top);
    path.line_to(right - radius, top);
    path.quad_to(right, top, right, top + radius);
    path.line_to(right, bottom - radius);
    path.quad_to(right, bottom, right - radius, bottom);
    path.line_to(left + radius, bottom);
    path.quad_to(left, bottom, left, bottom - radius);
    path.line_to(left, top + radius);
    path.quad_to(left, top, left + radius, top);
    path.close();
    path.finish()
}
