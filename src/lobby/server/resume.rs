//! A room whose leader has chosen a save. It goes on from that, or everybody is asked again.
//!
//! From then until the match ends, the save's seats and names are kept for the users who had them.

use super::desk::Desk;
use super::table::Table;
use crate::lobby::Refusal;
use crate::lobby::message::Reply;
use crate::lockstep::Seating;

impl Table {
    /// Seats everybody as the save had them, and puts out those whom it leaves no name or no seat.
    /// If that would be the leader, the resume is cancelled instead.
    pub(super) fn resume(&mut self, mut saved: Seating, desk: &mut Desk) {
        if !desk.has_user_ids {
            saved.forget_user_ids();
        }
        let seats: Vec<Result<usize, Refusal>> = self.guests.seats_in(&saved, self.rules.terms.seats);
        if let Err(refusal) = seats[0] {
            self.guests.leader().into_iter().for_each(|leader| desk.post(leader, &Reply::Refused(refusal)));
            return self.cancel_resume(desk);
        }
        for (mut guest, seat) in std::mem::take(&mut self.guests.0).into_iter().zip(seats) {
            match seat {
                Ok(seat) => {
                    guest.seat = seat;
                    self.guests.0.push(guest);
                }
                Err(refusal) => guest.tell_removed(refusal, desk),
            }
        }
        (self.guests.0[0].is_resuming, self.saved) = (true, saved);
    }

    /// Those who are ready were ready for the save, and not for a new game.
    pub(super) fn cancel_resume(&mut self, desk: &mut Desk) {
        self.guests.0.retain(|guest| guest.connection.is_some());
        self.guests.0.iter_mut().for_each(|guest| (guest.is_resuming, guest.is_ready) = (false, false));
        self.guests.broadcast(&Reply::ResumeCancelled, desk);
        self.saved = Seating::default();
    }

    pub(super) fn is_resuming(&self) -> bool {
        self.guests.0.first().is_some_and(|leader| leader.is_resuming)
    }
}
