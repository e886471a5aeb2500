//! Reads and writes the container of both formats: a preamble, then records.
//!
//! A record's header has its own CRC, which distinguishes a damaged length from a truncated file. Each
//! CRC continues from the one before, so a missing or reordered record is detected too.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use super::error::FileError;
use super::format::{FileFormat, MAGIC_LEN, RecordKind, VERSION};
use crate::base::bytes::{Reader, VecWriter};
use crate::lockstep::seating::Seating;

const MAX_FILE: u64 = 1 << 30;
/// A record's kind and length.
const HEADER_LEN: usize = 5;

/// Reads a whole file, or only its first bytes if they show that it has another format.
pub(super) fn read_file(path: &Path, format: FileFormat) -> Result<Vec<u8>, FileError> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    (&file).take(MAGIC_LEN as u64).read_to_end(&mut bytes)?;
    if bytes == format.magic && (&file).take(MAX_FILE).read_to_end(&mut bytes)? as u64 == MAX_FILE {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "the file is over 1 GiB").into());
    }
    Ok(bytes)
}

fn extend_crc(crc: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    hasher.update(bytes);
    hasher.finalize()
}

pub(super) struct RecordWriter<W> {
    sink: W,
    crc: u32,
}

impl<W: Write> RecordWriter<W> {
    pub fn start(sink: W, format: FileFormat) -> io::Result<Self> {
        let mut writer = Self { sink, crc: 0 };
        let preamble = VecWriter::collect(|out| _ = out.bytes(format.magic).u16(VERSION));
        writer.write_with_crcs(&[&preamble]).map(|()| writer)
    }

    pub fn write(&mut self, kind: RecordKind, body: &[u8]) -> io::Result<()> {
        let len = u32::try_from(body.len()).map_err(|_| io::ErrorKind::FileTooLarge)?;
        let header = VecWriter::collect(|out| _ = out.u8(kind as u8).u32(len));
        self.write_with_crcs(&[&header, body])
    }

    /// Writes each part and its CRC, all in one call.
    fn write_with_crcs(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let bytes = VecWriter::collect(|out| {
            for part in parts {
                self.crc = extend_crc(self.crc, part);
                out.bytes(part).u32(self.crc);
            }
        });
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
    pub fn start(bytes: &'a [u8], format: FileFormat) -> Result<Self, FileError> {
        if !bytes.starts_with(format.magic) {
            return Err(FileError::Foreign { expected: format.name });
        }
        let mut reader = Self { rest: Reader(bytes), size: bytes.len(), offset: 0, crc: 0, version: VERSION };
        let preamble = reader.read_with_crc(MAGIC_LEN + size_of::<u16>())?;
        match preamble.and_then(|preamble| Reader(&preamble[MAGIC_LEN..]).u16()) {
            Some(version) if version > VERSION => Err(FileError::Newer { version }),
            Some(0) => Err(reader.damaged("there is no version 0")),
            Some(version) => Ok(Self { version, ..reader }),
            None => Ok(reader),
        }
    }

    /// The next record. `None` at the end of the file, or at a truncated record.
    pub fn next(&mut self) -> Result<Option<(RecordKind, &'a [u8])>, FileError> {
        self.offset = self.size - self.rest.0.len();
        let Some(&[kind, a, b, c, d]) = self.read_with_crc(HEADER_LEN)? else { return Ok(None) };
        let kind = RecordKind::ALL.into_iter().find(|known| *known as u8 == kind);
        let kind = kind.ok_or(self.damaged("a record is of no known kind"))?;
        let body = self.read_with_crc(u32::from_be_bytes([a, b, c, d]) as usize)?;
        if kind == RecordKind::End && !(self.rest.0.is_empty() && body.is_none_or(<[u8]>::is_empty)) {
            return Err(self.damaged("there is more after the end"));
        }
        Ok(body.map(|body| (kind, body)))
    }

    fn read_with_crc(&mut self, len: usize) -> Result<Option<&'a [u8]>, FileError> {
        if let Some((bytes, crc)) = self.rest.bytes(len).and_then(|bytes| Some((bytes, self.rest.u32()?))) {
            self.crc = extend_crc(self.crc, bytes);
            if crc == self.crc {
                return Ok(Some(bytes));
            }
            // After a power cut, a file can end in zeros where its last blocks were never written.
            let ends_in_zeros = self.rest.0.iter().all(|&byte| byte == 0);
            let zeros = (crc.trailing_zeros() / 8) as usize;
            let rest_of_crc_matches = u64::from(crc ^ self.crc) >> (8 * zeros) == 0;
            if !(ends_in_zeros && rest_of_crc_matches) {
                return Err(self.damaged("a checksum does not match"));
            }
        }
        self.rest.rest();
        Ok(None)
    }

    /// Parses a seating record, the only one whose layout depends on the file's version.
    pub fn seating(&self, body: &[u8]) -> Option<Seating> {
        Reader::parse_all(body, if self.version == 1 { Seating::read_names } else { Seating::read })
    }

    pub fn version(&self) -> u16 {
        self.version
    }

    pub fn damaged(&self, problem: &'static str) -> FileError {
        FileError::Damaged { offset: self.offset, problem }
    }
}
