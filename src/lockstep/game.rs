//! The trait that a game implements, and the inputs that it receives in each tick.

use super::frame::{InputFrame, SeatSet};
use super::limits::{MAX_INPUT_BITS, MAX_SEATS, MAX_TICK_RATE};
use super::name::Name;
use super::params::MatchParams;
use crate::base::bits::{Pack, Zero};

/// Why [`Game::load`] refused some bytes.
pub type LoadError = Box<dyn std::error::Error + Send + Sync>;

/// A deterministic simulation: the same inputs give bit-identical state on every machine.
///
/// It must not read a clock, depend on the order of a `HashMap`, or call functions such as `sin` that
/// differ between platforms. Its random generator must be part of its state.
pub trait Game {
    /// Identifies this game, and the version of its rules, in rooms and files. It is at most 32 bytes
    /// of printable text.
    const NAME: &str;
    /// The most bits that an input packs into.
    const INPUT_BITS: usize;
    /// Ticks per second.
    const TICK_RATE: u32 = 30;
    /// The most seats that the game supports. Rooms and files with more are refused, so a seat number
    /// is always less than this.
    const MAX_SEATS: usize = MAX_SEATS;

    /// One player's input for one tick. The default value must mean "do nothing". It also replaces an
    /// input that fails to pack or unpack.
    type Input: Pack + Default;

    /// Returns the part of an input that should repeat while the player's next inputs are late, such as
    /// held keys. It repeats for 500 ms at most. The rest of an input is a press, which runs once. By
    /// default nothing repeats.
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

    /// The four constants. Only a game that learns them at run time, such as one in another language, overrides this.
    fn rules(&self) -> Rules<'_> {
        const {
            assert!(Self::INPUT_BITS <= MAX_INPUT_BITS, "`Game::INPUT_BITS` is over 256");
            assert!(
                Self::TICK_RATE >= 1 && Self::TICK_RATE <= MAX_TICK_RATE,
                "`Game::TICK_RATE` is not 1 to 120"
            );
        }
        Rules::new(Self::NAME, Self::INPUT_BITS, Self::TICK_RATE, Self::MAX_SEATS)
    }

    /// Plays one tick.
    fn step(&mut self, tick: &Tick<Self::Input>);

    /// Appends all of the state.
    fn save(&self, bytes: &mut Vec<u8>);

    /// Replaces all of the state. The bytes come from another player or a file, so check them.
    fn load(&mut self, bytes: &[u8]) -> Result<(), LoadError>;

    /// A checksum of the state, taken after every tick. The default is the CRC-32 of what `save`
    /// writes.
    fn checksum(&self) -> u32 {
        checksum_of_save(self)
    }
}

/// The default [`Game::checksum`].
pub fn checksum_of_save(game: &(impl Game + ?Sized)) -> u32 {
    let mut bytes: Vec<u8> = Vec::new();
    game.save(&mut bytes);
    crc32fast::hash(&bytes)
}

/// What the players and the files of one [`Game`] must agree on.
#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    pub(crate) name: &'a str,
    input_bits: usize,
    tick_rate: u32,
    pub(crate) max_seats: usize,
}

impl<'a> Rules<'a> {
    /// Each is as the constant of the same name.
    pub fn new(name: &'a str, input_bits: usize, tick_rate: u32, max_seats: usize) -> Self {
        Self { name, input_bits, tick_rate, max_seats }
    }
}

/// The players and inputs of one tick, identical on every machine. Seats count from 0.
#[derive(Debug)]
pub struct Tick<I> {
    number: u32,
    before: SeatSet,
    present: SeatSet,
    inputs: [Option<I>; MAX_SEATS],
}

impl<I: Pack + Default> Tick<I> {
    pub(super) fn new(number: u32, before: SeatSet, frame: &InputFrame, zero: Zero) -> Self {
        let inputs = std::array::from_fn(|seat| frame.input(seat).map(|input| input.unpack(zero)));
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

impl MatchParams {
    /// `None` if the game's rules or the number of seats is not allowed.
    pub fn of(game: &impl Game, seats: usize) -> Option<Self> {
        let Rules { name, input_bits, tick_rate, max_seats } = game.rules();
        Self::new(Name::new(name)?, tick_rate, input_bits, seats).filter(|_| seats <= max_seats)
    }

    pub fn is_for(&self, game: &impl Game) -> bool {
        Self::of(game, self.seats) == Some(*self)
    }
}
