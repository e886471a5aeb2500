//! The server's side of a match. It fixes each tick's inputs on time, whoever is late, and never
//! runs the game.

mod inputs;
mod jury;
mod restore;

use super::frame::{Frame, InputRun};
use super::history::History;
use super::{Desync, FromSeat, LAST_TICK, Moment, Snapshot, Terms, ToSeat};
use crate::base::bits;
use crate::base::time::Micros;
use inputs::Inputs;
use jury::Jury;
use restore::Vault;

/// Unacknowledged frames beyond either of these go reliably, once, instead of in every tick.
const MAX_REPEATED_TICKS: u32 = 64;
const MAX_REPEATED_BYTES: usize = 1200;
/// The ticks in one reliable message, which is thus at most 130 KiB.
const BACKLOG_TICKS: u32 = 256;
/// A server that has stalled catches up by this many ticks in each update.
const MAX_FIXED_PER_UPDATE: usize = 32;

/// Takes a message for a seat.
pub(crate) trait Post: FnMut(usize, ToSeat) {}

impl<F: FnMut(usize, ToSeat)> Post for F {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It needs a snapshot from this tick or a later one.
    Waiting {
        from: u32,
    },
    Loading,
    Playing,
}

/// A connected player.
#[derive(Debug)]
struct Seat {
    standing: Standing,
    inputs: Inputs,
    /// The first frame that it may lack. `None` before its first snapshot.
    acked: Option<u32>,
    /// A snapshot makes a player drop its frames, so what it has acknowledged meanwhile means nothing.
    acks_are_void: bool,
    /// The tick of the last snapshot that it could not load.
    refused: Option<u32>,
    owes_snapshot: bool,
}

#[derive(Debug)]
pub(crate) struct Conductor {
    terms: Terms,
    serial: u8,
    /// The deadline of tick 0.
    origin: Moment,
    /// The last one fixed.
    frame: Frame,
    history: History,
    seats: Vec<Option<Seat>>,
    jury: Jury,
    vault: Vault,
}

impl Conductor {
    /// Sends the opening snapshot to the players. The first frame is fixed at `first_deadline`.
    pub fn start(
        terms: Terms,
        serial: u8,
        opening: &Snapshot,
        first_deadline: Micros,
        players: impl Iterator<Item = usize>,
        post: &mut impl Post,
    ) -> Self {
        let mut conductor = Self {
            terms,
            serial,
            origin: first_deadline as Moment - terms.span(opening.tick()),
            frame: opening.stage.frame.clone(),
            history: History::starting_at(opening.tick()),
            seats: (0..terms.seats).map(|_| None).collect(),
            jury: Jury::new(opening.tick(), &terms),
            vault: Vault::new(opening, &terms),
        };
        for seat in players {
            conductor.fill(seat, Inputs::present());
            conductor.restore(seat, post);
        }
        conductor
    }

    /// Takes in a player in mid-match. It gets a snapshot, and is present from its first input on.
    pub fn seat(&mut self, now: Micros, seat: usize) {
        if self.is_paused() {
            self.origin = self.origin.max(now as Moment - self.terms.span(self.next_tick()));
        }
        self.unseat(seat);
        self.fill(seat, Inputs::default());
    }

    fn fill(&mut self, seat: usize, inputs: Inputs) {
        let standing = Standing::Waiting { from: 0 };
        self.seats[seat] = Some(Seat {
            standing,
            inputs,
            acked: None,
            acks_are_void: false,
            refused: None,
            owes_snapshot: false,
        });
    }

    /// The player is absent from the next tick on.
    pub fn unseat(&mut self, seat: usize) {
        self.distrust(seat, 0);
        self.seats[seat] = None;
    }

    pub fn serial(&self) -> u8 {
        self.serial
    }

    pub fn next_tick(&self) -> u32 {
        self.history.end()
    }

    pub fn is_out_of_ticks(&self) -> bool {
        self.next_tick() == LAST_TICK
    }

    /// Time stands still once the last player's leaving is in a frame.
    fn is_paused(&self) -> bool {
        self.frame.present().is_empty() && self.seats.iter().all(Option::is_none)
    }

    pub fn next_deadline(&self) -> Option<Micros> {
        let deadline = self.origin + self.terms.span(self.next_tick());
        (!self.is_paused() && !self.is_out_of_ticks()).then_some(deadline.max(0) as Micros)
    }

    /// `None` if the message is malformed or out of turn.
    pub fn receive(
        &mut self,
        now: Micros,
        index: usize,
        message: FromSeat,
        max_snapshot: usize,
    ) -> Option<()> {
        let (next, seat) = (self.history.end(), self.seats[index].as_mut()?);
        match message {
            FromSeat::Inputs { serial, acked, first, inputs } if serial == self.serial => {
                let mut run = InputRun::new(&self.terms);
                bits::read_into(&mut run, inputs).ok()?;
                seat.acked = Some(seat.acked?.max(if seat.acks_are_void { 0 } else { acked.min(next) }));
                let margin = |tick: u32| self.origin + self.terms.span(tick) - now as Moment;
                seat.inputs.receive(first, &run.samples, next, &self.terms, margin);
            }
            FromSeat::Checksums { first, checksums } if seat.standing == Standing::Playing => {
                self.jury.hear(index, first, checksums, next)?
            }
            FromSeat::Snapshot(bytes) if std::mem::take(&mut seat.owes_snapshot) => {
                let snapshot = Snapshot::from_bytes(bytes, &self.terms)?;
                (snapshot.size() <= max_snapshot).then(|| self.on_donation(index, &snapshot))?
            }
            FromSeat::Loaded if seat.standing == Standing::Loading => seat.standing = Standing::Playing,
            FromSeat::Stranded => self.on_stranded(index),
            // These were on their way when their match ended, or their sender was found out of step.
            FromSeat::Inputs { .. } | FromSeat::Checksums { .. } => {}
            FromSeat::Snapshot(_) | FromSeat::Loaded => return None,
        }
        Some(())
    }

    /// Fixes and sends the frames that are due, and returns the desyncs that have come to light.
    pub fn update(&mut self, now: Micros, post: &mut impl Post) -> Vec<Desync> {
        for _ in 0..MAX_FIXED_PER_UPDATE {
            if self.next_deadline().is_some_and(|deadline| deadline <= now) {
                self.fix_frame();
            }
        }
        (0..self.seats.len()).for_each(|seat| self.send_frames(seat, post));
        let desyncs: Vec<Desync> = self.judge(post);
        self.tend_snapshots(now, post);
        desyncs
    }

    fn judge(&mut self, post: &mut impl Post) -> Vec<Desync> {
        let desyncs: Vec<Desync> = self.jury.deliberate(self.next_tick());
        for &desync in &desyncs {
            self.broadcast(ToSeat::Desync(desync), post);
            desync.seats.iter().for_each(|seat| self.distrust(seat, desync.tick + 1));
        }
        desyncs
    }

    /// Gives everybody the last frames, so that all stop at one tick. Returns the last desyncs.
    pub fn end(mut self, post: &mut impl Post) -> Vec<Desync> {
        (0..self.seats.len()).for_each(|seat| self.send_backlog(seat, post));
        let desyncs: Vec<Desync> = self.judge(post);
        self.broadcast(ToSeat::End, post);
        desyncs
    }

    fn broadcast(&self, message: ToSeat, post: &mut impl Post) {
        (0..self.seats.len()).filter(|&seat| self.seats[seat].is_some()).for_each(|seat| post(seat, message));
    }

    fn fix_frame(&mut self) {
        let (tick, before) = (self.next_tick(), self.frame.clone());
        for (index, seat) in self.seats.iter_mut().enumerate() {
            self.frame.set(index, seat.as_mut().and_then(|seat| seat.inputs.take(tick, &self.terms)));
        }
        self.history.push(|bytes| self.frame.write_patch(&before, &self.terms, bytes));
    }

    fn send_frames(&mut self, index: usize, post: &mut impl Post) {
        let Some(Seat { acked: Some(first), acks_are_void, standing, inputs, .. }) = &mut self.seats[index]
        else {
            return;
        };
        // Once it has loaded and has been sent every frame so far, no old ack can be ahead of them.
        let has_reloaded = *standing == Standing::Playing && std::mem::take(acks_are_void);
        let (first, patches) = (*first, self.history.since(*first).unwrap_or_default());
        if has_reloaded
            || self.history.end() - first > MAX_REPEATED_TICKS
            || patches.len() > MAX_REPEATED_BYTES
        {
            self.send_backlog(index, post);
        } else if !patches.is_empty() {
            let (margin, unheard) = (inputs.take_margin(), inputs.unheard());
            post(index, ToSeat::Frames { serial: self.serial, margin, unheard, first, patches });
        }
    }

    fn send_backlog(&mut self, index: usize, post: &mut impl Post) {
        let Some(Seat { acked: Some(acked), .. }) = &mut self.seats[index] else { return };
        let end = self.history.end();
        for first in (std::mem::replace(acked, end)..end).step_by(BACKLOG_TICKS as usize) {
            let patches = self.history.get(first..end.min(first + BACKLOG_TICKS)).unwrap_or_default();
            post(index, ToSeat::Backlog { first, patches });
        }
    }
}
