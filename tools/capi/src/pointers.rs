//! Reads and writes through C's pointers. Each function is sound if its pointer is null, or valid
//! for what its type and length say for as long as the call lasts, which is what the header asks for.

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::io::Write;
use std::str::FromStr;

use crate::status::{Failure, Outcome, TICKWIRE_ERROR_TOO_LARGE, bad_argument, failure};

fn null(name: &str) -> Failure {
    bad_argument(format_args!("`{name}` is null"))
}

pub unsafe fn shared<'a, T>(pointer: *const T, name: &str) -> Outcome<&'a T> {
    pointer.as_ref().ok_or_else(|| null(name))
}

pub unsafe fn exclusive<'a, T>(pointer: *mut T, name: &str) -> Outcome<&'a mut T> {
    pointer.as_mut().ok_or_else(|| null(name))
}

/// A place for a result, which C may have left uninitialised.
pub unsafe fn output<'a, T>(pointer: *mut T, name: &str) -> Outcome<&'a mut std::mem::MaybeUninit<T>> {
    exclusive(pointer.cast(), name)
}

pub unsafe fn give<T>(out: *mut T, value: T) -> Outcome {
    output(out, "out").map(|out| _ = out.write(value))
}

/// For a result that C may pass null for.
pub unsafe fn give_if_asked<T>(out: *mut T, value: T) -> Outcome {
    if out.is_null() { Ok(()) } else { give(out, value) }
}

/// Gives C a new object, or null after an error.
pub unsafe fn create<T>(out: *mut *mut T, make: impl FnOnce() -> Outcome<T>) -> Outcome {
    create_boxed(out, || make().map(Box::new))
}

pub unsafe fn create_boxed<T>(out: *mut *mut T, make: impl FnOnce() -> Outcome<Box<T>>) -> Outcome {
    give(out, std::ptr::null_mut())?;
    give(out, Box::into_raw(make()?))
}

/// Counts all the values, and writes those that fit. With a capacity of 0, `out` may be null.
pub unsafe fn write_list<T>(
    out: *mut T,
    capacity: usize,
    count: *mut usize,
    values: impl Iterator<Item = T>,
) -> Outcome {
    let count = output(count, "count")?.write(0);
    items(out.cast::<std::mem::MaybeUninit<T>>(), capacity, "out")?;
    for value in values {
        if *count < capacity {
            out.add(*count).write(value);
        }
        *count += 1;
    }
    Ok(())
}

/// Gives their length even if they do not fit, so that C can call again with more room.
pub unsafe fn write_bytes(buffer: *mut u8, capacity: usize, len: *mut usize, bytes: &[u8]) -> Outcome {
    output(len, "len")?.write(bytes.len());
    if bytes.len() > capacity {
        return Err(failure(TICKWIRE_ERROR_TOO_LARGE, format_args!("it takes {} bytes", bytes.len())));
    }
    items_mut(buffer, bytes.len(), "buffer").map(|buffer| buffer.copy_from_slice(bytes))
}

pub unsafe fn items_mut<'a, T>(pointer: *mut T, len: usize, name: &str) -> Outcome<&'a mut [T]> {
    items(pointer, len, name)?;
    Ok(if len == 0 { &mut [] } else { std::slice::from_raw_parts_mut(pointer, len) })
}

/// An empty one may be null.
pub unsafe fn items<'a, T>(pointer: *const T, len: usize, name: &str) -> Outcome<&'a [T]> {
    match len {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(null(name)),
        _ if len > isize::MAX as usize / size_of::<T>() => {
            Err(bad_argument(format_args!("`{name}` has an impossible length")))
        }
        _ => Ok(std::slice::from_raw_parts(pointer, len)),
    }
}

pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Outcome<&'a str> {
    shared(pointer, name)?;
    CStr::from_ptr(pointer).to_str().map_err(|_| bad_argument(format_args!("`{name}` is not UTF-8")))
}

pub unsafe fn parsed<T: FromStr<Err: Display>>(pointer: *const c_char, name: &str) -> Outcome<T> {
    text(pointer, name)?.parse().map_err(|problem| bad_argument(format_args!("`{name}`: {problem}")))
}

pub unsafe fn write_text(buffer: *mut c_char, capacity: usize, value: impl Display) -> Outcome {
    output(buffer, "buffer")?;
    buffer.write_bytes(0, capacity);
    let mut room = std::slice::from_raw_parts_mut(buffer.cast::<u8>(), capacity.saturating_sub(1));
    write!(room, "{value}")
        .map_err(|_| bad_argument(format_args!("{capacity} bytes are too few for the text")))
}

/// Reads and checks the `size` field at the start of a growable struct, which was `least` in its first release.
unsafe fn stated_size<T>(pointer: *const T, name: &str, least: usize) -> Outcome<usize> {
    match *shared(pointer.cast::<usize>(), name)? {
        size if (least..=4096).contains(&size) => Ok(size),
        _ => Err(bad_argument(format_args!("`{name}->size` is not the struct's sizeof"))),
    }
}

/// Reads a growable struct. Fields that a later header has must be zero.
pub unsafe fn read_sized<T>(pointer: *const T, name: &str) -> Outcome<T> {
    let later = stated_size(pointer, name, size_of::<T>())? - size_of::<T>();
    require_zeros(items(pointer.add(1).cast::<u8>(), later, name)?, name)?;
    Ok(pointer.read())
}

pub fn require_zeros(unknown_fields: &[u8], name: &str) -> Outcome {
    if unknown_fields.iter().any(|&byte| byte != 0) {
        return Err(bad_argument(format_args!("`{name}` uses fields that this version does not have")));
    }
    Ok(())
}

/// Fills a growable struct, and zeroes fields that a later header has.
pub unsafe fn write_sized<T>(pointer: *mut T, name: &str, make: impl FnOnce(usize) -> Outcome<T>) -> Outcome {
    write_grown(pointer, name, size_of::<T>(), make)
}

/// The same for one that had only `first_size` bytes in its first release. It gets the fields that it has room for.
pub unsafe fn write_grown<T>(
    pointer: *mut T,
    name: &str,
    first_size: usize,
    make: impl FnOnce(usize) -> Outcome<T>,
) -> Outcome {
    let size = stated_size(pointer, name, first_size)?;
    match make(size)? {
        value if size < size_of::<T>() => pointer.cast::<u8>().copy_from((&raw const value).cast(), size),
        value => write_padded(pointer, size, value),
    }
    Ok(())
}

/// `size` is at least that of `T`.
pub unsafe fn write_padded<T>(pointer: *mut T, size: usize, value: T) {
    pointer.write_unaligned(value);
    pointer.add(1).cast::<u8>().write_bytes(0, size - size_of::<T>());
}

pub unsafe fn destroy<T>(pointer: *mut T) {
    if !pointer.is_null() {
        crate::status::guard(|| {
            drop(Box::from_raw(pointer));
            Ok(())
        });
    }
}
