//! The frames of a data packet, each well enough formed to get past the parser's first byte.

use std::net::IpAddr;

use tickwire_fuzz::arbitrary::{self, Arbitrary};

use crate::host;
use crate::support::raw::{FIRST_ID, bundle, fragment, offer, varint, whole};

const CONTROL_LENGTHS: [usize; 15] = [0, 0, 3, 4, 3, 5, 8, 8, 4, 16, 16, 4, 4, 16, 6];
const SIZES: [u32; 8] = [0, 16, 32, 600, 1340, 5000, 65_536, 70_000];
pub static BYTES: [u8; 70_000] = [0; _];

#[derive(Debug, Arbitrary)]
pub enum Frame<'a> {
    Raw(&'a [u8]),
    Whole {
        stream: u8,
        id: u8,
        size: u8,
    },
    Fragment {
        stream: u8,
        id: u8,
        unit: u8,
        size: u8,
        len: u8,
    },
    Offer {
        stream: u8,
        id: u8,
        size: u8,
        skip: bool,
        round: u8,
    },
    Grant {
        stream: u8,
        id: u8,
    },
    Recall {
        stream: u8,
        id: u8,
        round: u8,
    },
    Bundle {
        stream: u8,
        id: u8,
        members: &'a [u8],
    },
    /// Any control frame, such as a report, a time reply or a path challenge, with a body of the right length.
    Control {
        kind: u8,
        body: [u8; 16],
    },
    Redirect {
        number: u8,
        to: u8,
        hello: &'a [u8],
        trusted: &'a [u8],
    },
}

pub fn size(choice: u8) -> u32 {
    SIZES[usize::from(choice % 8)]
}

pub fn encode(frames: &[Frame]) -> Vec<u8> {
    frames.iter().flat_map(Frame::encode).collect()
}

impl Frame<'_> {
    fn encode(&self) -> Vec<u8> {
        let (mode, channel, id_of) = (
            |stream: u8| 1 + stream % 5,
            |stream: u8| stream >> 7,
            |id: u8| FIRST_ID.wrapping_add(id.into()),
        );
        match *self {
            Self::Raw(bytes) => bytes.to_vec(),
            Self::Whole { stream, id, size: choice } => {
                whole(mode(stream), channel(stream), id_of(id), &BYTES[..size(choice % 4) as usize])
            }
            Self::Fragment { stream, id, unit, size: choice, len } => {
                let id = if mode(stream) > 2 { id_of(id) } else { id.into() };
                fragment(
                    mode(stream),
                    channel(stream),
                    id,
                    16 * u32::from(unit),
                    size(choice),
                    &BYTES[..usize::from(len) * 4],
                )
            }
            Self::Offer { stream, id, size: choice, skip, round } => {
                let mut frame = offer(mode(stream), channel(stream), id_of(id), size(choice));
                frame[1] |= u8::from(skip) << 2;
                frame.pop();
                frame.extend((!skip).then_some(round % 4));
                frame
            }
            Self::Bundle { stream, id, members } => bundle(mode(stream), channel(stream), id_of(id), members),
            Self::Control { kind, body } => {
                let kind = usize::from(kind) % CONTROL_LENGTHS.len();
                [&[kind as u8], &body[..CONTROL_LENGTHS[kind]]].concat()
            }
            Self::Redirect { number, to, hello, trusted } => {
                let IpAddr::V4(ip) = host(to).ip() else { unreachable!() };
                let [hello, trusted] =
                    [hello, trusted].map(|bytes| [&varint(bytes.len() as u32), bytes].concat());
                [
                    &[13, number % 4][..],
                    &ip.to_ipv6_mapped().octets(),
                    &host(to).port().to_be_bytes(),
                    &hello,
                    &trusted,
                ]
                .concat()
            }
            Self::Grant { stream, id } => {
                [[4, mode(stream) << 5 | channel(stream)], id_of(id).to_be_bytes()].concat()
            }
            Self::Recall { stream, id, round } => {
                [&[11, mode(stream) << 5 | channel(stream)][..], &id_of(id).to_be_bytes(), &[round % 4]]
                    .concat()
            }
        }
    }
}
