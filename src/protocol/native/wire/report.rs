//! The body of a report frame: a byte of flags, the loss, and the path's queue.

use crate::base::bytes::{Reader, Writer};
use crate::delivery::{Bottleneck, Report};

/// By the low two bits of the flags.
const BOTTLENECKS: [Bottleneck; 4] =
    [Bottleneck::None, Bottleneck::Saturated, Bottleneck::SendQueue, Bottleneck::PathQueue];
const LOSING: u8 = 4;
const PAUSED: u8 = 8;
const BEHIND: u8 = 16;

pub(super) fn read(reader: &mut Reader) -> Option<Report> {
    let flags = reader.u8()?;
    Some(Report {
        bottleneck: BOTTLENECKS[usize::from(flags & 3)],
        is_losing: flags & LOSING != 0,
        is_paused: flags & PAUSED != 0,
        is_behind: flags & BEHIND != 0,
        loss: reader.u8()?,
        path_queue_milliseconds: reader.u16()?,
    })
}

pub(super) fn write<'w, 'b>(writer: &'w mut Writer<'b>, report: &Report) -> &'w mut Writer<'b> {
    let flags = report.bottleneck as u8
        | (u8::from(report.is_losing) * LOSING)
        | (u8::from(report.is_paused) * PAUSED)
        | (u8::from(report.is_behind) * BEHIND);
    writer.u8(flags).u8(report.loss).u16(report.path_queue_milliseconds)
}
