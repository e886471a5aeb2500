//! Lines of chat, from the newest upwards, and the line being typed.

use super::canvas::Point;
use super::{Canvas, Colour, MUTED, Style, TEXT};

const SIZE: f32 = 16.0;
const ROW: f32 = 23.0;

pub struct Line {
    /// Empty for what the game itself says.
    pub speaker: String,
    pub text: String,
    pub colour: Colour,
}

/// `lines` start with the newest, whose last row lies on the baseline given.
pub fn log<'a>(
    canvas: &mut Canvas,
    lines: impl Iterator<Item = &'a Line>,
    (left, bottom): Point,
    width: f32,
    rows: usize,
) {
    let mut used = 0;
    for line in lines {
        let (speaker, style) = (
            Style::new(SIZE, line.colour),
            Style::new(SIZE, if line.speaker.is_empty() { line.colour } else { TEXT }),
        );
        let indent =
            if line.speaker.is_empty() { 0.0 } else { canvas.width_of(&line.speaker, speaker) + 10.0 };
        let wrapped = wrap(canvas, &line.text, (width - indent).max(4.0 * SIZE), style);
        used += wrapped.len();
        if used > rows {
            return;
        }
        let top = bottom - ROW * (used - 1) as f32;
        canvas.text((left, top), &line.speaker, speaker);
        for (row, text) in wrapped.into_iter().enumerate() {
            canvas.text((left + indent, top + ROW * row as f32), text, style);
        }
    }
}

fn wrap<'a>(canvas: &mut Canvas, mut text: &'a str, width: f32, style: Style) -> Vec<&'a str> {
    let mut rows: Vec<&str> = Vec::new();
    while !text.is_empty() {
        let most = canvas.fitting(text, width, style);
        let end =
            if most == text { most.len() } else { most.rfind(' ').map_or(most.len(), |space| space + 1) };
        let (row, rest) = text.split_at(text.ceil_char_boundary(end.max(1)));
        rows.push(row);
        text = rest;
    }
    rows
}

pub fn draft(canvas: &mut Canvas, draft: &str, (left, top): Point, width: f32) {
    canvas.panel((left, top), (width, 36.0), 0.95);
    let (style, baseline) = (Style::new(SIZE, TEXT), top + 24.0);
    let backwards: String = draft.chars().rev().collect();
    let shown = &draft[draft.len() - canvas.fitting(&backwards, width - 36.0, style).len()..];
    let end = canvas.text((left + 14.0, baseline), shown, style);
    canvas.text((end, baseline), "|", Style::new(SIZE, MUTED));
    if draft.is_empty() {
        canvas.text(
            (end + 8.0, baseline),
            "Say something, or /w name to whisper",
            Style::new(SIZE, MUTED.faded(0.6)),
        );
    }
}
