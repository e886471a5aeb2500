//! What each end tells the other in the handshake: tagged values, which are left out where they have
//! their default, and skipped by a peer that does not know the tag.

use arrayvec::ArrayVec;

use super::frame::OptionalFrames;
use crate::base::bytes::{Reader, Writer};
use crate::base::time::{MILLISECOND, Micros};
use crate::base::{CHANNELS, DenyReason, Mode, StreamId};
use crate::config::limits::{MAX_CHANNEL_TABLE, MAX_RECEIVE_WINDOW, MIN_DATAGRAM};
use crate::config::{Capabilities, ChannelLimits, DeliveryRules, WireConfig};

const TIMEOUT: u32 = 1;
const RECEIVE_WINDOW: u32 = 2;
const LARGEST_DATAGRAM: u32 = 3;
const FRAMES: u32 = 4;
const CHANNEL_LIMITS: u32 = 5;
const REDIRECTED: u32 = 6;

/// What a redirected client adds to its parameters.
pub(crate) const REDIRECTED_FLAG: [u8; 2] = [REDIRECTED as u8, 0];
/// Three numbers, the frames, the channels and that flag, each with its tag and length.
pub(crate) const MAX_PARAMETERS: usize =
    3 * 6 + (2 + OptionalFrames::OURS.len()) + (3 + MAX_CHANNEL_TABLE) + REDIRECTED_FLAG.len();

pub(crate) type EncodedParameters = ArrayVec<u8, MAX_PARAMETERS>;

/// The parameters that a session runs by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SessionParameters {
    timeout_milliseconds: u32,
    pub receive_window: u32,
    largest_datagram: u32,
    pub frames: OptionalFrames,
    /// The client is still on another server, so its first data packet may be a while in coming.
    pub is_redirected: bool,
}

impl SessionParameters {
    /// Those that a server's session keeps, with defaults for the rest.
    pub fn kept(frames: OptionalFrames, largest_datagram: u16) -> Self {
        Self {
            frames,
            largest_datagram: u32::from(largest_datagram).max(MIN_DATAGRAM as u32),
            ..DEFAULTS.session
        }
    }

    pub fn timeout(&self) -> Micros {
        Micros::from(self.timeout_milliseconds) * MILLISECOND
    }

    pub fn largest_datagram(&self) -> u16 {
        self.largest_datagram.try_into().unwrap_or(u16::MAX)
    }

    fn numbers(&self) -> [(u32, u32); 3] {
        [
            (TIMEOUT, self.timeout_milliseconds),
            (RECEIVE_WINDOW, self.receive_window),
            (LARGEST_DATAGRAM, self.largest_datagram),
        ]
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Parameters {
    pub session: SessionParameters,
    channels: [ChannelLimits; CHANNELS],
}

/// What a peer that says nothing has. These belong to the wire, and stay if a setting's default changes.
const DEFAULTS: Parameters = Parameters {
    session: SessionParameters {
        timeout_milliseconds: 10_000,
        receive_window: 256 << 10,
        largest_datagram: 1472,
        frames: OptionalFrames::NONE,
        is_redirected: false,
    },
    channels: [ChannelLimits { keys: 0, sizes: [1340, 1340, 1340, 1 << 20, 1340] }; CHANNELS],
};

const _: () = assert!(Capabilities::NATIVE.small_size == DEFAULTS.channels[0].sizes[0] as usize);

impl Parameters {
    pub fn of(config: &WireConfig, rules: &DeliveryRules) -> Self {
        let session = SessionParameters {
            timeout_milliseconds: (config.timeout / MILLISECOND) as u32,
            receive_window: rules.receive_window,
            largest_datagram: config.largest_datagram() as u32,
            frames: OptionalFrames::from_list(&OptionalFrames::OURS),
            is_redirected: false,
        };
        Self { session, channels: rules.channel_limits() }
    }

    /// The largest message that their sender takes on a stream.
    pub fn size_limit(&self, stream: StreamId) -> usize {
        self.channels[usize::from(stream.channel)].sizes[stream.mode as usize] as usize
    }

    /// Each end sizes its tables by a channel's keys, so those must agree. Size limits need not.
    pub fn check_channels(&self, own: &DeliveryRules) -> Result<(), DenyReason> {
        let keys = own.channels.iter().map(|channel| channel.keys);
        let mismatch =
            (0..).zip(keys).find(|&(channel, keys)| self.channels[usize::from(channel)].keys != keys);
        mismatch.map_or(Ok(()), |(channel, keys)| Err(DenyReason::ChannelMismatch { channel, keys }))
    }

    pub fn encode(&self) -> EncodedParameters {
        let mut bytes = EncodedParameters::from([0; _]);
        let mut writer = Writer::new(&mut bytes);
        for (number, default) in self.session.numbers().into_iter().zip(DEFAULTS.session.numbers()) {
            if number != default {
                writer.varint(number.0).counted(&number.1.to_be_bytes());
            }
        }
        writer.varint(FRAMES).counted(&self.session.frames.to_list());
        let table = &mut [0; MAX_CHANNEL_TABLE];
        if let len @ 1.. = self.write_channels(&mut Writer::new(table)) {
            writer.varint(CHANNEL_LIMITS).counted(&table[..len]);
        }
        let len = writer.len();
        bytes.truncate(len);
        bytes
    }

    /// Writes runs of equal channels, up to the last that is not the default. Returns their length.
    fn write_channels(&self, writer: &mut Writer) -> usize {
        let last = self.channels.iter().rposition(|channel| *channel != DEFAULTS.channels[0]);
        for run in self.channels[..last.map_or(0, |last| last + 1)].chunk_by(ChannelLimits::eq) {
            writer.u8(run.len() as u8).varint(run[0].keys.into());
            run[0].sizes.iter().for_each(|&size| _ = writer.varint(size));
        }
        writer.len()
    }

    /// `None` if one that is known is malformed.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (mut reader, mut parameters) = (Reader(bytes), DEFAULTS);
        let session = &mut parameters.session;
        while !reader.0.is_empty() {
            let (tag, value) = (reader.varint()?, reader.counted()?);
            let number = |least: u32, most: u32| {
                Reader::parse_all(value, Reader::u32).filter(|number| (least..=most).contains(number))
            };
            match tag {
                TIMEOUT => session.timeout_milliseconds = number(1, u32::MAX)?,
                RECEIVE_WINDOW => session.receive_window = number(1, MAX_RECEIVE_WINDOW)?,
                LARGEST_DATAGRAM => session.largest_datagram = number(MIN_DATAGRAM as u32, u32::MAX)?,
                FRAMES => session.frames = OptionalFrames::from_list(value),
                CHANNEL_LIMITS => read_channels(Reader(value), &mut parameters.channels)?,
                REDIRECTED => session.is_redirected = true,
                _ => {}
            }
        }
        Some(parameters)
    }
}

fn read_channels(mut reader: Reader, mut channels: &mut [ChannelLimits]) -> Option<()> {
    while let Some(count) = reader.u8() {
        let mut limits =
            ChannelLimits { keys: reader.varint()?.try_into().ok()?, sizes: [0; Mode::ALL.len()] };
        for size in &mut limits.sizes {
            *size = reader.varint()?;
        }
        channels.split_off_mut(..usize::from(count))?.fill(limits);
    }
    Some(())
}
