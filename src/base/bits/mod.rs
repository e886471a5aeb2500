//! Packs values into as few bits as their ranges need. Nothing here allocates.
//!
//! One function describes a type for both reading and writing, so the two cannot drift apart.
//!
//! ```
//! use tickwire::bits::{self, Pack, Stream, Text};
//!
//! #[derive(Default)]
//! struct Player {
//!     name: Text<16>,
//!     health: u8,
//!     position: [f32; 3],
//! }
//!
//! impl Pack for Player {
//!     fn pack(&mut self, stream: &mut impl Stream) -> bits::Result {
//!         self.name.pack(stream)?;
//!         stream.int(&mut self.health, 0..=100)?;
//!         stream.vector(&mut self.position, -500.0..=500.0, 0.01)
//!     }
//! }
//!
//! let mut buffer = [0; 64];
//! let mut player = Player { name: "Ada".try_into()?, health: 87, position: [1.5, 0.0, -20.0] };
//! let len = bits::write(&mut player, &mut buffer)?;
//! let copy: Player = bits::read(&buffer[..len])?;
//! assert_eq!((len, &*copy.name, copy.health), (11, "Ada", 87));
//! # Ok::<(), bits::Error>(())
//! ```

mod bounded;
mod cursor;
mod quantize;
mod stream;
mod values;

pub use bounded::{List, Text};
pub use cursor::{Reader, Writer};
pub(crate) use quantize::Zero;
pub use stream::{Integer, Stream};

/// What packing gives.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// A value could not be written, or the bytes are not one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The buffer is too small for the value, or the bytes end before it does.
    #[error("the buffer ends before the value does")]
    Overflow,
    /// A number, a length or a choice is outside what its description allows.
    #[error("a value is outside its range")]
    OutOfRange,
    /// The description itself is impossible: an empty range, or a step that is not positive or too fine.
    #[error("a range or a step is impossible")]
    BadDescription,
    /// A text is not UTF-8.
    #[error("a text is not UTF-8")]
    NotText,
    /// There are bytes, or bits that are not zero, after the value.
    #[error("there is more after the value")]
    Trailing,
}

#[inline(always)]
fn require(holds: bool, error: Error) -> Result {
    if holds {
        return Ok(());
    }
    std::hint::cold_path();
    Err(error)
}

/// A type that can be written to bits and read back.
pub trait Pack {
    /// Passes each field to the stream, which either writes it out or fills it in.
    fn pack(&mut self, stream: &mut impl Stream) -> Result;
}

/// Writes a value, which is left as it is, and returns how many bytes it took.
pub fn write(value: &mut impl Pack, buffer: &mut [u8]) -> Result<usize> {
    write_as(value, buffer, Zero::Exact)
}

#[inline(always)]
pub(crate) fn write_as(value: &mut impl Pack, buffer: &mut [u8], zero: Zero) -> Result<usize> {
    let mut writer = Writer::with_zero(buffer, zero);
    value.pack(&mut writer)?;
    writer.finish()
}

/// How many bytes [`write`](fn@write) would take.
pub fn measure(value: &mut impl Pack) -> Result<usize> {
    let mut ruler = cursor::BitCounter(0);
    value.pack(&mut ruler).map(|()| ruler.0.div_ceil(8))
}

/// Reads a value that is all of `bytes`.
pub fn read<T: Pack + Default>(bytes: &[u8]) -> Result<T> {
    let mut value = T::default();
    read_into(&mut value, bytes).map(|()| value)
}

/// As [`read`], into a value that exists. After an error, only some of its fields have been read.
pub fn read_into(value: &mut impl Pack, bytes: &[u8]) -> Result {
    let mut reader = Reader::new(bytes);
    value.pack(&mut reader)?;
    reader.finish()
}

/// As [`read_into`], for a value that more may follow. Returns how many bytes it took.
pub(crate) fn read_front(value: &mut impl Pack, bytes: &[u8], zero: Zero) -> Result<usize> {
    let mut reader = Reader::with_zero(bytes, zero);
    value.pack(&mut reader).map(|()| reader.bytes_read())
}
