//! Sends reliable messages again before any loss is known, which hides the loss of a copy.

use arrayvec::ArrayVec;

use super::fill::PacketBuilder;
use super::{Repeats, Sender};
use crate::base::Counter;
use crate::base::memory::Id;
use crate::base::time::{MILLISECOND, Micros, NEVER};
use crate::config::Resend;
use crate::delivery::records::outgoing::{Lane, LaneList, Outgoing, Piece, PieceKind};
use crate::delivery::{Body, Context, Fit, PacketWriter};

/// The largest message that an adaptive channel repeats.
const SMALL_MESSAGE: u32 = 256;
/// Copies that leave closer together than this tend to be lost together.
const MIN_SPACING: Micros = 4 * MILLISECOND;
/// How long an adaptive repeat waits for a packet that is going anyway: longer than a 30 Hz tick.
const ADAPTIVE_DELAY: Micros = 40 * MILLISECOND;
/// Where loss calls for this many copies one after another, that wait would spread them over too long a
/// time. They wait only a little longer than a 60 Hz tick.
const MANY_COPIES: u8 = 4;
const SHORT_DELAY: Micros = 20 * MILLISECOND;
/// How many of a stream's messages get repeats after they have been sent without.
const MAX_LATE_REPEATS: usize = 32;

impl Repeats {
    pub const NONE: Self = Self { copies: 1, spacing: 0 };

    fn patience(self) -> Micros {
        if self.copies >= MANY_COPIES && self.spacing == 0 {
            SHORT_DELAY
        } else {
            ADAPTIVE_DELAY.max(Micros::from(self.spacing) + SHORT_DELAY)
        }
    }
}

impl Sender {
    /// Schedules the repeats of a message that has just been sent whole.
    #[inline]
    pub(super) fn plan_repeats(cx: &mut Context, id: Id<Outgoing>, repeats: Repeats) {
        let message = &mut cx.outgoing.messages[id];
        message.repeats_left = match cx.outgoing.lanes[message.lane].resend {
            _ if !message.is_reliable() => 0,
            Resend::Adaptive if message.len() <= SMALL_MESSAGE || message.delivery.is_bundle() => {
                repeats.copies - 1
            }
            Resend::EveryTick { max_bytes } if message.len() <= max_bytes => 1,
            _ => 0,
        };
        (message.sent, message.went_whole) = (cx.now, true);
        if message.repeats_left > 0 {
            cx.outgoing.lanes[message.lane].patience = repeats.patience() as u32;
            cx.outgoing.move_to(id, LaneList::Repeats);
        }
    }

    /// A path that seemed clean has lost a packet, so the messages sent since then are at risk too.
    pub fn repeat_in_flight(&mut self, cx: &mut Context, repeats: Repeats) {
        let mut next_lane = self.lanes.front();
        while let Some(lane) = next_lane {
            let store = &cx.outgoing;
            next_lane = self.lanes.after(&store.lanes, lane);
            let is_exposed = |&id: &Id<Outgoing>| {
                let message = &store.messages[id];
                message.lane_list == LaneList::None
                    && message.is_live()
                    && message.went_whole
                    && !message.recovering
            };
            let oldest = store.lanes[lane].window.iter(&store.messages).take(MAX_LATE_REPEATS);
            for id in oldest.filter(is_exposed).collect::<ArrayVec<_, MAX_LATE_REPEATS>>() {
                Self::plan_repeats(cx, id, repeats);
            }
        }
    }

    /// When a repeat needs a packet of its own.
    pub fn repeat_deadline(&self, cx: &Context) -> Micros {
        let due = |lane: &Lane| {
            let last_sent = cx.outgoing.messages[lane.repeats.front()?].sent;
            Some(match lane.resend {
                // A little more than a tick, so that the game's own packet comes first.
                Resend::EveryTick { .. } => {
                    let next_tick = (Micros::from(lane.repeat_tick) + 1) * cx.rules.tick;
                    (last_sent + cx.rules.tick + cx.rules.tick / 8).max(next_tick)
                }
                _ => last_sent + Micros::from(lane.patience),
            })
        };
        let lanes = &cx.outgoing.lanes;
        self.lanes.iter(lanes).filter_map(|lane| due(&lanes[lane])).min().unwrap_or(NEVER)
    }

    /// Writes repeats while more than `floor` bytes are free. Returns whether some did not fit.
    pub(super) fn write_repeats<W: PacketWriter>(
        &mut self,
        cx: &mut Context,
        builder: &mut PacketBuilder<W>,
        floor: usize,
    ) -> bool {
        let mut out_of_room = false;
        let mut next = self.lanes.front();
        while let Some(lane) = next {
            next = self.lanes.after(&cx.outgoing.lanes, lane);
            out_of_room |= repeat_lane(cx, builder, lane, floor);
        }
        out_of_room
    }
}

fn repeat_lane<W: PacketWriter>(
    cx: &mut Context,
    builder: &mut PacketBuilder<W>,
    lane: Id<Lane>,
    floor: usize,
) -> bool {
    while let Some(id) = cx.outgoing.lanes[lane].repeats.front() {
        let message = &cx.outgoing.messages[id];
        let (part, len) = (message.part(Body::Whole), message.len());
        let fit = builder.packet.fit(&part, len as usize);
        let wanted = !message.superseded
            && cx.now <= message.expires_at
            && message.delivery.may_resend_after(message.resends)
            && builder.has_spare_piece(cx);
        let resend = cx.outgoing.lanes[lane].resend;
        if !wanted || fit == Fit::Nowhere || (resend == Resend::Adaptive && builder.repeats == Repeats::NONE)
        {
            cx.outgoing.move_to(id, LaneList::None);
            continue;
        }
        let spacing = if resend == Resend::Adaptive {
            MIN_SPACING.max(builder.repeats.spacing.into())
        } else {
            cx.rules.tick / 2
        };
        cx.outgoing.lanes[lane].patience = builder.repeats.patience() as u32;
        if cx.now < message.sent + spacing.max(1) {
            return false;
        } else if fit != Fit::Here || builder.packet.remaining() < floor + len as usize {
            return true;
        } else if !spend_allowance(cx, lane, len) {
            return false;
        }
        builder.put(cx, &part, Piece::new(id, PieceKind::Whole, 0, len));
        cx.count(Counter::Repeats);
        let message = &mut cx.outgoing.messages[id];
        (message.sent, message.resends) = (cx.now, message.resends.saturating_add(1));
        message.repeats_left -= u8::from(resend == Resend::Adaptive);
        let lane_list = if message.repeats_left > 0 { LaneList::Repeats } else { LaneList::None };
        cx.outgoing.move_to(id, lane_list);
    }
    false
}

/// Debits an every-tick lane's bytes for this tick. Even an empty message costs one.
fn spend_allowance(cx: &mut Context, lane: Id<Lane>, len: u32) -> bool {
    let lane = &mut cx.outgoing.lanes[lane];
    let Resend::EveryTick { max_bytes } = lane.resend else { return true };
    let tick = (cx.now / cx.rules.tick) as u32;
    if std::mem::replace(&mut lane.repeat_tick, tick) != tick {
        lane.repeated_bytes = 0;
    }
    let total = lane.repeated_bytes.saturating_add(len.max(1));
    if total <= max_bytes {
        lane.repeated_bytes = total;
    }
    total <= max_bytes
}
