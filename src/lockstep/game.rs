//! What a game supplies, and what it is given in each tick.

use super::frame::{Frame, Seats};
use super::{MAX_SEATS, Terms};
use crate::base::bits::Pack;

/// Why [`Game::load`] refused some bytes.
pub type LoadError = Box<dyn std::error::Error + Send + Sync>;

/// A simulation whose state follows from its inputs alone, to the bit, on every machine.
///
/// So it reads no clock, keeps its random generator in its state, does not depend on the order of a
/// `HashMap`, and avoids functions such as `sin`, which differ between platforms.
pub trait Game {
    /// Tells this game, and this version of its rules, from others in rooms and files. It is at
    /// most 32 bytes of printable text.
    const NAME: &str;
    /// The most bits that an input packs into.
    const INPUT_BITS: usize;
    /// Ticks per second.
    const TICK_RATE: u32 = 30;
    /// The most seats that the game has room for. No room or file with more is played, so a seat
    /// is always less than this.
    const MAX_SEATS: usize = MAX_SEATS;

    /// What one player does in one tick. The default is to do nothing, which also stands in for
    /// an input that does not pack or unpack.
    type Input: Pack + Default;

    /// The part of an input that lasts, such as keys that are held. While a player's next inputs are
    /// late, it stands in for them, for half a second at most. The rest of an input is a press, which
    /// runs once. By default nothing lasts.
    ///
    /// ```
    /// #[derive(Default)]
    /// struct Keys { walk: bool, jump: bool }
    ///
    /// fn carry_over(keys: &Keys) -> Keys {
    ///     Keys { walk: keys.walk, ..Keys::default() }
    /// }
    /// ```
    fn carry_over(_input: &Self::Input) -> Self::Input {
        Self::Input::default()
    }

    /// Plays one tick.
    fn step(&mut self, tick: &Tick<Self::Input>);

    /// Appends all of the state.
    fn save(&self, bytes: &mut Vec<u8>);

    /// Replaces all of the state. The bytes come from another player or a file, so check them.
    fn load(&mut self, bytes: &[u8]) -> Result<(), LoadError>;

    /// Sums up the state, after every tick. The default is the CRC-32 of what `save` gives.
    fn checksum(&self) -> u32 {
        let mut bytes: Vec<u8> = Vec::new();
        self.save(&mut bytes);
        crc32fast::hash(&bytes)
    }
}

/// Who plays in one tick, and what they do. It is the same for every player. Seats count from 0.
#[derive(Debug)]
pub struct Tick<I> {
    number: u32,
    before: Seats,
    present: Seats,
    inputs: [Option<I>; MAX_SEATS],
}

impl<I: Pack + Default> Tick<I> {
    pub(super) fn new(number: u32, before: Seats, frame: &Frame) -> Self {
        let inputs = std::array::from_fn(|seat| frame.input(seat).map(|input| input.unpack()));
        Self { number, before, present: frame.present(), inputs }
    }
}

impl<I> Tick<I> {
    /// How many ticks the match has had before this one.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The input of each seat whose player is present, in the order of the seats.
    pub fn inputs(&self) -> impl Iterator<Item = (usize, &I)> {
        self.inputs.iter().enumerate().filter_map(|(seat, input)| Some((seat, input.as_ref()?)))
    }

    /// One seat's input, if its player is present.
    pub fn input(&self, seat: usize) -> Option<&I> {
        self.inputs.get(seat)?.as_ref()
    }

    /// The seats that are present now and were not in the tick before: all of them, in tick 0.
    pub fn joined(&self) -> impl Iterator<Item = usize> + use<I> {
        self.present.without(self.before)
    }

    /// The seats that were present in the tick before and are not now. They may join again.
    pub fn left(&self) -> impl Iterator<Item = usize> + use<I> {
        self.before.without(self.present)
    }
}

impl Terms {
    /// `None` if the game's name or the number of seats is not allowed.
    pub fn of<G: Game>(seats: usize) -> Option<Self> {
        const {
            assert!(G::INPUT_BITS <= super::MAX_INPUT_BITS, "`Game::INPUT_BITS` is over 256");
            assert!(
                G::TICK_RATE >= 1 && G::TICK_RATE <= super::MAX_TICK_RATE,
                "`Game::TICK_RATE` is not 1 to 120"
            );
        }
        Self::new(super::Name::new(G::NAME)?, G::TICK_RATE, G::INPUT_BITS, seats)
            .filter(|_| seats <= G::MAX_SEATS)
    }

    pub fn are_for<G: Game>(&self) -> bool {
        Self::of::<G>(self.seats) == Some(*self)
    }
}
