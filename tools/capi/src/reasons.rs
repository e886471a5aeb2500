//! Why connections end, as numbers.

use std::ffi::c_char;

use engine::{DenyReason, DisconnectReason, RedirectError};

use crate::pointers::write_text;
use crate::status::{bad_argument, guard, tickwire_status};

/// Why a connection ended. `CLOSED`, `CLOSED_BY_PEER` and `REFUSED` come with a code, and the code of
/// `CHANNEL_MISMATCH` is the channel. From `NO_ANSWER` on, it never began.
pub const TICKWIRE_REASON_CLOSED: u32 = 1;
pub const TICKWIRE_REASON_CLOSED_BY_PEER: u32 = 2;
pub const TICKWIRE_REASON_CLOSE_TIMED_OUT: u32 = 3;
pub const TICKWIRE_REASON_PEER_SHUT_DOWN: u32 = 4;
pub const TICKWIRE_REASON_TIMED_OUT: u32 = 5;
pub const TICKWIRE_REASON_STALLED: u32 = 6;
pub const TICKWIRE_REASON_REPLACED: u32 = 7;
pub const TICKWIRE_REASON_LIMIT_EXCEEDED: u32 = 8;
pub const TICKWIRE_REASON_PROTOCOL_VIOLATION: u32 = 9;
pub const TICKWIRE_REASON_RESET: u32 = 10;
pub const TICKWIRE_REASON_EVICTED: u32 = 11;
pub const TICKWIRE_REASON_REDIRECTED: u32 = 12;
pub const TICKWIRE_REASON_NO_ANSWER: u32 = 100;
pub const TICKWIRE_REASON_REFUSED: u32 = 101;
pub const TICKWIRE_REASON_FULL: u32 = 102;
pub const TICKWIRE_REASON_DRAINING: u32 = 103;
pub const TICKWIRE_REASON_WRONG_PROTOCOL_ID: u32 = 104;
pub const TICKWIRE_REASON_WRONG_VERSION: u32 = 105;
pub const TICKWIRE_REASON_WRONG_SECURITY: u32 = 106;
pub const TICKWIRE_REASON_WRONG_KEY: u32 = 107;
pub const TICKWIRE_REASON_TOKEN_REQUIRED: u32 = 108;
pub const TICKWIRE_REASON_TOKEN_INVALID: u32 = 109;
pub const TICKWIRE_REASON_TOKEN_EXPIRED: u32 = 110;
pub const TICKWIRE_REASON_TOKEN_FOREIGN: u32 = 111;
pub const TICKWIRE_REASON_TOKEN_REUSED: u32 = 112;
pub const TICKWIRE_REASON_SOURCE_LIMIT: u32 = 113;
pub const TICKWIRE_REASON_ALREADY_CONNECTED: u32 = 114;
pub const TICKWIRE_REASON_TOKEN_STALE: u32 = 115;
pub const TICKWIRE_REASON_CHANNEL_MISMATCH: u32 = 116;
/// Why a redirect has failed, if it was not for one of the reasons from `NO_ANSWER` on.
pub const TICKWIRE_REASON_UNREACHABLE: u32 = 200;
pub const TICKWIRE_REASON_CANNOT_FOLLOW: u32 = 201;
pub const TICKWIRE_REASON_TOO_MANY_REDIRECTS: u32 = 202;

const REDIRECT_REASONS: [(u32, RedirectError); 3] = [
    (TICKWIRE_REASON_UNREACHABLE, RedirectError::Unreachable),
    (TICKWIRE_REASON_CANNOT_FOLLOW, RedirectError::Unsupported),
    (TICKWIRE_REASON_TOO_MANY_REDIRECTS, RedirectError::Busy),
];

const REASONS: [(u32, DisconnectReason); 28] = [
    (TICKWIRE_REASON_CLOSED, DisconnectReason::Closed(0)),
    (TICKWIRE_REASON_CLOSED_BY_PEER, DisconnectReason::ClosedByPeer(0)),
    (TICKWIRE_REASON_CLOSE_TIMED_OUT, DisconnectReason::CloseTimedOut),
    (TICKWIRE_REASON_PEER_SHUT_DOWN, DisconnectReason::PeerShutDown),
    (TICKWIRE_REASON_TIMED_OUT, DisconnectReason::TimedOut),
    (TICKWIRE_REASON_STALLED, DisconnectReason::Stalled),
    (TICKWIRE_REASON_REPLACED, DisconnectReason::Replaced),
    (TICKWIRE_REASON_LIMIT_EXCEEDED, DisconnectReason::LimitExceeded),
    (TICKWIRE_REASON_PROTOCOL_VIOLATION, DisconnectReason::ProtocolViolation),
    (TICKWIRE_REASON_RESET, DisconnectReason::Reset),
    (TICKWIRE_REASON_EVICTED, DisconnectReason::Evicted),
    (TICKWIRE_REASON_REDIRECTED, DisconnectReason::Redirected),
    (TICKWIRE_REASON_NO_ANSWER, DisconnectReason::NoAnswer),
    (TICKWIRE_REASON_REFUSED, DisconnectReason::Denied(DenyReason::Refused(0))),
    (TICKWIRE_REASON_FULL, DisconnectReason::Denied(DenyReason::Full)),
    (TICKWIRE_REASON_DRAINING, DisconnectReason::Denied(DenyReason::Draining)),
    (TICKWIRE_REASON_WRONG_PROTOCOL_ID, DisconnectReason::Denied(DenyReason::WrongProtocolId)),
    (TICKWIRE_REASON_WRONG_VERSION, DisconnectReason::Denied(DenyReason::WrongVersion)),
    (TICKWIRE_REASON_WRONG_SECURITY, DisconnectReason::Denied(DenyReason::WrongSecurity)),
    (TICKWIRE_REASON_WRONG_KEY, DisconnectReason::Denied(DenyReason::WrongKey)),
    (TICKWIRE_REASON_TOKEN_REQUIRED, DisconnectReason::Denied(DenyReason::TokenRequired)),
    (TICKWIRE_REASON_TOKEN_INVALID, DisconnectReason::Denied(DenyReason::TokenInvalid)),
    (TICKWIRE_REASON_TOKEN_EXPIRED, DisconnectReason::Denied(DenyReason::TokenExpired)),
    (TICKWIRE_REASON_TOKEN_FOREIGN, DisconnectReason::Denied(DenyReason::TokenForeign)),
    (TICKWIRE_REASON_TOKEN_REUSED, DisconnectReason::Denied(DenyReason::TokenReused)),
    (TICKWIRE_REASON_SOURCE_LIMIT, DisconnectReason::Denied(DenyReason::SourceLimit)),
    (TICKWIRE_REASON_ALREADY_CONNECTED, DisconnectReason::Denied(DenyReason::AlreadyConnected)),
    (TICKWIRE_REASON_TOKEN_STALE, DisconnectReason::Denied(DenyReason::TokenStale)),
];

/// The reason's number, and its code.
pub(crate) fn numbers(reason: DisconnectReason) -> (u32, u32) {
    let (plain, code) = match reason {
        DisconnectReason::Closed(code) => (DisconnectReason::Closed(0), code),
        DisconnectReason::ClosedByPeer(code) => (DisconnectReason::ClosedByPeer(0), code),
        DisconnectReason::Denied(DenyReason::Refused(code)) => {
            (DisconnectReason::Denied(DenyReason::Refused(0)), code)
        }
        DisconnectReason::Denied(DenyReason::ChannelMismatch { channel, .. }) => {
            return (TICKWIRE_REASON_CHANNEL_MISMATCH, channel.into());
        }
        _ => (reason, 0),
    };
    (REASONS.iter().find(|known| known.1 == plain).map_or(0, |known| known.0), code)
}

pub(crate) fn redirect_numbers(error: RedirectError) -> (u32, u32) {
    match (error, REDIRECT_REASONS.iter().find(|known| known.1 == error)) {
        (RedirectError::Denied(reason), _) => numbers(DisconnectReason::Denied(reason)),
        (_, Some(known)) => (known.0, 0),
        _ => (TICKWIRE_REASON_NO_ANSWER, 0),
    }
}

/// Describes an event's reason. 128 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_reason_text(
    reason: u32,
    buffer: *mut c_char,
    capacity: usize,
) -> tickwire_status {
    guard(|| {
        if reason == TICKWIRE_REASON_CHANNEL_MISMATCH {
            return write_text(
                buffer,
                capacity,
                "denied: a channel has another number of keys on the server",
            );
        }
        if let Some(known) = REDIRECT_REASONS.iter().find(|known| known.0 == reason) {
            return write_text(buffer, capacity, known.1);
        }
        let known = REASONS
            .iter()
            .find(|known| known.0 == reason)
            .ok_or_else(|| bad_argument("`reason` is no TICKWIRE_REASON"))?;
        write_text(buffer, capacity, known.1.to_string().trim_end_matches(" with code 0"))
    })
}
