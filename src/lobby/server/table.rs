//! One open room: who may come in, and when its matches start and end.

use super::Activity;
use super::desk::Desk;
use super::guests::{Guest, Guests};
use crate::base::ConnectionId;
use crate::base::time::{MILLISECOND, Micros, SECOND};
use crate::lobby::Refusal;
use crate::lobby::message::{Reply, Request, Welcome};
use crate::lobby::room::{Application, Rules};
use crate::lockstep::{Conductor, Desync, Identity, Name, Seating, Snapshot};

/// A player who claims a longer round trip does not get a longer lead.
const MAX_ROUND_TRIP: Micros = SECOND;
/// Frames are fixed this many ticks earlier than the slowest link needs, for loss and jitter.
const SPARE_TICKS: u32 = 2;

#[derive(Debug)]
struct Match {
    conductor: Conductor,
    start: Micros,
}

#[derive(Debug)]
pub(super) struct Table {
    pub name: Name,
    pub rules: Rules,
    pub guests: Guests,
    /// The seats of the save that the next match, or the running one, goes on from.
    pub saved: Seating,
    /// The leader that has been asked for an opening, and has not answered.
    asked: Option<ConnectionId>,
    running: Option<Match>,
    /// When the last connected player dropped.
    pub deserted_at: Option<Micros>,
    /// Since when it has had no leader connected: it is deserted, or waits for one who has a save.
    waiting_since: Option<Micros>,
}

impl Table {
    pub fn new(name: Name, rules: Rules) -> Self {
        let (guests, saved, asked, running, deserted_at, waiting_since) = Default::default();
        Self { name, rules, guests, saved, asked, running, deserted_at, waiting_since }
    }

    pub fn is_empty(&self) -> bool {
        self.guests.0.is_empty()
    }

    pub fn join(
        &mut self,
        now: Micros,
        from: ConnectionId,
        user_id: Option<u64>,
        application: &Application,
        desk: &mut Desk,
    ) -> Result<(), Refusal> {
        if !application.rules.terms.is_same_game(&self.rules.terms) {
            return Err(Refusal::OtherGame);
        }
        let player = Identity { name: application.player, user_id };
        let held = self.guests.place_of(&player, application.ticket);
        let index = match held {
            Some(index) => self.check_name(&player, held).map(|()| index)?,
            None => self.admit(player, desk)?,
        };
        let guest = &mut self.guests.0[index];
        guest.tell_removed(Refusal::Replaced, desk);
        (guest.identity, guest.connection) = (player, Some(from));
        // The new connection has yet to measure the server's clock, and to say that it is done.
        (guest.attempt, guest.is_ready, guest.has_finished) = (application.attempt, false, false);
        let (attempt, ticket, seat) = (guest.attempt, guest.ticket, guest.seat);
        let (terms, max_snapshot) = (self.rules.terms, desk.limits.max_snapshot);
        let is_return = held.is_some() && self.running.is_some();
        desk.post(from, &Reply::Welcome(Welcome { attempt, terms, ticket, max_snapshot, is_return }));
        self.on_change(now, desk);
        if let Some(Match { conductor, start }) = &mut self.running {
            let start = (now < *start).then_some(*start);
            let saved = self.saved.clone();
            desk.post(from, &Reply::Begin { serial: conductor.serial(), seat: seat as u8, saved, start });
            conductor.seat(now, seat);
        }
        Ok(())
    }

    /// `own` is the place that the player already has.
    fn check_name(&self, player: &Identity, own: Option<usize>) -> Result<(), Refusal> {
        let namesake = self.guests.0.iter().position(|guest| guest.identity.name.is_like(&player.name));
        let is_taken = (namesake.is_some() && namesake != own) || self.saved.is_impersonated_by(player);
        if is_taken { Err(Refusal::NameTaken) } else { Ok(()) }
    }

    fn admit(&mut self, player: Identity, desk: &mut Desk) -> Result<usize, Refusal> {
        if self.running.is_some() && !self.rules.late_joins {
            return Err(Refusal::InProgress);
        }
        self.check_name(&player, None)?;
        // Without random bytes for a ticket, no seat is safe to give.
        let seat = self.guests.seat_for(&player, &self.saved, self.rules.terms.seats);
        let (seat, ticket) = seat.zip(desk.new_ticket()).ok_or(Refusal::RoomFull)?;
        self.guests.0.push(Guest {
            identity: player,
            seat,
            ticket,
            connection: None,
            attempt: 0,
            has_spoken: false,
            is_ready: false,
            has_finished: false,
            is_resuming: false,
            round_trip: 0,
        });
        Ok(self.guests.0.len() - 1)
    }

    /// Takes a player out. `may_return` holds its seat, in mid-match or if it has a save to resume.
    pub fn part(&mut self, now: Micros, connection: ConnectionId, may_return: bool, desk: &mut Desk) {
        let Some(index) = self.guests.position(connection) else { return };
        let guest = &mut self.guests.0[index];
        (guest.connection, guest.is_ready) = (None, false);
        let may_return = may_return && (guest.has_spoken || guest.identity.user_id.is_some());
        match &mut self.running {
            Some(running) => {
                running.conductor.unseat(guest.seat);
                if !may_return {
                    self.saved.clear(self.guests.0.remove(index).seat);
                }
            }
            None if !guest.is_resuming => _ = self.guests.0.remove(index),
            None if !may_return => self.cancel_resume(desk),
            None => {}
        }
        self.on_change(now, desk);
    }

    /// `None` if the request is malformed or out of turn.
    pub fn receive(
        &mut self,
        now: Micros,
        from: ConnectionId,
        request: Request,
        desk: &mut Desk,
    ) -> Option<()> {
        let index = self.guests.position(from)?;
        self.guests.0[index].has_spoken = true;
        let (name, seat) = (self.guests.0[index].identity.name, self.guests.0[index].seat);
        match (request, &mut self.running) {
            (Request::Say(text), _) => {
                self.guests.broadcast(&Reply::Chat { from: name, is_whisper: false, text }, desk)
            }
            (Request::Whisper(to, text), _) => {
                match self.guests.named(&to).and_then(|guest| guest.connection) {
                    Some(to) => desk.post(to, &Reply::Chat { from: name, is_whisper: true, text }),
                    None => desk.post(from, &Reply::Refused(Refusal::NoSuchPlayer)),
                }
            }
            (Request::Ready { is_ready, round_trip_millis }, None) => {
                let guest = &mut self.guests.0[index];
                (guest.is_ready, guest.round_trip) =
                    (is_ready, Micros::from(round_trip_millis) * MILLISECOND);
                self.asked.take_if(|asked| *asked == from);
                self.on_change(now, desk);
            }
            (Request::Resume(saved), None) => {
                (self.guests.leader() == Some(from) && saved.fits(&self.rules.terms)).then_some(())?;
                self.resume(saved, desk);
                self.on_change(now, desk);
            }
            (Request::Opening(saved, snapshot), None) if self.asked == Some(from) => {
                let opening = Snapshot::from_bytes(snapshot, &self.rules.terms);
                let opening = opening.filter(|opening| opening.size() <= desk.limits.max_snapshot)?;
                saved.as_ref().is_none_or(|saved| saved.fits(&self.rules.terms)).then_some(())?;
                self.on_opening(now, saved, &opening, desk);
            }
            (Request::Finish, Some(_)) if !self.guests.0[index].has_finished => {
                self.guests.0[index].has_finished = true;
                self.on_change(now, desk);
            }
            (Request::Match(message), Some(running)) => {
                running.conductor.receive(now, seat, message, desk.limits.max_snapshot)?
            }
            // It crossed the start or the end of a match.
            _ => {}
        }
        Some(())
    }

    /// Tells everybody the roster, and starts or ends a match if that is now due.
    fn on_change(&mut self, now: Micros, desk: &mut Desk) {
        let leader = self.guests.leader();
        let is_deserted = self.guests.connected().next().is_none();
        self.deserted_at = is_deserted.then_some(self.deserted_at.unwrap_or(now));
        self.waiting_since = leader.is_none().then_some(self.waiting_since.unwrap_or(now));
        if self.is_empty() || (leader.is_some() && self.guests.connected().all(|guest| guest.has_finished)) {
            self.end(desk);
        }
        self.guests.publish_roster(desk);
        self.asked.take_if(|asked| Some(*asked) != leader);
        if let Some(leader) = leader.filter(|_| self.can_start() && self.asked.is_none()) {
            self.asked = Some(leader);
            desk.post(leader, &Reply::Prepare);
        }
    }

    fn can_start(&self) -> bool {
        let guests = &self.guests.0;
        self.running.is_none()
            && guests.len() >= self.rules.min_players
            && guests.iter().all(|guest| guest.is_ready)
    }

    fn on_opening(&mut self, now: Micros, saved: Option<Seating>, opening: &Snapshot, desk: &mut Desk) {
        self.asked = None;
        match saved {
            Some(saved) => self.resume(saved, desk),
            // The leader has come back as a new process, without its save.
            None if self.is_resuming() => self.cancel_resume(desk),
            None => {}
        }
        if self.can_start() { self.start(now, opening, desk) } else { self.on_change(now, desk) }
    }

    /// The first frames are fixed ahead of the start, so that they have reached the slowest player by then.
    fn start(&mut self, now: Micros, opening: &Snapshot, desk: &mut Desk) {
        let (terms, serial, start) = (self.rules.terms, desk.new_serial(), now + self.rules.countdown);
        let slowest = self.guests.0.iter().map(|guest| guest.round_trip).max().unwrap_or(0);
        let lead = slowest.min(MAX_ROUND_TRIP) / 2 + terms.span(SPARE_TICKS) as Micros;
        self.guests.0.iter_mut().for_each(|guest| (guest.is_ready, guest.is_resuming) = (false, false));
        self.guests.publish_roster(desk);
        for (to, seat) in self.guests.0.iter().filter_map(|guest| Some((guest.connection?, guest.seat as u8)))
        {
            desk.post(to, &Reply::Begin { serial, seat, saved: self.saved.clone(), start: Some(start) });
        }
        let (players, first_deadline) =
            (self.guests.0.iter().map(|guest| guest.seat), now.max(start.saturating_sub(lead)));
        let conductor =
            Conductor::start(terms, serial, opening, first_deadline, players, &mut self.guests.post(desk));
        self.running = Some(Match { conductor, start });
        desk.log(Activity::Started { room: self.name.to_string(), players: self.guests.roster() });
    }

    /// Stops waiting for those who have dropped.
    pub fn abandon(&mut self, desk: &mut Desk) {
        if self.is_resuming() {
            self.cancel_resume(desk)
        } else {
            self.end(desk)
        }
        self.waiting_since = None;
        self.guests.publish_roster(desk);
    }

    /// Ends the match, if there is one. The seats that were held are free again.
    fn end(&mut self, desk: &mut Desk) {
        let Some(Match { conductor, .. }) = self.running.take() else { return };
        let tick = conductor.next_tick();
        let desyncs: Vec<Desync> = conductor.end(&mut self.guests.post(desk));
        self.log_desyncs(&desyncs, desk);
        desk.log(Activity::Ended { room: self.name.to_string(), tick });
        self.guests.0.retain(|guest| guest.connection.is_some());
        self.guests.0.iter_mut().for_each(|guest| guest.has_finished = false);
        self.saved = Seating::default();
    }

    fn log_desyncs(&self, desyncs: &[Desync], desk: &mut Desk) {
        for &Desync { tick, seats, is_undecided } in desyncs {
            let room = || self.name.to_string();
            if is_undecided {
                desk.log(Activity::UndecidedDesync { room: room(), tick });
            } else {
                let players = self.guests.roster().into_iter().filter(|player| seats.contains(player.seat));
                players.for_each(|player| desk.log(Activity::Desync { room: room(), tick, player }));
            }
        }
    }

    fn expiry(&self, desk: &Desk) -> Option<Micros> {
        self.waiting_since.filter(|_| !self.is_empty()).map(|since| since + desk.limits.deserted_timeout)
    }

    pub fn next_deadline(&self, desk: &Desk) -> Option<Micros> {
        let next_tick = self.running.as_ref().and_then(|running| running.conductor.next_deadline());
        next_tick.into_iter().chain(self.expiry(desk)).min()
    }

    pub fn update(&mut self, now: Micros, desk: &mut Desk) {
        let mut cannot_go_on = self.expiry(desk).is_some_and(|expiry| now >= expiry);
        if let Some(Match { conductor, .. }) = &mut self.running {
            let desyncs: Vec<Desync> = conductor.update(now, &mut self.guests.post(desk));
            cannot_go_on |= conductor.is_out_of_ticks() || conductor.has_lost_its_state();
            self.log_desyncs(&desyncs, desk);
        }
        if cannot_go_on {
            self.abandon(desk);
        }
    }
}
