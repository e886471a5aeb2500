//! The choice of protocol.

use std::fmt;
use std::str::FromStr;

use super::Mode;

/// A wire protocol, for [`Config::protocol`](crate::Config::protocol). Both ends need the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// Tickwire's own, which has every feature.
    #[default]
    Native,
    /// RakNet, versions 6, 10 and 11. It is not encrypted, and not safe from forged addresses.
    RakNet,
    /// Radon, which has no handshake and only [`Mode::Reliable`], with a few resends. It is not
    /// encrypted, and not safe from forged addresses.
    Radon,
}

impl Protocol {
    /// Every protocol.
    pub const ALL: &'static [Self] = &[Self::Native, Self::RakNet, Self::Radon];

    /// The name used in flags and files, such as `raknet`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::RakNet => "raknet",
            Self::Radon => "radon",
        }
    }

    /// The modes that it has.
    pub const fn modes(self) -> &'static [Mode] {
        match self {
            Self::Native | Self::RakNet => Mode::ALL,
            Self::Radon => &[Mode::Reliable],
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The text names no [`Protocol`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected native, raknet or radon")]
#[non_exhaustive]
pub struct ParseProtocolError;

impl FromStr for Protocol {
    type Err = ParseProtocolError;

    /// Reads a [`name`](Protocol::name) in any letter case.
    fn from_str(text: &str) -> Result<Self, ParseProtocolError> {
        Self::ALL
            .iter()
            .copied()
            .find(|protocol| protocol.name().eq_ignore_ascii_case(text))
            .ok_or(ParseProtocolError)
    }
}
