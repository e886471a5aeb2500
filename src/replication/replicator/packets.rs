//! Fills a client's packets to its budget, with the most overdue entities first.

use super::record::RecordWriter;
use super::viewer::{Due, Stage, View, Viewer, Work};
use super::{Outbox, Totals};
use crate::bits::{Stream, Writer};
use crate::replication::options::CHANNEL;
use crate::replication::wire::{Header, MAX_GAMMA, Role, Short, Sink};
use crate::replication::world::{World, squared_distance};
use crate::{ConnectionId, Mode};

/// The largest packet that is filled, and the room for one with a record too many.
const MAX_PACKET: usize = 1400;
const BUFFER: usize = 2048;
/// What a further packet in a tick costs beside its payload, in the transport's, UDP's and IP's headers.
const PACKET_OVERHEAD: usize = 70;
/// What a record is made from is fetched this many records before.
const PREFETCH_DISTANCE: usize = 12;
/// The most by which the game's weights speed an entity up or slow it down.
const MAX_WEIGHT: f32 = 16.0;
/// An entity at the edge of the view is sent about this many times less often than one at its middle.
const DISTANCE_RATIO: f32 = 16.0;

/// It grows with each tick of waiting, and the weights are bounded, so nothing starves.
fn priority(world: &World, position: [f32; 2], view: &View, weight: f32) -> f32 {
    let record = &world.records[view.entity.index()];
    let distance = match view.access.role {
        Role::Avatar => return f32::INFINITY,
        Role::Owned => 0.0,
        // `min` also takes the place of a distance that does not exist.
        Role::Other => {
            (squared_distance(record.position, position).sqrt() / world.options.view_radius).min(1.0)
        }
    };
    #[allow(clippy::manual_clamp, reason = "`clamp` would keep a NaN")]
    let weight = (weight * record.weight).max(1.0 / MAX_WEIGHT).min(MAX_WEIGHT);
    (world.tick - view.sent_tick) as f32 * weight / (distance + 1.0 / DISTANCE_RATIO)
}

/// The most bits that it takes to count and name this many of a view's slots, which is when they are evenly spaced.
fn naming_bits(count: usize, slots: usize) -> usize {
    let (doublings, for_count) = ((slots / count).ilog2(), 2 * (count + 1).ilog2() as usize + 1);
    count * (2 * doublings as usize + 1) + 2 * ((slots >> doublings) - count) + for_count
}

pub(super) struct Packets {
    records: RecordWriter,
    buffer: Box<[u8; BUFFER]>,
    pub totals: Totals,
}

/// One packet, but for its records.
struct Draft<'a> {
    world: &'a World,
    viewer: &'a Viewer,
    header: Header,
    leaving: &'a [u32],
    /// In bits.
    room: usize,
}

impl Draft<'_> {
    fn write_front(&self, sink: &mut impl Sink) {
        self.header.write(sink);
        sink.gamma(self.leaving.len() as u32 + 1);
        self.leaving.iter().fold(0, |next, &slot| {
            sink.gamma(slot - next + 1);
            slot + 1
        });
    }

    fn usual_baseline(&self) -> u32 {
        self.viewer.acks.next().wrapping_sub(self.header.baseline_age)
    }
}

impl Packets {
    pub fn new() -> Self {
        Self { records: RecordWriter::new(), buffer: Box::new([0; _]), totals: Totals::default() }
    }

    pub fn send(
        &mut self,
        world: &World,
        (to, viewer): (ConnectionId, &mut Viewer),
        work: &mut Work,
        outbox: &mut impl Outbox,
    ) {
        if work.due.is_empty() && work.leaving.is_empty() && work.input.is_none() {
            return;
        }
        let ((mut budget, size), mut rest, mut is_first) = (outbox.room(to), &mut work.due[..], true);
        while budget > 0 && viewer.acks.has_room() && (is_first || !rest.is_empty()) {
            let (packet, input) = (viewer.acks.next(), work.input.filter(|_| is_first));
            let baseline_age = packet.wrapping_sub(viewer.acks.newest_delivered).min(MAX_GAMMA);
            let header = Header { sequence: packet as u16, time: world.time(), input, baseline_age };
            let room = 8 * budget.min(size).min(MAX_PACKET);
            let draft = Draft { world, viewer, header, leaving: &work.leaving, room };
            let Some((count, len)) = self.fill(&draft, rest, is_first) else { break };
            let delivery = Mode::UnreliableSequenced.on(CHANNEL).with_receipt(packet.into());
            if outbox.send(to, delivery, &self.buffer[..len]).is_err() {
                break;
            }
            let sent = rest.split_off_mut(..count).unwrap_or_default();
            on_sent(viewer, sent, world.tick, input.is_some());
            self.totals.add(count, len);
            viewer.is_limited = !is_first;
            (budget, is_first) = (budget.saturating_sub(len + PACKET_OVERHEAD), false);
        }
        viewer.is_limited |= !rest.is_empty();
        self.totals.deferred += rest.len() as u64;
    }

    /// Writes a packet with as many of the first of `due` as it returns, having put the most urgent there. Also returns its length.
    fn fill(&mut self, draft: &Draft, due: &mut [Due], is_first: bool) -> Option<(usize, usize)> {
        if is_first {
            if let Some(len) =
                (!draft.viewer.is_limited).then(|| self.write(draft, due, draft.room)).flatten()
            {
                return Some((due.len(), len));
            }
            let (views, position) = (&draft.viewer.views, draft.viewer.viewpoint.position);
            due.iter_mut().for_each(|due| {
                due.weight = priority(draft.world, position, &views[due.slot as usize], due.weight)
            });
            due.sort_unstable_by_key(|due| std::cmp::Reverse(due.weight.to_bits()));
        }
        // The first goes even if it is over the budget, or a large entity would never get through a thin link.
        let count = self.count_fitting(draft, due).max((is_first && !due.is_empty()).into());
        due[..count].sort_unstable_by_key(|due| due.slot);
        self.write(draft, &due[..count], usize::MAX).filter(|_| is_first || count > 0).map(|len| (count, len))
    }

    fn count_fitting(&mut self, draft: &Draft, due: &[Due]) -> usize {
        let (mut size, views) = (Short::default(), &draft.viewer.views);
        draft.write_front(&mut size);
        let fits = |&(due, count): &(&Due, usize)| {
            self.records.write(
                &mut size,
                draft.world,
                (&views[due.slot as usize], 1),
                draft.usual_baseline(),
            );
            // Each has been counted with a gap of one bit.
            size.len as usize - count + naming_bits(count, views.len()) <= draft.room
        };
        due.iter().zip(1..).take_while(fits).count()
    }

    /// `None` if it would be over `room` bits.
    #[inline(never)]
    fn write(&mut self, draft: &Draft, due: &[Due], room: usize) -> Option<usize> {
        let (mut writer, usual, mut next) = (Writer::new(&mut self.buffer[..]), draft.usual_baseline(), 0);
        draft.write_front(&mut writer);
        writer.gamma(due.len() as u32 + 1);
        let (views, mut ahead) = (&draft.viewer.views, due.iter());
        ahead
            .by_ref()
            .take(PREFETCH_DISTANCE)
            .for_each(|due| self.records.prefetch(draft.world, &views[due.slot as usize]));
        for &Due { slot, .. } in due {
            ahead
                .next()
                .into_iter()
                .for_each(|due| self.records.prefetch(draft.world, &views[due.slot as usize]));
            let gap = slot - std::mem::replace(&mut next, slot + 1) + 1;
            self.records.write(&mut writer, draft.world, (&views[slot as usize], gap), usual);
            if 8 * BUFFER - writer.bits_left() > room {
                return None;
            }
        }
        writer.finish().ok()
    }
}

fn on_sent(viewer: &mut Viewer, sent: &[Due], tick: u64, has_input: bool) {
    viewer.acks.on_sent(tick);
    let packet = viewer.acks.newest;
    for due in sent {
        let view = &mut viewer.views[due.slot as usize];
        (view.stage, view.sent_tick) = (Stage::Visible, tick);
        view.sends.add(packet);
    }
    viewer.input_sends.iter_mut().filter(|_| has_input).for_each(|sends| sends.add(packet));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_choice_of_slots_takes_more_bits_to_name_than_is_allowed_for() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (slots, share, stride) = (rng.u32(1..300), rng.f32(), rng.usize(1..9));
            let chosen: Vec<u32> =
                (0..slots).rev().step_by(stride).filter(|_| rng.f32() < 2.0 * share).collect();
            let mut size = Short::default();
            size.gamma(chosen.len() as u32 + 1);
            chosen
                .iter()
                .zip(chosen.iter().skip(1).map(|slot| slot + 1).chain([0]))
                .for_each(|(slot, next)| size.gamma(slot - next + 1));
            assert!(
                chosen.is_empty() || size.len as usize <= naming_bits(chosen.len(), slots as usize),
                "{chosen:?}"
            );
        }
    }
}
