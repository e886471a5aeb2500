//! The messages between a member and the lobby. Each starts with a byte for its kind.

use super::room::Application;
use super::{MAX_CHAT, Player, Refusal, Ticket};
use crate::base::bytes::Reader;
use crate::base::time::Micros;
use crate::lockstep::{
    FromSeat, MAX_SEATS, Name, Outgoing, Put, Seating, Terms, ToSeat, is_printable, whole,
};

const VERSION: u8 = 2;

pub(super) fn is_chat(text: &str) -> bool {
    (1..=MAX_CHAT).contains(&text.len()) && is_printable(text)
}

fn read_chat<'a>(reader: &mut Reader<'a>) -> Option<&'a str> {
    str::from_utf8(reader.rest()).ok().filter(|text| is_chat(text))
}

/// No clock gets this far, and sums of such times cannot overflow.
fn read_time(reader: &mut Reader) -> Option<Micros> {
    reader.u64().filter(|&time| time <= 1 << 56)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Request<'a> {
    Join(Application),
    /// A join of which nothing more can be read.
    JoinInVersion {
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
    /// The answer to [`Reply::Prepare`], with the seats of the save if it resumes one.
    Opening(Option<Seating>, &'a [u8]),
    Finish,
    /// The leader has chosen a save, which has these seats.
    Resume(Seating),
    Match(FromSeat<'a>),
}

impl<'a> Request<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        whole(bytes, |reader| {
            Some(match reader.u8()? {
                1 => match reader.u8()? {
                    VERSION => Self::Join(Application::read(reader)?),
                    version => Self::JoinInVersion { version, attempt: *reader.rest().first()? },
                },
                2 => Self::Leave,
                3 => Self::Ready { is_ready: reader.u8()? != 0, round_trip_millis: reader.u16()? },
                4 => Self::Say(read_chat(reader)?),
                5 => Self::Whisper(Name::read(reader)?, read_chat(reader)?),
                6 => Self::Ping { asked_at: read_time(reader)? },
                7 => match reader.u8()? {
                    0 => Self::Opening(None, reader.rest()),
                    _ => Self::Opening(Some(Seating::read(reader)?), reader.rest()),
                },
                8 => Self::Finish,
                9 => Self::Resume(Seating::read(reader)?),
                kind => Self::Match(FromSeat::read(kind, reader)?),
            })
        })
    }
}

impl Outgoing for Request<'_> {
    fn is_reliable(&self) -> bool {
        match self {
            Self::Ping { .. } => false,
            Self::Match(message) => message.is_reliable(),
            _ => true,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Join(application) => application.write(out.u8(1).u8(VERSION)),
            Self::JoinInVersion { version, attempt } => out.extend([1, version, attempt]),
            Self::Leave => out.push(2),
            Self::Ready { is_ready, round_trip_millis } => {
                _ = out.u8(3).u8(is_ready.into()).u16(round_trip_millis)
            }
            Self::Say(text) => _ = out.u8(4).bytes(text.as_bytes()),
            Self::Whisper(to, text) => {
                to.write(out.u8(5));
                out.bytes(text.as_bytes());
            }
            Self::Ping { asked_at } => _ = out.u8(6).u64(asked_at),
            Self::Opening(ref saved, snapshot) => {
                out.extend([7, saved.is_some().into()]);
                saved.iter().for_each(|saved| saved.write(out));
                out.bytes(snapshot);
            }
            Self::Finish => out.push(8),
            Self::Resume(ref saved) => saved.write(out.u8(9)),
            Self::Match(message) => message.write(out),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Welcome {
    pub attempt: u8,
    pub terms: Terms,
    pub ticket: Ticket,
    pub max_snapshot: usize,
    /// Whether the player has its seat back in a running match.
    pub is_return: bool,
}

impl Welcome {
    fn write(&self, out: &mut Vec<u8>) {
        self.terms.write(out.u8(self.attempt));
        out.bytes(&self.ticket.to_bytes()).u32(self.max_snapshot as u32).u8(self.is_return.into());
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        Some(Self {
            attempt: reader.u8()?,
            terms: Terms::read(reader)?,
            ticket: Ticket::from_bytes(reader.array()?),
            max_snapshot: reader.u32()? as usize,
            is_return: reader.u8()? != 0,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Reply<'a> {
    Welcome(Welcome),
    /// The join was refused, or the player has been put out since.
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
    Prepare,
    /// `start` is on the server's clock, and is left out for a player who comes after it.
    Begin {
        serial: u8,
        seat: u8,
        /// The seats of the save that the match resumes.
        saved: Seating,
        start: Option<Micros>,
    },
    /// The room will not go on from its leader's save, and nobody is ready any more.
    ResumeCancelled,
    Match(ToSeat<'a>),
}

impl<'a> Reply<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        whole(bytes, |reader| {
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
                7 => Self::Prepare,
                8 => Self::Begin {
                    serial: reader.u8()?,
                    seat: reader.u8()?,
                    saved: Seating::read(reader)?,
                    start: read_time(reader),
                },
                9 => Self::ResumeCancelled,
                kind => Self::Match(ToSeat::read(kind, reader)?),
            })
        })
    }
}

impl Outgoing for Reply<'_> {
    fn is_reliable(&self) -> bool {
        match self {
            Self::Pong { .. } => false,
            Self::Match(message) => message.is_reliable(),
            _ => true,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Welcome(welcome) => welcome.write(out.u8(1)),
            Self::Removed { attempt, refusal } => out.extend([2, attempt, refusal.code()]),
            Self::Refused(refusal) => out.extend([3, refusal.code()]),
            Self::Roster(ref players) => {
                out.extend([4, players.len() as u8]);
                players.iter().for_each(|player| player.write(out));
            }
            Self::Chat { from, is_whisper, text } => {
                from.write(out.u8(5).u8(is_whisper.into()));
                out.bytes(text.as_bytes());
            }
            Self::Pong { asked_at, received_at, sent_at } => {
                _ = out.u8(6).u64(asked_at).u64(received_at).u64(sent_at)
            }
            Self::Prepare => out.push(7),
            Self::Begin { serial, seat, ref saved, start } => {
                saved.write(out.u8(8).u8(serial).u8(seat));
                out.extend(start.iter().flat_map(|start| start.to_be_bytes()));
            }
            Self::ResumeCancelled => out.push(9),
            Self::Match(message) => message.write(out),
        }
    }
}
