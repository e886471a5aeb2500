//! The descriptions of plain types, which need no range.

use super::{Error, List, Pack, Result, Stream, Text};

impl Pack for bool {
    #[inline]
    fn pack(&mut self, stream: &mut impl Stream) -> Result {
        stream.bool(self)
    }
}

macro_rules! floats {
    ($($type:ty),+) => {$(
        /// Every bit of it, so a peer can send infinities and NaN.
        impl Pack for $type {
            #[inline]
            fn pack(&mut self, stream: &mut impl Stream) -> Result {
                let mut bits = self.to_bits();
                bits.pack(stream).map(|()| *self = Self::from_bits(bits))
            }
        }
    )+};
}

floats!(f32, f64);

impl<T: Pack + Default> Pack for Option<T> {
    #[inline]
    fn pack(&mut self, stream: &mut impl Stream) -> Result {
        stream.option(self, |stream, value| value.pack(stream))
    }
}

impl<T: Pack, const N: usize> Pack for [T; N] {
    #[inline]
    fn pack(&mut self, stream: &mut impl Stream) -> Result {
        self.iter_mut().try_for_each(|item| item.pack(stream))
    }
}

impl<T: Pack + Default, const N: usize> Pack for List<T, N> {
    #[inline]
    fn pack(&mut self, stream: &mut impl Stream) -> Result {
        stream.list(self, |stream, item| item.pack(stream))
    }
}

impl<const N: usize> Pack for Text<N> {
    fn pack(&mut self, stream: &mut impl Stream) -> Result {
        let mut bytes = List::<u8, N>::try_from(self.as_bytes())?;
        bytes.pack(stream)?;
        *self = str::from_utf8(&bytes).map_err(|_| Error::NotText)?.try_into()?;
        Ok(())
    }
}

/// Nothing at all.
impl Pack for () {
    fn pack(&mut self, _: &mut impl Stream) -> Result {
        Ok(())
    }
}
