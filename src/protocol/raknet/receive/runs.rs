//! Hands the application a run of small messages as one bundle, which spares most of the work that
//! each would take alone.

use std::num::NonZeroU16;

use arrayvec::ArrayVec;

use super::Receiver;
use super::order::Turn;
use super::window::Standing;
use crate::bytes::Writer;
use crate::delivery::bundle::MAX_MEMBER;
use crate::delivery::{Context, Label, Mode, Need};
use crate::protocol::raknet::wire::frame::{Frame, Frames};
use crate::protocol::raknet::wire::{lead, message};

const MAX_RUN: usize = 64;

impl Receiver {
    /// Takes `first` and as many of the frames after it as are small, reliable, new, on its stream
    /// and each in its turn. Returns `None`, and takes nothing, unless that is several.
    #[inline]
    pub fn take_run<'a>(
        &mut self,
        cx: &mut Context,
        first: &Frame<'a>,
        frames: &mut Frames<'a>,
    ) -> Option<()> {
        let (stream, is_ordered) = (first.position.stream, first.mode() == Mode::ReliableOrdered);
        let longest = MAX_MEMBER.min(cx.rules.received_limit(stream));
        let follows = |frame: &Frame, step: i32| {
            frame.position.stream == stream
                && frame.split.is_none()
                && frame.bytes.len() <= longest
                && message::is_for_application(frame.bytes)
                && lead(frame.reliable_index, first.reliable_index) == step
                && (!is_ordered || lead(frame.position.order, first.position.order) == step)
                && self.indexes.standing(frame.reliable_index) == Standing::New
        };
        // With nothing waiting, no message can belong between them.
        if !(is_ordered || stream.mode == Mode::Reliable)
            || self.records > 0
            || self.has_disconnected
            || !follows(first, 0)
            || self.turn(first.position) != Turn::Now
        {
            return None;
        }
        let (mut members, mut rest, mut ahead) =
            (ArrayVec::<&[u8], MAX_RUN>::from_iter([first.bytes]), frames.clone(), frames.clone());
        while let Some(frame) =
            ahead.next().filter(|frame| !members.is_full() && follows(frame, members.len() as i32))
        {
            members.push(frame.bytes);
            rest = ahead.clone();
        }
        let len: usize = members.iter().map(|member| 1 + member.len()).sum();
        let mut buffer = (members.len() > 1 && self.backlog.admits(cx, stream.mode, len))
            .then(|| cx.uplink.claim(len, Need::Spare))??;
        let mut writer = Writer::new(cx.uplink.pool.bytes_mut(&mut buffer));
        for (step, member) in (0..).zip(&members) {
            writer.u8(member.len() as u8).bytes(member);
            self.indexes.take(first.reliable_index + step);
        }
        if is_ordered {
            self.pass_ordered(stream.channel, members.len() as u32);
        }
        let label = Label { members: NonZeroU16::new(members.len() as u16), ..Label::plain(stream) };
        self.backlog.deliver(cx, self.slot, label, (buffer, len));
        *frames = rest;
        Some(())
    }
}
