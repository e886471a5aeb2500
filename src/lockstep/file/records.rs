//! The container: a preamble, then records.
//!
//! A record's head has a CRC of its own, which tells a damaged length from a file that ends early.
//! Each CRC carries on from the one before, so records cannot be dropped or swapped unnoticed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use super::FileError;
use crate::base::bytes::Reader;
use crate::lockstep::{Put, Seating, whole};

pub(super) const VERSION: u16 = 2;
const MAX_FILE: u64 = 1 << 30;
const MAGIC: usize = 8;
const HEAD: usize = 5;

#[derive(Debug, Clone, Copy)]
pub(super) struct Format {
    magic: &'static [u8; MAGIC],
    name: &'static str,
}

pub(super) const SAVE: Format = Format { magic: b"TWSAVE\r\n", name: "save" };
pub(super) const REPLAY: Format = Format { magic: b"TWREPLAY", name: "replay" };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Terms = 1,
    Seating,
    Snapshot,
    Ticks,
    Desync,
    End,
    UndecidedDesync,
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::Terms,
        Self::Seating,
        Self::Snapshot,
        Self::Ticks,
        Self::Desync,
        Self::End,
        Self::UndecidedDesync,
    ];
}

impl Format {
    /// Reads no further than the first bytes of a file that is of another kind.
    pub fn read_file(self, path: &Path) -> Result<Vec<u8>, FileError> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        (&file).take(MAGIC as u64).read_to_end(&mut bytes)?;
        if bytes == self.magic && (&file).take(MAX_FILE).read_to_end(&mut bytes)? as u64 == MAX_FILE {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "the file is over 1 GiB").into());
        }
        Ok(bytes)
    }
}

fn carry_on(crc: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    hasher.update(bytes);
    hasher.finalize()
}

pub(super) struct RecordWriter<W> {
    sink: W,
    crc: u32,
}

impl<W: Write> RecordWriter<W> {
    pub fn start(sink: W, format: Format) -> io::Result<Self> {
        let mut writer = Self { sink, crc: 0 };
        writer.write_sealed(&[Vec::new().bytes(format.magic).u16(VERSION)]).map(|()| writer)
    }

    pub fn write(&mut self, kind: Kind, body: &[u8]) -> io::Result<()> {
        let len = u32::try_from(body.len()).map_err(|_| io::ErrorKind::FileTooLarge)?;
        self.write_sealed(&[Vec::new().u8(kind as u8).u32(len), body])
    }

    /// Writes each part and its CRC, all in one call.
    fn write_sealed(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let mut bytes: Vec<u8> = Vec::new();
        for part in parts {
            self.crc = carry_on(self.crc, part);
            bytes.bytes(part).u32(self.crc);
        }
        self.sink.write_all(&bytes).and_then(|()| self.sink.flush())
    }
}

pub(super) struct RecordReader<'a> {
    rest: Reader<'a>,
    size: usize,
    /// Where the last record starts.
    offset: usize,
    crc: u32,
    version: u16,
}

impl<'a> RecordReader<'a> {
    pub fn start(bytes: &'a [u8], format: Format) -> Result<Self, FileError> {
        if !bytes.starts_with(format.magic) {
            return Err(FileError::Foreign { expected: format.name });
        }
        let mut reader = Self { rest: Reader(bytes), size: bytes.len(), offset: 0, crc: 0, version: VERSION };
        let preamble = reader.sealed(MAGIC + size_of::<u16>())?;
        match preamble.and_then(|preamble| Reader(&preamble[MAGIC..]).u16()) {
            Some(version) if version > VERSION => Err(FileError::Newer { version }),
            Some(0) => Err(reader.damaged("there is no version 0")),
            Some(version) => Ok(Self { version, ..reader }),
            None => Ok(reader),
        }
    }

    /// `None` at the end of the file, or at a record that it cuts short.
    pub fn next(&mut self) -> Result<Option<(Kind, &'a [u8])>, FileError> {
        self.offset = self.size - self.rest.0.len();
        let Some(&[kind, a, b, c, d]) = self.sealed(HEAD)? else { return Ok(None) };
        let kind = Kind::ALL.into_iter().find(|known| *known as u8 == kind);
        let kind = kind.ok_or(self.damaged("a record is of no known kind"))?;
        let body = self.sealed(u32::from_be_bytes([a, b, c, d]) as usize)?;
        if kind == Kind::End && !(self.rest.0.is_empty() && body.is_none_or(<[u8]>::is_empty)) {
            return Err(self.damaged("there is more after the end"));
        }
        Ok(body.map(|body| (kind, body)))
    }

    fn sealed(&mut self, len: usize) -> Result<Option<&'a [u8]>, FileError> {
        if let Some((bytes, crc)) = self.rest.bytes(len).and_then(|bytes| Some((bytes, self.rest.u32()?))) {
            self.crc = carry_on(self.crc, bytes);
            if crc == self.crc {
                return Ok(Some(bytes));
            }
            // After a power cut, a file can end in zeros where its last blocks were never written.
            let ends_in_zeros = self.rest.0.iter().all(|&byte| byte == 0);
            let zeros = (crc.trailing_zeros() / 8) as usize;
            let rest_of_crc_holds = u64::from(crc ^ self.crc) >> (8 * zeros) == 0;
            if !(ends_in_zeros && rest_of_crc_holds) {
                return Err(self.damaged("a checksum does not match"));
            }
        }
        self.rest.rest();
        Ok(None)
    }

    /// Reads the one body whose layout depends on the file's version.
    pub fn seating(&self, body: &[u8]) -> Option<Seating> {
        whole(body, if self.version == 1 { Seating::read_names } else { Seating::read })
    }

    pub fn damaged(&self, problem: &'static str) -> FileError {
        FileError::Damaged { offset: self.offset, problem }
    }
}
