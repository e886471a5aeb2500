//! The messages between a member and the lobby. Each starts with a byte for its kind.

use super::limits::MAX_CHAT;
use super::refusal::Refusal;
use super::room::{JoinParams, Ticket};
use super::roster::Player;
use crate::base::bytes::{Reader, VecWriter};
use crate::base::time::Micros;
use crate::lockstep::{
    ClientMessage, MAX_SEATS, MatchParams, Name, OutgoingMessage, Seating, ServerMessage, is_printable,
};

const VERSION: u8 = 2;

pub(super) fn is_valid_chat(text: &str) -> bool {
    (1..=MAX_CHAT).contains(&text.len()) && is_printable(text)
}

fn read_chat<'a>(reader: &mut Reader<'a>) -> Option<&'a str> {
    str::from_utf8(reader.rest()).ok().filter(|text| is_valid_chat(text))
}

/// Rejects times over 2⁵⁶ µs. No real clock reaches that, and sums of smaller times cannot overflow.
fn read_time(reader: &mut Reader) -> Option<Micros> {
    reader.u64().filter(|&time| time <= 1 << 56)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Request<'a> {
    Join(JoinParams),
    /// A join in another version of the messages, of which only these two fields can be parsed.
    JoinOtherVersion {
        version: u8,
        attempt: u8,
    },
    Leave,
    Ready {
        is_ready: bool,
        round_trip_millis: u16,
    },
    Say(&'a str),
    Whisper(Name, &'a str),
    Ping {
        asked_at: Micros,
    },
    /// The answer to [`Reply::InitialSnapshotRequest`], with the seating of the save if it resumes one.
    InitialSnapshot(Option<Seating>, &'a [u8]),
    Finish,
    /// The leader has chosen a save, which has these seats.
    Resume(Seating),
    Match(ClientMessage<'a>),
}

impl<'a> Request<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        Reader::parse_all(bytes, |reader| {
            Some(match reader.u8()? {
                1 => match reader.u8()? {
                    VERSION => Self::Join(JoinParams::read(reader)?),
                    version => Self::JoinOtherVersion { version, attempt: *reader.rest().first()? },
                },
                2 => Self::Leave,
                3 => Self::Ready { is_ready: reader.u8()? != 0, round_trip_millis: reader.u16()? },
                4 => Self::Say(read_chat(reader)?),
                5 => Self::Whisper(Name::read(reader)?, read_chat(reader)?),
                6 => Self::Ping { asked_at: read_time(reader)? },
                7 => match reader.u8()? {
                    0 => Self::InitialSnapshot(None, reader.rest()),
                    _ => Self::InitialSnapshot(Some(Seating::read(reader)?), reader.rest()),
                },
                8 => Self::Finish,
                9 => Self::Resume(Seating::read(reader)?),
                kind => Self::Match(ClientMessage::read(kind, reader)?),
            })
        })
    }
}

impl OutgoingMessage for Request<'_> {
    fn is_reliable(&self) -> bool {
        match self {
            Self::Ping { .. } => false,
            Self::Match(message) => message.is_reliable(),
            _ => true,
        }
    }

    fn write(&self, out: &mut VecWriter) {
        match *self {
            Self::Join(join_params) => join_params.write(out.u8(1).u8(VERSION)),
            Self::JoinOtherVersion { version, attempt } => _ = out.bytes(&[1, version, attempt]),
            Self::Leave => _ = out.u8(2),
            Self::Ready { is_ready, round_trip_millis } => {
                _ = out.u8(3).u8(is_ready.into()).u16(round_trip_millis)
            }
            Self::Say(text) => _ = out.u8(4).bytes(text.as_bytes()),
            Self::Whisper(to, text) => {
                to.write(out.u8(5));
                out.bytes(text.as_bytes());
            }
            Self::Ping { asked_at } => _ = out.u8(6).u64(asked_at),
            Self::InitialSnapshot(ref saved, snapshot) => {
                out.bytes(&[7, saved.is_some().into()]);
                if let Some(saved) = saved {
                    saved.write(out);
                }
                out.bytes(snapshot);
            }
            Self::Finish => _ = out.u8(8),
            Self::Resume(ref saved) => saved.write(out.u8(9)),
            Self::Match(message) => message.write(out),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Welcome {
    pub attempt: u8,
    pub params: MatchParams,
    pub ticket: Ticket,
    pub max_snapshot: usize,
    /// Whether the player has its seat back in a running match.
    pub is_return: bool,
}

impl Welcome {
    fn write(&self, out: &mut VecWriter) {
        self.params.write(out.u8(self.attempt));
        out.bytes(&self.ticket.to_bytes()).u32(self.max_snapshot as u32).u8(self.is_return.into());
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        Some(Self {
            attempt: reader.u8()?,
            params: MatchParams::read(reader)?,
            ticket: Ticket::from_bytes(reader.array()?),
            max_snapshot: reader.u32()? as usize,
            is_return: reader.u8()? != 0,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Reply<'a> {
    Welcome(Welcome),
    /// The join was refused, or the player has since been removed from the room.
    Removed {
        attempt: u8,
        refusal: Refusal,
    },
    Refused(Refusal),
    Roster(Vec<Player>),
    Chat {
        from: Name,
        is_whisper: bool,
        text: &'a str,
    },
    Pong {
        asked_at: Micros,
        received_at: Micros,
        sent_at: Micros,
    },
    /// Asks the leader for the state that the match starts from.
    InitialSnapshotRequest,
    /// `start` is on the server's clock. It is omitted for a player who joins after it.
    Begin {
        match_id: u8,
        seat: u8,
        /// The seats of the save that the match resumes.
        saved: Seating,
        start: Option<Micros>,
    },
    /// The room will not resume its leader's save, and nobody is ready any more.
    ResumeCancelled,
    Match(ServerMessage<'a>),
}

impl<'a> Reply<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        Reader::parse_all(bytes, |reader| {
            Some(match reader.u8()? {
                1 => Self::Welcome(Welcome::read(reader)?),
                2 => Self::Removed { attempt: reader.u8()?, refusal: Refusal::from_code(reader.u8()?) },
                3 => Self::Refused(Refusal::from_code(reader.u8()?)),
                4 => {
                    let count = reader.u8().filter(|&count| usize::from(count) <= MAX_SEATS)?;
                    Self::Roster((0..count).map(|_| Player::read(reader)).collect::<Option<_>>()?)
                }
                5 => Self::Chat {
                    is_whisper: reader.u8()? != 0,
                    from: Name::read(reader)?,
                    text: read_chat(reader)?,
                },
                6 => Self::Pong {
                    asked_at: read_time(reader)?,
                    received_at: read_time(reader)?,
                    sent_at: read_time(reader)?,
                },
                7 => Self::InitialSnapshotRequest,
                8 => Self::Begin {
                    match_id: reader.u8()?,
                    seat: reader.u8()?,
                    saved: Seating::read(reader)?,
                    start: read_time(reader),
                },
                9 => Self::ResumeCancelled,
                kind => Self::Match(ServerMessage::read(kind, reader)?),
            })
        })
    }
}

impl OutgoingMessage for Reply<'_> {
    fn is_reliable(&self) -> bool {
        match self {
            Self::Pong { .. } => false,
            Self::Match(message) => message.is_reliable(),
            _ => true,
        }
    }

    fn write(&self, out: &mut VecWriter) {
        match *self {
            Self::Welcome(welcome) => welcome.write(out.u8(1)),
            Self::Removed { attempt, refusal } => _ = out.bytes(&[2, attempt, refusal.code()]),
            Self::Refused(refusal) => _ = out.bytes(&[3, refusal.code()]),
            Self::Roster(ref players) => {
                out.bytes(&[4, players.len() as u8]);
                players.iter().for_each(|player| player.write(out));
            }
            Self::Chat { from, is_whisper, text } => {
                from.write(out.u8(5).u8(is_whisper.into()));
                out.bytes(text.as_bytes());
            }
            Self::Pong { asked_at, received_at, sent_at } => {
                _ = out.u8(6).u64(asked_at).u64(received_at).u64(sent_at)
            }
            Self::InitialSnapshotRequest => _ = out.u8(7),
            Self::Begin { match_id, seat, ref saved, start } => {
                saved.write(out.u8(8).u8(match_id).u8(seat));
                if let Some(start) = start {
                    out.u64(start);
                }
            }
            Self::ResumeCancelled => _ = out.u8(9),
            Self::Match(message) => message.write(out),
        }
    }
}
