//! Players without a window.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use tickwire::DisconnectReason;
use tickwire::lobby::{Notice, Refusal};
use tickwire::lockstep::Game;

use crate::autopilot;
use crate::connection::{ReconnectingMember, RoomOptions};
use crate::recording::Recording;

const NAMES: [&str; 8] = ["Ampere", "Baud", "Coulomb", "Doppler", "Erlang", "Farad", "Gauss", "Hertz"];
const FRAME: Duration = Duration::from_millis(8);

struct Bot {
    connection: ReconnectingMember,
    rounds: u32,
    recording: Recording,
}

/// Plays until each bot has finished `rounds` rounds, and passes each result to `report`.
pub fn run(
    options: &RoomOptions,
    count: usize,
    rounds: u32,
    replay: Option<&Path>,
    report: impl Fn(&str),
) -> anyhow::Result<()> {
    // Names are taken in turn, so that a bot that finds its own in use can try the next.
    let mut names =
        (0..).map(|number: usize| format!("{} {}", NAMES[number % NAMES.len()], number / NAMES.len() + 1));
    let mut enter =
        || ReconnectingMember::new(names.next().unwrap_or_default().trim_end_matches(" 1"), options.clone());
    let mut bots: Vec<Bot> = (0..count)
        .map(|_| Ok(Bot { connection: enter()?, rounds: 0, recording: Recording::default() }))
        .collect::<anyhow::Result<_>>()?;
    if let Some((path, bot)) = replay.zip(bots.first_mut()) {
        bot.recording = Recording::to(path)?;
    }
    while bots.iter().any(|bot| bot.rounds < rounds) {
        for bot in &mut bots {
            if !bot.update(rounds, &report)? {
                bot.connection = enter()?;
            }
        }
        std::thread::sleep(FRAME);
    }
    bots.iter_mut().try_for_each(|bot| bot.connection.leave())?;
    Ok(bots.iter_mut().try_for_each(|bot| Recording::finish(&mut bot.connection.member))?)
}

impl Bot {
    /// Returns `false` if it needs another name.
    fn update(&mut self, rounds: u32, report: impl Fn(&str)) -> anyhow::Result<bool> {
        self.connection.update(autopilot::steer)?;
        if let Some(reason @ (DisconnectReason::NoAnswer | DisconnectReason::Denied(_))) =
            self.connection.last_disconnect
        {
            bail!("cannot connect: {reason}");
        }
        let member = &self.connection.member;
        let name = member.player().map_or(String::new(), |player| player.name().to_owned());
        let checksum = member.game().checksum();
        while let Some(notice) = self.connection.next_notice() {
            let member = &mut self.connection.member;
            self.recording.on_notice(&notice, member).context("cannot record")?;
            match notice {
                Notice::Removed(Refusal::NameTaken) => return Ok(false),
                Notice::Removed(refusal) => bail!("a bot cannot play: {refusal}"),
                Notice::Admitted | Notice::ResumeCancelled => member.set_ready(true),
                Notice::Whisper { from, .. } => _ = member.whisper(&from, "I only fly."),
                Notice::Desync { tick, player, .. } => {
                    report(&format!("{name}: {} fell out of step in tick {tick}", player.name()))
                }
                Notice::UndecidedDesync { tick, .. } => {
                    report(&format!("{name}: out of step in tick {tick}; undecided who was right"))
                }
                Notice::Ended { tick, .. } => {
                    report(&format!("{name}: ended at tick {tick} with checksum {checksum:08x}"));
                    self.rounds += 1;
                    member.set_ready(self.rounds < rounds);
                }
                _ => {}
            }
        }
        Ok(true)
    }
}
