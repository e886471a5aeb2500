//! Cursors over bytes. Integers are big-endian unless they say otherwise; a varint is LEB128 of at most four bytes.

/// Every read is checked, and gives `None` past the end.
#[derive(Clone)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Parses `bytes` with `read`, and gives `None` if any are left over.
    pub fn parse_all<T>(bytes: &'a [u8], read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut reader = Self(bytes);
        read(&mut reader).filter(|_| reader.0.is_empty())
    }

    #[inline]
    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    /// Bytes that follow a varint with their number.
    #[inline]
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        self.varint().and_then(|len| self.bytes(len as usize))
    }

    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u24(&mut self) -> Option<u32> {
        self.array().map(|[high, middle, low]| u32::from_be_bytes([0, high, middle, low]))
    }

    #[inline]
    pub fn u24_le(&mut self) -> Option<u32> {
        self.array().map(|[low, middle, high]| u32::from_be_bytes([0, high, middle, low]))
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    #[inline]
    pub fn varint(&mut self) -> Option<u32> {
        let mut value = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.u8()?;
            value |= u32::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

pub(crate) fn varint_len(value: u32) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// What a [`Writer`] writes into: a slice, or a `Vec` that grows.
pub(crate) trait WriteAt {
    fn write_at(&mut self, offset: usize, bytes: &[u8]);
}

impl WriteAt for [u8] {
    #[inline]
    fn write_at(&mut self, offset: usize, bytes: &[u8]) {
        self[offset..offset + bytes.len()].copy_from_slice(bytes);
    }
}

impl WriteAt for Vec<u8> {
    fn write_at(&mut self, offset: usize, bytes: &[u8]) {
        self.truncate(offset);
        self.extend_from_slice(bytes);
    }
}

/// Writes into a slice, where the caller knows that what it writes fits, or appends to a `Vec`.
pub(crate) struct Writer<'a, B: ?Sized = [u8]> {
    buffer: &'a mut B,
    len: usize,
}

pub(crate) type VecWriter<'a> = Writer<'a, Vec<u8>>;

impl<'a> VecWriter<'a> {
    pub fn appending(buffer: &'a mut Vec<u8>) -> Self {
        Self { len: buffer.len(), buffer }
    }

    /// Returns what `write` writes, in a new `Vec`.
    pub fn collect(write: impl FnOnce(&mut VecWriter)) -> Vec<u8> {
        let mut bytes: Vec<u8> = Vec::new();
        write(&mut VecWriter::appending(&mut bytes));
        bytes
    }
}

impl<'a> Writer<'a> {
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, len: 0 }
    }

    pub fn remaining(&self) -> usize {
        self.buffer.len() - self.len
    }

    pub fn zeros(&mut self, count: usize) -> &mut Self {
        self.buffer[self.len..self.len + count].fill(0);
        self.len += count;
        self
    }
}

impl<B: WriteAt + ?Sized> Writer<'_, B> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.buffer.write_at(self.len, bytes);
        self.len += bytes.len();
        self
    }

    /// A varint with the number of bytes, and then those.
    pub fn counted(&mut self, bytes: &[u8]) -> &mut Self {
        self.varint(bytes.len() as u32).bytes(bytes)
    }

    #[inline]
    pub fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    #[inline]
    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    #[inline]
    pub fn u24(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_be_bytes()[1..])
    }

    #[inline]
    pub fn u24_le(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_le_bytes()[..3])
    }

    #[inline]
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    #[inline]
    pub fn varint(&mut self, mut value: u32) -> &mut Self {
        while value >= 0x80 {
            self.u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.u8(value as u8)
    }
}
