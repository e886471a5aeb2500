//! The server's state for one connected player, and the sending of frames and snapshots to it.

use super::input_queue::InputQueue;
use crate::lockstep::history::FrameHistory;
use crate::lockstep::message::ServerMessage;

/// Unacknowledged frames are repeated in every tick. Beyond either limit they are sent once, reliably.
pub(super) const MAX_REPEATED_TICKS: u32 = 64;
const MAX_REPEATED_BYTES: usize = 1200;
/// The most ticks in one reliable message, which keeps it within 130 KiB.
const BACKLOG_TICKS: u32 = 256;

/// Queues a message for the player in a seat.
pub(crate) trait SendToSeat: FnMut(usize, ServerMessage) {}

impl<F: FnMut(usize, ServerMessage)> SendToSeat for F {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SyncState {
    /// The player needs a snapshot from `min_tick` or later.
    NeedsSnapshot {
        min_tick: u32,
    },
    /// A snapshot has been sent, and the player has not yet reported loading it.
    Loading,
    Playing,
}

#[derive(Debug)]
pub(super) struct ConnectedPlayer {
    pub seat: usize,
    pub state: SyncState,
    pub inputs: InputQueue,
    /// The tick of the last snapshot that it could not load.
    pub failed_snapshot: Option<u32>,
    /// Whether it has been asked for a snapshot, and has not answered.
    pub is_snapshot_requested: bool,
    /// The first frame that it may lack. `None` before its first snapshot.
    acked: Option<u32>,
    /// A client discards its frames when it loads a snapshot, so its acks are ignored until then.
    ignores_acks: bool,
}

impl ConnectedPlayer {
    pub fn new(seat: usize, inputs: InputQueue) -> Self {
        Self {
            seat,
            state: SyncState::NeedsSnapshot { min_tick: 0 },
            inputs,
            failed_snapshot: None,
            is_snapshot_requested: false,
            acked: None,
            ignores_acks: false,
        }
    }

    pub fn needs_snapshot(&self) -> bool {
        matches!(self.state, SyncState::NeedsSnapshot { .. })
    }

    /// Whether it needs a snapshot, and one from `tick` is recent enough.
    pub fn accepts_snapshot_from(&self, tick: u32) -> bool {
        matches!(self.state, SyncState::NeedsSnapshot { min_tick } if min_tick <= tick)
    }

    /// Notes that it has every frame before `tick`. `None` if it has not been sent a snapshot yet.
    pub fn on_ack(&mut self, tick: u32) -> Option<()> {
        let acked = self.acked.as_mut()?;
        if !self.ignores_acks {
            *acked = tick.max(*acked);
        }
        Some(())
    }

    /// Sends the snapshot from `tick`, and every frame since.
    pub fn send_snapshot(
        &mut self,
        tick: u32,
        bytes: &[u8],
        history: &FrameHistory,
        send: &mut impl SendToSeat,
    ) {
        send(self.seat, ServerMessage::Snapshot(bytes));
        self.ignores_acks = self.acked.is_some();
        (self.state, self.acked) = (SyncState::Loading, Some(tick));
        self.send_backlog(history, send);
    }

    /// Sends the unacknowledged frames, unreliably if they are few enough.
    pub fn send_frames(&mut self, match_id: u8, history: &FrameHistory, send: &mut impl SendToSeat) {
        let Some(first) = self.acked else { return };
        // After a reload, every frame so far goes reliably. Then no stale ack can cover a frame that
        // the client lacks, and acks can count again.
        let has_reloaded = self.state == SyncState::Playing && std::mem::take(&mut self.ignores_acks);
        let deltas = history.since(first).unwrap_or_default();
        if has_reloaded || history.end() - first > MAX_REPEATED_TICKS || deltas.len() > MAX_REPEATED_BYTES {
            self.send_backlog(history, send);
        } else if !deltas.is_empty() {
            let (margin, inputs_acked) = (self.inputs.take_margin(), self.inputs.received_end());
            send(self.seat, ServerMessage::Frames { match_id, margin, inputs_acked, first, deltas });
        }
    }

    /// Sends the unacknowledged frames reliably, and counts them as acknowledged.
    pub fn send_backlog(&mut self, history: &FrameHistory, send: &mut impl SendToSeat) {
        let Some(acked) = &mut self.acked else { return };
        let end = history.end();
        for first in (std::mem::replace(acked, end)..end).step_by(BACKLOG_TICKS as usize) {
            let deltas = history.get(first..end.min(first + BACKLOG_TICKS)).unwrap_or_default();
            send(self.seat, ServerMessage::Backlog { first, deltas });
        }
    }
}
