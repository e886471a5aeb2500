//! Bit packing.

use std::ffi::c_void;

use engine::bits::{self, Reader, Stream, Writer};

use crate::pointers::{exclusive, give_if_asked, items, items_mut};
use crate::status::{
    Outcome, TICKWIRE_ERROR_MALFORMED, TICKWIRE_ERROR_TOO_LARGE, TICKWIRE_OK, bad_argument, failure, guard,
    tickwire_status,
};

/// Writes values to a buffer, or reads them from it, as Rust's `bits` does. Each function does whichever the stream is for, so
/// one description serves both. After an error the later calls do nothing and return it, so it is enough to check the finish.
/// It holds nothing that must be freed, and a copy of it is a point to go back to, as when a value did not fit.
#[repr(C)]
pub struct tickwire_bits {
    pub data: *mut u8,
    /// In bytes.
    pub capacity: usize,
    /// In bits.
    pub position: u64,
    pub status: tickwire_status,
    pub is_reading: bool,
}

/// One or more values. `Stream` is not a trait object, so a closure cannot be one.
enum Value<'a> {
    Nothing,
    Bool(&'a mut u8),
    Raw(&'a mut u64, u32),
    Int(&'a mut i64, i64, i64),
    Unsigned(&'a mut u64),
    Signed(&'a mut i64),
    Floats(&'a mut [f32], [f32; 3]),
    Quaternion(&'a mut [f32; 4], u32),
    Bytes(&'a mut [u8]),
}

impl Value<'_> {
    /// The stream begins at a byte, and `earlier` is what that has already. Returns how many bits it has moved on.
    fn pack(self, stream: &mut impl Stream, (mut earlier, count): (u64, u32)) -> bits::Result<usize> {
        stream.bits(&mut earlier, count)?;
        let before = stream.bits_left();
        match self {
            Self::Nothing => Ok(()),
            // C may have left it uninitialised, which a Rust `bool` cannot be.
            Self::Bool(byte) => {
                let mut value = *byte != 0;
                stream.bool(&mut value).map(|()| *byte = value.into())
            }
            Self::Raw(value, count) => stream.bits(value, count),
            Self::Int(value, least, most) => stream.int(value, least..=most),
            Self::Unsigned(value) => stream.varint(value),
            Self::Signed(value) => stream.varint(value),
            Self::Floats(values, [least, most, step]) => {
                values.iter_mut().try_for_each(|it| stream.float(it, least..=most, step))
            }
            Self::Quaternion(value, bits) => stream.quaternion(value, bits),
            Self::Bytes(bytes) => bytes.iter_mut().try_for_each(|byte| stream.int(byte, 0..=u8::MAX)),
        }
        .map(|()| before - stream.bits_left())
    }
}

impl tickwire_bits {
    unsafe fn pack(&mut self, value: Value) -> Outcome {
        let (start, skipped) = ((self.position / 8) as usize, (self.position % 8) as u32);
        items(self.data, self.capacity, "data")?;
        if self.position.div_ceil(8) > self.capacity as u64 {
            return Err(bad_argument("`position` is beyond the buffer"));
        }
        let (rest, len) = (self.data.wrapping_add(start), self.capacity - start);
        let moved = if self.is_reading {
            value.pack(&mut Reader::new(items(rest, len, "data")?), (0, skipped))
        } else {
            let earlier = if skipped == 0 { 0 } else { u64::from(*rest) & ((1 << skipped) - 1) };
            let mut writer = Writer::new(items_mut(rest, len, "data")?);
            value.pack(&mut writer, (earlier, skipped)).and_then(|moved| writer.finish().map(|_| moved))
        };
        self.position += moved.map_err(|error| match error {
            bits::Error::Overflow if !self.is_reading => failure(TICKWIRE_ERROR_TOO_LARGE, error),
            _ if error == bits::Error::BadDescription || !self.is_reading => bad_argument(error),
            _ => failure(TICKWIRE_ERROR_MALFORMED, error),
        })? as u64;
        Ok(())
    }
}

unsafe fn run(
    stream: *mut tickwire_bits,
    call: impl FnOnce(&mut tickwire_bits) -> Outcome,
) -> tickwire_status {
    let Some(stream) = stream.as_mut() else { return guard(|| Err(bad_argument("`stream` is null"))) };
    if stream.status == TICKWIRE_OK {
        stream.status = guard(|| call(stream));
    }
    stream.status
}

/// A stream that writes to a buffer, which must last as long.
#[unsafe(no_mangle)]
pub extern "C" fn tickwire_bits_writer(buffer: *mut c_void, capacity: usize) -> tickwire_bits {
    tickwire_bits { data: buffer.cast(), capacity, position: 0, status: TICKWIRE_OK, is_reading: false }
}

/// A stream that reads some bytes, which must last as long.
#[unsafe(no_mangle)]
pub extern "C" fn tickwire_bits_reader(data: *const c_void, len: usize) -> tickwire_bits {
    tickwire_bits { is_reading: true, ..tickwire_bits_writer(data.cast_mut(), len) }
}

/// One bit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_bits_bool(stream: *mut tickwire_bits, value: *mut bool) -> tickwire_status {
    run(stream, |stream| stream.pack(Value::Bool(exclusive(value.cast(), "value")?)))
}

/// A number in `count` bits, which is at most 57.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_bits_raw(
    stream: *mut tickwire_bits,
    value: *mut u64,
    count: u32,
) -> tickwire_status {
    run(stream, |stream| stream.pack(Value::Raw(exclusive(value, "value")?, count)))
}

/// An integer in a range, in as many bits as the range needs. A list's length and an enum's variant are packed as these, from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_bits_int(
    stream: *mut tickwire_bits,
    value: *mut i64,
    least: i64,
    most: i64,
) -> tickwire_status {
    run(stream, |stream| stream.pack(Value::Int(exclusive(value, "value")?, least, most)))
}

/// An unsigned integer that is usually small: eight bits for each seven that it needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_bits_varint(
    stream: *mut tickwire_bits,
    value: *mut u64,
) -> tickwire_status {
    run(stream, |stream| stream.pack(Value::Unsigned(exclusive(value, "value")?)))
}

/// The same for one that has a sign.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_bits_signed_varint(
    stream: *mut tickwire_bits,
    value: *mut i64,
) -> tickwire_status {
    run(stream, |stream| stream.pack(Value::Signed(exclusive(value, "value")?)))
}

/// `count` floats in a range, each rounded to about `step`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_bits_floats(
    stream: *mut tickwire_bits,
    values: *mut f32,
    count: usize,
    least: f32,
    most: f32,
    step: f32,
) -> tickwire_status {
    run(stream, |stream| stream.pack(Value::Floats(items_mut(values, count, "values")?, [least, most, step])))
}

/// A unit quaternion of four floats, as its three smallest components in `bits` each, from 4 to 20. It may come back negated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_bits_quaternion(
    stream: *mut tickwire_bits,
    values: *mut f32,
    bits: u32,
) -> tickwire_status {
    run(stream, |stream| stream.pack(Value::Quaternion(exclusive(values.cast(), "values")?, bits)))
}

/// `len` bytes as they are. Pack the length before them unless it is fixed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_bits_bytes(
    stream: *mut tickwire_bits,
    bytes: *mut c_void,
    len: usize,
) -> tickwire_status {
    run(stream, |stream| stream.pack(Value::Bytes(items_mut(bytes.cast(), len, "bytes")?)))
}

/// Returns the stream's first error, or gives its length in bytes. A reader must have come to the end. `len` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickwire_bits_finish(
    stream: *mut tickwire_bits,
    len: *mut usize,
) -> tickwire_status {
    run(stream, |stream| {
        // This clears what a writer that has gone back has left in the last byte.
        stream.pack(Value::Nothing)?;
        let (bytes, mut padding) = (stream.position.div_ceil(8) as usize, 0);
        if stream.is_reading {
            stream.pack(Value::Raw(&mut padding, stream.position.wrapping_neg() as u32 % 8))?;
            if padding != 0 || bytes != stream.capacity {
                return Err(failure(TICKWIRE_ERROR_MALFORMED, bits::Error::Trailing));
            }
        }
        give_if_asked(len, bytes)
    })
}
