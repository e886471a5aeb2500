//! Gives the application a run of small messages as one bundle, which spares most of the work that
//! each would take alone.

use std::num::NonZeroU16;

use arrayvec::ArrayVec;

use super::Receiver;
use super::order::OrderState;
use super::window::IndexState;
use crate::base::bundle::MAX_MEMBER;
use crate::base::bytes::Writer;
use crate::base::{MessageInfo, Mode};
use crate::delivery::Context;
use crate::protocol::raknet::wire::frame::{Frame, Frames};
use crate::protocol::raknet::wire::{lead, message};
use crate::queues::BufferClass;

const MAX_RUN: usize = 64;

impl Receiver {
    /// Takes `first` and as many of the frames after it as are small, reliable, new, on its stream
    /// and each next in order. Returns `None`, and takes nothing, unless that is several.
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
                && self.indexes.state_of(frame.reliable_index) == IndexState::New
        };
        // With nothing waiting, no message can belong between them.
        if !(is_ordered || stream.mode == Mode::Reliable)
            || self.records > 0
            || self.has_disconnected
            || !follows(first, 0)
            || self.order_state(first.position) != OrderState::Next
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
            .then(|| cx.events.pool.allocate(self.slot, len, BufferClass::Normal))??;
        let mut writer = Writer::new(cx.events.pool.bytes_mut(&mut buffer));
        for (step, member) in (0..).zip(&members) {
            writer.u8(member.len() as u8).bytes(member);
            self.indexes.take(first.reliable_index + step);
        }
        if is_ordered {
            self.advance_order(stream.channel, members.len() as u32);
        }
        let info =
            MessageInfo { members: NonZeroU16::new(members.len() as u16), ..MessageInfo::plain(stream) };
        self.backlog.deliver(cx, self.slot, info, (buffer, len));
        *frames = rest;
        Some(())
    }
}
