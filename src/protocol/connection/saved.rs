//! Carries what a connection has on every protocol through a hot restart. Its counts start again from zero.

use std::num::NonZeroU64;

use super::{CLOSE_TRIES, Connection, Phase};
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter, require};
use crate::base::time::Micros;
use crate::base::{DisconnectReason, LinkQuality};
use crate::delivery::Context;
use crate::queues::{PayloadReader, PayloadWriter, RestoredStage};

const OPEN: u8 = 0;
const FLUSHING: u8 = 1;
const REDIRECTED: u8 = 2;
const CLOSING: u8 = 3;

/// What a server tells a client in a close, after the game's code.
const CAUSES: [DisconnectReason; 7] = [
    DisconnectReason::PeerShutDown,
    DisconnectReason::Stalled,
    DisconnectReason::LimitExceeded,
    DisconnectReason::CloseTimedOut,
    DisconnectReason::Evicted,
    DisconnectReason::Redirected,
    DisconnectReason::ProtocolViolation,
];

impl Phase {
    /// Its worker has answered every event by then.
    fn save(self, out: &mut StateWriter) {
        match self {
            Self::Flushing { code, until, .. } => out.put((FLUSHING, code, until)),
            Self::Redirected { until, .. } => out.put((REDIRECTED, until)),
            Self::Closing { reason: DisconnectReason::Closed(code), tries, .. } => {
                out.put((CLOSING, tries, Some(code)))
            }
            Self::Closing { reason, tries, .. } => {
                let cause = CAUSES.iter().position(|&cause| cause == reason).unwrap_or(CAUSES.len() - 1);
                out.put((CLOSING, tries, None::<u32>, cause))
            }
            _ => out.put(OPEN),
        };
    }

    fn restore(input: &mut StateReader, now: Micros) -> Restored<Self> {
        Ok(match input.get()? {
            OPEN => Self::Open,
            FLUSHING => Self::Flushing { code: input.get()?, until: input.get()?, awaits_worker: false },
            REDIRECTED => Self::Redirected { until: input.get()?, awaits_worker: false },
            CLOSING => {
                let (tries, code): (u8, Option<u32>) = input.get()?;
                let reason =
                    code.map_or_else(|| input.one_of(&CAUSES), |code| Ok(DisconnectReason::Closed(code)))?;
                Self::Closing { reason, tries: tries.min(CLOSE_TRIES), send_at: now }
            }
            _ => return Err(RestoreError::Damaged),
        })
    }
}

impl Connection {
    /// Whether the game has seen it begin, and not end.
    pub fn is_known_to_game(&self) -> bool {
        self.carries_messages() || matches!(self.phase, Phase::Closing { .. })
    }

    /// All but its path, which is needed to make one.
    pub fn save(&self, out: &mut StateWriter, cx: &Context, payloads: &mut PayloadWriter) {
        let listing = cx.stats.directory.get(self.slot).map(|listing| (listing.opened_at, listing.user_id));
        let (opened_at, user_id) = listing.unwrap_or_default();
        self.phase.save(out);
        out.put((opened_at, self.last_received_at, user_id, self.confirm_timeout.map(NonZeroU64::get)));
        out.put((self.has_moved, self.diagnosis.is_paused, self.announced_quality == LinkQuality::Bad));
        self.recovery.save(out, (cx, payloads), &self.sender);
    }

    /// On a new one, whose next packet has this number. The game gets no event.
    pub fn restore(
        &mut self,
        input: &mut StateReader,
        (cx, payloads): (&mut Context, &mut PayloadReader),
        next_packet: u64,
    ) -> Restored {
        self.phase = Phase::restore(input, cx.now)?;
        self.enter(cx, input.past(cx.now)?);
        self.last_received_at = input.past(cx.now)?;
        cx.connection_stats(self.slot).set_heard(self.last_received_at);
        let (user_id, confirm_timeout, is_bad): (Option<u64>, Option<Micros>, bool);
        (user_id, confirm_timeout) = input.get()?;
        (self.has_moved, self.diagnosis.is_paused, is_bad) = input.get()?;
        cx.stats.directory.set_user(self.slot, user_id);
        self.confirm_timeout = confirm_timeout.and_then(NonZeroU64::new);
        if is_bad {
            self.quality.start_bad();
            self.announced_quality = LinkQuality::Bad;
        }
        self.recovery.restore(input, (cx, payloads), (&mut self.sender, next_packet))?;
        self.publish_path_stats(cx);
        require(self.carries_messages() || self.sender.is_idle() && self.recovery.is_idle())
    }

    pub fn restored_stage(&self) -> RestoredStage {
        match self.phase {
            Phase::Open => RestoredStage::Open,
            Phase::Redirected { .. } => RestoredStage::Redirected,
            _ => RestoredStage::Closing,
        }
    }
}
