//! Shows a replay.

use std::time::Instant;

use tickwire::lockstep::{Game, Playback};
use winit::event::KeyEvent;
use winit::keyboard::{Key, NamedKey};

use crate::draw::{self, Canvas, hud};
use crate::game::Arena;
use crate::window::Screen;

const HINTS: [(&str, &str); 5] =
    [("Space", "pause"), ("← →", "seek"), ("↑ ↓", "speed"), ("Home", "restart"), ("Esc", "quit")];
const JUMP: u32 = 5 * Arena::TICK_RATE;

pub struct Viewer {
    playback: Playback<Arena>,
    speed: f32,
    is_paused: bool,
    /// How far it is to the next tick.
    fraction: f32,
    updated_at: Instant,
    wanted_tick: Option<u32>,
    wants_to_quit: bool,
}

impl Viewer {
    pub fn new(playback: Playback<Arena>) -> Self {
        let updated_at = Instant::now();
        Self {
            playback,
            speed: 1.0,
            is_paused: false,
            fraction: 0.0,
            updated_at,
            wanted_tick: None,
            wants_to_quit: false,
        }
    }
}

impl Screen for Viewer {
    fn update(&mut self) -> anyhow::Result<bool> {
        self.wanted_tick.take().map_or(Ok(()), |tick| self.playback.seek(tick))?;
        let elapsed =
            std::mem::replace(&mut self.updated_at, Instant::now()).elapsed().as_secs_f32().min(0.25);
        self.fraction += if self.is_paused { 0.0 } else { elapsed * self.speed * Arena::TICK_RATE as f32 };
        while self.fraction >= 1.0 && self.playback.step()? {
            self.fraction -= 1.0;
        }
        self.fraction = self.fraction.min(1.0);
        Ok(!self.wants_to_quit)
    }

    fn key(&mut self, event: &KeyEvent) {
        let (Key::Named(key), true) = (&event.logical_key, event.state.is_pressed()) else { return };
        let tick = self.wanted_tick.unwrap_or(self.playback.tick());
        match key {
            NamedKey::Space => self.is_paused ^= true,
            NamedKey::ArrowLeft => self.wanted_tick = Some(tick.saturating_sub(JUMP)),
            NamedKey::ArrowRight => self.wanted_tick = Some(tick + JUMP),
            NamedKey::Home => self.wanted_tick = Some(0),
            NamedKey::ArrowUp => self.speed = (self.speed * 2.0).min(16.0),
            NamedKey::ArrowDown => self.speed = (self.speed / 2.0).max(0.25),
            NamedKey::Escape => self.wants_to_quit = true,
            _ => {}
        }
    }

    fn draw(&self, canvas: &mut Canvas) {
        let (replay, arena) = (self.playback.replay(), self.playback.game());
        let (names, ticks) = (draw::names(replay.players()), replay.ticks());
        draw::field::draw(canvas, arena, self.fraction, &names, None);
        hud::scores(canvas, arena, &names);
        hud::hints(canvas, &HINTS);
        let (played, length) = (self.playback.tick() - ticks.start, ticks.end - ticks.start);
        let pace = if self.is_paused { "paused".to_owned() } else { format!("{}x", self.speed) };
        let caption = format!("{pace}  {} / {}", hud::clock(played), hud::clock(length));
        hud::timeline(canvas, played as f32 / length.max(1) as f32, &caption);
    }
}
