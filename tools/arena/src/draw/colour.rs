//! Colours, and the palette.

use tiny_skia::{Paint, Shader};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Colour {
    pub(super) rgb: [u8; 3],
    pub(super) opacity: f32,
}

impl Colour {
    pub const fn hex(rgb: u32) -> Self {
        Self { rgb: [(rgb >> 16) as u8, (rgb >> 8) as u8, rgb as u8], opacity: 1.0 }
    }

    pub fn faded(self, factor: f32) -> Self {
        Self { opacity: self.opacity * factor.clamp(0.0, 1.0), ..self }
    }

    pub(super) fn paint(self) -> Paint<'static> {
        Paint { shader: Shader::SolidColor(self.into()), ..Paint::default() }
    }
}

impl From<Colour> for tiny_skia::Color {
    fn from(Colour { rgb: [red, green, blue], opacity }: Colour) -> Self {
        Self::from_rgba8(red, green, blue, (opacity * 255.0) as u8)
    }
}

pub const BACKGROUND: Colour = Colour::hex(0x090C18);
pub const PANEL: Colour = Colour::hex(0x111730);
pub const EDGE: Colour = Colour::hex(0x3A4C8C);
pub const TEXT: Colour = Colour::hex(0xE8EEFF);
pub const MUTED: Colour = Colour::hex(0x8C9AC8);
pub const GOOD: Colour = Colour::hex(0x5CF2A0);
pub const WARNING: Colour = Colour::hex(0xFFB454);

pub fn seat_colour(seat: usize) -> Colour {
    const COLOURS: [u32; 8] =
        [0x3DDCFF, 0xFF5C8A, 0xFFD23F, 0x6BFF8E, 0xB98CFF, 0xFF8F40, 0x6C8CFF, 0xF2F2F2];
    Colour::hex(COLOURS[seat % COLOURS.len()])
}
