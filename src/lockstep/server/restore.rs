//! Gets snapshots from players who are in step, and gives them to those who are not.
//!
//! The last good one is kept with every frame since, so a match survives all its players dropping.

use super::{Conductor, MAX_REPEATED_TICKS, Post, Seat, Standing};
use crate::base::time::{Micros, SECOND};
use crate::lockstep::{Snapshot, Terms, ToSeat};

/// A new checkpoint is sought once the frames since the last are this many ticks, or bytes.
const CHECKPOINT_TICKS: u32 = 2048;
const CHECKPOINT_BYTES: usize = 256 << 10;
/// At this multiple of either, the old one is given up.
const MAX_OVERRUN: usize = 4;
/// Bounds what a player can cost the others by asking for snapshots.
const MIN_INTERVAL: Micros = SECOND;
const DONOR_PATIENCE: Micros = 3 * SECOND;

#[derive(Debug)]
struct Stored {
    tick: u32,
    checksum: u32,
    bytes: Vec<u8>,
}

impl Stored {
    fn new(snapshot: &Snapshot, terms: &Terms) -> Self {
        Self { tick: snapshot.tick(), checksum: snapshot.checksum, bytes: snapshot.to_bytes(terms) }
    }
}

#[derive(Debug)]
pub(super) struct Vault {
    checkpoint: Option<Stored>,
    /// A donation, and its donor, whose checksums up to it have yet to be confirmed.
    candidate: Option<(usize, Stored)>,
    last_donor: usize,
    /// When a donor was last sought, and whether that has yet to yield a checkpoint.
    asked_at: Option<Micros>,
    unanswered: bool,
}

impl Vault {
    pub fn new(opening: &Snapshot, terms: &Terms) -> Self {
        let checkpoint = Some(Stored::new(opening, terms));
        Self { checkpoint, candidate: None, last_donor: 0, asked_at: None, unanswered: false }
    }
}

impl Conductor {
    /// A player's state no longer counts, until it has had a snapshot from tick `from` or later.
    pub(super) fn distrust(&mut self, index: usize, from: u32) {
        self.jury.dismiss(index);
        self.vault.candidate.take_if(|(donor, _)| *donor == index);
        self.vault.unanswered &= index != self.vault.last_donor;
        self.seats[index].iter_mut().for_each(|seat| seat.standing = Standing::Waiting { from });
    }

    pub(super) fn on_stranded(&mut self, index: usize) {
        if let Some(seat) = self.seats[index].as_mut().filter(|seat| seat.standing == Standing::Loading) {
            seat.refused = self.vault.checkpoint.as_ref().map(|checkpoint| checkpoint.tick);
        }
        self.distrust(index, 0);
    }

    /// Whether all who are connected wait for a snapshot, and there is none that they can load.
    pub fn has_lost_its_state(&self) -> bool {
        let is_stuck = |seat: &Seat| {
            matches!(seat.standing, Standing::Waiting { .. })
                && self
                    .vault
                    .checkpoint
                    .as_ref()
                    .is_none_or(|checkpoint| seat.refused == Some(checkpoint.tick))
        };
        self.seats.iter().any(Option::is_some) && self.seats.iter().flatten().all(is_stuck)
    }

    /// The donor's checksums came first, so a candidate is confirmed or dropped within the jury's patience.
    pub(super) fn on_donation(&mut self, donor: usize, snapshot: &Snapshot) {
        if self.jury.has_heard(donor, snapshot.tick()) && self.history.since(snapshot.tick()).is_some() {
            self.vault.candidate.get_or_insert_with(|| (donor, Stored::new(snapshot, &self.terms)));
        }
    }

    pub(super) fn tend_snapshots(&mut self, now: Micros, post: &mut impl Post) {
        let is_confirmed = |(donor, stored): &mut (usize, Stored)| self.jury.vouches_for(*donor, stored.tick);
        let confirmed = self.vault.candidate.take_if(is_confirmed).map(|(_, stored)| stored);
        if let Some(stored) = confirmed.filter(|stored| !self.jury.refutes(stored.tick, stored.checksum)) {
            let tick = stored.tick;
            // A seat may still lack the frames that are being repeated.
            self.history.forget_before(tick.min(self.next_tick().saturating_sub(MAX_REPEATED_TICKS)));
            (self.vault.checkpoint, self.vault.unanswered) = (Some(stored), false);
            self.restore_waiting(tick, post);
        } else if self.history_is_over(MAX_OVERRUN) {
            self.history.forget_before(self.next_tick() - MAX_REPEATED_TICKS);
            (self.vault.checkpoint, self.vault.candidate) = (None, None);
        }

        let waits = |seat: &Seat| matches!(seat.standing, Standing::Waiting { .. });
        let is_needed = self.seats.iter().flatten().any(waits)
            || self.vault.checkpoint.is_none()
            || self.history_is_over(1);
        let interval = if self.vault.unanswered { DONOR_PATIENCE } else { MIN_INTERVAL };
        if is_needed && self.vault.asked_at.is_none_or(|asked_at| now >= asked_at + interval) {
            self.seek_donor(now, post);
        }
    }

    fn history_is_over(&self, times: usize) -> bool {
        let bytes = self.history.since(self.history.first()).unwrap_or_default().len();
        (self.next_tick() - self.history.first()) as usize > times * CHECKPOINT_TICKS as usize
            || bytes > times * CHECKPOINT_BYTES
    }

    /// Players take turns, so that one who gives bad snapshots, or none, holds nobody up for long.
    fn seek_donor(&mut self, now: Micros, post: &mut impl Post) {
        let is_fit = |seat: &Seat| seat.standing == Standing::Playing && !seat.inputs.is_silent(&self.terms);
        let mut turns =
            (1..=self.seats.len()).map(|ahead| (self.vault.last_donor + ahead) % self.seats.len());
        let donor = turns.find(|&index| self.seats[index].as_ref().is_some_and(is_fit));
        match &self.vault.checkpoint {
            // Playing again from before a desync may well repeat it, so that is the last resort.
            Some(_) if donor.is_none() => self.restore_waiting(u32::MAX, post),
            Some(old) if self.vault.unanswered => self.restore_waiting(old.tick, post),
            _ => {}
        }
        (self.vault.asked_at, self.vault.unanswered) = (Some(now), donor.is_some());
        if let Some(donor) = donor.filter(|_| self.vault.candidate.is_none()) {
            self.vault.last_donor = donor;
            self.seats[donor].iter_mut().for_each(|seat| seat.owes_snapshot = true);
            post(donor, ToSeat::Donate);
        }
    }

    /// Gives the checkpoint to those who wait for a snapshot from tick `newest` or an earlier one.
    fn restore_waiting(&mut self, newest: u32, post: &mut impl Post) {
        for index in 0..self.seats.len() {
            let standing = self.seats[index].as_ref().map(|seat| seat.standing);
            if matches!(standing, Some(Standing::Waiting { from }) if from <= newest) {
                self.restore(index, post);
            }
        }
    }

    pub(super) fn restore(&mut self, index: usize, post: &mut impl Post) {
        let (Some(checkpoint), Some(seat)) = (&self.vault.checkpoint, &mut self.seats[index]) else { return };
        post(index, ToSeat::Snapshot(&checkpoint.bytes));
        seat.acks_are_void = seat.acked.is_some();
        (seat.standing, seat.acked) = (Standing::Loading, Some(checkpoint.tick));
        self.jury.seat(index, checkpoint.tick);
        self.send_backlog(index, post);
    }
}
