//! The encoding of a hot restart's state. `docs/restart-format.md` describes it.
//!
//! Every integer is LEB128 whatever its type, so a field can change its width without changing the format.

use std::net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6};

use super::bytes::Reader;
use super::datagram::canonical;
use super::time::Micros;
use super::{CHANNELS, Mode, StreamId};

/// Why a state cannot be restored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RestoreError {
    #[error("the state is damaged")]
    Damaged,
    #[error("there is too little room for what the old server holds; raise `{0}`")]
    NoRoom(&'static str),
    #[error(
        "shard {shard} has {connections} connections, and would have room for {slots}; connections stay on their shards, so raise `max_connections`"
    )]
    TooFewSlots { shard: usize, connections: usize, slots: usize },
}

pub(crate) type Restored<T = ()> = Result<T, RestoreError>;

/// Refuses a state in which something does not hold that the running code relies on.
pub(crate) fn require(holds: bool) -> Restored {
    holds.then_some(()).ok_or(RestoreError::Damaged)
}

pub(crate) trait Field: Sized {
    fn save(&self, out: &mut StateWriter);
    fn restore(input: &mut StateReader) -> Restored<Self>;
}

#[derive(Default)]
pub(crate) struct StateWriter(pub Vec<u8>);

impl StateWriter {
    #[inline]
    pub fn put(&mut self, field: impl Field) -> &mut Self {
        field.save(self);
        self
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn counted(&mut self, bytes: &[u8]) -> &mut Self {
        self.put(bytes.len()).raw(bytes)
    }

    /// A 1 before each item, and a 0 after the last.
    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut save: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        for item in items {
            save(self.put(true), item);
        }
        self.put(false)
    }

    pub fn fields(&mut self, fields: impl IntoIterator<Item = impl Field>) -> &mut Self {
        self.list(fields, |out, field| field.save(out))
    }
}

pub(crate) struct StateReader<'a>(Reader<'a>);

impl<'a> StateReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Reader(bytes))
    }

    #[inline]
    pub fn get<T: Field>(&mut self) -> Restored<T> {
        T::restore(self)
    }

    /// The next item of a list of fields.
    pub fn next<T: Field>(&mut self) -> Restored<Option<T>> {
        self.get()
    }

    /// Whether a list has another item.
    pub fn has_item(&mut self) -> Restored<bool> {
        self.get()
    }

    pub fn raw<const N: usize>(&mut self) -> Restored<[u8; N]> {
        self.0.array().ok_or(RestoreError::Damaged)
    }

    pub fn counted(&mut self) -> Restored<&'a [u8]> {
        self.get().and_then(|len: usize| self.0.bytes(len).ok_or(RestoreError::Damaged))
    }

    /// An instant that is not after `now`.
    pub fn past(&mut self, now: Micros) -> Restored<Micros> {
        self.get().and_then(|instant: Micros| require(instant <= now).map(|()| instant))
    }

    /// One of a few values, by its place among them.
    pub fn one_of<T: Copy>(&mut self, values: &[T]) -> Restored<T> {
        self.get().and_then(|place: usize| values.get(place).copied().ok_or(RestoreError::Damaged))
    }

    pub fn finish(self) -> Restored {
        require(self.0.0.is_empty())
    }
}

impl Field for u64 {
    #[inline]
    fn save(&self, out: &mut StateWriter) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.0.push(rest as u8);
    }

    #[inline]
    fn restore(input: &mut StateReader) -> Restored<Self> {
        let mut value: u64 = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = input.0.u8().ok_or(RestoreError::Damaged)?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(RestoreError::Damaged)
    }
}

macro_rules! integer_fields {
    ($($type:ty),+) => {$(
        impl Field for $type {
            #[inline]
            fn save(&self, out: &mut StateWriter) {
                (*self as u64).save(out);
            }

            #[inline]
            fn restore(input: &mut StateReader) -> Restored<Self> {
                u64::restore(input)?.try_into().or(Err(RestoreError::Damaged))
            }
        }
    )+};
}

integer_fields!(u8, u16, u32, usize, bool);

macro_rules! tuple_fields {
    ($(($($type:ident $place:tt),+))+) => {$(
        impl<$($type: Field),+> Field for ($($type,)+) {
            #[inline]
            fn save(&self, out: &mut StateWriter) {
                $(self.$place.save(out);)+
            }

            #[inline]
            fn restore(input: &mut StateReader) -> Restored<Self> {
                Ok(($(input.get::<$type>()?,)+))
            }
        }
    )+};
}

tuple_fields!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

/// Saves an enum without fields as its place in a list, which may only grow at its end.
macro_rules! enum_field {
    ($type:ty, $values:expr) => {
        impl $crate::base::saved::Field for $type {
            fn save(&self, out: &mut $crate::base::saved::StateWriter) {
                out.put($values.iter().take_while(|&value| value != self).count());
            }

            fn restore(input: &mut $crate::base::saved::StateReader) -> $crate::base::saved::Restored<Self> {
                input.one_of(&$values[..])
            }
        }
    };
}
pub(crate) use enum_field;

enum_field!(Mode, Mode::ALL);

impl<T: Field> Field for Option<T> {
    fn save(&self, out: &mut StateWriter) {
        out.put(self.is_some());
        self.iter().for_each(|value| value.save(out));
    }

    fn restore(input: &mut StateReader) -> Restored<Self> {
        input.get::<bool>()?.then(|| input.get()).transpose()
    }
}

/// Keys and the like, as they are.
impl<const N: usize> Field for [u8; N] {
    fn save(&self, out: &mut StateWriter) {
        out.raw(self);
    }

    fn restore(input: &mut StateReader) -> Restored<Self> {
        input.raw()
    }
}

impl Field for StreamId {
    fn save(&self, out: &mut StateWriter) {
        out.put((self.channel, self.mode));
    }

    fn restore(input: &mut StateReader) -> Restored<Self> {
        let (channel, mode): (u8, Mode) = input.get()?;
        require(usize::from(channel) < CHANNELS).map(|()| Self { channel, mode })
    }
}

impl Field for IpAddr {
    fn save(&self, out: &mut StateWriter) {
        match self {
            Self::V4(ip) => out.counted(&ip.octets()),
            Self::V6(ip) => out.counted(&ip.octets()),
        };
    }

    fn restore(input: &mut StateReader) -> Restored<Self> {
        let bytes = input.counted()?;
        let v6 = || <[u8; 16]>::try_from(bytes).map(Self::from).or(Err(RestoreError::Damaged));
        <[u8; 4]>::try_from(bytes).map_or_else(|_| v6(), |v4| Ok(v4.into()))
    }
}

impl Field for SocketAddr {
    fn save(&self, out: &mut StateWriter) {
        let scope = if let Self::V6(address) = self { address.scope_id() } else { 0 };
        out.put((self.ip(), self.port(), scope));
    }

    fn restore(input: &mut StateReader) -> Restored<Self> {
        let with_scope =
            |ip: Ipv6Addr, port: u16, scope: u32| canonical(SocketAddrV6::new(ip, port, 0, scope).into());
        Ok(match input.get()? {
            (IpAddr::V6(ip), port, scope) => with_scope(ip, port, scope),
            (ip, port, _) => Self::new(ip, port),
        })
    }
}
