//! Why a handshake does not go on, as a reason and a code.

use super::VERSION;
use crate::base::DenyReason;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Denial {
    /// The client should start again from its request.
    Retry,
    Final(DenyReason),
}

const RETRY: u8 = 1;
const REFUSED: u8 = 2;
const WRONG_VERSION: u8 = 3;
const CHANNEL_MISMATCH: u8 = 16;

/// The reasons without a code, in the order of their numbers, which start at 4.
const PLAIN_REASONS: [DenyReason; 12] = [
    DenyReason::WrongProtocolId,
    DenyReason::WrongSecurity,
    DenyReason::Full,
    DenyReason::Draining,
    DenyReason::SourceLimit,
    DenyReason::WrongKey,
    DenyReason::TokenRequired,
    DenyReason::TokenInvalid,
    DenyReason::TokenExpired,
    DenyReason::TokenForeign,
    DenyReason::TokenReused,
    DenyReason::TokenStale,
];

/// Bit `v` is set for each version that this release speaks.
const VERSIONS: u32 = 1 << VERSION;

impl Denial {
    pub(super) fn encode(self) -> (u8, u32) {
        match self {
            Self::Retry => (RETRY, 0),
            Self::Final(DenyReason::Refused(code)) => (REFUSED, code),
            Self::Final(DenyReason::WrongVersion) => (WRONG_VERSION, VERSIONS),
            Self::Final(DenyReason::ChannelMismatch { channel, keys }) => {
                (CHANNEL_MISMATCH, u32::from(channel) << 16 | u32::from(keys))
            }
            Self::Final(reason) => {
                let index = PLAIN_REASONS.iter().position(|&known| known == reason);
                (index.map_or(REFUSED, |index| 4 + index as u8), 0)
            }
        }
    }

    /// A reason from a later release reads as a refusal.
    pub(super) fn decode(reason: u8, code: u32) -> Self {
        let plain = usize::from(reason).checked_sub(4).and_then(|index| PLAIN_REASONS.get(index));
        Self::Final(match reason {
            RETRY => return Self::Retry,
            WRONG_VERSION => DenyReason::WrongVersion,
            CHANNEL_MISMATCH => {
                DenyReason::ChannelMismatch { channel: (code >> 16) as u8, keys: code as u16 }
            }
            _ => plain.copied().unwrap_or(DenyReason::Refused(code)),
        })
    }
}

impl From<DenyReason> for Denial {
    fn from(reason: DenyReason) -> Self {
        Self::Final(reason)
    }
}
