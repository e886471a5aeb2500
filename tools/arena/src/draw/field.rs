//! Draws the field, ships, shots and sparks, interpolated between the last two ticks.

use std::f32::consts::TAU;

use super::canvas::{Canvas, Point, Style, WIDTH, circle, polyline, rounded};
use super::colour::{BACKGROUND, Colour, EDGE, PANEL, TEXT, WARNING, seat_colour};
use super::names::Names;
use crate::game::field::{Body, HALF_SIZE, PILLARS};
use crate::game::fixed::Vector;
use crate::game::ship::{DASH_RECHARGE, FULL_HEALTH, TURN_RATE};
use crate::game::{Arena, BURST_LIFE, Burst, Ship, Shot};

const CENTRE: Point = (WIDTH / 2.0, 364.0);
const WALL: Colour = Colour::hex(0x5A78FF);
const GRID: usize = 45;
const HULL: [Point; 5] = [(18.0, 0.0), (-12.0, 12.0), (-6.0, 0.0), (-12.0, -12.0), (18.0, 0.0)];

fn place(position: Vector) -> Point {
    (CENTRE.0 + position.x.to_f32(), CENTRE.1 + position.y.to_f32())
}

/// Where a body was so many ticks ago.
fn place_before(body: &Body, ticks: f32) -> Point {
    let (x, y) = place(body.position);
    (x - body.velocity.x.to_f32() * ticks, y - body.velocity.y.to_f32() * ticks)
}

/// Transforms points from a ship's coordinates to the page's.
fn turned((x, y): Point, angle: f32) -> impl Fn(Point) -> Point + Copy {
    let (sine, cosine) = angle.sin_cos();
    move |(ahead, aside)| (x + ahead * cosine - aside * sine, y + ahead * sine + aside * cosine)
}

pub fn draw(canvas: &mut Canvas, arena: &Arena, fraction: f32, names: &Names, own: Option<usize>) {
    canvas.backdrop("field", background);
    let ago = 1.0 - fraction;
    arena.bursts.iter().for_each(|sparks| burst(canvas, sparks, fraction));
    arena.shots.iter().for_each(|fired| shot(canvas, fired, ago));
    for (seat, flying) in arena.ships() {
        ship(canvas, flying, seat_colour(seat), ago, arena.time_left());
        label(canvas, flying, names[seat], seat_colour(seat), own == Some(seat), ago);
    }
}

fn background(canvas: &mut Canvas) {
    let (half_width, half_height) = (HALF_SIZE.x.to_f32(), HALF_SIZE.y.to_f32());
    let (left, top) = (CENTRE.0 - half_width, CENTRE.1 - half_height);
    let walls = rounded((left, top), (2.0 * half_width, 2.0 * half_height), 8.0);
    canvas.fill(&walls, PANEL.faded(0.6));
    canvas.radial_glow(CENTRE, half_height, WALL.faded(0.3));
    for offset in
        (0..half_width as usize).step_by(GRID).flat_map(|offset| [offset as f32, -(offset as f32)]).skip(1)
    {
        let (x, y) = (CENTRE.0 + offset, CENTRE.1 + offset);
        canvas.stroke(&polyline([(x, top), (x, CENTRE.1 + half_height)]), 1.0, EDGE.faded(0.2));
        if offset.abs() < half_height {
            canvas.stroke(&polyline([(left, y), (CENTRE.0 + half_width, y)]), 1.0, EDGE.faded(0.2));
        }
    }
    canvas.glow(&walls, 2.0, WALL);
    for (centre, radius) in PILLARS.map(|(centre, radius)| (place(centre), radius.to_f32())) {
        canvas.fill(&circle(centre, radius), BACKGROUND);
        canvas.glow(&circle(centre, radius), 2.0, WALL);
        canvas.stroke(&circle(centre, radius * 0.62), 1.0, WALL.faded(0.45));
        canvas.fill(&circle(centre, radius * 0.2), WALL.faded(0.45));
    }
}

pub fn hull(canvas: &mut Canvas, at: Point, angle: f32, scale: f32, colour: Colour) {
    let outline = polyline(HULL.map(|(ahead, aside)| (ahead * scale, aside * scale)).map(turned(at, angle)));
    canvas.fill(&outline, colour.faded(0.3));
    canvas.glow(&outline, 2.0, colour);
}

fn ship(canvas: &mut Canvas, ship: &Ship, colour: Colour, ago: f32, tick: u16) {
    let at = place_before(&ship.body, ago);
    let angle = (f32::from(ship.angle) - f32::from(ship.controls.turn * TURN_RATE) * ago) * TAU / 256.0;
    for (ticks, width) in [(7.0, 3.0), (4.5, 7.0), (2.5, 11.0)] {
        canvas.stroke(&polyline([at, place_before(&ship.body, ago + ticks)]), width, colour.faded(0.09));
    }
    if ship.controls.thrust {
        let tip = -22.0 - 3.0 * f32::from(tick % 3);
        let flame = polyline([(-10.0, 4.5), (tip, 0.0), (-10.0, -4.5)].map(turned(at, angle)));
        canvas.fill(&flame, WARNING);
        canvas.stroke(&flame, 6.0, WARNING.faded(0.2));
    }
    hull(canvas, at, angle, 1.0, colour);
    if ship.shield > 0 {
        canvas.glow(&circle(at, 24.0), 1.0, colour.faded(f32::from(ship.shield) / 30.0));
    }
}

/// Its name and health, and for the player's own ship how far its dash has recharged.
fn label(canvas: &mut Canvas, ship: &Ship, name: &str, colour: Colour, is_own: bool, ago: f32) {
    let (x, y) = place_before(&ship.body, ago);
    canvas.text(
        (x, y - 30.0),
        name,
        Style::new(13.0, if is_own { TEXT } else { colour.faded(0.85) }).centred(),
    );
    for point in 0..FULL_HEALTH {
        let left = x - 15.0 + 11.0 * f32::from(point);
        let pip = polyline([(left, y + 29.0), (left + 7.0, y + 29.0)]);
        canvas.stroke(&pip, 2.5, colour.faded(if point < ship.health { 0.9 } else { 0.18 }));
    }
    if is_own {
        let charge = 1.0 - f32::from(ship.recharge) / f32::from(DASH_RECHARGE);
        canvas.stroke(
            &polyline([(x - 15.0, y + 35.0), (x - 15.0 + 29.0 * charge, y + 35.0)]),
            1.5,
            TEXT.faded(0.8),
        );
    }
}

fn shot(canvas: &mut Canvas, shot: &Shot, ago: f32) {
    let head = place_before(&shot.body, ago);
    canvas.glow(&polyline([head, place_before(&shot.body, ago + 0.9)]), 2.5, seat_colour(shot.seat.into()));
    canvas.fill(&circle(head, 2.2), TEXT);
}

fn burst(canvas: &mut Canvas, burst: &Burst, fraction: f32) {
    let (count, reach, speed) = if burst.is_wreck { (22, 85.0, 1.0) } else { (8, 34.0, 2.0) };
    let left = (1.0 - speed * (f32::from(burst.age) + fraction) / f32::from(BURST_LIFE)).max(0.0);
    let (at, spread, colour) =
        (place(burst.position), reach * (1.0 - left.powi(3)), seat_colour(burst.seat.into()));
    if burst.is_wreck {
        canvas.fill(&circle(at, spread * 0.7), colour.faded(0.25 * left * left));
        canvas.glow(&circle(at, spread * 0.7), 1.5, colour.faded(left * left));
    }
    for spark in (0..count).map(|spark: u8| f32::from(spark)) {
        // The golden angle and ratio scatter them with no randomness.
        let (along, distance) =
            (turned(at, at.0 + spark * 2.4), spread * (0.45 + 0.55 * (spark * 0.618).fract()));
        let streak = polyline([(distance, 0.0), (distance + 12.0 * left, 0.0)].map(along));
        canvas.stroke(&streak, 2.0, colour.faded(left * 1.4));
    }
}
