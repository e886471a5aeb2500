//! The constants of the file formats, which `docs/match-formats.md` specifies.

pub(super) const VERSION: u16 = 2;
pub(super) const MAGIC_LEN: usize = 8;

#[derive(Debug, Clone, Copy)]
pub(super) struct FileFormat {
    pub magic: &'static [u8; MAGIC_LEN],
    pub name: &'static str,
}

pub(super) const SAVE: FileFormat = FileFormat { magic: b"TWSAVE\r\n", name: "save" };
pub(super) const REPLAY: FileFormat = FileFormat { magic: b"TWREPLAY", name: "replay" };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RecordKind {
    Params = 1,
    Seating,
    Snapshot,
    Ticks,
    Desync,
    End,
    UndecidedDesync,
}

impl RecordKind {
    pub const ALL: [Self; 7] = [
        Self::Params,
        Self::Seating,
        Self::Snapshot,
        Self::Ticks,
        Self::Desync,
        Self::End,
        Self::UndecidedDesync,
    ];
}
