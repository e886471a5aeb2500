//! The network overlay.

use super::canvas::{Canvas, Style, WIDTH, polyline};
use super::colour::{GOOD, MUTED, TEXT};

const SIZE: f32 = 224.0;
const ROW: f32 = 17.0;
const GRAPH: f32 = 34.0;

/// Named figures, over a graph of recent round trips in milliseconds.
pub fn draw(canvas: &mut Canvas, rows: &[(&str, String)], round_trips: &[f32]) {
    let (left, top, height) = (WIDTH - SIZE - 32.0, 86.0, ROW * rows.len() as f32 + GRAPH + 32.0);
    canvas.panel((left, top), (SIZE, height), 0.82);
    for (row, (name, value)) in rows.iter().enumerate() {
        let y = top + 24.0 + ROW * row as f32;
        canvas.text((left + 14.0, y), name, Style::new(12.0, MUTED).mono());
        canvas.text((left + SIZE - 14.0, y), value, Style::new(12.0, TEXT).mono().right());
    }
    let ceiling = round_trips.iter().map(|millis| 1.5 * millis).fold(50.0, f32::max);
    let step = (SIZE - 28.0) / round_trips.len().saturating_sub(1).max(1) as f32;
    let point = |(index, millis): (usize, &f32)| {
        (left + 14.0 + step * index as f32, top + height - 12.0 - GRAPH * millis / ceiling)
    };
    canvas.glow(&polyline(round_trips.iter().enumerate().map(point)), 1.2, GOOD);
}
