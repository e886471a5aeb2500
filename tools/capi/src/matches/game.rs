//! A C game's part in lockstep.

use std::ffi::{CStr, c_char, c_void};

use engine::bits::{self, Pack, Stream};
use engine::lockstep::{self, Game, LoadError, Rules, Tick};

use crate::pointers::{items, read_sized, text};
use crate::status::{Outcome, TICKWIRE_ERROR_MALFORMED, bad_argument, failure, guard, tickwire_status};

pub const TICKWIRE_MAX_SEATS: usize = 16;
/// The bytes of an input. Only its first `input_bits` may be set, and all zeros must mean "do nothing".
pub const TICKWIRE_INPUT_SIZE: usize = 32;

const _: () =
    assert!(TICKWIRE_MAX_SEATS == lockstep::MAX_SEATS && 8 * TICKWIRE_INPUT_SIZE == lockstep::MAX_INPUT_BITS);

/// The players and inputs of one tick, identical on every machine.
#[repr(C)]
pub struct tickwire_tick {
    /// `TICKWIRE_INPUT_SIZE` bytes for each seat in turn.
    pub inputs: *const u8,
    pub number: u32,
    /// A bit for each seat that is present, for each that was not in the tick before, and for each that was and is not now.
    pub present: u32,
    pub joined: u32,
    pub left: u32,
}

/// Plays one tick.
pub type tickwire_stepper = Option<unsafe extern "C" fn(context: *mut c_void, tick: *const tickwire_tick)>;
/// Returns the size of the whole state, and writes it if it fits. It is then called again with more room.
pub type tickwire_state_writer =
    Option<unsafe extern "C" fn(context: *mut c_void, buffer: *mut u8, capacity: usize) -> usize>;
/// Replaces the whole state. The bytes come from another player or a file, so check them. It returns null, or why it refuses.
pub type tickwire_state_reader =
    Option<unsafe extern "C" fn(context: *mut c_void, data: *const u8, len: usize) -> *const c_char>;
/// Returns a checksum of the state.
pub type tickwire_checksummer = Option<unsafe extern "C" fn(context: *mut c_void) -> u32>;
/// Fills in an input, which starts as zeros. `context` is the game's.
pub type tickwire_input_source =
    Option<unsafe extern "C" fn(context: *mut c_void, seat: u32, input: *mut u8)>;

/// A deterministic game: the same inputs must give bit-identical state on every machine. The library keeps `context` and the
/// callbacks, which run only during its calls. They must not call the library, throw or longjmp.
#[repr(C)]
pub struct tickwire_lockstep {
    pub size: usize,
    /// Up to 32 bytes that identify the game and the version of its rules.
    pub name: *const c_char,
    /// An input with the bits set that repeat while a player's next inputs are late, such as held keys. It may be null.
    pub held: *const u8,
    pub context: *mut c_void,
    pub step: tickwire_stepper,
    pub save: tickwire_state_writer,
    pub load: tickwire_state_reader,
    /// If it is null, the checksum is the CRC-32 of a save.
    pub checksum: tickwire_checksummer,
    /// Up to 256.
    pub input_bits: u16,
    /// From 1 to 120.
    pub tick_rate: u16,
    /// Up to `TICKWIRE_MAX_SEATS`.
    pub max_seats: u32,
}

/// No game's state is larger, since it would fit in no message.
const MAX_STATE: usize = engine::Channel::MAX_MESSAGE_SIZE;

#[derive(Clone, Copy, Default)]
pub(super) struct Input {
    bytes: [u8; TICKWIRE_INPUT_SIZE],
    held: [u8; TICKWIRE_INPUT_SIZE],
}

impl Pack for Input {
    fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
        self.bytes.pack(stream)
    }
}

pub(super) struct CGame {
    given: tickwire_lockstep,
    name: String,
    held: [u8; TICKWIRE_INPUT_SIZE],
    /// For one that `tickwire_lockstep_check` has created.
    destroy: tickwire_destroyer,
}

impl CGame {
    pub unsafe fn new(game: *const tickwire_lockstep) -> Outcome<Self> {
        let given = read_sized(game, "game")?;
        let has_callbacks = given.step.is_some() && given.save.is_some() && given.load.is_some();
        if !has_callbacks
            || given.input_bits > 256
            || !(1..=120).contains(&given.tick_rate)
            || !(1..=16).contains(&given.max_seats)
        {
            return Err(bad_argument(
                "`game` lacks a callback, or its input_bits, tick_rate or max_seats is out of range",
            ));
        }
        let (mut held, len) = (
            [0; TICKWIRE_INPUT_SIZE],
            if given.held.is_null() { 0 } else { given.input_bits.div_ceil(8).into() },
        );
        held[..len].copy_from_slice(items(given.held, len, "held")?);
        Ok(Self { name: text(given.name, "name")?.to_owned(), given, held, destroy: None })
    }

    pub unsafe fn sample(&self, source: tickwire_input_source, seat: usize) -> Input {
        let mut input = Input { held: self.held, ..Input::default() };
        source
            .into_iter()
            .for_each(|source| source(self.given.context, seat as u32, input.bytes.as_mut_ptr()));
        input
    }
}

fn mask(seats: impl Iterator<Item = usize>) -> u32 {
    seats.map(|seat| 1 << seat).sum()
}

/// Each call is to the game's own function with its own context, and with pointers that outlive it.
impl Game for CGame {
    // `rules` takes the place of these.
    const NAME: &str = "";
    const INPUT_BITS: usize = 0;
    type Input = Input;

    fn rules(&self) -> Rules<'_> {
        Rules::new(
            &self.name,
            self.given.input_bits.into(),
            self.given.tick_rate.into(),
            self.given.max_seats as usize,
        )
    }

    fn carry_over(input: &Input) -> Input {
        Input { bytes: std::array::from_fn(|index| input.bytes[index] & input.held[index]), ..*input }
    }

    fn step(&mut self, tick: &Tick<Input>) {
        let inputs: [[u8; TICKWIRE_INPUT_SIZE]; TICKWIRE_MAX_SEATS] =
            std::array::from_fn(|seat| tick.input(seat).map(|input| input.bytes).unwrap_or_default());
        let [present, joined, left] =
            [mask(tick.inputs().map(|(seat, _)| seat)), mask(tick.joined()), mask(tick.left())];
        let tick =
            tickwire_tick { inputs: inputs.as_ptr().cast(), number: tick.number(), present, joined, left };
        // SAFETY: see above.
        self.given.step.into_iter().for_each(|step| unsafe { step(self.given.context, &raw const tick) });
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        let (Some(save), start) = (self.given.save, bytes.len()) else { return };
        // SAFETY: see above.
        let len = unsafe { save(self.given.context, bytes.as_mut_ptr(), 0) }.min(MAX_STATE);
        bytes.resize(start + len, 0);
        // SAFETY: see above.
        unsafe { save(self.given.context, bytes[start..].as_mut_ptr(), len) };
    }

    fn load(&mut self, bytes: &[u8]) -> Result<(), LoadError> {
        let load = self.given.load.ok_or("`load` is null")?;
        // SAFETY: see above. It returns null or a C string.
        unsafe {
            let refusal = load(self.given.context, bytes.as_ptr(), bytes.len());
            if refusal.is_null() { Ok(()) } else { Err(CStr::from_ptr(refusal).to_string_lossy().into()) }
        }
    }

    fn checksum(&self) -> u32 {
        // SAFETY: see above.
        self.given.checksum.map_or_else(
            || lockstep::checksum_of_save(self),
            |checksum| unsafe { checksum(self.given.context) },
        )
    }
}

impl Drop for CGame {
    fn drop(&mut self) {
        // SAFETY: the context is from the matching creator, and is not used again.
        self.destroy.into_iter().for_each(|destroy| unsafe { destroy(self.given.context) });
    }
}

/// Returns the context of a new game. It is given that of the `tickwire_lockstep`.
pub type tickwire_creator = Option<unsafe extern "C" fn(context: *mut c_void) -> *mut c_void>;
/// Frees what that has made.
pub type tickwire_destroyer = Option<unsafe extern "C" fn(context: *mut c_void)>;

/// Tests that a game is deterministic on this machine, and saves all of its state, by playing it beside copies of itself.
/// `TICKWIRE_ERROR_MALFORMED` names the first tick that differs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_lockstep_check(
    game: *const tickwire_lockstep,
    create: tickwire_creator,
    destroy: tickwire_destroyer,
    seats: u32,
    ticks: u32,
    source: tickwire_input_source,
) -> tickwire_status {
    guard(|| {
        let (model, create) = (CGame::new(game)?, create.ok_or_else(|| bad_argument("`create` is null"))?);
        let new = || {
            let given = tickwire_lockstep { context: create(model.given.context), ..model.given };
            CGame { given, name: model.name.clone(), held: model.held, destroy }
        };
        lockstep::check(new, seats as usize, ticks, |game, seat| game.sample(source, seat))
            .map_err(|error| failure(TICKWIRE_ERROR_MALFORMED, error))
    })
}
