//! The chat log, and the message being typed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tickwire::lobby::{MAX_CHAT, Member, Notice, Player, Refusal};

use crate::draw::chat::ChatMessage;
use crate::draw::colour::{Colour, MUTED, WARNING, seat_colour};
use crate::game::Arena;

const MAX_MESSAGES: usize = 64;
const WHISPER: Colour = Colour::hex(0xD9A8FF);

#[derive(Default)]
pub struct Chat {
    /// The newest first.
    messages: VecDeque<(Instant, ChatMessage)>,
    pub draft: String,
}

impl Chat {
    pub fn messages(&self, max_age: Duration) -> impl Iterator<Item = &ChatMessage> {
        self.messages.iter().take_while(move |(at, _)| at.elapsed() < max_age).map(|(_, message)| message)
    }

    fn add(&mut self, sender: String, text: String, colour: Colour) {
        self.messages.push_front((Instant::now(), ChatMessage { sender, text, colour }));
        self.messages.truncate(MAX_MESSAGES);
    }

    pub fn info(&mut self, text: impl ToString) {
        self.add(String::new(), text.to_string(), MUTED);
    }

    pub fn warn(&mut self, text: impl ToString) {
        self.add(String::new(), text.to_string(), WARNING);
    }

    pub fn on_notice(&mut self, notice: Notice, roster: &[Player]) {
        match notice {
            Notice::Chat { from, text, .. } => {
                let seat = roster.iter().find(|player| player.name() == from).map(Player::seat);
                self.add(from, text, seat.map_or(MUTED, seat_colour));
            }
            Notice::Whisper { from, text, .. } => self.add(format!("{from} whispers"), text, WHISPER),
            Notice::Joined(player) => self.info(format!("{} is here", player.name())),
            Notice::Left(player) => self.info(format!("{} has left", player.name())),
            Notice::Changed(player) if !player.is_connected() => {
                self.info(format!("{} has dropped", player.name()))
            }
            Notice::Restored { tick, .. } => self.info(format!("Back in step at tick {tick}")),
            Notice::Desync { tick, player, .. } => {
                self.warn(format!("{} fell out of step in tick {tick}", player.name()))
            }
            Notice::UndecidedDesync { tick, .. } => {
                self.warn(format!("Out of step in tick {tick}; undecided who was right"))
            }
            Notice::LoadFailed { cause, .. } => self.warn(format!("A snapshot did not load: {cause}")),
            Notice::ResumeCancelled => {
                self.warn("The save will not be resumed. Get ready again for a new round")
            }
            Notice::RecordingFailed => self.warn("The replay cannot be written any further"),
            Notice::Refused(refusal) => self.warn(refusal),
            _ => {}
        }
    }

    pub fn type_in(&mut self, text: &str) {
        if !text.contains(char::is_control) && self.draft.len() + text.len() <= MAX_CHAT {
            self.draft.push_str(text);
        }
    }

    /// Sends the draft. One that is refused is kept, so that the player can correct it.
    pub fn send(&mut self, member: &mut Member<Arena>) {
        let draft = self.draft.trim().to_owned();
        let sent = match draft.strip_prefix("/w ") {
            Some(rest) => self.whisper(rest.trim_start(), member),
            None if draft.is_empty() => Ok(()),
            None => member.say(&draft),
        };
        match sent {
            Ok(()) => self.draft.clear(),
            Err(refusal) => self.warn(refusal),
        }
    }

    /// Names can contain spaces, so the recipient is the longest name that the text starts with.
    fn whisper(&mut self, words: &str, member: &mut Member<Arena>) -> Result<(), Refusal> {
        let is_here = |name: &str| {
            member.roster().iter().any(|player| player.name().to_lowercase() == name.to_lowercase())
        };
        let mut splits =
            words.rmatch_indices(' ').map(|(space, _)| (&words[..space], words[space..].trim_start()));
        let (name, text) = splits.find(|(name, _)| is_here(name)).ok_or(Refusal::NoSuchPlayer)?;
        member.whisper(name, text).map(|()| self.add(format!("to {name}"), text.to_owned(), WHISPER))
    }
}
