//! The server's settings for replication.

use super::error::Error;

/// The channel that replication uses, beside the lobby's two. Keep the game's own messages off it.
pub const CHANNEL: u8 = 29;

pub(super) const MAX_ENTITIES: usize = 1 << 24;
pub(super) const MAX_VIEW: usize = 4096;
pub(super) const MAX_HISTORY: usize = 256;

/// A [`World`](super::World)'s settings. Distances are in the unit of its positions.
#[derive(Debug, Clone)]
pub struct Options {
    pub(super) max_entities: usize,
    pub(super) view_radius: f32,
    hysteresis: Option<f32>,
    pub(super) max_view: usize,
    pub(super) history: usize,
    pub(super) up_axis: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_entities: 65_536,
            view_radius: 50.0,
            hysteresis: None,
            max_view: 1024,
            history: 32,
            up_axis: 1,
        }
    }
}

impl Options {
    /// The most entities at one time: 65,536 by default, and at most 2²⁴.
    pub fn max_entities(self, max_entities: usize) -> Self {
        Self { max_entities, ..self }
    }

    /// How near to a client's avatar an entity comes into view: 50 by default.
    pub fn view_radius(self, view_radius: f32) -> Self {
        Self { view_radius, ..self }
    }

    /// How much further it must go to leave the view again: a tenth of the radius by default.
    pub fn hysteresis(self, distance: f32) -> Self {
        Self { hysteresis: Some(distance), ..self }
    }

    /// The most entities in one client's view, beyond which it gets the nearest: 1,024 by default, and at most 4,096.
    pub fn max_view(self, max_view: usize) -> Self {
        Self { max_view, ..self }
    }

    /// How many ticks are kept for deltas and for rewinding: a power of two from 2 to 256, and 32 by default.
    /// A client whose round trip is longer gets whole states.
    pub fn history(self, ticks: usize) -> Self {
        Self { history: ticks, ..self }
    }

    /// Which of a position's three components is the height, which distances leave out: 1 by default.
    pub fn up_axis(self, up_axis: usize) -> Self {
        Self { up_axis, ..self }
    }

    pub(super) fn margin(&self) -> f32 {
        self.hysteresis.unwrap_or(self.view_radius / 10.0)
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        let rules = [
            ((1..=MAX_ENTITIES).contains(&self.max_entities), "`max_entities` must be from 1 to 16777216"),
            ((1e-6..=1e12).contains(&self.view_radius), "`view_radius` must be from 0.000001 to 10^12"),
            ((0.0..=1e12).contains(&self.margin()), "`hysteresis` must be from 0 to 10^12"),
            ((1..=MAX_VIEW).contains(&self.max_view), "`max_view` must be from 1 to 4096"),
            (is_history(self.history), "`history` must be a power of two from 2 to 256"),
            (self.up_axis < 3, "`up_axis` must be 0, 1 or 2"),
        ];
        rules.iter().find(|rule| !rule.0).map_or(Ok(()), |rule| Err(Error::Invalid(rule.1.to_owned())))
    }
}

pub(super) fn is_history(ticks: usize) -> bool {
    ticks.is_power_of_two() && (2..=MAX_HISTORY).contains(&ticks)
}
