//! Finds a game's own non-determinism, on one machine and without a network.

use super::frame::{Frame, PackedInput};
use super::stage::Stage;
use super::{Game, LoadError, Terms};

/// Once in so many ticks, the next seat is away for the last few of them.
const ABSENCE_PERIOD: u32 = 100;
const ABSENCE: u32 = 10;

/// What [`check`] found.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// The game's name or the number of seats is not allowed.
    #[error("a game needs a printable name of 1 to 32 bytes, and from 1 to `MAX_SEATS` seats")]
    Terms,
    /// An input could not be packed into [`Game::INPUT_BITS`].
    #[error("the input of seat {seat} in tick {tick} is out of its range, or wider than `INPUT_BITS`")]
    #[non_exhaustive]
    Input {
        /// The tick that it was for.
        tick: u32,
        /// Whose it was.
        seat: usize,
    },
    /// What `save` gave did not load, or had another checksum then.
    #[error("the state before tick {tick} does not survive `save` and `load`: {cause}")]
    #[non_exhaustive]
    Load {
        /// The tick that was next.
        tick: u32,
        /// What went wrong.
        cause: LoadError,
    },
    /// Two copies with the same past came out differently.
    #[error(
        "tick {tick} came out differently in two copies; look for clocks, globals, addresses and hash order"
    )]
    #[non_exhaustive]
    Step {
        /// The first tick that did.
        tick: u32,
    },
    /// A copy that had just been loaded came out differently.
    #[error(
        "tick {tick} came out differently after `save` and `load`; it reads something that they leave out"
    )]
    #[non_exhaustive]
    Unsaved {
        /// The first tick that did.
        tick: u32,
    },
}

/// Plays `ticks` ticks three times over, and compares the checksums after each: in a game from
/// `new`, in a second that was loaded from it at the start, and in a third that is made and loaded
/// anew before every tick. `input` plays for each seat, and the seats take turns to leave and return.
///
/// It cannot see what differs only between machines or builds. For that, play a
/// [`Replay`](super::Replay) on each. The [module](super) has an example.
pub fn check<G: Game>(
    mut new: impl FnMut() -> G,
    seats: usize,
    ticks: u32,
    mut input: impl FnMut(&G, usize) -> G::Input,
) -> Result<(), Flaw> {
    let terms = Terms::of::<G>(seats).ok_or(Flaw::Terms)?;
    let (mut game, mut stage) = (new(), Stage::default());
    let (mut twin, mut twin_stage) = copy(&game, &stage, new())?;
    for tick in 0..ticks {
        let (mut frame, mut patch) = (Frame::default(), Vec::new());
        for seat in (0..seats).filter(|&seat| !is_away(seat, seats, tick)) {
            let packed = PackedInput::pack(input(&game, seat), terms.input_bits);
            frame.set(seat, Some(packed.ok_or(Flaw::Input { tick, seat })?));
        }
        frame.write_patch(&stage.frame, &terms, &mut patch);

        let (mut fresh, mut fresh_stage) = copy(&game, &stage, new())?;
        let checksum = stage.step(&mut game, &terms, &patch);
        if twin_stage.step(&mut twin, &terms, &patch) != checksum {
            return Err(Flaw::Step { tick });
        } else if fresh_stage.step(&mut fresh, &terms, &patch) != checksum {
            return Err(Flaw::Unsaved { tick });
        }
    }
    Ok(())
}

fn copy<G: Game>(game: &G, stage: &Stage, mut blank: G) -> Result<(G, Stage), Flaw> {
    let restored = stage.snapshot(game).restore(&mut blank);
    restored.map(|stage| (blank, stage)).map_err(|cause| Flaw::Load { tick: stage.tick, cause })
}

fn is_away(seat: usize, seats: usize, tick: u32) -> bool {
    (tick / ABSENCE_PERIOD) as usize % seats == seat && tick % ABSENCE_PERIOD >= ABSENCE_PERIOD - ABSENCE
}
