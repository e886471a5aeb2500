//! One open room: who may come in, and when its matches start and end.

use super::Activity;
use super::desk::Desk;
use super::guests::{Guest, Guests};
use crate::ConnectionId;
use crate::lobby::Refusal;
use crate::lobby::message::{Reply, Request, Welcome};
use crate::lobby::room::{Application, Rules};
use crate::lockstep::{Conductor, Desync, Name, Seating, Snapshot};
use crate::time::{MILLISECOND, Micros, SECOND};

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
    rules: Rules,
    guests: Guests,
    /// The leader that has been asked for an opening, and has not answered.
    asked: Option<ConnectionId>,
    running: Option<Match>,
    /// When the last connected player dropped.
    pub deserted_at: Option<Micros>,
}

impl Table {
    pub fn new(name: Name, rules: Rules) -> Self {
        Self { name, rules, guests: Guests::default(), asked: None, running: None, deserted_at: None }
    }

    pub fn is_empty(&self) -> bool {
        self.guests.0.is_empty()
    }

    pub fn join(
        &mut self,
        now: Micros,
        from: ConnectionId,
        application: &Application,
        desk: &mut Desk,
    ) -> Result<(), Refusal> {
        if !application.rules.terms.is_same_game(&self.rules.terms) {
            return Err(Refusal::OtherGame);
        }
        let is_own =
            |guest: &Guest| Some(guest.ticket) == application.ticket && guest.name == application.player;
        let held = self.guests.0.iter().position(is_own);
        let index = held.map_or_else(|| self.admit(application, desk), Ok)?;
        let guest = &mut self.guests.0[index];
        if let Some(old) = guest.connection.replace(from) {
            desk.post(old, &Reply::Removed { attempt: guest.attempt, refusal: Refusal::Replaced });
        }
        // The new connection has yet to measure the server's clock, and to say that it is done.
        (guest.attempt, guest.is_ready, guest.has_finished) = (application.attempt, false, false);
        let (attempt, ticket, seat) = (guest.attempt, guest.ticket, guest.seat);
        let (terms, max_snapshot) = (self.rules.terms, desk.limits.max_snapshot);
        let is_return = held.is_some() && self.running.is_some();
        desk.post(from, &Reply::Welcome(Welcome { attempt, terms, ticket, max_snapshot, is_return }));
        self.on_change(now, desk);
        if let Some(Match { conductor, start }) = &mut self.running {
            let start = (now < *start).then_some(*start);
            desk.post(from, &Reply::Begin { serial: conductor.serial(), seat: seat as u8, start });
            conductor.seat(now, seat);
        }
        Ok(())
    }

    fn admit(&mut self, application: &Application, desk: &mut Desk) -> Result<usize, Refusal> {
        if self.running.is_some() && !self.rules.late_joins {
            return Err(Refusal::InProgress);
        } else if self.guests.named(&application.player).is_some() {
            return Err(Refusal::NameTaken);
        }
        // Without random bytes for a ticket, no seat is safe to give.
        let (seat, ticket) =
            self.guests.free_seat(self.rules.terms.seats).zip(desk.new_ticket()).ok_or(Refusal::RoomFull)?;
        self.guests.0.push(Guest {
            name: application.player,
            seat,
            ticket,
            connection: None,
            attempt: 0,
            has_spoken: false,
            is_ready: false,
            has_finished: false,
            round_trip: 0,
        });
        Ok(self.guests.0.len() - 1)
    }

    /// Takes a player out. In mid-match, `may_return` holds its seat.
    pub fn part(&mut self, now: Micros, connection: ConnectionId, may_return: bool, desk: &mut Desk) {
        let Some(index) = self.guests.position(connection) else { return };
        self.guests.0[index].connection = None;
        self.running.iter_mut().for_each(|running| running.conductor.unseat(self.guests.0[index].seat));
        if !(may_return && self.guests.0[index].has_spoken && self.running.is_some()) {
            self.guests.0.remove(index);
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
        let (name, seat) = (self.guests.0[index].name, self.guests.0[index].seat);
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
            (Request::Opening(seating, snapshot), None) if self.asked == Some(from) => {
                let opening = Snapshot::from_bytes(snapshot, &self.rules.terms);
                let opening = opening.filter(|opening| opening.size() <= desk.limits.max_snapshot)?;
                self.asked = None;
                self.start(now, &seating, &opening, desk);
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
        self.deserted_at = leader.is_none().then_some(self.deserted_at.unwrap_or(now));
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

    /// The first frames are fixed ahead of the start, so that they have reached the slowest player by then.
    fn start(&mut self, now: Micros, saved: &Seating, opening: &Snapshot, desk: &mut Desk) {
        if !self.can_start() {
            return;
        }
        let (terms, serial, start) = (self.rules.terms, desk.new_serial(), now + self.rules.countdown);
        let slowest = self.guests.0.iter().map(|guest| guest.round_trip).max().unwrap_or(0);
        let lead = slowest.min(MAX_ROUND_TRIP) / 2 + terms.span(SPARE_TICKS) as Micros;
        if saved.iter().next().is_some() {
            self.guests.reseat(saved, terms.seats);
        }
        self.guests.0.iter_mut().for_each(|guest| guest.is_ready = false);
        self.guests.publish_roster(desk);
        for (to, seat) in self.guests.0.iter().filter_map(|guest| Some((guest.connection?, guest.seat as u8)))
        {
            desk.post(to, &Reply::Begin { serial, seat, start: Some(start) });
        }
        let (players, first_deadline) =
            (self.guests.0.iter().map(|guest| guest.seat), now.max(start.saturating_sub(lead)));
        let conductor =
            Conductor::start(terms, serial, opening, first_deadline, players, &mut self.guests.post(desk));
        self.running = Some(Match { conductor, start });
        desk.log(Activity::Started { room: self.name.to_string(), players: self.guests.roster() });
    }

    /// Ends the match, if there is one. The seats that were held are free again.
    pub fn end(&mut self, desk: &mut Desk) {
        let Some(Match { conductor, .. }) = self.running.take() else { return };
        let tick = conductor.next_tick();
        let desyncs: Vec<Desync> = conductor.end(&mut self.guests.post(desk));
        self.log_desyncs(&desyncs, desk);
        desk.log(Activity::Ended { room: self.name.to_string(), tick });
        self.guests.0.retain(|guest| guest.connection.is_some());
        self.guests.0.iter_mut().for_each(|guest| guest.has_finished = false);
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

    pub fn next_deadline(&self, desk: &Desk) -> Option<Micros> {
        let expiry = self.deserted_at.map(|at| at + desk.limits.deserted_timeout);
        self.running.as_ref()?.conductor.next_deadline().into_iter().chain(expiry).min()
    }

    pub fn update(&mut self, now: Micros, desk: &mut Desk) {
        let Some(Match { conductor, .. }) = &mut self.running else { return };
        let desyncs: Vec<Desync> = conductor.update(now, &mut self.guests.post(desk));
        let cannot_go_on = conductor.is_out_of_ticks() || conductor.has_lost_its_state();
        self.log_desyncs(&desyncs, desk);
        if cannot_go_on || self.deserted_at.is_some_and(|at| now >= at + desk.limits.deserted_timeout) {
            self.end(desk);
            self.guests.publish_roster(desk);
        }
    }
}
