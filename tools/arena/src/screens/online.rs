//! A player's screen: the lobby between matches, and the field in one.

use std::time::Duration;

use anyhow::bail;
use tickwire::lobby::Notice;
use tickwire::lockstep::MatchStats;
use winit::event::KeyEvent;
use winit::keyboard::{Key, NamedKey, PhysicalKey};

use super::chat::Chat;
use super::files::Files;
use super::keyboard::Keyboard;
use super::network_stats::NetworkStats;
use crate::connection::ReconnectingMember;
use crate::draw::{self, Canvas, hud};
use crate::window::Screen;

const LOBBY_HINTS: [(&str, &str); 3] = [("Tab", "ready"), ("Enter", "send"), ("Esc", "quit")];
const MATCH_HINTS: [(&str, &str); 9] = [
    ("← →", "turn"),
    ("↑", "thrust"),
    ("↓", "dash"),
    ("Space", "fire"),
    ("Enter", "chat"),
    ("F3", "network"),
    ("F5", "save"),
    ("F8", "drop the connection"),
    ("Esc", "quit"),
];
/// How long chat stays over the field.
const CHAT_LINGER: Duration = Duration::from_secs(6);

pub struct Online {
    connection: ReconnectingMember,
    files: Files,
    /// Called once the player is in the room. Bots start only then, so that the player leads a new
    /// room.
    on_admitted: Option<Box<dyn FnOnce()>>,
    chat: Chat,
    keyboard: Keyboard,
    network_stats: NetworkStats,
    is_typing: bool,
    shows_overlay: bool,
    wants_to_quit: bool,
}

impl Online {
    pub fn new(connection: ReconnectingMember, files: Files, on_admitted: impl FnOnce() + 'static) -> Self {
        let (chat, keyboard, network_stats) = Default::default();
        let on_admitted: Option<Box<dyn FnOnce()>> = Some(Box::new(on_admitted));
        Self {
            connection,
            files,
            on_admitted,
            chat,
            keyboard,
            network_stats,
            is_typing: false,
            shows_overlay: false,
            wants_to_quit: false,
        }
    }

    pub fn close(&mut self) -> anyhow::Result<()> {
        self.connection.leave()?;
        Ok(self.files.close(&mut self.connection.member)?)
    }

    fn status(&self) -> String {
        let ReconnectingMember { member, options, last_disconnect, .. } = &self.connection;
        let unready = member.roster().iter().filter(|player| !player.is_ready()).count();
        let state = match (member.is_connected(), last_disconnect) {
            (false, Some(reason)) => format!("{reason}; trying again"),
            (false, None) => "connecting".to_owned(),
            _ if member.roster().len() < options.min_players => "waiting for more pilots".to_owned(),
            _ => format!("waiting for {unready} to get ready"),
        };
        format!("{}  ·  {state}", options.room)
    }

    fn draw_match(&self, canvas: &mut Canvas, stats: &MatchStats) {
        let member = &self.connection.member;
        let names = draw::names(member.roster().iter().map(|player| (player.seat(), player.name())));
        draw::field::draw(
            canvas,
            member.game(),
            stats.fraction(),
            &names,
            member.player().map(|player| player.seat()),
        );
        hud::scores(canvas, member.game(), &names);
        hud::hints(canvas, &MATCH_HINTS);
        let (age, bottom) = if self.is_typing { (Duration::MAX, 592.0) } else { (CHAT_LINGER, 636.0) };
        draw::chat::log(canvas, self.chat.messages(age), (40.0, bottom), 480.0, 4);
        if self.is_typing {
            draw::chat::draft(canvas, &self.chat.draft, (32.0, 606.0), 480.0);
        }
        if self.shows_overlay {
            self.network_stats.draw(canvas, stats);
        }
        if !member.is_connected() {
            hud::banner(canvas, "Reconnecting", "your seat is held");
        } else if !stats.starts_in().is_zero() {
            hud::banner(canvas, &(stats.starts_in().as_secs() + 1).to_string(), "everybody starts at once");
        }
    }
}

impl Screen for Online {
    fn update(&mut self) -> anyhow::Result<bool> {
        self.connection.update(|_, _| self.keyboard.take_controls())?;
        while let Some(notice) = self.connection.next_notice() {
            match notice {
                Notice::Removed(refusal) => bail!("cannot play in {}: {refusal}", self.connection.room()),
                Notice::Admitted => {
                    if let Some(on_admitted) = self.on_admitted.take() {
                        on_admitted();
                    }
                }
                Notice::Started { .. } => self.is_typing = false,
                _ => {}
            }
            self.files.on_notice(&notice, &mut self.connection.member, &mut self.chat);
            self.chat.on_notice(notice, self.connection.member.roster());
        }
        self.files.update(&mut self.chat);
        self.network_stats.sample(self.connection.stats());
        Ok(!self.wants_to_quit)
    }

    fn key(&mut self, event: &KeyEvent) {
        let (member, PhysicalKey::Code(code)) = (&mut self.connection.member, event.physical_key) else {
            return;
        };
        if !event.state.is_pressed() {
            return self.keyboard.release(code);
        }
        let is_in_match = member.stats().is_some();
        match event.logical_key {
            Key::Named(NamedKey::Backspace) => _ = self.chat.draft.pop(),
            Key::Named(NamedKey::Enter | NamedKey::Tab | NamedKey::Escape) if event.repeat => {}
            Key::Named(NamedKey::Escape) => self.wants_to_quit = !std::mem::take(&mut self.is_typing),
            Key::Named(NamedKey::Enter) if is_in_match && !self.is_typing => self.is_typing = true,
            Key::Named(NamedKey::Enter) => {
                self.chat.send(member);
                self.is_typing = false;
            }
            Key::Named(NamedKey::Tab) if !is_in_match => {
                member.set_ready(!member.player().is_some_and(|player| player.is_ready()))
            }
            Key::Named(NamedKey::F3) => self.shows_overlay ^= true,
            Key::Named(NamedKey::F5) => self.files.save(member, &mut self.chat),
            Key::Named(NamedKey::F8) => self.connection.disconnect(),
            _ if self.is_typing || !is_in_match => {
                self.chat.type_in(event.text.as_deref().unwrap_or_default())
            }
            _ => self.keyboard.press(code),
        }
    }

    fn draw(&self, canvas: &mut Canvas) {
        if let Some(stats) = self.connection.member.stats() {
            return self.draw_match(canvas, &stats);
        }
        let (roster, messages) = (self.connection.member.roster(), self.chat.messages(Duration::MAX));
        draw::lobby::draw(canvas, &self.status(), roster, messages, &self.chat.draft);
        hud::hints(canvas, &LOBBY_HINTS);
    }
}
