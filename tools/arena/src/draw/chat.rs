//! The chat log, from the newest message upwards, and the message being typed.

use super::canvas::{Canvas, Point, Style};
use super::colour::{Colour, MUTED, TEXT};

const SIZE: f32 = 16.0;
const ROW: f32 = 23.0;

pub struct ChatMessage {
    /// Empty for the game's own messages.
    pub sender: String,
    pub text: String,
    pub colour: Colour,
}

/// `messages` start with the newest, whose last row lies on the baseline given.
pub fn log<'a>(
    canvas: &mut Canvas,
    messages: impl Iterator<Item = &'a ChatMessage>,
    (left, bottom): Point,
    width: f32,
    rows: usize,
) {
    let mut used = 0;
    for message in messages {
        let (sender, style) = (
            Style::new(SIZE, message.colour),
            Style::new(SIZE, if message.sender.is_empty() { message.colour } else { TEXT }),
        );
        let indent =
            if message.sender.is_empty() { 0.0 } else { canvas.width_of(&message.sender, sender) + 10.0 };
        let wrapped = wrap(canvas, &message.text, (width - indent).max(4.0 * SIZE), style);
        used += wrapped.len();
        if used > rows {
            return;
        }
        let top = bottom - ROW * (used - 1) as f32;
        canvas.text((left, top), &message.sender, sender);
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
