//! What the lobby knows about one connection.

use super::open_rooms::RoomId;
use crate::base::time::Micros;
use crate::lobby::limits::{Limits, RateLimit};
use crate::lobby::message::Request;

/// It is created when the connection gets a user id or sends its first message.
#[derive(Default)]
pub(super) struct LobbyClient {
    pub user_id: Option<u64>,
    pub user_data: Box<[u8]>,
    /// The room that it joined last.
    pub room: Option<RoomId>,
    /// The attempt number of its last join.
    pub attempt: u8,
    /// The states of its three token buckets.
    chat_full_at: Micros,
    requests_full_at: Micros,
    pings_full_at: Micros,
}

impl LobbyClient {
    /// Counts a request against its rate limit, and returns whether it is within it.
    pub fn allow(&mut self, now: Micros, request: &Request, limits: &Limits) -> bool {
        match request {
            Request::Say(_) | Request::Whisper(..) => limits.chat.allow(now, &mut self.chat_full_at),
            Request::Join(_) | Request::Ready { .. } | Request::Resume(_) => {
                limits.requests.allow(now, &mut self.requests_full_at)
            }
            Request::Ping { .. } => RateLimit::PINGS.allow(now, &mut self.pings_full_at),
            _ => true,
        }
    }
}
