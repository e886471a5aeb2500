//! Everything that is seen. It is drawn in software, on a page of a fixed size that is scaled to the window.

mod canvas;
pub mod chat;
pub mod field;
mod glyphs;
pub mod hud;
pub mod lobby;
pub mod overlay;

pub use canvas::{Canvas, Colour, Style};

pub const WIDTH: f32 = 1120.0;
pub const HEIGHT: f32 = 700.0;

pub const NIGHT: Colour = Colour::hex(0x090C18);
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

/// A player's name for each seat, and an empty one for a seat that nobody has.
pub type Names<'a> = [&'a str; crate::game::SEATS];

pub fn names<'a>(players: impl Iterator<Item = (usize, &'a str)>) -> Names<'a> {
    let mut names = Names::default();
    players.for_each(|(seat, name)| names.get_mut(seat).into_iter().for_each(|place| *place = name));
    names
}
