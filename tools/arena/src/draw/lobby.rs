//! Draws the room between matches: the roster and the chat.

use tickwire::lobby::Player;

use super::canvas::{Canvas, Style, WIDTH, circle, polyline};
use super::chat::{self, ChatMessage};
use super::colour::{EDGE, GOOD, MUTED, TEXT, WARNING, seat_colour};
use super::field;
use crate::game::SEATS;

const TOP: f32 = 130.0;
const PANEL_HEIGHT: f32 = 520.0;
const SEAT_ROW: f32 = 57.0;

pub fn draw<'a>(
    canvas: &mut Canvas,
    status: &str,
    roster: &[Player],
    messages: impl Iterator<Item = &'a ChatMessage>,
    draft: &str,
) {
    canvas.backdrop("lobby", background);
    canvas.text((WIDTH - 26.0, 84.0), status, Style::new(18.0, MUTED).right());
    for seat in 0..SEATS {
        row(canvas, seat, roster.iter().find(|player| player.seat() == seat));
    }
    chat::log(canvas, messages, (488.0, TOP + PANEL_HEIGHT - 72.0), 588.0, 17);
    chat::draft(canvas, draft, (480.0, TOP + PANEL_HEIGHT - 52.0), 600.0);
}

fn background(canvas: &mut Canvas) {
    canvas.radial_glow((120.0, 40.0), 760.0, seat_colour(0).faded(0.25));
    field::hull(canvas, (58.0, 68.0), -0.7, 1.7, seat_colour(0));
    let end = canvas.text((108.0, 86.0), "TICKWIRE ", Style::new(50.0, TEXT));
    canvas.text((end, 86.0), "ARENA", Style::new(50.0, seat_colour(0)));
    for (left, width, title) in [(24.0, 420.0, "PILOTS"), (464.0, 632.0, "CHAT")] {
        canvas.panel((left, TOP), (width, PANEL_HEIGHT), 0.85);
        canvas.text((left + 24.0, TOP + 34.0), title, Style::new(13.0, MUTED).mono());
    }
}

fn row(canvas: &mut Canvas, seat: usize, player: Option<&Player>) {
    let middle = TOP + 80.0 + SEAT_ROW * seat as f32;
    let rule = middle - SEAT_ROW / 2.0;
    canvas.stroke(&polyline([(48.0, rule), (420.0, rule)]), 1.0, EDGE.faded(0.35));
    let Some(player) = player else {
        canvas.stroke(&circle((68.0, middle), 9.0), 1.0, EDGE);
        canvas.text((104.0, middle + 6.0), "open seat", Style::new(16.0, EDGE));
        return;
    };
    field::hull(canvas, (66.0, middle), 0.0, 0.85, seat_colour(seat));
    let name = canvas.fitting(player.name(), 190.0, Style::new(20.0, TEXT));
    let end = canvas.text((104.0, middle + 7.0), name, Style::new(20.0, TEXT));
    if player.is_leader() {
        canvas.text((end + 10.0, middle + 7.0), "leader", Style::new(13.0, MUTED));
    }
    let (word, colour) = match player {
        _ if !player.is_connected() => ("AWAY", WARNING),
        _ if player.is_ready() => ("READY", GOOD),
        _ => ("WAITING", MUTED),
    };
    canvas.text((420.0, middle + 5.0), word, Style::new(13.0, colour).mono().right());
}
