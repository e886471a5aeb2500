//! The head-up display: scores, the clock, banners and key hints.

use tickwire::lockstep::Game;

use super::canvas::{Canvas, HEIGHT, Style, WIDTH, circle, polyline};
use super::colour::{EDGE, GOOD, MUTED, TEXT, WARNING, seat_colour};
use super::names::Names;
use crate::game::Arena;

pub fn clock(ticks: u32) -> String {
    let seconds = ticks.div_ceil(Arena::TICK_RATE);
    format!("{}:{:02}", seconds / 60, seconds % 60)
}

pub fn scores(canvas: &mut Canvas, arena: &Arena, names: &Names) {
    let colour = if u32::from(arena.time_left()) < 10 * Arena::TICK_RATE { WARNING } else { TEXT };
    canvas.text((WIDTH / 2.0, 48.0), &clock(arena.time_left().into()), Style::new(32.0, colour).centred());
    for (seat, pilot) in arena.pilots.iter().enumerate().filter(|&(seat, _)| !names[seat].is_empty()) {
        // Seats fill outwards from the clock, on either side in turn.
        let steps = 122.0 * (seat / 2) as f32;
        let left = if seat % 2 == 0 { WIDTH / 2.0 - 174.0 - steps } else { WIDTH / 2.0 + 60.0 + steps };
        let presence = if pilot.is_present { 1.0 } else { 0.4 };
        canvas.panel((left, 20.0), (114.0, 34.0), presence);
        canvas.fill(&circle((left + 14.0, 37.0), 4.0), seat_colour(seat).faded(presence));
        let style = Style::new(14.0, TEXT.faded(presence));
        let name = canvas.fitting(names[seat], 60.0, style);
        canvas.text((left + 24.0, 42.0), name, style);
        let score = Style::new(17.0, seat_colour(seat).faded(presence)).right();
        canvas.text((left + 106.0, 43.0), &pilot.score.to_string(), score);
    }
    if arena.time_left() == 0 {
        results(canvas, arena, names);
    }
}

fn results(canvas: &mut Canvas, arena: &Arena, names: &Names) {
    let best = arena.pilots.iter().map(|pilot| pilot.score).max().unwrap_or(0);
    let winners: Vec<&str> = names
        .iter()
        .zip(&arena.pilots)
        .filter(|(_, pilot)| pilot.score == best)
        .map(|(name, _)| *name)
        .collect();
    let title = if let [winner] = winners[..] { format!("{winner} wins") } else { "A draw".to_owned() };
    banner(canvas, &title, &format!("with {best} shot down"));
}

pub fn banner(canvas: &mut Canvas, title: &str, subtitle: &str) {
    let (large, small) = (Style::new(52.0, TEXT).centred(), Style::new(17.0, MUTED).centred());
    let width = canvas.width_of(title, large).max(canvas.width_of(subtitle, small)) + 90.0;
    canvas.panel(((WIDTH - width) / 2.0, 296.0), (width, 136.0), 0.95);
    canvas.text((WIDTH / 2.0, 366.0), title, large);
    canvas.text((WIDTH / 2.0, 404.0), subtitle, small);
}

/// Keys and what they do, along the bottom.
pub fn hints(canvas: &mut Canvas, hints: &[(&str, &str)]) {
    let mut x = 24.0;
    for (key, meaning) in hints {
        x = canvas.text((x, HEIGHT - 18.0), key, Style::new(14.0, TEXT)) + 7.0;
        x = canvas.text((x, HEIGHT - 18.0), meaning, Style::new(14.0, MUTED)) + 24.0;
    }
}

pub fn timeline(canvas: &mut Canvas, share: f32, caption: &str) {
    let (left, length, y) = (700.0, 396.0, HEIGHT - 23.0);
    canvas.text((left - 16.0, y + 5.0), caption, Style::new(14.0, TEXT).mono().right());
    canvas.stroke(&polyline([(left, y), (left + length, y)]), 4.0, EDGE.faded(0.6));
    canvas.glow(&polyline([(left, y), (left + length * share, y)]), 4.0, GOOD);
}
