//! The records of outgoing messages.

use super::next_ids::NextIds;
use super::quota::Quota;
use crate::base::memory::{Id, List, OutOfMemory, Preallocator, Slab};
use crate::base::time::Micros;
use crate::base::{Delivery, Slot, StreamId};
use crate::config::limits::OFFER_THRESHOLD;
use crate::config::{Channel, DeliveryRules, Resend};
use crate::delivery::{Body, Part, PartNumbers};
use crate::queues::{Capacity, Payload};

/// The three lists that a message can be on at once.
const LANE_LIST: usize = 0;
const WINDOW: usize = 1;
const TRACK: usize = 2;
/// Bounds the time that one lost piece can take.
const MAX_RESEND_SEARCH: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SendState {
    /// The peer has heard nothing of it.
    Queued,
    /// It has an id, and waits for the peer to grant it a buffer.
    Offered,
    /// The peer has dropped what it had of it, and it must be offered again.
    Recalled,
    Sending,
    /// It was given up after it got an id, which the peer must be told to skip.
    Skipping,
    /// The peer has it, but cannot deliver it before an earlier one, so its receipt waits.
    Acked,
    /// Only pieces that are still in flight keep the record.
    Settled,
}

/// Which of its lane's lists a message waits on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LaneList {
    None,
    Queue,
    Repeats,
    Skips,
}

pub(crate) struct Outgoing {
    pub lane: Id<Lane>,
    pub delivery: Delivery,
    pub payload: Payload,
    pub expires_at: Micros,
    /// Queued: since when. Sent whole: when the last copy left. Split and unreliable: the first packet's number.
    pub sent: u64,
    /// That of its newest part.
    pub numbers: PartNumbers,
    /// The pass in which the game handed it over.
    pub pass: u32,
    /// How many bytes have been sent at least once.
    pub cursor: u32,
    pub acked_bytes: u32,
    /// How many pieces refer to it.
    pub pieces: u32,
    pub id: u16,
    /// How often the peer has recalled it.
    pub round: u8,
    pub state: SendState,
    pub lane_list: LaneList,
    /// Extra whole copies sent so far, and repeats still to come.
    pub resends: u8,
    pub repeats_left: u8,
    pub went_whole: bool,
    /// A piece is already making up for a lost whole copy.
    pub recovering: bool,
    /// A newer message is on its track, so no byte of this one may go twice.
    pub superseded: bool,
}

impl Outgoing {
    pub fn new(
        lane: Id<Lane>,
        delivery: Delivery,
        payload: Payload,
        (pass, now): (u32, Micros),
        expires_at: Micros,
    ) -> Self {
        Self {
            lane,
            delivery,
            payload,
            expires_at,
            sent: now,
            numbers: PartNumbers::default(),
            pass,
            cursor: 0,
            acked_bytes: 0,
            pieces: 0,
            id: 0,
            round: 0,
            state: SendState::Queued,
            lane_list: LaneList::None,
            resends: 0,
            repeats_left: 0,
            went_whole: false,
            recovering: false,
            superseded: false,
        }
    }

    pub fn len(&self) -> u32 {
        self.payload.len() as u32
    }

    pub fn is_reliable(&self) -> bool {
        self.delivery.mode().is_reliable()
    }

    pub fn needs_offer(&self, rules: &DeliveryRules) -> bool {
        self.is_reliable() && self.payload.len() > OFFER_THRESHOLD && rules.capabilities.has_credit
    }

    /// Whether its fate is still open.
    pub fn is_live(&self) -> bool {
        !matches!(self.state, SendState::Skipping | SendState::Acked | SendState::Settled)
    }

    /// Whether its pieces are followed to their ack or loss.
    pub fn is_tracked(&self) -> bool {
        self.is_reliable() || self.delivery.receipt().is_some()
    }

    pub fn part(&self, body: Body) -> Part {
        let (stream, key) = (self.delivery.stream(), self.delivery.key());
        // Only where the receiver may drop a message that it has read does it need to know.
        let droppable = stream.mode.is_sequenced() || !stream.mode.is_reliable();
        Part {
            stream,
            key,
            receipt: droppable && self.delivery.receipt().is_some(),
            bundle: self.delivery.is_bundle() && matches!(body, Body::Whole | Body::Fragment { .. }),
            members: self.delivery.messages(),
            id: self.id.into(),
            body,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PieceKind {
    Whole,
    Fragment,
    Offer,
    Skip,
}

/// One part of a message that is in a packet in flight, or waiting to be resent.
/// Each byte of a split message is in exactly one piece until it is acknowledged.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub message: Id<Outgoing>,
    pub kind: PieceKind,
    pub offset: u32,
    pub len: u32,
    pub resends: u8,
    /// The message's when this was made.
    pub round: u8,
    /// See [`PartNumbers::piece`].
    pub numbers: u16,
}

/// A stream while it has unsettled messages.
pub(crate) struct Lane {
    pub stream: StreamId,
    pub priority: i8,
    pub weight: u8,
    pub resend: Resend,
    pub messages: u32,
    /// Bytes that have not been sent for the first time.
    pub backlog: u32,
    /// Not yet sent in full, in the order in which they will be.
    pub queue: List<Outgoing, LANE_LIST>,
    /// To be sent again ahead of loss, the longest waiting first.
    pub repeats: List<Outgoing, LANE_LIST>,
    pub skips: List<Outgoing, LANE_LIST>,
    /// Those that have an id and are unsettled, by id.
    pub window: List<Outgoing, WINDOW>,
    pub resends: List<Piece>,
    /// The track of its messages that have no key.
    track: List<Outgoing, TRACK>,
    /// Bytes sent, divided by the weight. The lane that is furthest behind goes next.
    pub virtual_time: u64,
    /// The last of the shard's fills that this lane had its chance in.
    pub served_in: u64,
    /// The tick in which it last repeated, and how many bytes.
    pub repeat_tick: u32,
    pub repeated_bytes: u32,
    /// How long an adaptive repeat waits for a packet that is going anyway.
    pub patience: u32,
}

impl Lane {
    pub fn new(stream: StreamId, channel: &Channel, virtual_time: u64) -> Self {
        Self {
            stream,
            priority: channel.priority,
            weight: channel.weight,
            resend: channel.resend,
            messages: 0,
            backlog: 0,
            queue: List::default(),
            repeats: List::default(),
            skips: List::default(),
            window: List::default(),
            resends: List::default(),
            track: List::default(),
            virtual_time,
            served_in: 0,
            repeat_tick: 0,
            repeated_bytes: 0,
            patience: 0,
        }
    }

    fn list(&mut self, lane_list: LaneList) -> Option<&mut List<Outgoing, LANE_LIST>> {
        match lane_list {
            LaneList::None => None,
            LaneList::Queue => Some(&mut self.queue),
            LaneList::Repeats => Some(&mut self.repeats),
            LaneList::Skips => Some(&mut self.skips),
        }
    }
}

pub(crate) struct SendStore {
    pub messages: Slab<Outgoing, 3>,
    pub lanes: Slab<Lane>,
    pub(crate) pieces: Slab<Piece>,
    pub piece_quota: Quota,
    pub next_ids: NextIds,
    /// The tracks that have a key.
    tracks: Box<[List<Outgoing, TRACK>]>,
    /// Counts the chances that queued messages have had to leave.
    pub pass: u32,
    /// Counts the packets begun, of which some turn out empty and get no number.
    pub fills: u64,
}

impl SendStore {
    pub fn new(
        rules: &DeliveryRules,
        capacity: &Capacity,
        memory: &mut Preallocator,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            messages: Slab::new(capacity.outgoing(), memory)?,
            // Each lane has a message, so lanes cannot run out first.
            lanes: Slab::new(capacity.outgoing(), memory)?,
            pieces: Slab::new(capacity.pieces().total(), memory)?,
            piece_quota: Quota::new(capacity.pieces()),
            tracks: memory.filled(capacity.slots * rules.keyed_tracks_per_connection(), List::default)?,
            next_ids: NextIds::new(capacity.slots, memory)?,
            pass: 0,
            fills: 0,
        })
    }

    /// Marks what is still queued as held back.
    pub fn end_pass(&mut self) {
        self.pass = self.pass.wrapping_add(1);
    }

    pub fn records_in_use(&self) -> usize {
        self.messages.len() + self.lanes.len() + self.pieces.len()
    }

    /// Moves a message to the back of one of its lane's lists.
    #[inline]
    pub fn move_to(&mut self, id: Id<Outgoing>, lane_list: LaneList) {
        let lane = &mut self.lanes[self.messages[id].lane];
        if let Some(list) = lane.list(std::mem::replace(&mut self.messages[id].lane_list, lane_list)) {
            list.remove(&mut self.messages, id);
        }
        if let Some(list) = lane.list(lane_list) {
            list.push_back(&mut self.messages, id);
        }
    }

    /// The sequenced messages that compete with this one and that no later pass has outdated, oldest first.
    #[inline]
    pub fn track_of(
        &mut self,
        rules: &DeliveryRules,
        slot: Slot,
        id: Id<Outgoing>,
    ) -> (&mut List<Outgoing, TRACK>, &mut Slab<Outgoing, 3>) {
        let Outgoing { lane, delivery, .. } = self.messages[id];
        let track = match delivery.key() {
            Some(key) => &mut self.tracks[rules.keyed_track(slot, delivery.stream(), key)],
            None => &mut self.lanes[lane].track,
        };
        (track, &mut self.messages)
    }

    /// Lost pieces go again in the order of their messages, since a receiver that is short of memory takes only the oldest.
    pub fn queue_resend(&mut self, id: Id<Piece>) {
        let Outgoing { lane, id: own, .. } = self.messages[self.pieces[id].message];
        let resends = &mut self.lanes[lane].resends;
        let is_later =
            |&other: &Id<Piece>| self.messages[self.pieces[other].message].id.wrapping_sub(own) as i16 > 0;
        let later = resends
            .back(&self.pieces)
            .filter(is_later)
            .and_then(|_| resends.iter(&self.pieces).take(MAX_RESEND_SEARCH).find(is_later));
        match later {
            Some(later) => resends.insert_before(&mut self.pieces, later, id),
            None => resends.push_back(&mut self.pieces, id),
        }
    }

    /// The lane's next lost piece, unless a recalled message comes before it. The peer has no room for it then.
    #[inline]
    pub fn next_resend(&self, lane: &Lane) -> Option<Id<Piece>> {
        let piece = lane.resends.front()?;
        let own = self.messages[self.pieces[piece].message].id;
        let is_before = |head: &Outgoing| head.round > 0 && own.wrapping_sub(head.id) as i16 > 0;
        (!lane.queue.front().is_some_and(|head| is_before(&self.messages[head]))).then_some(piece)
    }

    /// Records a piece on a packet's list. The caller has checked that one is vacant.
    #[inline]
    pub fn track(&mut self, list: &mut List<Piece>, piece: Piece) -> bool {
        let Ok(id) = self.pieces.insert(piece) else { return false };
        self.messages[piece.message].pieces += 1;
        list.push_back(&mut self.pieces, id);
        true
    }
}
