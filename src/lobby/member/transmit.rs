//! The passing of a member's time: connecting, playing ticks and transmitting.

use std::time::Duration;

use super::Member;
use super::connection::{IDLE_TIMEOUT, MemberConnection};
use super::notice::Notice;
use crate::base::time::micros;
use crate::lobby::message::Request;
use crate::lobby::refusal::Refusal;
use crate::lockstep::{Game, MessageQueue};
use crate::{Delivery, SendError};

/// The limit of the send queue. It holds the largest snapshot, and far more than a responsive server
/// ever leaves queued.
const MAX_UNSENT: usize = 65 << 20;

/// # Without a client
///
/// [`update`](Self::update) calls these methods and [`receive`](Self::receive). Use them directly to
/// run a member over another transport. Times are on any monotonic clock, which may be a different one
/// after each `connect`.
impl<G: Game> Member<G> {
    /// Reports a new connection. The member rejoins its room, if it has one.
    pub fn connect(&mut self) {
        self.disconnect();
        self.connection = Some(MemberConnection::default());
        if let Some(join_params) = self.join_params {
            self.request(&Request::Join(join_params));
        }
    }

    /// Stops play until the next `connect`. The game stays as it is, and can be saved.
    pub fn disconnect(&mut self) {
        self.connection = None;
        self.match_client.suspend();
    }

    /// Plays the ticks that are due. `input` is called at most once for each tick, a few ticks before
    /// that tick is played, so it can clear a key press once it has reported it.
    pub fn advance(&mut self, now: Duration, input: impl FnMut(&G) -> G::Input) {
        let Some(connection) = &mut self.connection else { return };
        let timing = connection.timing(micros(now));
        connection.next_due = self.match_client.advance(&timing, input, &mut connection.outgoing);
        self.resumed.take_if(|_| self.match_client.has_played_a_tick());
        if self.match_client.is_over() {
            self.end_match();
        }
        let has_failed = self.match_client.has_recording_failed();
        if has_failed && !std::mem::replace(&mut self.has_reported_recording_failure, true) {
            self.notify(Notice::RecordingFailed);
        }
    }

    /// Passes each queued message to `send`. Returns the time until `advance` and `transmit` must next
    /// be called if no message arrives: 100 ms at most.
    pub fn transmit(
        &mut self,
        now: Duration,
        send: impl FnMut(Delivery, &[u8]) -> Result<(), SendError>,
    ) -> Duration {
        let (now, Some(connection)) = (micros(now), &mut self.connection) else {
            return Duration::from_micros(IDLE_TIMEOUT);
        };
        connection.ping_if_due(now, self.match_client.has_played_a_tick());
        let can_send_readiness = connection.can_send_readiness() && !self.match_client.is_in_match();
        if can_send_readiness && std::mem::take(&mut self.must_send_readiness) {
            connection.send_readiness(self.is_ready);
        }
        let sent = connection.outgoing.transmit(send);
        let timeout = connection.timeout(now);
        self.on_transmitted(sent);
        Duration::from_micros(timeout)
    }

    fn on_transmitted(&mut self, sent: Result<(), SendError>) {
        match (sent, &mut self.connection) {
            (Err(SendError::TooLarge { .. }), _) => {
                // If that was the initial snapshot, the room would otherwise wait for it for ever.
                if !self.match_client.is_in_match() {
                    self.set_ready(false);
                }
                self.notify(Notice::Refused(Refusal::SnapshotTooLarge));
            }
            (Ok(()), Some(connection)) if connection.outgoing.len() > MAX_UNSENT => {
                connection.outgoing = MessageQueue::default();
                self.leave_and_notify(Refusal::TooSlow);
            }
            (Ok(()) | Err(SendError::NotConnected), _) => {}
            (Err(_), _) if self.join_params.is_some() => self.leave_and_notify(Refusal::WrongProtocol),
            (Err(_), _) => {}
        }
    }
}
