//! One room on the server: who may join, and when its matches start and end.

use super::activity::Activity;
use super::context::LobbyContext;
use super::players::{RoomPlayer, RoomPlayers};
use super::replies::ReplyQueues;
use crate::ConnectionId;
use crate::base::time::{MILLISECOND, Micros, SECOND};
use crate::lobby::limits::Limits;
use crate::lobby::message::{Reply, Request, Welcome};
use crate::lobby::refusal::Refusal;
use crate::lobby::room::{JoinParams, RoomParams};
use crate::lockstep::{Desync, Identity, MatchParams, MatchServer, Name, Seating, Snapshot};

/// Caps the round trip that a player can claim, since that moves the first deadline for everybody.
const MAX_ROUND_TRIP: Micros = SECOND;
/// Frames are confirmed this many ticks earlier than the slowest link needs, to cover loss and jitter.
const SPARE_TICKS: u32 = 2;

#[derive(Debug)]
struct RunningMatch {
    server: MatchServer,
    /// When the countdown ends.
    start: Micros,
}

#[derive(Debug)]
pub(super) struct OpenRoom {
    pub name: Name,
    /// When the last connected player disconnected.
    pub deserted_at: Option<Micros>,
    params: MatchParams,
    min_players: usize,
    late_joins: bool,
    countdown: Micros,
    players: RoomPlayers,
    /// The seating of the save that the next match, or the running one, resumes. Until that match
    /// ends, its seats and names are reserved for the users who had them.
    saved: Seating,
    /// The leader that has been asked for the initial snapshot, and has not answered.
    asked: Option<ConnectionId>,
    running: Option<RunningMatch>,
    /// Since when no leader has been connected: the room is deserted, or waits for a leader with a save.
    waiting_since: Option<Micros>,
}

/// Joining and leaving.
impl OpenRoom {
    pub fn new(name: Name, RoomParams { params, min_players, late_joins, countdown }: RoomParams) -> Self {
        let (deserted_at, players, saved, asked, running, waiting_since) = Default::default();
        Self {
            name,
            deserted_at,
            params,
            min_players,
            late_joins,
            countdown,
            players,
            saved,
            asked,
            running,
            waiting_since,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.players.is_empty()
    }

    pub fn join(
        &mut self,
        now: Micros,
        from: ConnectionId,
        user_id: Option<u64>,
        join: &JoinParams,
        context: &mut LobbyContext,
    ) -> Result<(), Refusal> {
        if !self.params.is_same_game(join.match_params()) {
            return Err(Refusal::OtherGame);
        }
        let identity = Identity { name: join.player, user_id };
        let held = self.players.index_of_returning(&identity, join.ticket);
        let index = match held {
            Some(index) => self.check_name(&identity, held).map(|()| index)?,
            None => self.add_player(identity, context)?,
        };
        self.players[index].attach(from, identity, join.attempt, &mut context.replies);
        let RoomPlayer { attempt, ticket, seat, .. } = self.players[index];
        let (params, max_snapshot) = (self.params, context.limits.max_snapshot);
        let is_return = held.is_some() && self.running.is_some();
        context
            .replies
            .push(from, &Reply::Welcome(Welcome { attempt, params, ticket, max_snapshot, is_return }));
        self.on_roster_change(now, context);
        self.add_to_match(now, from, seat, &mut context.replies);
        Ok(())
    }

    /// `own` is the index of the entry that a returning player already has.
    fn check_name(&self, identity: &Identity, own: Option<usize>) -> Result<(), Refusal> {
        let same_name = self.players.index_of_name(&identity.name);
        let is_taken = (same_name.is_some() && same_name != own) || self.saved.is_impersonated_by(identity);
        if is_taken { Err(Refusal::NameTaken) } else { Ok(()) }
    }

    fn add_player(&mut self, identity: Identity, context: &mut LobbyContext) -> Result<usize, Refusal> {
        if self.running.is_some() && !self.late_joins {
            return Err(Refusal::InProgress);
        }
        self.check_name(&identity, None)?;
        let seat = self.players.seat_for(&identity, &self.saved, self.params.seats);
        // Without a random ticket the seat could be stolen, so the join is refused.
        let (seat, ticket) = seat.zip(context.new_ticket()).ok_or(Refusal::RoomFull)?;
        Ok(self.players.add(RoomPlayer::new(identity, seat, ticket)))
    }

    fn add_to_match(&mut self, now: Micros, to: ConnectionId, seat: usize, replies: &mut ReplyQueues) {
        let Some(RunningMatch { server, start }) = &mut self.running else { return };
        let (start, saved) = ((now < *start).then_some(*start), self.saved.clone());
        replies.push(to, &Reply::Begin { match_id: server.match_id(), seat: seat as u8, saved, start });
        server.add_player(now, seat);
    }

    /// Removes a player. With `may_return`, its seat is held in mid-match, or if it has a save to resume.
    pub fn leave(
        &mut self,
        now: Micros,
        connection: ConnectionId,
        may_return: bool,
        context: &mut LobbyContext,
    ) {
        let Some(index) = self.players.index_of(connection) else { return };
        let player = &mut self.players[index];
        (player.connection, player.is_ready) = (None, false);
        let may_return = may_return && player.can_reclaim_seat();
        match &mut self.running {
            Some(running) => {
                running.server.remove_player(player.seat);
                if !may_return {
                    self.saved.clear(self.players.remove(index).seat);
                }
            }
            None if !player.is_resuming => _ = self.players.remove(index),
            None if !may_return => self.cancel_resume(&mut context.replies),
            None => {}
        }
        self.on_roster_change(now, context);
    }

    /// Broadcasts the roster, and starts or ends a match if that is now due.
    fn on_roster_change(&mut self, now: Micros, context: &mut LobbyContext) {
        let leader = self.players.leader_connection();
        let is_deserted = self.players.connected().next().is_none();
        self.deserted_at = is_deserted.then_some(self.deserted_at.unwrap_or(now));
        self.waiting_since = leader.is_none().then_some(self.waiting_since.unwrap_or(now));
        if self.is_empty() || (leader.is_some() && self.players.connected().all(|player| player.has_finished))
        {
            self.end_match(context);
        }
        self.players.broadcast_roster(&mut context.replies);
        self.asked.take_if(|asked| Some(*asked) != leader);
        if let Some(leader) = leader.filter(|_| self.can_start() && self.asked.is_none()) {
            self.asked = Some(leader);
            context.replies.push(leader, &Reply::InitialSnapshotRequest);
        }
    }
}

/// Requests from players.
impl OpenRoom {
    /// `None` if the request is malformed or unexpected.
    pub fn receive(
        &mut self,
        now: Micros,
        from: ConnectionId,
        request: Request,
        context: &mut LobbyContext,
    ) -> Option<()> {
        let index = self.players.index_of(from)?;
        let player = &mut self.players[index];
        player.has_ticket = true;
        let name = player.identity.name;
        match (request, &mut self.running) {
            (Request::Say(text), _) => self
                .players
                .broadcast(&Reply::Chat { from: name, is_whisper: false, text }, &mut context.replies),
            (Request::Whisper(to, text), _) => {
                match self.players.index_of_name(&to).and_then(|index| self.players[index].connection) {
                    Some(to) => context.replies.push(to, &Reply::Chat { from: name, is_whisper: true, text }),
                    None => context.replies.push(from, &Reply::Refused(Refusal::NoSuchPlayer)),
                }
            }
            (Request::Ready { is_ready, round_trip_millis }, None) => {
                (player.is_ready, player.round_trip) =
                    (is_ready, Micros::from(round_trip_millis) * MILLISECOND);
                self.asked.take_if(|asked| *asked == from);
                self.on_roster_change(now, context);
            }
            (Request::Resume(saved), None) => self.on_resume(now, from, saved, context)?,
            (Request::InitialSnapshot(saved, bytes), None) if self.asked == Some(from) => {
                self.on_initial_snapshot(now, saved, bytes, context)?
            }
            (Request::Finish, Some(_)) if !player.has_finished => {
                player.has_finished = true;
                self.on_roster_change(now, context);
            }
            (Request::Match(message), Some(running)) => {
                running.server.receive(now, player.seat, message, context.limits.max_snapshot)?
            }
            // The request was in flight when a match started or ended.
            _ => {}
        }
        Some(())
    }

    fn on_resume(
        &mut self,
        now: Micros,
        from: ConnectionId,
        saved: Seating,
        context: &mut LobbyContext,
    ) -> Option<()> {
        if self.players.leader_connection() != Some(from) || !saved.fits(&self.params) {
            return None;
        }
        self.resume(saved, context);
        self.on_roster_change(now, context);
        Some(())
    }

    fn on_initial_snapshot(
        &mut self,
        now: Micros,
        saved: Option<Seating>,
        bytes: &[u8],
        context: &mut LobbyContext,
    ) -> Option<()> {
        let initial = Snapshot::from_bytes(bytes, &self.params)?;
        if initial.size() > context.limits.max_snapshot
            || saved.as_ref().is_some_and(|saved| !saved.fits(&self.params))
        {
            return None;
        }
        self.asked = None;
        match saved {
            Some(saved) => self.resume(saved, context),
            // The leader has come back as a new process, without its save.
            None if self.is_resuming() => self.cancel_resume(&mut context.replies),
            None => {}
        }
        if self.can_start() {
            self.start_match(now, &initial, context);
        } else {
            self.on_roster_change(now, context);
        }
        Some(())
    }

    /// Seats everybody as in the leader's save, or cancels if that leaves the leader no name or no seat.
    fn resume(&mut self, mut saved: Seating, context: &mut LobbyContext) {
        if !context.has_user_ids {
            saved.forget_user_ids();
        }
        match self.players.reseat(&saved, self.params.seats, &mut context.replies) {
            Ok(()) => (self.players[0].is_resuming, self.saved) = (true, saved),
            Err(refusal) => {
                if let Some(leader) = self.players.leader_connection() {
                    context.replies.push(leader, &Reply::Refused(refusal));
                }
                self.cancel_resume(&mut context.replies);
            }
        }
    }

    /// Also clears everybody's readiness, because they were ready for the save and not for a new game.
    fn cancel_resume(&mut self, replies: &mut ReplyQueues) {
        self.players.remove_disconnected();
        self.clear_readiness();
        self.players.broadcast(&Reply::ResumeCancelled, replies);
        self.saved = Seating::default();
    }

    fn is_resuming(&self) -> bool {
        self.players.first().is_some_and(|leader| leader.is_resuming)
    }

    fn clear_readiness(&mut self) {
        self.players.iter_mut().for_each(|player| (player.is_ready, player.is_resuming) = (false, false));
    }
}

/// Starting, running and ending a match.
impl OpenRoom {
    fn can_start(&self) -> bool {
        self.running.is_none()
            && self.players.len() >= self.min_players
            && self.players.iter().all(|player| player.is_ready)
    }

    /// How long before the start the first frame is confirmed, so that it reaches the slowest player in time.
    fn first_frame_lead(&self) -> Micros {
        let slowest = self.players.iter().map(|player| player.round_trip).max().unwrap_or(0);
        slowest.min(MAX_ROUND_TRIP) / 2 + self.params.duration_of(SPARE_TICKS) as Micros
    }

    fn start_match(&mut self, now: Micros, initial: &Snapshot, context: &mut LobbyContext) {
        let (match_id, start) = (context.new_match_id(), now + self.countdown);
        let first_deadline = now.max(start.saturating_sub(self.first_frame_lead()));
        self.clear_readiness();
        self.players.broadcast_roster(&mut context.replies);
        for player in self.players.iter() {
            let (seat, saved) = (player.seat as u8, self.saved.clone());
            player.send(&Reply::Begin { match_id, seat, saved, start: Some(start) }, &mut context.replies);
        }
        let seats = self.players.iter().map(|player| player.seat);
        let mut send = self.players.send_to_seat(&mut context.replies);
        let server = MatchServer::start(self.params, match_id, initial, first_deadline, seats, &mut send);
        self.running = Some(RunningMatch { server, start });
        context
            .activities
            .push(Activity::Started { room: self.name.to_string(), players: self.players.roster() });
    }

    pub fn next_deadline(&self, limits: &Limits) -> Option<Micros> {
        let next_tick = self.running.as_ref().and_then(|running| running.server.next_deadline());
        next_tick.into_iter().chain(self.expiry(limits)).min()
    }

    /// When the room stops waiting for its disconnected players.
    fn expiry(&self, limits: &Limits) -> Option<Micros> {
        self.waiting_since.filter(|_| !self.is_empty()).map(|since| since + limits.deserted_timeout)
    }

    pub fn update(&mut self, now: Micros, context: &mut LobbyContext) {
        let mut must_abandon = self.expiry(&context.limits).is_some_and(|expiry| now >= expiry);
        if let Some(RunningMatch { server, .. }) = &mut self.running {
            let desyncs: Vec<Desync> =
                server.update(now, &mut self.players.send_to_seat(&mut context.replies));
            must_abandon |= server.must_end();
            self.report_desyncs(&desyncs, context);
        }
        if must_abandon {
            self.abandon(context);
        }
    }

    /// Cancels the resume or ends the match, and stops waiting for disconnected players.
    pub fn abandon(&mut self, context: &mut LobbyContext) {
        if self.is_resuming() {
            self.cancel_resume(&mut context.replies)
        } else {
            self.end_match(context)
        }
        self.waiting_since = None;
        self.players.broadcast_roster(&mut context.replies);
    }

    /// Ends the match, if there is one, and frees the seats that were held.
    fn end_match(&mut self, context: &mut LobbyContext) {
        let Some(RunningMatch { server, .. }) = self.running.take() else { return };
        let tick = server.next_tick();
        let desyncs: Vec<Desync> = server.end(&mut self.players.send_to_seat(&mut context.replies));
        self.report_desyncs(&desyncs, context);
        context.activities.push(Activity::Ended { room: self.name.to_string(), tick });
        self.players.remove_disconnected();
        self.players.iter_mut().for_each(|player| player.has_finished = false);
        self.saved = Seating::default();
    }

    fn report_desyncs(&self, desyncs: &[Desync], context: &mut LobbyContext) {
        for &Desync { tick, seats, is_undecided } in desyncs {
            let room = || self.name.to_string();
            if is_undecided {
                context.activities.push(Activity::UndecidedDesync { room: room(), tick });
                continue;
            }
            for player in self.players.roster().into_iter().filter(|player| seats.contains(player.seat)) {
                context.activities.push(Activity::Desync { room: room(), tick, player });
            }
        }
    }
}
