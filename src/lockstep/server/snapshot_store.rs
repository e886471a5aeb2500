//! The snapshots that the server holds, and the timing of its requests for new ones.
//!
//! The server has no game, so it asks a player, the *provider*, for each snapshot. That is a
//! *candidate* until the provider's checksums up to it are verified, and then becomes the *checkpoint*.
//! The checkpoint is kept with every frame since, so a match survives all its players disconnecting.

use super::desync_detector::DesyncDetector;
use crate::base::time::{Micros, SECOND};
use crate::lockstep::params::MatchParams;
use crate::lockstep::snapshot::Snapshot;

/// The least time between requests. It limits the load that one player can cause for the others.
const REQUEST_INTERVAL: Micros = SECOND;
/// How long to wait for a provider before asking the next.
const REQUEST_TIMEOUT: Micros = 3 * SECOND;

#[derive(Debug)]
pub(super) struct EncodedSnapshot {
    pub tick: u32,
    pub bytes: Vec<u8>,
    checksum: u32,
}

impl EncodedSnapshot {
    fn new(snapshot: &Snapshot, params: &MatchParams) -> Self {
        Self { tick: snapshot.tick(), bytes: snapshot.to_bytes(params), checksum: snapshot.checksum }
    }
}

#[derive(Debug)]
pub(super) struct SnapshotStore {
    checkpoint: Option<EncodedSnapshot>,
    /// The candidate, after its provider's seat.
    candidate: Option<(usize, EncodedSnapshot)>,
    last_provider: usize,
    requested_at: Option<Micros>,
    /// Whether the last request has yet to produce a checkpoint.
    is_request_pending: bool,
}

impl SnapshotStore {
    pub fn new(initial: &Snapshot, params: &MatchParams) -> Self {
        let checkpoint = Some(EncodedSnapshot::new(initial, params));
        Self { checkpoint, candidate: None, last_provider: 0, requested_at: None, is_request_pending: false }
    }

    pub fn checkpoint(&self) -> Option<&EncodedSnapshot> {
        self.checkpoint.as_ref()
    }

    pub fn checkpoint_tick(&self) -> Option<u32> {
        self.checkpoint().map(|checkpoint| checkpoint.tick)
    }

    /// Stores a snapshot as the candidate, unless there already is one.
    pub fn add_candidate(&mut self, provider: usize, snapshot: &Snapshot, params: &MatchParams) {
        self.candidate.get_or_insert_with(|| (provider, EncodedSnapshot::new(snapshot, params)));
    }

    /// Makes the candidate the checkpoint if its provider has been verified, and returns its tick. A
    /// candidate whose own checksum contradicts the vote is dropped.
    pub fn promote_candidate(&mut self, detector: &DesyncDetector) -> Option<u32> {
        let (_, snapshot) =
            self.candidate.take_if(|(provider, snapshot)| detector.is_verified(*provider, snapshot.tick))?;
        if detector.contradicts(snapshot.tick, snapshot.checksum) {
            return None;
        }
        (self.checkpoint, self.is_request_pending) = (Some(snapshot), false);
        self.checkpoint_tick()
    }

    /// Drops a player's candidate, and stops waiting for its answer.
    pub fn forget_provider(&mut self, seat: usize) {
        self.candidate.take_if(|(provider, _)| *provider == seat);
        self.is_request_pending &= seat != self.last_provider;
    }

    pub fn clear(&mut self) {
        (self.checkpoint, self.candidate) = (None, None);
    }

    pub fn is_request_pending(&self) -> bool {
        self.is_request_pending
    }

    pub fn may_request(&self, now: Micros) -> bool {
        let interval = if self.is_request_pending { REQUEST_TIMEOUT } else { REQUEST_INTERVAL };
        self.requested_at.is_none_or(|requested_at| now >= requested_at + interval)
    }

    /// Every seat, in the order to ask them. Providers take turns, so that one who sends bad snapshots,
    /// or none, delays the others only briefly.
    pub fn provider_order(&self, seats: usize) -> impl Iterator<Item = usize> {
        (1..=seats).map(move |ahead| (self.last_provider + ahead) % seats)
    }

    /// Restarts the request timer, and returns the seat to send a request to. There is none while a
    /// candidate is still being verified.
    pub fn start_request(&mut self, now: Micros, provider: Option<usize>) -> Option<usize> {
        (self.requested_at, self.is_request_pending) = (Some(now), provider.is_some());
        self.last_provider = provider.filter(|_| self.candidate.is_none())?;
        provider
    }
}
