//! Carries a receiver through a hot restart. The game has released every message by then.

use super::Receiver;
use crate::base::memory::Id;
use crate::base::saved::{RestoreError, Restored, StateReader, StateWriter, require};
use crate::base::{StreamId, bundle};
use crate::config::limits::{MESSAGE_OVERHEAD, OFFER_THRESHOLD, reassembly_size};
use crate::delivery::Context;
use crate::delivery::records::assembly::Assembly;
use crate::delivery::records::incoming::{Content, Held};
use crate::delivery::records::tracks;

const OFFERED: u8 = 0;
const RECALLED: u8 = 1;
const GRANTED: u8 = 2;
const ASSEMBLING: u8 = 3;
const COMPLETE: u8 = 4;
const DONE: u8 = 5;

impl Receiver {
    pub fn save(&self, out: &mut StateWriter, cx: &Context) {
        out.put((self.credit_seen, self.credit_released, self.credit_announced, self.credit_lost));
        out.put((self.era, self.partial_floor));
        cx.incoming.next_ids.save(out, self.slot);
        cx.incoming.tracks.save(out, &cx.rules, self.slot);
        let records = &cx.incoming.held.records;
        out.list(self.held.iter(records).chain(self.partial.iter(records)), |out, id| {
            self.save_held(out, cx, id)
        });
    }

    fn save_held(&self, out: &mut StateWriter, cx: &Context, id: Id<Held>) {
        let (held, pool) = (&cx.incoming.held.records[id], &cx.events.pool);
        let is_offer = held.stream.mode.is_reliable() && self.offers.holds(&cx.incoming.held.records, id);
        out.put((held.stream, held.key, held.bundle, held.id, held.total));
        out.put((held.round, held.offered_in, held.packet, is_offer, self.urgent_split == Some(id)));
        match &held.content {
            Content::Offered => out.put(OFFERED),
            Content::Recalled => out.put(RECALLED),
            Content::Granted(assembly, _) => out.put(GRANTED).counted(pool.bytes(&assembly.buffer)),
            Content::Assembling(assembly) => out.put(ASSEMBLING).counted(pool.bytes(&assembly.buffer)),
            Content::Complete(buffer) => {
                out.put(COMPLETE).counted(&pool.bytes(buffer)[..held.total as usize])
            }
            Content::Done => out.put(DONE),
        };
    }

    /// On a new receiver. Once all of the shard's have their buffers, call [`resume`](Self::resume).
    pub fn restore(&mut self, input: &mut StateReader, cx: &mut Context, newest_packet: u64) -> Restored {
        (self.credit_seen, self.credit_released, self.credit_announced, self.credit_lost) = input.get()?;
        (self.era, self.partial_floor) = input.get()?;
        require(self.era <= tracks::era_of(newest_packet))?;
        self.window.restart_at(self.credit_released);
        cx.incoming.next_ids.restore(input, self.slot)?;
        cx.incoming.tracks.restore(input, &cx.rules, self.slot)?;
        while input.has_item()? {
            self.restore_held(input, cx)?;
        }
        Ok(())
    }

    fn restore_held(&mut self, input: &mut StateReader, cx: &mut Context) -> Restored {
        let (stream, key, bundle, id, total): (StreamId, _, _, u16, u32) = input.get()?;
        let (round, offered_in, packet, is_offer, is_urgent): (_, _, u64, bool, bool) = input.get()?;
        let (is_reliable, len) = (stream.mode.is_reliable(), total as usize);
        let number = if is_reliable { id.into() } else { packet as u32 };
        require(cx.rules.allows_key(stream, key) && cx.incoming.find(self.slot, stream, number).is_none())?;
        require(len <= cx.rules.received_limit(stream).max(bundle::MAX_BUNDLE))?;
        let content = self.restore_content(input, cx, len)?;
        let has_buffer = content.assembly().is_some() || matches!(content, Content::Complete(_));
        require(is_reliable || matches!(content, Content::Assembling(_)))?;
        require(!is_offer || matches!(content, Content::Offered | Content::Recalled | Content::Granted(..)))?;
        let held =
            Held { stream, key, bundle, id, round, offered_in, total, packet, touched_at: cx.now, content };
        let inserted = cx.incoming.insert((self.slot, &mut self.records), number, held);
        let record = inserted.or(Err(RestoreError::NoRoom("max_queued_messages")))?;
        if !is_reliable {
            self.partial.push_back(&mut cx.incoming.held.records, record);
            self.partial_count += 1;
            self.unreliable_bytes += len + MESSAGE_OVERHEAD;
            return Ok(());
        }
        self.held.push_back(&mut cx.incoming.held.records, record);
        self.offered_bytes += if has_buffer && len > OFFER_THRESHOLD { len } else { 0 };
        self.urgent_split = self.urgent_split.or(is_urgent.then_some(record));
        if is_offer {
            self.list_offer(cx, record);
        }
        Ok(())
    }

    fn restore_content(&self, input: &mut StateReader, cx: &mut Context, total: usize) -> Restored<Content> {
        let kind: u8 = input.get()?;
        let mut buffer = |len: usize| {
            let bytes = input.counted()?;
            require(bytes.len() == len).and_then(|()| cx.events.pool.restore(self.slot, bytes))
        };
        let buffer = match kind {
            OFFERED => return Ok(Content::Offered),
            RECALLED => return Ok(Content::Recalled),
            GRANTED | ASSEMBLING => buffer(reassembly_size(total))?,
            COMPLETE => return buffer(total).map(Content::Complete),
            _ => return require(kind == DONE).map(|()| Content::Done),
        };
        let assembly = Assembly::resume(&cx.events.pool, buffer, total).ok_or(RestoreError::Damaged)?;
        if assembly.is_transfer() {
            cx.incoming.transfers.open(&cx.events.pool, (self.slot, cx.now), &assembly.buffer);
        }
        Ok(if kind == GRANTED { Content::Granted(assembly, false) } else { Content::Assembling(assembly) })
    }

    /// Repeats its grants and recalls, and asks for the buffer that it was waiting for.
    pub fn resume(&mut self, cx: &mut Context, is_paused: bool) {
        self.set_paused(cx, is_paused);
        if !self.offers.is_empty() {
            self.remind(cx);
            self.on_answers_lost(cx);
        }
    }
}
