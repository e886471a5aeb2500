//! Tests a game for non-determinism, on one machine and without a network.

use super::frame::InputFrame;
use super::game::{Game, LoadError};
use super::input::PackedInput;
use super::params::MatchParams;
use super::snapshot::MatchPosition;
use crate::base::bytes::VecWriter;

/// In each period of this many ticks, one seat is absent for the last `ABSENCE` ticks. The seats take
/// turns.
const ABSENCE_PERIOD: u32 = 100;
const ABSENCE: u32 = 10;

/// Why a game failed [`check`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// The game's name or the number of seats is not allowed.
    #[error("a game needs a printable name of 1 to 32 bytes, and from 1 to `MAX_SEATS` seats")]
    InvalidParams,
    /// An input could not be packed into [`Game::INPUT_BITS`].
    #[error("the input of seat {seat} in tick {tick} is out of its range, or wider than `INPUT_BITS`")]
    #[non_exhaustive]
    Input {
        /// The input's tick.
        tick: u32,
        /// The input's seat.
        seat: usize,
    },
    /// The output of `save` did not load, or had a different checksum after loading.
    #[error("the state before tick {tick} does not survive `save` and `load`: {cause}")]
    #[non_exhaustive]
    Load {
        /// The next tick to be played.
        tick: u32,
        /// What went wrong.
        cause: LoadError,
    },
    /// Two copies of the game diverged, though they had the same inputs.
    #[error(
        "tick {tick} came out differently in two copies; look for clocks, globals, addresses and hash order"
    )]
    #[non_exhaustive]
    Step {
        /// The first tick that differed.
        tick: u32,
    },
    /// A freshly loaded copy diverged, so `save` leaves out some state.
    #[error(
        "tick {tick} came out differently after `save` and `load`; it reads something that they leave out"
    )]
    #[non_exhaustive]
    Unsaved {
        /// The first tick that differed.
        tick: u32,
    },
}

/// Plays `ticks` ticks in three copies of a game, and compares their checksums after each tick. The
/// first copy comes from `new`, the second is loaded from it at the start, and the third is created and
/// loaded again before every tick. `input` gives each seat's input, and the seats take turns to leave
/// and return.
///
/// It cannot find differences between machines or builds. For that, play one [`Replay`](super::Replay)
/// on each. The [module](super) has an example.
pub fn check<G: Game>(
    mut new: impl FnMut() -> G,
    seats: usize,
    ticks: u32,
    mut input: impl FnMut(&G, usize) -> G::Input,
) -> Result<(), CheckError> {
    let (mut game, mut position) = (new(), MatchPosition::default());
    let params = MatchParams::of(&game, seats).ok_or(CheckError::InvalidParams)?;
    let (mut second, mut second_position) = copy(&game, &position, new())?;
    for tick in 0..ticks {
        let mut frame = InputFrame::default();
        for seat in (0..seats).filter(|&seat| !is_absent(seat, seats, tick)) {
            let packed = PackedInput::pack(input(&game, seat), params.input_bits);
            frame.set(seat, Some(packed.ok_or(CheckError::Input { tick, seat })?));
        }
        let delta = VecWriter::collect(|out| frame.write_delta(&position.frame, &params, out));

        let (mut fresh, mut fresh_position) = copy(&game, &position, new())?;
        let checksum = position.step(&mut game, &params, &delta);
        if second_position.step(&mut second, &params, &delta) != checksum {
            return Err(CheckError::Step { tick });
        } else if fresh_position.step(&mut fresh, &params, &delta) != checksum {
            return Err(CheckError::Unsaved { tick });
        }
    }
    Ok(())
}

fn copy<G: Game>(game: &G, position: &MatchPosition, mut blank: G) -> Result<(G, MatchPosition), CheckError> {
    let restored = position.snapshot(game).restore(&mut blank);
    restored
        .map(|position| (blank, position))
        .map_err(|cause| CheckError::Load { tick: position.tick, cause })
}

fn is_absent(seat: usize, seats: usize, tick: u32) -> bool {
    (tick / ABSENCE_PERIOD) as usize % seats == seat && tick % ABSENCE_PERIOD >= ABSENCE_PERIOD - ABSENCE
}
