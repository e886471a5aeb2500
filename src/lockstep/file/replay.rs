//! Parses a replay, and validates everything that can be validated without the game.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use super::error::FileError;
use super::format::{REPLAY, RecordKind};
use super::records::{RecordReader, read_file};
use super::save::Save;
use crate::base::bits::Zero;
use crate::base::bytes::Reader;
use crate::lockstep::frame::InputFrame;
use crate::lockstep::history::FrameHistory;
use crate::lockstep::limits::{LAST_TICK, read_tick};
use crate::lockstep::params::MatchParams;
use crate::lockstep::seating::Seating;
use crate::lockstep::snapshot::Snapshot;

/// Bounds memory, since a section is far larger than its smallest record. A match produces at most one
/// section a second.
const MAX_SECTIONS: usize = 1 << 16;
/// The same for the pairs of a seat and a name.
const MAX_PLAYERS: usize = 1 << 16;

/// Something that happened in a recorded match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplayEvent {
    /// A player joined, or came back.
    #[non_exhaustive]
    Joined {
        /// The player's seat.
        seat: usize,
    },
    /// A player left, or dropped.
    #[non_exhaustive]
    Left {
        /// The player's seat.
        seat: usize,
    },
    /// A player's checksum differed from the majority's.
    #[non_exhaustive]
    Desync {
        /// The player's seat.
        seat: usize,
    },
    /// The recording continues from a snapshot. That follows a reconnect or a desync of the recording
    /// player, or an undecided desync.
    Restored,
    /// The players' checksums differed, and the vote was tied.
    UndecidedDesync,
}

/// A snapshot, and the consecutive ticks after it.
#[derive(Debug, Clone)]
pub(super) struct Section {
    pub snapshot: Snapshot,
    frames: FrameHistory,
    /// One for each frame, up to the tick where the recording player was, or may have been, out of
    /// sync.
    checksums: Vec<u32>,
    /// The tick after its last. If the next section starts earlier than the frames end, it is that
    /// section's first.
    pub end: u32,
}

impl Section {
    fn new(snapshot: Snapshot) -> Self {
        let end = snapshot.tick();
        Self { snapshot, frames: FrameHistory::starting_at(end), checksums: Vec::new(), end }
    }

    pub fn start(&self) -> u32 {
        self.snapshot.tick()
    }

    pub fn delta(&self, tick: u32) -> &[u8] {
        self.frames.get(tick..tick + 1).unwrap_or_default()
    }

    /// The recorded checksum after a tick, if it can be trusted.
    pub fn checksum(&self, tick: u32) -> Option<u32> {
        self.checksums.get((tick - self.start()) as usize).copied()
    }

    fn forget_checksums_from(&mut self, tick: u32) {
        self.checksums.truncate(tick.saturating_sub(self.start()) as usize);
    }

    fn joins_and_leaves(&self, params: &MatchParams) -> impl Iterator<Item = (u32, ReplayEvent)> {
        let (first, mut frame) = (self.start(), self.snapshot.frame().clone());
        let mut deltas = self.frames.since(first).unwrap_or_default();
        (first..self.end).flat_map(move |tick| {
            let before = frame.present();
            frame.apply(params, &mut deltas);
            let left = before.without(frame.present()).map(|seat| ReplayEvent::Left { seat });
            let joined = frame.present().without(before).map(|seat| ReplayEvent::Joined { seat });
            left.chain(joined).map(move |event| (tick, event))
        })
    }
}

/// A recorded match: a snapshot, and each tick's inputs and checksum.
///
/// ```no_run
/// # fn show<G: tickwire::lockstep::Game>(game: G, draw: fn(&G)) -> Result<(), tickwire::lockstep::FileError> {
/// let mut playback = tickwire::lockstep::Replay::open("final.twreplay")?.play(game)?;
/// while playback.step()? {
///     draw(playback.game());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Replay {
    pub(super) params: MatchParams,
    /// For each seat and name, the number of the last seating record that has it.
    players: HashMap<(usize, String), usize>,
    seatings: usize,
    pub(super) zero: Zero,
    /// Sorted by tick, and never empty.
    pub(super) sections: Vec<Section>,
    desyncs: Vec<(u32, ReplayEvent)>,
    is_whole: bool,
}

impl Replay {
    /// Reads a file and checks its records. A truncated file opens, up to its last complete record.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::from_bytes(&read_file(path.as_ref(), REPLAY)?)
    }

    /// As [`open`](Self::open), from memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let mut records = RecordReader::start(bytes, REPLAY)?;
        let Save { params, seating, snapshot } = Save::read(&mut records)?.ok_or(FileError::Empty)?;
        let mut replay = Self {
            params,
            players: HashMap::new(),
            seatings: 0,
            zero: if records.version() == 1 { Zero::Nearest } else { Zero::Exact },
            sections: vec![Section::new(snapshot)],
            desyncs: Vec::new(),
            is_whole: false,
        };
        replay.add_seating(&seating);
        while let Some((kind, body)) = records.next()? {
            replay
                .add(kind, body, &records)
                .ok_or(records.damaged("a record is malformed or out of place"))?;
        }
        replay.desyncs.sort_by_key(|&(tick, _)| tick);
        Ok(replay)
    }

    fn add(&mut self, kind: RecordKind, body: &[u8], records: &RecordReader) -> Option<()> {
        match kind {
            RecordKind::Params => return None,
            RecordKind::Seating => {
                let has_room = self.players.len() < MAX_PLAYERS;
                self.add_seating(
                    &records.seating(body).filter(|seating| has_room && seating.fits(&self.params))?,
                )
            }
            RecordKind::Snapshot if self.sections.len() == MAX_SECTIONS => return None,
            RecordKind::Snapshot => self.add_snapshot(Snapshot::from_bytes(body, &self.params)?),
            RecordKind::Ticks => Reader::parse_all(body, |reader| self.add_ticks(reader))?,
            RecordKind::Desync => Reader::parse_all(body, |reader| self.add_desync(reader))?,
            RecordKind::UndecidedDesync => self.add_undecided_desync(Reader::parse_all(body, read_tick)?)?,
            RecordKind::End => self.is_whole = true,
        }
        Some(())
    }

    fn add_seating(&mut self, seating: &Seating) {
        self.seatings += 1;
        self.players.extend(seating.names().map(|(seat, name)| ((seat, name.to_owned()), self.seatings)));
    }

    /// A snapshot overrides whatever was recorded from its tick on.
    fn add_snapshot(&mut self, snapshot: Snapshot) {
        while self.sections.pop_if(|section| section.start() >= snapshot.tick()).is_some() {}
        if let Some(section) = self.sections.last_mut() {
            section.end = section.end.min(snapshot.tick());
        }
        self.sections.push(Section::new(snapshot));
    }

    fn add_ticks(&mut self, reader: &mut Reader) -> Option<()> {
        let (section, mut scratch) = (self.sections.last_mut()?, InputFrame::default());
        read_tick(reader).filter(|&first| first == section.end)?;
        while !reader.0.is_empty() && section.end < LAST_TICK {
            let (delta, checksum) = (scratch.apply(&self.params, &mut reader.0)?, reader.u32()?);
            if section.start() + section.checksums.len() as u32 == section.end {
                section.checksums.push(checksum);
            }
            section.frames.push(|out| _ = out.bytes(delta));
            section.end += 1;
        }
        Some(())
    }

    fn add_desync(&mut self, reader: &mut Reader) -> Option<()> {
        let (tick, seat, is_own) = (read_tick(reader)?, usize::from(reader.u8()?), reader.u8()? != 0);
        if is_own {
            self.sections.last_mut()?.forget_checksums_from(tick);
        }
        (seat < self.params.seats).then(|| self.desyncs.push((tick, ReplayEvent::Desync { seat })))
    }

    fn add_undecided_desync(&mut self, tick: u32) -> Option<()> {
        self.desyncs.push((tick, ReplayEvent::UndecidedDesync));
        self.sections.last_mut().map(|section| section.forget_checksums_from(tick))
    }

    /// The [`Game::NAME`](crate::lockstep::Game::NAME).
    pub fn game_name(&self) -> &str {
        &self.params.game
    }

    /// Ticks per second.
    pub fn tick_rate(&self) -> u32 {
        self.params.tick_rate
    }

    /// Everybody who played, as a seat and a name, in the order of the seats. A seat that changed hands is there
    /// for each of its players, the latest last.
    pub fn players(&self) -> impl Iterator<Item = (usize, &str)> {
        let mut players: Vec<(&(usize, String), &usize)> = self.players.iter().collect();
        players.sort_by_key(|&(&(seat, _), last)| (seat, last));
        players.into_iter().map(|((seat, name), _)| (*seat, name.as_str()))
    }

    /// The range from the first tick to the last. Ticks that the recording player missed while
    /// disconnected are not in the file.
    pub fn ticks(&self) -> Range<u32> {
        self.sections[0].start()..self.sections[self.sections.len() - 1].end
    }

    /// Whether the file has its end record, and so is not truncated.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// The events of the recorded ticks, each with its tick, in order.
    pub fn events(&self) -> impl Iterator<Item = (u32, ReplayEvent)> {
        let of_sections = self.sections.iter().enumerate().flat_map(|(index, section)| {
            let restored = (index > 0).then_some((section.start(), ReplayEvent::Restored));
            restored.into_iter().chain(section.joins_and_leaves(&self.params))
        });
        let (mut of_sections, mut desyncs) =
            (of_sections.peekable(), self.desyncs.iter().copied().peekable());
        std::iter::from_fn(move || {
            let is_first =
                |&(tick, _): &(u32, ReplayEvent)| desyncs.peek().is_none_or(|&(other, _)| tick <= other);
            of_sections.next_if(is_first).or_else(|| desyncs.next())
        })
    }
}
