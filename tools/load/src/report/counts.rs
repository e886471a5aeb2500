//! Counts of messages, by mode.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tickwire::Mode;

/// Counts of messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Messages that the bots tried to send.
    pub offered: u64,
    /// Offered messages that the connections accepted.
    pub sent: u64,
    /// Messages that the bots expected to receive.
    pub expected: u64,
    /// Intact, distinct messages that came.
    pub received: u64,
    /// Received messages that were not expected. They do not offset a loss.
    pub unsolicited: u64,
    /// Received messages that arrived after the last stage, while the clients waited.
    #[serde(default)]
    pub late: u64,
    /// Expected messages that were sent, or whose request was, and that never came.
    #[serde(default)]
    pub lost: u64,
    /// Lost messages that were reliable, not sequenced, and on a connection that was not dropped.
    #[serde(default)]
    pub unanswered: u64,
    /// Expected messages that a `world` server never sent, as when it skips a tick.
    #[serde(default)]
    pub unsent: u64,
    /// Expected `ReliableSequenced` messages that a newer one replaced.
    #[serde(default)]
    pub superseded: u64,
    /// The bytes of the received messages.
    pub received_bytes: u64,
    /// Messages that came again.
    pub duplicated: u64,
    /// Messages that came in an order that their mode forbids.
    pub misordered: u64,
    /// Messages that were damaged.
    pub corrupt: u64,
}

impl Counts {
    /// The share of the expected messages that were lost.
    pub fn loss(&self) -> f64 {
        self.share(self.lost)
    }

    /// The share of the expected messages that were neither lost nor left unsent.
    pub fn delivered(&self) -> f64 {
        1.0 - self.share(self.lost.saturating_add(self.unsent))
    }

    pub(super) fn share(&self, count: u64) -> f64 {
        count as f64 / self.expected.max(1) as f64
    }

    /// Derives `lost`, which format 1 does not save: the expected messages that were neither received,
    /// unsent nor superseded.
    fn with_loss(self) -> Self {
        let accounted = [self.received.saturating_sub(self.unsolicited), self.unsent, self.superseded];
        Self { lost: self.lost.max(accounted.into_iter().fold(self.expected, u64::saturating_sub)), ..self }
    }

    /// The share of the offered messages that were sent.
    pub fn achieved(&self) -> f64 {
        if self.offered == 0 { 1.0 } else { self.sent as f64 / self.offered as f64 }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            offered: self.offered.saturating_add(other.offered),
            sent: self.sent.saturating_add(other.sent),
            expected: self.expected.saturating_add(other.expected),
            received: self.received.saturating_add(other.received),
            unsolicited: self.unsolicited.saturating_add(other.unsolicited),
            late: self.late.saturating_add(other.late),
            lost: self.lost.saturating_add(other.lost),
            unanswered: self.unanswered.saturating_add(other.unanswered),
            unsent: self.unsent.saturating_add(other.unsent),
            superseded: self.superseded.saturating_add(other.superseded),
            received_bytes: self.received_bytes.saturating_add(other.received_bytes),
            duplicated: self.duplicated.saturating_add(other.duplicated),
            misordered: self.misordered.saturating_add(other.misordered),
            corrupt: self.corrupt.saturating_add(other.corrupt),
        }
    }
}

/// The counts for each mode. They are saved as a map by the modes' names, without the unused modes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, Counts>", into = "BTreeMap<String, Counts>")]
pub struct ModeCounts([Counts; Mode::ALL.len()]);

impl ModeCounts {
    pub fn of(&mut self, mode: Mode) -> &mut Counts {
        &mut self.0[mode as usize]
    }

    pub fn used(&self) -> impl Iterator<Item = (Mode, Counts)> + use<> {
        Mode::ALL.iter().copied().zip(self.0).filter(|(_, counts)| *counts != Counts::default())
    }

    pub fn total(&self) -> Counts {
        self.0.into_iter().fold(Counts::default(), Counts::plus)
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = own.plus(other));
    }
}

impl TryFrom<BTreeMap<String, Counts>> for ModeCounts {
    type Error = <Mode as std::str::FromStr>::Err;

    fn try_from(named: BTreeMap<String, Counts>) -> Result<Self, Self::Error> {
        let mut modes = Self::default();
        for (name, counts) in named {
            *modes.of(name.parse()?) = counts.with_loss();
        }
        Ok(modes)
    }
}

impl From<ModeCounts> for BTreeMap<String, Counts> {
    fn from(modes: ModeCounts) -> Self {
        modes.used().map(|(mode, counts)| (mode.to_string(), counts)).collect()
    }
}

pub(super) fn add_each<const N: usize>(sums: [&mut u64; N], more: [u64; N]) {
    sums.into_iter().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
}
