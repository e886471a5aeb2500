//! What is wrong with a connection, if anything.

use std::fmt;

/// Which of a connection's two directions has the trouble.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Way {
    /// From this host to the peer.
    Outbound,
    /// From the peer to this host.
    Inbound,
    /// Both.
    Both,
}

impl Way {
    /// `None` if neither has it.
    pub(crate) fn of(outbound: bool, inbound: bool) -> Option<Self> {
        match (outbound, inbound) {
            (true, true) => Some(Self::Both),
            (true, false) => Some(Self::Outbound),
            (false, true) => Some(Self::Inbound),
            (false, false) => None,
        }
    }

    /// A stable name in snake case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Outbound => "outbound",
            Self::Inbound => "inbound",
            Self::Both => "both",
        }
    }
}

/// The likeliest cause of a connection's lag, from the last few seconds. It displays as a few words.
///
/// It is for people: a peer's own reports go into it, so a dishonest one can change its verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// None of the others.
    Healthy,
    /// The peer has not answered for half a second, and nothing else has come from it.
    Silent,
    /// The path loses 5% of the packets or more, and no queue explains it.
    Losing(Way),
    /// The path carries no more. Packets queue on it, or a transfer takes all of it.
    LinkFull(Way),
    /// The game sends more than its budget, so messages wait at their sender or are dropped there.
    OverBudget(Way),
    /// The peer's host answers, but its game takes no messages.
    NotReading,
    /// This host's shard or game thread is behind with its work. On a client, it may be the server's.
    Overloaded,
}

impl Verdict {
    /// Every verdict's [`name`](Self::name).
    pub const NAMES: &'static [&'static str] =
        &["healthy", "silent", "losing", "link_full", "over_budget", "not_reading", "overloaded"];

    /// Its place in [`NAMES`](Self::NAMES).
    pub(crate) const fn index(self) -> usize {
        match self {
            Self::Healthy => 0,
            Self::Silent => 1,
            Self::Losing(_) => 2,
            Self::LinkFull(_) => 3,
            Self::OverBudget(_) => 4,
            Self::NotReading => 5,
            Self::Overloaded => 6,
        }
    }

    /// A stable name in snake case, without the way.
    pub const fn name(self) -> &'static str {
        Self::NAMES[self.index()]
    }

    /// The direction, if it has one.
    pub const fn way(self) -> Option<Way> {
        match self {
            Self::Losing(way) | Self::LinkFull(way) | Self::OverBudget(way) => Some(way),
            _ => None,
        }
    }

    /// For an atomic.
    pub(crate) fn to_byte(self) -> u8 {
        (self.index() as u8) << 2 | self.way().map_or(0, |way| way as u8)
    }

    pub(crate) fn from_byte(byte: u8) -> Self {
        let way = [Way::Outbound, Way::Inbound, Way::Both, Way::Both][usize::from(byte & 3)];
        match byte >> 2 {
            0 => Self::Healthy,
            1 => Self::Silent,
            2 => Self::Losing(way),
            3 => Self::LinkFull(way),
            4 => Self::OverBudget(way),
            5 => Self::NotReading,
            _ => Self::Overloaded,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self {
            Self::LinkFull(_) => "link full",
            Self::OverBudget(_) => "over budget",
            Self::NotReading => "not reading",
            _ => self.name(),
        };
        match self.way() {
            Some(Way::Both) => write!(f, "{words} both ways"),
            Some(way) => write!(f, "{words} {}", way.name()),
            None => f.write_str(words),
        }
    }
}
