//! The frames that follow a data packet's header.
//!
//! A frame's first byte has a kind in its high three bits. Kind 0 is a control frame, whose type
//! is in the low five. For the others those hold the channel: kinds 1 to 5 are a plain whole
//! message in each mode, and kind 6 has a second byte for everything else.

use super::header::HISTORY;
use super::redirect::RedirectFrame;
use super::report;
use crate::base::bytes::{Reader, Writer, varint_len};
use crate::base::{DisconnectReason, Mode, StreamId};
use crate::config::limits::FRAGMENT_UNIT;
use crate::delivery::{Answer, Body, PacketSet, Part, Report};

const PADDING: u8 = 0;
const PING: u8 = 1;
const ACK_RANGES: u8 = 2;
const CREDIT: u8 = 3;
const GRANT: u8 = 4;
const CLOSE: u8 = 5;
pub(crate) const PATH_CHALLENGE: u8 = 6;
pub(crate) const PATH_RESPONSE: u8 = 7;
pub(crate) const TIME_REQUEST: u8 = 8;
pub(crate) const TIME_REPLY: u8 = 9;
pub(crate) const SUCCESSOR: u8 = 10;
const RECALL: u8 = 11;
pub(crate) const REPORT: u8 = 12;
pub(crate) const REDIRECT: u8 = 13;
pub(crate) const REDIRECT_ANSWER: u8 = 14;

const EXTENDED: u8 = 6;
const RECEIPT: u8 = 1;
const KEYED: u8 = 2;
const BUNDLE: u8 = 16;

const MAX_ACK_RANGES: usize = 24;
/// The longest header of a whole message: two bytes each of kind, id, key and length.
pub(crate) const MAX_WHOLE_HEADER: usize = 8;

/// The control frames that a peer has announced, of those that not every peer must know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct OptionalFrames(u32);

impl OptionalFrames {
    pub const NONE: Self = Self(0);
    pub const OURS: [u8; 8] = [
        PATH_CHALLENGE,
        PATH_RESPONSE,
        TIME_REQUEST,
        TIME_REPLY,
        SUCCESSOR,
        REPORT,
        REDIRECT,
        REDIRECT_ANSWER,
    ];

    /// Frames that this release does not know are left out.
    pub fn from_list(first_bytes: &[u8]) -> Self {
        Self(
            Self::OURS
                .iter()
                .filter(|ours| first_bytes.contains(ours))
                .fold(0, |set, frame| set | 1 << frame),
        )
    }

    pub fn to_list(self) -> arrayvec::ArrayVec<u8, { Self::OURS.len() }> {
        Self::OURS.into_iter().filter(|&frame| self.has(frame)).collect()
    }

    #[inline]
    pub fn has(self, frame: u8) -> bool {
        self.0 >> frame & 1 == 1
    }
}

/// What a close frame says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Close {
    cause: u8,
    code: u32,
}

impl Close {
    pub fn of(reason: DisconnectReason) -> Self {
        let cause = match reason {
            DisconnectReason::Closed(code) => return Self { cause: 0, code },
            DisconnectReason::PeerShutDown | DisconnectReason::NoAnswer => 1,
            DisconnectReason::Stalled => 2,
            DisconnectReason::LimitExceeded => 3,
            DisconnectReason::CloseTimedOut => 5,
            DisconnectReason::Evicted => 6,
            DisconnectReason::Redirected => 7,
            _ => 4,
        };
        Self { cause, code: 0 }
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        Some(Self { cause: reader.u8()?, code: reader.u32()? })
    }

    pub fn write<'w, 'b>(self, writer: &'w mut Writer<'b>) -> &'w mut Writer<'b> {
        writer.u8(self.cause).u32(self.code)
    }

    /// The reason as its receiver sees it.
    pub fn reason(self) -> DisconnectReason {
        match self.cause {
            0 => DisconnectReason::ClosedByPeer(self.code),
            1 => DisconnectReason::PeerShutDown,
            2 => DisconnectReason::Stalled,
            3 => DisconnectReason::LimitExceeded,
            5 => DisconnectReason::CloseTimedOut,
            6 => DisconnectReason::Evicted,
            7 => DisconnectReason::Redirected,
            _ => DisconnectReason::ProtocolViolation,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Control {
    Ping,
    Credit(u32),
    /// About the buffer of the message with this id.
    Answer(StreamId, u16, Answer),
    Close(Close),
    PathChallenge(u64),
    PathResponse(u64),
    /// The low bits of the asker's clock, to be echoed.
    TimeRequest(u32),
    TimeReply {
        asked_at: u32,
        held: u32,
        time: u64,
    },
    Report(Report),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Frame<'a> {
    Part(Part, &'a [u8]),
    Control(Control),
    Redirect(RedirectFrame<'a>),
    /// Ack ranges or padding, which the parser has dealt with.
    Handled,
}

fn mode_of(kind: u8) -> Option<Mode> {
    Mode::ALL.get(usize::from(kind).checked_sub(1)?).copied()
}

fn stream_byte(stream: StreamId) -> u8 {
    (stream.mode as u8 + 1) << 5 | stream.channel
}

/// A plain reliable message. The next of its stream, if it is as long, needs no header but one byte.
/// That is what a game's inputs look like when they are repeated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Predecessor {
    stream: StreamId,
    id: u16,
    len: usize,
}

impl Predecessor {
    #[inline]
    pub fn of(part: &Part, len: usize) -> Option<Self> {
        (is_plain(part) && part.stream.mode.is_reliable()).then_some(Self {
            stream: part.stream,
            id: part.id as u16,
            len,
        })
    }

    #[inline]
    pub fn successor(self) -> Self {
        Self { id: self.id.wrapping_add(1), ..self }
    }
}

/// Reads the frames of a packet.
pub(crate) struct Parser<'a> {
    reader: Reader<'a>,
    last: Option<Predecessor>,
}

impl<'a> Parser<'a> {
    #[inline]
    pub fn new(frames: &'a [u8]) -> Self {
        Self { reader: Reader(frames), last: None }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.reader.0.is_empty()
    }

    /// Reads one frame, and adds any ack ranges to `acked`. `None` if it is malformed.
    #[inline]
    pub fn frame(&mut self, acked: &mut PacketSet) -> Option<Frame<'a>> {
        let frame = match self.reader.u8()? {
            SUCCESSOR => {
                let Predecessor { stream, id, len } = self.last?.successor();
                Frame::Part(plain(stream, id.into()), self.reader.bytes(len)?)
            }
            first => parse(first, &mut self.reader, acked)?,
        };
        if let Frame::Part(part, bytes) = &frame {
            self.last = Predecessor::of(part, bytes.len());
        }
        Some(frame)
    }
}

#[inline]
fn plain(stream: StreamId, id: u32) -> Part {
    Part { members: 0, stream, key: None, receipt: false, bundle: false, id, body: Body::Whole }
}

#[inline]
fn parse<'a>(first: u8, reader: &mut Reader<'a>, acked: &mut PacketSet) -> Option<Frame<'a>> {
    let (kind, channel) = (first >> 5, first & 31);
    if let Some(mode) = mode_of(kind) {
        let id = if mode.is_reliable() { reader.u16()?.into() } else { 0 };
        return Some(Frame::Part(plain(StreamId { channel, mode }, id), reader.counted()?));
    }
    match kind {
        0 => parse_control(first, reader, acked),
        EXTENDED => parse_extended(channel, reader),
        _ => None,
    }
}

fn parse_extended<'a>(channel: u8, reader: &mut Reader<'a>) -> Option<Frame<'a>> {
    let flags = reader.u8()?;
    let mode = mode_of(flags >> 5)?;
    // A bundle has no key or receipt, and is whole or, if reliable, a fragment.
    if flags & BUNDLE != 0 && flags & 15 != 0 && (flags & 15, mode.is_reliable()) != (1 << 2, true) {
        return None;
    }
    let mut id = if mode.is_reliable() { reader.u16()?.into() } else { 0 };
    let key = if flags & KEYED != 0 { Some(reader.u16()?) } else { None };
    let body = match flags >> 2 & 3 {
        0 => Body::Whole,
        1 => {
            if !mode.is_reliable() {
                id = reader.varint()?;
            }
            Body::Fragment { offset: reader.varint()? * FRAGMENT_UNIT as u32, total: reader.varint()? }
        }
        2 => Body::Offer { total: reader.varint()?, round: reader.u8()? },
        _ => Body::Skip { total: reader.varint()? },
    };
    let len = if carries_bytes(body) { reader.varint()? } else { 0 };
    let part = Part {
        members: 0,
        stream: StreamId { channel, mode },
        key,
        receipt: flags & RECEIPT != 0,
        bundle: flags & BUNDLE != 0,
        id,
        body,
    };
    Some(Frame::Part(part, reader.bytes(len as usize)?))
}

fn carries_bytes(body: Body) -> bool {
    matches!(body, Body::Whole | Body::Fragment { .. })
}

fn parse_control<'a>(kind: u8, reader: &mut Reader<'a>, acked: &mut PacketSet) -> Option<Frame<'a>> {
    Some(Frame::Control(match kind {
        PADDING => {
            reader.rest();
            return Some(Frame::Handled);
        }
        ACK_RANGES => return parse_ack_ranges(reader, acked).map(|()| Frame::Handled),
        REDIRECT => return RedirectFrame::read_request(reader).map(Frame::Redirect),
        REDIRECT_ANSWER => return RedirectFrame::read_answer(reader).map(Frame::Redirect),
        PING => Control::Ping,
        CREDIT => Control::Credit(reader.u32()?),
        GRANT | RECALL => {
            let (stream, id) = (reader.u8()?, reader.u16()?);
            let answer = if kind == GRANT { Answer::Grant } else { Answer::Recall { round: reader.u8()? } };
            Control::Answer(StreamId { channel: stream & 31, mode: mode_of(stream >> 5)? }, id, answer)
        }
        CLOSE => Control::Close(Close::read(reader)?),
        PATH_CHALLENGE => Control::PathChallenge(reader.u64()?),
        PATH_RESPONSE => Control::PathResponse(reader.u64()?),
        TIME_REQUEST => Control::TimeRequest(reader.u32()?),
        TIME_REPLY => {
            Control::TimeReply { asked_at: reader.u32()?, held: reader.u32()?, time: reader.u64()? }
        }
        REPORT => Control::Report(report::read(reader)?),
        _ => return None,
    }))
}

fn parse_ack_ranges(reader: &mut Reader, acked: &mut PacketSet) -> Option<()> {
    let mut age = HISTORY + 1;
    for _ in 0..reader.u8().filter(|&count| usize::from(count) <= MAX_ACK_RANGES)? {
        let start = age + u64::from(reader.varint()?);
        age = Some(start + u64::from(reader.varint()?)).filter(|&end| end <= PacketSet::SPAN)?;
        acked.insert_range(start..age);
    }
    Some(())
}

/// Acknowledges the packets that the header's history does not reach, up to the age `reach`.
pub(crate) fn write_ack_ranges(writer: &mut Writer, accepted: &PacketSet, reach: u64) {
    let mut ranges = arrayvec::ArrayVec::<(u64, u64), MAX_ACK_RANGES>::new();
    let mut age = HISTORY + 1;
    while !ranges.is_full() {
        let Some(start) = (age..=reach).find(|&age| accepted.contains(age)) else { break };
        let end = (start..=reach).find(|&age| !accepted.contains(age)).unwrap_or(reach + 1);
        ranges.push((start - age, end - start));
        age = end;
    }
    if !ranges.is_empty() {
        writer.u8(ACK_RANGES).u8(ranges.len() as u8);
        for (missing, received) in ranges {
            writer.varint(missing as u32).varint(received as u32);
        }
    }
}

impl Control {
    /// The longest control frame.
    pub const MAX_LEN: usize = 17;

    pub fn write(self, writer: &mut Writer) {
        match self {
            Self::Ping => writer.u8(PING),
            Self::Credit(limit) => writer.u8(CREDIT).u32(limit),
            Self::Answer(stream, id, Answer::Grant) => writer.u8(GRANT).u8(stream_byte(stream)).u16(id),
            Self::Answer(stream, id, Answer::Recall { round }) => {
                writer.u8(RECALL).u8(stream_byte(stream)).u16(id).u8(round)
            }
            Self::Close(close) => close.write(writer.u8(CLOSE)),
            Self::PathChallenge(token) => writer.u8(PATH_CHALLENGE).u64(token),
            Self::PathResponse(token) => writer.u8(PATH_RESPONSE).u64(token),
            Self::TimeRequest(now) => writer.u8(TIME_REQUEST).u32(now),
            Self::TimeReply { asked_at, held, time } => {
                writer.u8(TIME_REPLY).u32(asked_at).u32(held).u64(time)
            }
            Self::Report(report) => report::write(writer.u8(REPORT), &report),
        };
    }

    /// Whether its packet must be acknowledged.
    pub fn elicits_ack(self) -> bool {
        matches!(
            self,
            Self::Ping | Self::Credit(_) | Self::Answer(..) | Self::Close(_) | Self::TimeRequest(_)
        )
    }
}

fn is_plain(part: &Part) -> bool {
    part.body == Body::Whole && part.key.is_none() && !part.receipt && !part.bundle
}

/// The bytes of a part's frame beside the `len` that it carries.
#[inline]
pub(crate) fn part_overhead(part: &Part, len: usize) -> usize {
    let reliable = part.stream.mode.is_reliable();
    let length = varint_len(len as u32);
    let body = match part.body {
        Body::Whole => length,
        Body::Fragment { offset, total } => {
            let distance = if reliable { 0 } else { varint_len(part.id) };
            distance + varint_len(offset / FRAGMENT_UNIT as u32) + varint_len(total) + length
        }
        Body::Offer { total, .. } => varint_len(total) + 1,
        Body::Skip { total } => varint_len(total),
    };
    1 + usize::from(!is_plain(part)) + 2 * usize::from(reliable) + 2 * usize::from(part.key.is_some()) + body
}

#[inline]
pub(crate) fn write_part(writer: &mut Writer, part: &Part, bytes: &[u8]) {
    let StreamId { channel, mode } = part.stream;
    if is_plain(part) {
        writer.u8(stream_byte(part.stream));
    } else {
        let body = match part.body {
            Body::Whole => 0,
            Body::Fragment { .. } => 1,
            Body::Offer { .. } => 2,
            Body::Skip { .. } => 3,
        };
        let options = (u8::from(part.key.is_some()) * KEYED)
            | (u8::from(part.receipt) * RECEIPT)
            | (u8::from(part.bundle) * BUNDLE);
        writer.u8(EXTENDED << 5 | channel).u8((mode as u8 + 1) << 5 | body << 2 | options);
    }
    if mode.is_reliable() {
        writer.u16(part.id as u16);
    }
    if let Some(key) = part.key {
        writer.u16(key);
    }
    match part.body {
        Body::Whole => {}
        Body::Fragment { offset, total } => {
            if !mode.is_reliable() {
                writer.varint(part.id);
            }
            writer.varint(offset / FRAGMENT_UNIT as u32).varint(total);
        }
        Body::Offer { total, round } => _ = writer.varint(total).u8(round),
        Body::Skip { total } => _ = writer.varint(total),
    }
    if carries_bytes(part.body) {
        writer.varint(bytes.len() as u32).bytes(bytes);
    }
}

pub(crate) fn write_redirect(writer: &mut Writer, frame: &RedirectFrame) {
    let is_request = matches!(frame, RedirectFrame::Request { .. });
    frame.write(writer.u8(if is_request { REDIRECT } else { REDIRECT_ANSWER }));
}
