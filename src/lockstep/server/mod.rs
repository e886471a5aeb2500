//! The server's side of a match. It confirms each tick's inputs at the tick's deadline, even if some
//! are late, and restores players from snapshots. It never runs the game.

mod desync_detector;
mod input_queue;
mod player;
mod snapshot_store;

use super::frame::InputFrame;
use super::history::FrameHistory;
use super::input::InputBatch;
use super::limits::LAST_TICK;
use super::message::{ClientMessage, Desync, ServerMessage};
use super::params::{MatchParams, SignedMicros};
use super::snapshot::Snapshot;
use crate::base::bits;
use crate::base::time::Micros;
use desync_detector::DesyncDetector;
use input_queue::InputQueue;
use player::{ConnectedPlayer, MAX_REPEATED_TICKS, SendToSeat, SyncState};
use snapshot_store::SnapshotStore;

/// A server that has stalled catches up by this many ticks in each update.
const MAX_CONFIRMED_PER_UPDATE: usize = 32;
/// A new checkpoint is requested once the history exceeds this many ticks or bytes.
const CHECKPOINT_TICKS: usize = 2048;
const CHECKPOINT_BYTES: usize = 256 << 10;
/// At this multiple of either, the old checkpoint and its history are dropped, to bound memory.
const MAX_OVERRUN: usize = 4;

#[derive(Debug)]
pub(crate) struct MatchServer {
    params: MatchParams,
    match_id: u8,
    /// The deadline of tick 0.
    origin: SignedMicros,
    /// The last confirmed frame.
    frame: InputFrame,
    history: FrameHistory,
    /// Indexed by seat.
    players: Vec<Option<ConnectedPlayer>>,
    detector: DesyncDetector,
    snapshots: SnapshotStore,
}

impl MatchServer {
    /// Sends the initial snapshot to the players. The first frame is confirmed at `first_deadline`.
    pub fn start(
        params: MatchParams,
        match_id: u8,
        initial: &Snapshot,
        first_deadline: Micros,
        seats: impl Iterator<Item = usize>,
        send: &mut impl SendToSeat,
    ) -> Self {
        let mut server = Self {
            params,
            match_id,
            origin: first_deadline as SignedMicros - params.duration_of(initial.tick()),
            frame: initial.frame().clone(),
            history: FrameHistory::starting_at(initial.tick()),
            players: (0..params.seats).map(|_| None).collect(),
            detector: DesyncDetector::new(initial.tick(), &params),
            snapshots: SnapshotStore::new(initial, &params),
        };
        for seat in seats {
            server.players[seat] = Some(ConnectedPlayer::new(seat, InputQueue::present()));
            server.send_checkpoint(seat, send);
        }
        server
    }

    /// Adds a player in mid-match. It gets a snapshot, and is present from its first input on.
    pub fn add_player(&mut self, now: Micros, seat: usize) {
        if self.is_paused() {
            self.origin = self.origin.max(now as SignedMicros - self.params.duration_of(self.next_tick()));
        }
        self.remove_player(seat);
        self.players[seat] = Some(ConnectedPlayer::new(seat, InputQueue::default()));
    }

    /// Removes a player, who is absent from the next tick on.
    pub fn remove_player(&mut self, seat: usize) {
        self.mark_out_of_sync(seat, 0);
        self.players[seat] = None;
    }

    pub fn match_id(&self) -> u8 {
        self.match_id
    }

    pub fn next_tick(&self) -> u32 {
        self.history.end()
    }

    pub fn next_deadline(&self) -> Option<Micros> {
        let deadline = self.origin + self.params.duration_of(self.next_tick());
        (!self.is_paused() && self.next_tick() != LAST_TICK).then_some(deadline.max(0) as Micros)
    }

    /// Whether the match has reached its last tick, or nobody can provide its state any more.
    pub fn must_end(&self) -> bool {
        self.next_tick() == LAST_TICK || self.is_state_lost()
    }

    /// Whether every connected player needs a snapshot, and there is none that any of them can load.
    fn is_state_lost(&self) -> bool {
        let checkpoint = self.snapshots.checkpoint_tick();
        let is_stuck = |player: &ConnectedPlayer| {
            player.needs_snapshot() && (checkpoint.is_none() || player.failed_snapshot == checkpoint)
        };
        self.connected().next().is_some() && self.connected().all(is_stuck)
    }

    /// The match pauses once a frame has recorded that the last player left.
    fn is_paused(&self) -> bool {
        self.frame.present().is_empty() && self.connected().next().is_none()
    }

    fn connected(&self) -> impl Iterator<Item = &ConnectedPlayer> {
        self.players.iter().flatten()
    }

    /// Handles a player's message. `None` if it is malformed or unexpected.
    pub fn receive(
        &mut self,
        now: Micros,
        seat: usize,
        message: ClientMessage,
        max_snapshot: usize,
    ) -> Option<()> {
        let (next, player) = (self.history.end(), self.players[seat].as_mut()?);
        match message {
            ClientMessage::Inputs { match_id, acked, first, inputs } if match_id == self.match_id => {
                let mut batch = InputBatch::new(&self.params);
                bits::read_into(&mut batch, inputs).ok()?;
                player.on_ack(acked.min(next))?;
                let margin = |tick: u32| self.origin + self.params.duration_of(tick) - now as SignedMicros;
                player.inputs.receive(first, &batch.samples, next, &self.params, margin);
            }
            ClientMessage::Checksums { first, checksums } if player.state == SyncState::Playing => {
                self.detector.on_checksums(seat, first, checksums, next)?
            }
            ClientMessage::Snapshot(bytes) if std::mem::take(&mut player.is_snapshot_requested) => {
                let snapshot = Snapshot::from_bytes(bytes, &self.params)?;
                (snapshot.size() <= max_snapshot).then(|| self.on_snapshot(seat, &snapshot))?
            }
            ClientMessage::Loaded if player.state == SyncState::Loading => player.state = SyncState::Playing,
            ClientMessage::NeedSnapshot => {
                if player.state == SyncState::Loading {
                    player.failed_snapshot = self.snapshots.checkpoint_tick();
                }
                self.mark_out_of_sync(seat, 0);
            }
            // These were in flight when their match ended, or when their sender was found out of sync.
            ClientMessage::Inputs { .. } | ClientMessage::Checksums { .. } => {}
            ClientMessage::Snapshot(_) | ClientMessage::Loaded => return None,
        }
        Some(())
    }

    /// Confirms and sends the frames that are due, and returns the newly detected desyncs.
    pub fn update(&mut self, now: Micros, send: &mut impl SendToSeat) -> Vec<Desync> {
        for _ in 0..MAX_CONFIRMED_PER_UPDATE {
            if self.next_deadline().is_some_and(|deadline| deadline <= now) {
                self.confirm_frame();
            }
        }
        for player in self.players.iter_mut().flatten() {
            player.send_frames(self.match_id, &self.history, send);
        }
        let desyncs: Vec<Desync> = self.detect_desyncs(send);
        self.update_checkpoint(send);
        if self.wants_snapshot() && self.snapshots.may_request(now) {
            self.request_snapshot(now, send);
        }
        desyncs
    }

    /// Sends everybody the last frames, so that all stop at the same tick. Returns the last desyncs.
    pub fn end(mut self, send: &mut impl SendToSeat) -> Vec<Desync> {
        for player in self.players.iter_mut().flatten() {
            player.send_backlog(&self.history, send);
        }
        let desyncs: Vec<Desync> = self.detect_desyncs(send);
        self.broadcast(ServerMessage::End, send);
        desyncs
    }

    fn confirm_frame(&mut self) {
        let (tick, before) = (self.next_tick(), self.frame.clone());
        for (seat, player) in self.players.iter_mut().enumerate() {
            self.frame.set(seat, player.as_mut().and_then(|player| player.inputs.take(tick, &self.params)));
        }
        self.history.push(|out| self.frame.write_delta(&before, &self.params, out));
    }

    fn detect_desyncs(&mut self, send: &mut impl SendToSeat) -> Vec<Desync> {
        let desyncs: Vec<Desync> = self.detector.decide(self.next_tick());
        for &desync in &desyncs {
            self.broadcast(ServerMessage::Desync(desync), send);
            desync.seats.iter().for_each(|seat| self.mark_out_of_sync(seat, desync.tick + 1));
        }
        desyncs
    }

    fn broadcast(&self, message: ServerMessage, send: &mut impl SendToSeat) {
        self.connected().for_each(|player| send(player.seat, message));
    }
}

/// Getting snapshots from players who are in sync, and sending them to those who are not.
impl MatchServer {
    /// Ignores a player's checksums and snapshots until it has loaded a snapshot from `min_tick` or later.
    fn mark_out_of_sync(&mut self, seat: usize, min_tick: u32) {
        self.detector.remove_voter(seat);
        self.snapshots.forget_provider(seat);
        if let Some(player) = &mut self.players[seat] {
            player.state = SyncState::NeedsSnapshot { min_tick };
        }
    }

    /// The provider must have sent its checksums first. Its snapshot is then verified or dropped
    /// within the vote's timeout.
    fn on_snapshot(&mut self, provider: usize, snapshot: &Snapshot) {
        if self.detector.has_reported(provider, snapshot.tick())
            && self.history.since(snapshot.tick()).is_some()
        {
            self.snapshots.add_candidate(provider, snapshot, &self.params);
        }
    }

    fn update_checkpoint(&mut self, send: &mut impl SendToSeat) {
        // Players may still lack the frames that are being repeated, so those always stay.
        let oldest_repeated = self.next_tick().saturating_sub(MAX_REPEATED_TICKS);
        if let Some(tick) = self.snapshots.promote_candidate(&self.detector) {
            self.history.forget_before(tick.min(oldest_repeated));
            self.restore_players(tick, send);
        } else if self.history_exceeds(MAX_OVERRUN) {
            self.history.forget_before(oldest_repeated);
            self.snapshots.clear();
        }
    }

    fn wants_snapshot(&self) -> bool {
        self.connected().any(ConnectedPlayer::needs_snapshot)
            || self.snapshots.checkpoint().is_none()
            || self.history_exceeds(1)
    }

    /// Whether the history is longer than this many checkpoint intervals.
    fn history_exceeds(&self, intervals: usize) -> bool {
        (self.next_tick() - self.history.first()) as usize > intervals * CHECKPOINT_TICKS
            || self.history.byte_len() > intervals * CHECKPOINT_BYTES
    }

    fn request_snapshot(&mut self, now: Micros, send: &mut impl SendToSeat) {
        let provider = self.next_provider();
        match self.snapshots.checkpoint_tick() {
            // Replaying from before a desync may repeat it, so that is done only if nobody can provide.
            Some(_) if provider.is_none() => self.restore_players(u32::MAX, send),
            // The last request timed out, so use the old checkpoint where it is recent enough.
            Some(tick) if self.snapshots.is_request_pending() => self.restore_players(tick, send),
            _ => {}
        }
        if let Some(seat) = self.snapshots.start_request(now, provider)
            && let Some(player) = &mut self.players[seat]
        {
            player.is_snapshot_requested = true;
            send(seat, ServerMessage::SnapshotRequest);
        }
    }

    /// The next player in turn who is in sync and is sending inputs.
    fn next_provider(&self) -> Option<usize> {
        let can_provide = |player: &ConnectedPlayer| {
            player.state == SyncState::Playing && !player.inputs.is_silent(&self.params)
        };
        let mut seats = self.snapshots.provider_order(self.players.len());
        seats.find(|&seat| self.players[seat].as_ref().is_some_and(can_provide))
    }

    /// Sends the checkpoint to each player who would accept a snapshot from `tick`.
    fn restore_players(&mut self, tick: u32, send: &mut impl SendToSeat) {
        for seat in 0..self.players.len() {
            if self.players[seat].as_ref().is_some_and(|player| player.accepts_snapshot_from(tick)) {
                self.send_checkpoint(seat, send);
            }
        }
    }

    fn send_checkpoint(&mut self, seat: usize, send: &mut impl SendToSeat) {
        if let (Some(checkpoint), Some(player)) = (self.snapshots.checkpoint(), &mut self.players[seat]) {
            player.send_snapshot(checkpoint.tick, &checkpoint.bytes, &self.history, send);
            self.detector.add_voter(seat, checkpoint.tick);
        }
    }
}
